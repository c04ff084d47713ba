//! An estimate of the memory that programs take, apart from their compiled code.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The sum of some footprints.
#[derive(Clone, Default)]
pub struct Total(Arc<AtomicUsize>);

impl Total {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// One program's share, which leaves the total when the program is dropped.
#[derive(Default)]
pub struct Footprint {
    bytes: AtomicUsize,
    total: Total,
}

impl Footprint {
    pub fn within(total: &Total) -> Self {
        Self { bytes: 0.into(), total: total.clone() }
    }

    pub fn grow(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.total.0.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        self.total.0.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
