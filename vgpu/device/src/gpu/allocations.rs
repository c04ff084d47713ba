//! Which allocations exist and which were freed, so that a report can place an address.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use wavehost_host::sync::Mutex;

/// How many freed allocations are remembered, at each level.
const HISTORY: usize = 1024;

/// Who knows an allocation by these bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The program, to the byte. The runtime tells us of these in notes.
    Program,
    /// The driver, in whole pages.
    Driver,
}

#[derive(Default)]
pub struct Allocations {
    levels: [Mutex<Ledger>; 2],
}

#[derive(Default)]
struct Ledger {
    sizes: BTreeMap<u64, u64>,
    /// Starts and sizes, newest first.
    freed: VecDeque<(u64, u64)>,
}

/// An address, and the allocation nearest to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    address: u64,
    start: u64,
    size: u64,
    freed: bool,
    level: Level,
}

impl Allocations {
    pub fn add(&self, level: Level, start: u64, size: u64) {
        self.levels[level as usize].lock().sizes.insert(start, size);
    }

    pub fn free(&self, level: Level, start: u64) {
        let mut ledger = self.levels[level as usize].lock();
        if let Some(size) = ledger.sizes.remove(&start) {
            ledger.freed.truncate(HISTORY - 1);
            ledger.freed.push_front((start, size));
        }
    }

    /// The nearest allocation. The program's own are preferred to the blocks that they are cut
    /// from, and to the runtime's other buffers, unless the address is inside only one of those.
    pub fn place(&self, address: u64) -> Option<Placement> {
        let driver = self.nearest(Level::Driver, address);
        let Some(program) = self.nearest(Level::Program, address) else { return driver };
        let elsewhere = |block: &Placement| {
            block.distance() == 0 && !(block.start..block.end()).contains(&program.start)
        };
        driver
            .filter(|block| program.distance() != 0 && !block.freed && elsewhere(block))
            .or(Some(program))
    }

    fn nearest(&self, level: Level, address: u64) -> Option<Placement> {
        let ledger = self.levels[level as usize].lock();
        let below = ledger.sizes.range(..=address).next_back();
        let above = ledger.sizes.range(address..).next();
        let live = below.into_iter().chain(above).map(|(&start, &size)| (start, size, false));
        live.chain(ledger.freed.iter().map(|&(start, size)| (start, size, true)))
            .map(|(start, size, freed)| Placement { address, start, size, freed, level })
            .min_by_key(Placement::distance)
    }
}

impl Placement {
    fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }

    /// Zero inside; one for the bytes just outside.
    fn distance(&self) -> u64 {
        self.start
            .saturating_sub(self.address)
            .max(self.address.saturating_add(1).saturating_sub(self.end()))
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, start, size, .. } = *self;
        if address < start {
            write!(f, "{} bytes before", start - address)?;
        } else if address < self.end() {
            write!(f, "{} bytes inside", address - start)?;
        } else {
            write!(f, "{} bytes past the end of", address - self.end())?;
        }
        let state = if self.freed { "freed" } else { "live" };
        let noun = if self.level == Level::Program { "allocation" } else { "buffer" };
        write!(f, " the {state} {size}-byte {noun} at {start:#x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_placed_by_the_nearest_allocation() {
        let allocations = Allocations::default();
        let place = |address| allocations.place(address).unwrap().to_string();
        allocations.add(Level::Driver, 0x1_0000, 0x1000);
        assert_eq!(place(0x1_1004), "4 bytes past the end of the live 4096-byte buffer at 0x10000");
        allocations.add(Level::Program, 0x1_0100, 100);
        allocations.add(Level::Program, 0x1_0800, 8);
        allocations.free(Level::Program, 0x1_0800);
        assert_eq!(place(0x1_00f0), "16 bytes before the live 100-byte allocation at 0x10100");
        assert_eq!(place(0x1_0804), "4 bytes inside the freed 8-byte allocation at 0x10800");
        allocations.add(Level::Driver, 0x9_0000, 0x1000);
        assert_eq!(place(0x9_0008), "8 bytes inside the live 4096-byte buffer at 0x90000");
    }
}
