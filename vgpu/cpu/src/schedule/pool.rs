//! The threads that help with long kernels.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wavehost_host::sync::{Condvar, Mutex};
use wavehost_host::{ProcessLocal, thread};

use super::job::{Job, SLICE, Slice};

#[derive(Default)]
struct State {
    /// One entry for each thread that a job has asked for and that is not in it now.
    requests: VecDeque<Arc<Job>>,
    threads: usize,
}

#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    requested: Condvar,
}

impl Pool {
    /// Threads do not survive `fork`, so a child gets a pool of its own.
    pub fn of_this_process() -> &'static Self {
        static POOL: ProcessLocal<Pool> = ProcessLocal::new();
        POOL.get()
    }

    /// Brings the job up to its full number of threads, if it has work for them.
    pub fn offer(&'static self, job: &Arc<Job>) {
        // The command processor, which alone calls this, is the job's first thread.
        let missing = job.threads.get() - 1 - job.helpers.load(Ordering::Relaxed);
        if missing == 0 || !job.has_work_to_share() {
            return;
        }
        job.helpers.fetch_add(missing, Ordering::Relaxed);
        let mut state = self.state.lock();
        state.requests.extend(std::iter::repeat_n(job, missing).cloned());
        while state.threads + 1 < job.threads.get() {
            if let Err(error) = thread::spawn("wavehost-waves", || self.help()) {
                log::warn!("kernels will run on fewer threads: {error}");
            }
            state.threads += 1;
        }
        self.requested.notify_all();
    }

    fn help(&self) -> ! {
        loop {
            let is_idle = |state: &mut State| state.requests.is_empty();
            let mut state = self.requested.wait_while(self.state.lock(), None, is_idle);
            let Some(job) = state.requests.pop_front() else { continue };
            drop(state);

            let stays = job.work(SLICE) == Slice::Worked;
            if !stays {
                job.helpers.fetch_sub(1, Ordering::Relaxed);
            }
            // The command processor may be waiting: to finish, to take over the polling, or to
            // share work that has turned up.
            if !stays || job.has_work_to_share() {
                job.waker.wake_by_ref();
            }
            if stays {
                self.state.lock().requests.push_back(job);
            }
        }
    }
}
