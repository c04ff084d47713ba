//! Which allocations exist and which were freed, so that a report can place an address.

use std::ops::Range;

use wavehost_host::AddressMap;
use wavehost_host::placement::Freed;
use wavehost_host::sync::Mutex;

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
    live: AddressMap<u64, ()>,
    freed: Freed,
}

impl Allocations {
    pub fn add(&self, level: Level, start: u64, size: u64) {
        self.levels[level as usize].lock().live.insert(start..start.saturating_add(size), ());
    }

    pub fn free(&self, level: Level, start: u64) {
        let mut ledger = self.levels[level as usize].lock();
        if let Some((range, ())) = ledger.live.remove(start) {
            ledger.freed.remember(range);
        }
    }

    /// The addresses round `address` that no buffer of the driver's has. `None` if one has it.
    pub fn gap_at(&self, address: u64) -> Option<Range<u64>> {
        let ledger = self.levels[Level::Driver as usize].lock();
        ledger.live.around(address).try_fold(0..u64::MAX, |gap, (buffer, ())| match address {
            _ if buffer.end <= address => Some(buffer.end..gap.end),
            _ => (address < buffer.start).then_some(gap.start..buffer.start),
        })
    }

    /// Where `address` is from the nearest allocation. The program's own are preferred to the blocks
    /// that they are cut from, and to the runtime's other buffers, unless it is inside only one of those.
    pub fn place(&self, address: u64) -> Option<String> {
        let [program, driver] = self.levels.each_ref().map(|ledger| {
            let ledger = ledger.lock();
            ledger.freed.place(&ledger.live, address)
        });
        let block = driver.as_ref().filter(|it| !it.is_freed && it.allocation.contains(&address));
        let program = program.filter(|own| {
            own.allocation.contains(&address)
                || block.is_none_or(|block| block.allocation.contains(&own.allocation.start))
        });
        Some(match program {
            Some(own) => own.describe("inside", "allocation"),
            None => driver?.describe("inside", "buffer"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_placed_by_the_nearest_allocation() {
        let allocations = Allocations::default();
        let place = |address| allocations.place(address).unwrap();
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
