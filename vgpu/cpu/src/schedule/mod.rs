//! Shares a dispatch's workgroups out among threads.
//!
//! Threads work in slices of a fixed number of instructions, and own nothing between slices: a
//! workgroup that has not finished goes back to its [`Job`], for any thread to resume. The command
//! processor's thread takes the first slice, so a short kernel involves no other.

mod pool;
mod job;
mod roster;

use std::sync::Arc;

use wavehost_engine::{Progress, Run};

pub use job::Job;
use job::{SLICE, Slice};
pub use pool::Pool;

/// Short, so that help is called early; long enough that a small kernel needs none.
const FIRST_SLICE: i64 = 8 << 10;

/// The command processor's hold on a job.
pub struct Running {
    job: Arc<Job>,
    pool: &'static Pool,
    slice: i64,
}

impl Running {
    pub fn new(job: Job, pool: &'static Pool) -> Self {
        Self { job: Arc::new(job), pool, slice: FIRST_SLICE }
    }
}

impl Run for Running {
    fn advance(&mut self) -> Progress {
        let slice = self.job.work(std::mem::replace(&mut self.slice, SLICE));
        if let Some(outcome) = self.job.outcome() {
            return outcome;
        }
        match slice {
            Slice::Worked => {
                self.pool.offer(&self.job);
                Progress::Working
            }
            Slice::Polled => Progress::Polling,
            Slice::NothingToDo => Progress::Waiting,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.job.cancel();
    }
}
