//! Hands out the arena's addresses, in whole granules, so that each holds one kind of memory.

use std::ops::Range;

use rangemap::RangeSet;
use wavehost_ptx::protocol::GRANULE;

pub struct Addresses {
    free: RangeSet<u64>,
    /// Where the search begins. Moving on keeps a freed address unused for a long time.
    cursor: u64,
}

impl Addresses {
    pub fn new(range: Range<u64>) -> Self {
        Self { cursor: range.start, free: [range].into() }
    }

    pub fn take(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let size = size.checked_next_multiple_of(GRANULE)?;
        let first_from = |least: u64| {
            self.free.overlapping(least..u64::MAX).find_map(|&Range { start, end }| {
                let start = start.max(least).checked_next_multiple_of(alignment.max(GRANULE))?;
                (start.checked_add(size)? <= end).then_some(start)
            })
        };
        let start = first_from(self.cursor).or_else(|| first_from(0))?;
        self.cursor = start + size;
        self.take_at(start, size).then_some(start)
    }

    pub fn take_at(&mut self, start: u64, size: u64) -> bool {
        let end = size.checked_next_multiple_of(GRANULE).and_then(|size| start.checked_add(size));
        let Some((end, around)) = end.zip(self.free.get(&start)) else { return false };
        let fits = size != 0 && start.is_multiple_of(GRANULE) && end <= around.end;
        fits.then(|| self.free.remove(start..end)).is_some()
    }

    pub fn give_back(&mut self, start: u64, size: u64) {
        self.free.insert(start..start + size.next_multiple_of(GRANULE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_addresses_are_used_last_and_join_up() {
        let at = |granule: u64| granule * GRANULE;
        let mut addresses = Addresses::new(at(1)..at(8));
        assert_eq!(addresses.take(1, 4096), Some(at(1)));
        assert_eq!(addresses.take(GRANULE + 1, at(4)), Some(at(4)));
        addresses.give_back(at(1), 1);
        assert_eq!(addresses.take(GRANULE, 1), Some(at(6)));
        assert_eq!(addresses.take(at(3), 1), Some(at(1)));
        assert_eq!(addresses.take(at(2), 1), None);
        assert!(!addresses.take_at(at(5), 1) && !addresses.take_at(at(7) + 4096, 1));
        for (start, size) in [(at(6), GRANULE), (at(1), at(3)), (at(4), GRANULE + 1)] {
            addresses.give_back(start, size);
        }
        assert!(addresses.take_at(at(1), at(7)));
    }
}
