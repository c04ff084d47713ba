//! The index from addresses to the memory that they lie in, or lay in until lately.

use std::collections::BTreeSet;
use std::ops::Range;

use wavehost_host::AddressMap;
use wavehost_host::placement::{Freed, Placement};

/// A `T` describes some live memory.
pub(crate) struct Extents<T> {
    live: AddressMap<u64, T>,
    /// The host address, size and GPU address of locked memory. Host ranges may overlap.
    locked: BTreeSet<(u64, u64, u64)>,
    /// No lock is longer, which bounds the search for one.
    longest_lock: u64,
    freed: Freed,
}

impl<T> Extents<T> {
    pub fn new() -> Self {
        let (live, locked, longest_lock, freed) = Default::default();
        Self { live, locked, longest_lock, freed }
    }

    /// `host` is the other address of locked memory.
    pub fn insert(&mut self, range: Range<u64>, host: Option<u64>, extent: T) {
        if let Some(host) = host {
            let longest = if self.locked.is_empty() { 0 } else { self.longest_lock };
            self.longest_lock = longest.max(range.end - range.start);
            self.locked.insert((host, range.end - range.start, range.start));
        }
        self.live.insert(range, extent);
    }

    pub fn remove(&mut self, range: Range<u64>, host: Option<u64>) {
        if let Some(host) = host {
            self.locked.remove(&(host, range.end - range.start, range.start));
        }
        self.live.remove(range.start);
        self.freed.remember(range);
    }

    pub fn nearest(&self, address: u64) -> Option<Placement> {
        self.freed.place(&self.live, address)
    }

    /// All that may contain `address`, in order of preference, each with the start that it is found by.
    pub fn candidates(&self, address: u64) -> impl Iterator<Item = (u64, &T)> {
        let direct = self.live.downwards_from(address).next().map(|(range, it)| (range.start, it));
        let (earliest, here) = ((address.saturating_sub(self.longest_lock), 0, 0), (address, 0, 0));
        let starting_here = self.locked.range(here..=(address, u64::MAX, u64::MAX));
        let locked = starting_here.chain(self.locked.range(earliest..here).rev());
        let locked =
            locked.filter_map(|&(host, _, start)| Some((host, self.live.starting_at(start)?)));
        direct.into_iter().chain(locked)
    }
}
