//! How processes agree that a shared signal's slot may be used again.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const GENERATION: u64 = 1 << u32::BITS;

/// A word in the slot itself. Its lower half counts the processes that hold the signal, and its
/// upper half the signals that the slot has had, so that an old token cannot lead to a new signal.
///
/// A process that ends without destroying the signal holds the slot for ever.
#[derive(Clone, Copy)]
pub(super) struct Holders(pub &'static AtomicU64);

impl Holders {
    pub fn generation(self) -> u32 {
        (self.0.load(SeqCst) / GENERATION) as u32
    }

    /// Makes the slot's owner the one holder of its next signal, unless the last is still held.
    pub fn claim(self) -> bool {
        let next =
            |word: u64| word.is_multiple_of(GENERATION).then(|| word.wrapping_add(GENERATION + 1));
        self.0.fetch_update(SeqCst, SeqCst, next).is_ok()
    }

    /// Adds a holder, unless the slot has been claimed since `generation`.
    pub fn join(self, generation: u32) -> bool {
        let more = |word| (word / GENERATION == u64::from(generation)).then_some(word + 1);
        self.0.fetch_update(SeqCst, SeqCst, more).is_ok()
    }

    pub fn leave(self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
