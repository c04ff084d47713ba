//! When a kernel must look past its GPU's caches.
//!
//! A dispatch acquires at agent scope, which keeps the L2 cache warm. Copy engines and the host write
//! behind that cache, so a queue's first packet after such a write acquires at system scope.

use crate::prelude::*;

static OUTSIDE_WRITES: AtomicU64 = AtomicU64::new(1);

/// To be called after the write, and before any work that may read it is submitted.
pub fn note_outside_write() {
    OUTSIDE_WRITES.fetch_add(1, Ordering::Release);
}

/// The outside writes that a queue has acquired.
#[derive(Default)]
pub(super) struct Acquired(u64);

impl Acquired {
    /// Whether there have been more, which the caller must then acquire.
    pub fn catch_up(&mut self) -> bool {
        let now = OUTSIDE_WRITES.load(Ordering::Acquire);
        std::mem::replace(&mut self.0, now) != now
    }
}
