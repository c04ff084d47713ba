//! The program's allocations, live and freed, and which of their bytes have been written.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use wavehost_host::AddressMap;
use wavehost_host::placement::distance;
use wavehost_host::sync::RwLock;
use wavehost_journal::{Address, Allocation};

use super::bytes::{LINE, lines};

/// What new device memory is filled with.
pub const BLANK: u8 = 0xa5;
const LINES_PER_PAGE: usize = 1024;

/// What an allocation starts with.
#[derive(Clone, Copy, Debug)]
pub enum Contents {
    /// Whatever it holds may be read.
    Defined,
    /// Nothing has been written, and every byte is this.
    Unwritten(u8),
}

/// A bit for each byte of an allocation. Pages of them are made when first set.
pub struct Written {
    start: u64,
    pages: Box<[OnceLock<Box<[AtomicU64]>>]>,
    pub blank: u8,
}

impl Written {
    fn new(range: &Range<u64>, blank: u8) -> Self {
        let pages = (range.end - range.start).div_ceil(LINE * LINES_PER_PAGE as u64);
        Self { start: range.start, pages: (0..pages).map(|_| OnceLock::new()).collect(), blank }
    }

    #[inline]
    fn lines(&self, range: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
        lines(range.start - self.start..range.end - self.start)
    }

    #[inline]
    fn get(&self, line: usize) -> u64 {
        let page = self.pages[line / LINES_PER_PAGE].get();
        page.map_or(0, |page| page[line % LINES_PER_PAGE].load(Relaxed))
    }

    #[inline]
    pub fn has_all(&self, range: Range<u64>) -> bool {
        self.lines(range).all(|(line, bits)| self.get(line) & bits == bits)
    }

    pub fn has_any(&self, range: Range<u64>) -> bool {
        self.lines(range).any(|(line, bits)| self.get(line) & bits != 0)
    }

    #[inline]
    pub fn add(&self, range: Range<u64>) {
        let new_page = || (0..LINES_PER_PAGE).map(|_| AtomicU64::new(0)).collect();
        for (line, bits) in self.lines(range).filter(|&(line, bits)| self.get(line) & bits != bits)
        {
            let page = self.pages[line / LINES_PER_PAGE].get_or_init(new_page);
            page[line % LINES_PER_PAGE].fetch_or(bits, Relaxed);
        }
    }
}

/// Memory that kernels may use, or once could.
#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    /// `None` if every byte counts as written.
    pub written: Option<Arc<Written>>,
    pub freed: bool,
}

impl Region {
    pub fn describe(&self) -> Allocation {
        let Range { start, end } = self.range;
        Allocation { address: Address(start), size: end - start, freed: self.freed }
    }
}

#[derive(Default)]
pub struct Ledger {
    regions: RwLock<AddressMap<u64, Region>>,
    generation: AtomicU64,
}

impl Ledger {
    pub fn add(&self, range: Range<u64>, contents: Contents) {
        self.forget(range.clone());
        let written = match contents {
            Contents::Defined => None,
            Contents::Unwritten(blank) => Some(Arc::new(Written::new(&range, blank))),
        };
        self.regions.write().insert(range.clone(), Region { range, written, freed: false });
    }

    pub fn free(&self, start: u64) {
        if let Some(region) = self.regions.write().starting_at_mut(start) {
            (region.freed, region.written) = (true, None);
        }
        self.generation.fetch_add(1, Relaxed);
    }

    /// Drops whatever overlaps `range`.
    pub fn forget(&self, range: Range<u64>) {
        for region in self.overlapping(range) {
            self.regions.write().remove(region.range.start);
        }
    }

    /// A number that changes whenever something is freed.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn overlapping(&self, range: Range<u64>) -> Vec<Region> {
        self.regions.read().overlapping(range).map(|(_, region)| region.clone()).collect()
    }

    pub fn nearest(&self, address: u64) -> Option<Region> {
        let regions = self.regions.read();
        Some(regions.around(address).min_by_key(|(range, _)| distance(range, address))?.1.clone())
    }
}
