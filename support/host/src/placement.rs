//! Placing a stray address by the allocation nearest to it, for a report.

use std::collections::VecDeque;
use std::ops::Range;

use crate::address_map::AddressMap;

/// How many freed allocations a report can still name.
const REMEMBERED: usize = 1024;

/// The allocations that were freed last, the latest first.
#[derive(Default)]
pub struct Freed(VecDeque<Range<u64>>);

impl Freed {
    pub fn remember(&mut self, allocation: Range<u64>) {
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front(allocation);
    }

    /// The allocation nearest to `address`, of these and the `live`. A live one wins a tie.
    pub fn place<V>(&self, live: &AddressMap<u64, V>, address: u64) -> Option<Placement> {
        let live = live.around(address).map(|(range, _)| (range, false));
        live.chain(self.0.iter().map(|range| (range.clone(), true)))
            .map(|(allocation, is_freed)| Placement { address, allocation, is_freed })
            .min_by_key(|placement| distance(&placement.allocation, address))
    }
}

/// An address, and an allocation near it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub address: u64,
    pub allocation: Range<u64>,
    pub is_freed: bool,
}

impl Placement {
    /// Such as "4 bytes `inside` the freed 8-byte `noun` at 0x1000".
    pub fn describe(&self, inside: &str, noun: &str) -> String {
        let Self { address, allocation: Range { start, end }, is_freed } = *self;
        let (bytes, relation) = match address {
            _ if address < start => (start - address, "before"),
            _ if address < end => (address - start, inside),
            _ => (address - end, "past the end of"),
        };
        let state = if is_freed { "freed" } else { "live" };
        format!("{bytes} bytes {relation} the {state} {}-byte {noun} at {start:#x}", end - start)
    }
}

/// Zero inside; one for the bytes just outside.
pub fn distance(range: &Range<u64>, address: u64) -> u64 {
    range.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(range.end))
}
