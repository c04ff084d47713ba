//! Shared virtual memory: which of the client's own pages each GPU may use, and how.
//!
//! Linux hears when such pages are unmapped or protected. The device mostly does not, so it asks
//! the host about them again at each dispatch, unless the runtime has vouched for them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use rangemap::{RangeMap, RangeSet};
use wavehost_host::mappings;
use wavehost_host::sync::RwLock;
use wavehost_kfd::uapi::{SvmFlags, svm_location};

use crate::host::{self, PAGE_SIZE};

/// 2 MiB.
const DEFAULT_GRANULARITY: u32 = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Attributes {
    pub flags: SvmFlags,
    pub preferred: u32,
    pub prefetched: u32,
    pub granularity: u32,
    /// A bit for each GPU that may draw the pages to itself, and for each that uses them in place.
    pub access: u64,
    pub in_place: u64,
    /// Whether the host could write the pages when they were last described.
    was_writable: bool,
}

/// Pages that one GPU may use, all in the same way.
pub struct Window {
    pub range: Range<u64>,
    pub flags: SvmFlags,
    pub is_writable: bool,
}

pub struct Svm {
    ranges: RwLock<RangeMap<u64, Attributes>>,
    /// Pages that stay writable until they are forgotten.
    trusted: RwLock<RangeSet<u64>>,
    /// Whether GPUs retry an access that faults, and so can use pages that nobody has described.
    xnack: AtomicBool,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl Svm {
    pub fn new(xnack: bool) -> Self {
        Self { ranges: RwLock::default(), trusted: RwLock::default(), xnack: xnack.into() }
    }

    pub fn xnack(&self) -> bool {
        self.xnack.load(Ordering::Relaxed)
    }

    pub fn set_xnack(&self, is_on: bool) {
        self.xnack.store(is_on, Ordering::Relaxed);
    }

    pub fn defaults(&self) -> Attributes {
        Attributes {
            flags: SvmFlags::HOST_ACCESS | SvmFlags::COHERENT,
            preferred: svm_location::UNDEFINED,
            prefetched: svm_location::UNDEFINED,
            granularity: DEFAULT_GRANULARITY,
            access: if self.xnack() { u64::MAX } else { 0 },
            in_place: 0,
            was_writable: false,
        }
    }

    pub fn trust(&self, range: Range<u64>) {
        self.trusted.write().insert(range);
    }

    fn trusted_round(&self, address: u64) -> Option<Range<u64>> {
        self.trusted.read().get(&address).cloned()
    }

    /// Those of each part of `range` that has been described.
    pub fn within(&self, range: &Range<u64>) -> Vec<Attributes> {
        self.ranges.read().overlapping(range).map(|(_, attributes)| *attributes).collect()
    }

    /// Says whether a GPU may have a mapping that is now wrong.
    pub fn change(&self, range: &Range<u64>, change: impl Fn(&mut Attributes)) -> bool {
        let was_writable = self.trusted_round(range.start).is_some_and(|it| range.end <= it.end)
            || host::range_allows(range.start, range.end - range.start, true);
        let mut ranges = self.ranges.write();
        let known = ranges.overlapping(range).map(|(part, it)| (overlap(part, range), *it));
        let parts = Vec::from_iter(known.chain(ranges.gaps(range).map(|it| (it, self.defaults()))));
        parts.into_iter().fold(false, |is_stale, (part, before)| {
            let mut after = Attributes { was_writable, ..before };
            change(&mut after);
            ranges.insert(part, after);
            let (had, has) = (before.access | before.in_place, after.access | after.in_place);
            is_stale || had & !has != 0 || had != 0 && before.flags != after.flags
        })
    }

    /// Says whether there was anything to forget.
    pub fn forget(&self, range: Range<u64>) -> bool {
        if !range.is_empty() && self.trusted.read().overlaps(&range) {
            self.trusted.write().remove(range.clone());
        }
        let is_known = !range.is_empty() && self.ranges.read().overlaps(&range);
        if is_known {
            self.ranges.write().remove(range);
        }
        is_known
    }

    /// The pages of `bounds` round `address` that the GPU at `index` may use now.
    pub fn window(&self, index: usize, address: u64, bounds: &Range<u64>) -> Option<Window> {
        let ranges = self.ranges.read();
        let (range, attributes) = match ranges.get_key_value(&address) {
            Some((range, attributes)) => (overlap(range, bounds), *attributes),
            None if !self.xnack() => return None,
            None => {
                let start = ranges.overlapping(&(bounds.start..address + 1)).next_back();
                let end = ranges.overlapping(&(address..bounds.end)).next();
                let start = start.map_or(bounds.start, |(range, _)| range.end);
                (start..end.map_or(bounds.end, |(range, _)| range.start), self.defaults())
            }
        };
        drop(ranges);
        let Attributes { flags, access, in_place, was_writable, .. } = attributes;
        ((access | in_place) >> index & 1 != 0).then_some(())?;

        let page = address / PAGE_SIZE * PAGE_SIZE;
        let is_unchanged = || {
            was_writable
                && host::is_mapped(range.start, range.end - range.start)
                && host::page_allows(page, true)
        };
        let (range, is_writable) = match self.trusted_round(address) {
            Some(trusted) => (overlap(&range, &trusted), true),
            None if is_unchanged() => (range, true),
            None => survey(page, &range)?,
        };
        Some(Window {
            range,
            flags,
            is_writable: is_writable && !flags.contains(SvmFlags::READ_ONLY),
        })
    }
}

/// The part of `bounds` round `page` that the host can read, and whether it can write there too.
fn survey(page: u64, bounds: &Range<u64>) -> Option<(Range<u64>, bool)> {
    let mapping = mappings::at(page).filter(|mapping| mapping.is_readable)?;
    // A mapping may run past the end of its file, or begin with a guard.
    let ranges = [overlap(&mapping.range, bounds), page..page + PAGE_SIZE];
    let is_there = |it: &Range<u64>| host::range_allows(it.start, it.end - it.start, false);
    Some((ranges.into_iter().find(is_there)?, mapping.is_writable))
}
