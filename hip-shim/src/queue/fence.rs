//! A point in a sequence of work, which the host and other queues can wait for.

use once_cell::sync::OnceCell;

use super::coherence::note_outside_write;
use crate::device::way_of_waiting;
use crate::hsa::{Agent, Signal, Waiting};
use crate::prelude::*;
use crate::settings::settings;
use crate::{fault, hsa};

const PENDING: i64 = 1;
const COMPLETE: i64 = 0;
/// A faulted GPU completes nothing, so a waiter that is to survive the fault has to look for one.
const FAULT_CHECKS_PER_SECOND: u64 = 20;
/// HSA may go to sleep even in an active wait, but not in one this short.
const SPINS_PER_SECOND: u64 = 10_000;

static UNUSED_SIGNALS: Mutex<Vec<Signal>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Fence(Arc<State>);

struct State {
    signal: Signal,
    submitted: AtomicBool,
    /// Whether it follows a write behind the GPUs' caches that nobody has yet seen finish.
    ends_outside_write: AtomicBool,
    /// Converted once, because HSA's mapping between the clocks drifts.
    time: OnceCell<u64>,
    followers: Mutex<Vec<Follower>>,
}

/// What is to be done once a fence needs nothing more of the host.
type Follower = Box<dyn FnOnce() + Send>;

impl Fence {
    pub fn new() -> Result<Self> {
        let unused = UNUSED_SIGNALS.lock().pop();
        let signal = unused.map_or_else(|| Signal::new(PENDING), Ok)?;
        signal.reset(PENDING);
        Ok(Self(Arc::new(State {
            signal,
            submitted: AtomicBool::new(false),
            ends_outside_write: AtomicBool::new(false),
            time: OnceCell::new(),
            followers: Mutex::default(),
        })))
    }

    pub(super) fn after_outside_write() -> Result<Self> {
        Self::new().inspect(|fence| fence.0.ends_outside_write.store(true, Ordering::Relaxed))
    }

    /// Makes a complete fence pending again, unless somebody else still holds it.
    pub(super) fn try_rearm(&mut self) -> bool {
        let Some(state) = Arc::get_mut(&mut self.0) else { return false };
        state.signal.reset(PENDING);
        *state.submitted.get_mut() = false;
        state.time.take();
        true
    }

    pub(super) fn signal(&self) -> Signal {
        self.0.signal
    }

    pub(super) fn mark_submitted(&self) {
        self.0.submitted.store(true, Ordering::Release);
    }

    /// Whether the GPU has all the work before the fence, and needs nothing more of the host.
    pub fn is_submitted(&self) -> bool {
        self.0.submitted.load(Ordering::Acquire)
    }

    /// Calls `follower` when the fence is [settled](Self::settle), or now if it has been submitted.
    pub fn when_submitted(&self, follower: impl FnOnce() + Send + 'static) {
        let mut followers = self.0.followers.lock();
        if !self.is_submitted() && !self.is_complete() {
            return followers.push(Box::new(follower));
        }
        drop(followers);
        follower();
    }

    /// Ends the host's part in a fence that was handed out before it was submitted. If that has
    /// still not happened, it never will, and the waiters are released.
    pub fn settle(&self) {
        if !self.is_submitted() {
            self.0.signal.store(COMPLETE);
        }
        let followers = std::mem::take(&mut *self.0.followers.lock());
        followers.into_iter().for_each(|follower| follower());
    }

    pub fn is_complete(&self) -> bool {
        let is_complete = self.0.signal.load() != PENDING;
        if is_complete {
            self.note_completion();
        }
        is_complete
    }

    fn note_completion(&self) {
        if self.0.ends_outside_write.load(Ordering::Acquire) {
            note_outside_write();
            self.0.ends_outside_write.store(false, Ordering::Release);
        }
    }

    pub fn wait(&self) -> Result {
        let how = way_of_waiting();
        let patience = match how {
            Waiting::Spinning => hsa::ticks_per_second()? / SPINS_PER_SECOND,
            _ if settings().sticky_faults => hsa::ticks_per_second()? / FAULT_CHECKS_PER_SECOND,
            Waiting::Asleep => u64::MAX,
        };
        while self.0.signal.wait_while(PENDING, patience, how) == PENDING {
            fault::check()?;
        }
        self.note_completion();
        Ok(())
    }

    /// When `agent` completed the fence, in system ticks.
    pub fn time(&self, agent: Agent) -> Result<u64> {
        self.0.time.get_or_try_init(|| self.0.signal.completion_time(agent)).copied()
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // A signal that the GPU may yet decrement is lost rather than reused.
        if !*self.submitted.get_mut() || self.signal.load() != PENDING {
            UNUSED_SIGNALS.lock().push(self.signal);
        }
    }
}
