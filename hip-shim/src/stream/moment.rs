//! Which of another stream's frees a stream is known to come after.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Stream;
use crate::error::Result;
use crate::queue::Fence;

/// Forgetting a stream only costs a chance to reuse its memory.
const MOST_STREAMS_REMEMBERED: usize = 16;

/// A point in a stream, by how many stream-ordered frees it follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub stream: u64,
    pub frees: u64,
}

#[derive(Default)]
pub(super) struct History {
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

impl Stream {
    /// Enqueues a free. It has happened when the fence completes, or at once if there is none.
    pub fn mark_free(self: &Arc<Self>) -> Result<(Moment, Option<Fence>)> {
        // Under one lock, so that a later moment never has an earlier fence.
        let mut state = self.lock_for_work()?;
        let fence = self.fence_in(&mut state, false)?;
        let frees = self.history.frees.fetch_add(1, Ordering::Relaxed) + 1;
        Ok((Moment { stream: self.id, frees }, fence))
    }

    /// None if the stream has freed nothing.
    pub(super) fn now(&self) -> Option<Moment> {
        let frees = self.history.frees.load(Ordering::Relaxed);
        (frees > 0).then_some(Moment { stream: self.id, frees })
    }

    pub(super) fn note_wait(&self, moment: Moment) {
        let mut awaited = self.history.awaited.lock();
        let known = awaited.iter().position(|known| known.stream == moment.stream);
        let latest = known.map_or(moment, |index| awaited.remove(index).max(moment));
        if awaited.len() == MOST_STREAMS_REMEMBERED {
            awaited.remove(0);
        }
        awaited.push(latest);
    }

    /// How far this stream has waited for each of the others.
    pub fn awaited(&self) -> SmallVec<[Moment; MOST_STREAMS_REMEMBERED]> {
        SmallVec::from_slice(&self.history.awaited.lock())
    }
}
