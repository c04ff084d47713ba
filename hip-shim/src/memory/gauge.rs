//! A count of bytes, and the most that it has been.

use std::sync::atomic::Ordering::Relaxed;

use crate::prelude::*;

#[derive(Default)]
pub struct Gauge {
    current: AtomicU64,
    highest: AtomicU64,
}

impl Gauge {
    pub fn add(&self, bytes: usize) {
        let total = self.current.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        self.highest.fetch_max(total, Relaxed);
    }

    pub fn subtract(&self, bytes: usize) {
        self.current.fetch_sub(bytes as u64, Relaxed);
    }

    pub fn current(&self) -> u64 {
        self.current.load(Relaxed)
    }

    pub fn highest(&self) -> u64 {
        self.highest.load(Relaxed)
    }

    /// The program may set the mark to zero, and to nothing else.
    pub fn reset_highest(&self, value: u64) -> Result {
        valid(value == 0).map(|()| self.highest.store(0, Relaxed))
    }
}
