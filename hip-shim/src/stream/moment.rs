//! Which of another stream's frees a stream is known to come after.

use smallvec::SmallVec;

use crate::prelude::*;

/// Forgetting a stream only costs a chance to reuse its memory.
const MOST_STREAMS_REMEMBERED: usize = 16;

/// A point in a stream, by how many stream-ordered frees it follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub stream: u64,
    pub frees: u64,
}

#[derive(Default)]
pub struct History {
    frees: AtomicU64,
    /// The latest moment of each other stream that this one has waited for, the newest last.
    awaited: Mutex<Vec<Moment>>,
}

impl Moment {
    /// The point after every free in `stream`.
    pub fn last_in(stream: u64) -> Self {
        Self { stream, frees: u64::MAX }
    }
}

impl History {
    /// Says how many there have been, with this one.
    pub(super) fn count_free(&self) -> u64 {
        self.frees.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// None if the stream has freed nothing.
    pub(super) fn now(&self, stream: u64) -> Option<Moment> {
        let frees = self.frees.load(Ordering::Relaxed);
        (frees > 0).then_some(Moment { stream, frees })
    }

    pub(super) fn note_wait(&self, moment: Moment) {
        let mut awaited = self.awaited.lock();
        let known = awaited.iter().position(|known| known.stream == moment.stream);
        let latest = known.map_or(moment, |index| awaited.remove(index).max(moment));
        if awaited.len() == MOST_STREAMS_REMEMBERED {
            awaited.remove(0);
        }
        awaited.push(latest);
    }

    /// How far this stream has waited for each of the others.
    pub fn awaited(&self) -> SmallVec<[Moment; MOST_STREAMS_REMEMBERED]> {
        SmallVec::from_slice(&self.awaited.lock())
    }
}
