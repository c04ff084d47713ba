//! The index from addresses to the memory that they lie in, or lay in until lately.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use wavehost_host::sync::RwLock;
use wavehost_kfd::GpuAddress;

use crate::{Extent, Origin, Runtime};

/// How many freed allocations a fault report can still name.
const FREED_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(crate) struct Extents(RwLock<Index>);

#[derive(Default)]
struct Index {
    live: BTreeMap<u64, Extent>,
    /// The host address, size and GPU address of locked memory. Host ranges may overlap.
    locked: BTreeSet<(u64, u64, u64)>,
    /// No lock is longer, which bounds the search for one.
    longest_lock: u64,
    /// Starts and sizes, the latest last.
    freed: VecDeque<(u64, u64)>,
}

impl Extents {
    pub fn insert(&self, extent: Extent) {
        let mut index = self.0.write();
        if let Origin::Locked { host } = extent.origin {
            let longest = if index.locked.is_empty() { 0 } else { index.longest_lock };
            index.longest_lock = longest.max(extent.size);
            index.locked.insert((host, extent.size, extent.address.0));
        }
        index.live.insert(extent.address.0, extent);
    }

    pub fn remove(&self, extent: &Extent) {
        let mut index = self.0.write();
        if let Origin::Locked { host } = extent.origin {
            index.locked.remove(&(host, extent.size, extent.address.0));
        }
        index.live.remove(&extent.address.0);
        if index.freed.len() == FREED_REMEMBERED {
            index.freed.pop_front();
        }
        index.freed.push_back((extent.address.0, extent.size));
    }

    /// The allocation closest to `address`; a live one if they tie.
    pub fn nearest(&self, GpuAddress(address): GpuAddress) -> Option<Neighbour> {
        let index = self.0.read();
        let around = [index.live.range(..=address).next_back(), index.live.range(address..).next()];
        let live = around.into_iter().flatten().map(|(&start, extent)| (start, extent.size, false));
        let freed = index.freed.iter().rev().map(|&(start, size)| (start, size, true));
        (live.chain(freed))
            .map(|(start, size, freed)| Neighbour { address, start, size, freed })
            .min_by_key(Neighbour::distance)
    }
}

/// An allocation, as seen from an address near it.
pub(crate) struct Neighbour {
    address: u64,
    start: u64,
    size: u64,
    freed: bool,
}

impl Neighbour {
    fn distance(&self) -> u64 {
        let past_last = (self.address + 1).saturating_sub(self.start + self.size);
        self.start.saturating_sub(self.address).max(past_last)
    }
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, start, size, freed } = *self;
        match address.checked_sub(start) {
            None => write!(f, "{} bytes before", start - address)?,
            Some(offset) if offset < size => write!(f, "{offset} bytes into")?,
            Some(offset) => write!(f, "{} bytes past the end of", offset - size)?,
        }
        let state = if freed { "freed" } else { "live" };
        write!(f, " the {state} {size}-byte allocation at {start:#x}")
    }
}

impl Runtime {
    /// The memory that contains `address`, which for locked memory may be either of its two.
    ///
    /// Of overlapping locks it is the one that AMD's runtime chooses: the shortest that starts at
    /// `address`, or else the longest of those that start nearest below it.
    pub fn extent_at(&self, address: u64) -> Option<Extent> {
        let index = self.extents.0.read();
        let contains = |start: u64, extent: &Extent| address - start < extent.capacity();
        let below = index.live.range(..=address).next_back();
        let direct = below.map(|(&start, extent)| (start, extent));
        let (earliest, here) =
            ((address.saturating_sub(index.longest_lock), 0, 0), (address, 0, 0));
        let starting_here = index.locked.range(here..=(address, u64::MAX, u64::MAX));
        let locked = starting_here.chain(index.locked.range(earliest..here).rev());
        let locked = locked.map(|(host, _, start)| (*host, &index.live[start]));
        let mut candidates = direct.into_iter().chain(locked);
        candidates
            .find(|&(start, extent)| contains(start, extent))
            .map(|(_, extent)| extent.clone())
    }
}
