//! The commands of a parked stream, which workers feed to the device when their turn comes.
//!
//! A stream that can only wait gives its worker back, and is taken up again when the wait is over.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::{State, Stream, Submission, ValueWait, Work, worker};
use crate::error::{Error, Result};
use crate::fault;
use crate::journal::Cause;
use crate::queue::Fence;

#[derive(Default)]
pub(super) struct Backlog {
    steps: VecDeque<Step>,
    /// Whether new commands must come here. A step may be under way that is no longer in the list.
    is_parked: bool,
    /// What went wrong where nobody could be told.
    error: Option<Error>,
}

pub(super) enum Step {
    Work(Work, Cause),
    Signal(Fence),
    Await(Fence),
}

/// What a step is waiting for.
enum Obstacle {
    /// Another parked stream must reach the fence, and then the step is tried again.
    Unsubmitted(Fence),
    /// The device must complete the fence, and then the step is tried again.
    Incomplete(Fence),
    /// This is all that is left of the step.
    Value(ValueWait),
}

impl Backlog {
    pub fn is_parked(&self) -> bool {
        self.is_parked
    }

    pub fn take_error(&mut self) -> Result {
        self.error.take().map_or(Ok(()), Err)
    }

    fn note(&mut self, outcome: Result) {
        self.error = self.error.or(outcome.err());
    }
}

impl Stream {
    pub(super) fn defer(self: &Arc<Self>, state: &mut State, step: Step) -> Result {
        if !state.backlog.is_parked {
            let stream = self.clone();
            worker::run(move || stream.drain(Ok(())))?;
            state.backlog.is_parked = true;
        }
        state.backlog.steps.push_back(step);
        Ok(())
    }

    /// Works through the backlog until it is empty or must wait. `waited` is how its last wait ended.
    fn drain(self: Arc<Self>, waited: Result) {
        self.device.make_current();
        let mut state = self.state.lock();
        state.backlog.note(waited);
        while let Some(step) = state.backlog.steps.pop_front() {
            let outcome = catch_unwind(AssertUnwindSafe(|| self.perform(&mut state, &step)));
            if let Step::Signal(fence) = &step {
                fence.settle();
            }
            match outcome.unwrap_or(Err(Error::Unknown)) {
                Ok(Some(obstacle)) => {
                    if !matches!(obstacle, Obstacle::Value(_)) {
                        state.backlog.steps.push_front(step);
                    }
                    drop(state);
                    return self.resume_after(obstacle);
                }
                finished => state.backlog.note(finished.map(drop)),
            }
        }
        state.backlog.is_parked = false;
    }

    fn perform(&self, state: &mut MutexGuard<'_, State>, step: &Step) -> Result<Option<Obstacle>> {
        fault::check()?;
        match step {
            Step::Signal(fence) => state.timeline.signal(fence).map(|()| None),
            Step::Await(fence) if fence.is_submitted() || fence.is_complete() => {
                state.timeline.wait_for(fence).map(|()| None)
            }
            Step::Await(fence) => Ok(Some(Obstacle::Unsubmitted(fence.clone()))),
            Step::Work(work, cause) => cause.during(|| {
                if work.submit(&mut state.timeline)? == Submission::Submitted {
                    return Ok(None);
                }
                let earlier = state.timeline.fence()?;
                MutexGuard::unlocked(state, || {
                    if let Some(earlier) = earlier {
                        match worker::wait_here(|| earlier.wait()) {
                            Some(waited) => waited?,
                            None => return Ok(Some(Obstacle::Incomplete(earlier))),
                        }
                    }
                    Ok(work.run(self.device)?.map(Obstacle::Value))
                })
            }),
        }
    }

    /// Workers take a job from one of their own without fail.
    fn resume_after(self: Arc<Self>, obstacle: Obstacle) {
        let resume = move |waited| self.drain(waited);
        match obstacle {
            Obstacle::Unsubmitted(fence) => {
                fence.when_submitted(|| _ = worker::run(|| resume(Ok(()))))
            }
            Obstacle::Incomplete(fence) => {
                _ = worker::run_when(move || Ok(fence.is_complete()), resume)
            }
            Obstacle::Value(wait) => _ = worker::run_when(move || wait.is_over(), resume),
        }
    }
}
