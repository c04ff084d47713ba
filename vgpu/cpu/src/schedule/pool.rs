//! The threads that help with long kernels.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wavehost_host::sync::{Condvar, Mutex, MutexGuard};
use wavehost_host::{ProcessLocal, thread};

use super::job::{Job, Slice};

/// How long a thread looks for something to do before it sleeps: about twice what waking it takes.
/// Kernels come in runs, and a short one would be over before a sleeper had joined it.
const SPIN_TIME: Duration = Duration::from_micros(100);

#[derive(Default)]
struct State {
    /// One entry for each thread that a job has asked for and that is not in it now.
    requests: VecDeque<Arc<Job>>,
    threads: usize,
    /// The threads that are in no job, and those of them that need waking.
    idle: usize,
    asleep: usize,
}

#[derive(Default)]
pub struct Pool {
    state: Mutex<State>,
    /// Whether there are requests, for those that only look.
    is_wanted: AtomicBool,
    requested: Condvar,
}

impl Pool {
    /// Threads do not survive `fork`, so a child gets a pool of its own.
    pub fn of_this_process() -> &'static Self {
        static POOL: ProcessLocal<Pool> = ProcessLocal::new();
        POOL.get()
    }

    /// Calls up to `most` more threads to the job, if it has work for them.
    pub fn offer(&'static self, job: &Arc<Job>, most: usize) {
        let wanted = job.recruit(most);
        if wanted == 0 {
            return;
        }
        let mut state = self.state.lock();
        state.requests.extend(std::iter::repeat_n(job, wanted).cloned());
        self.is_wanted.store(true, Relaxed);
        // The command processor is the job's first thread.
        while state.idle < state.requests.len() && state.threads + 1 < job.threads {
            state.threads += 1;
            match thread::spawn("wavehost-waves", || self.serve()) {
                Ok(_) => state.idle += 1,
                Err(error) => log::warn!("kernels will run on fewer threads: {error}"),
            }
        }
        let unanswered = state.requests.len().saturating_sub(state.idle - state.asleep);
        let asleep = state.asleep;
        drop(state);
        if unanswered < asleep {
            (0..unanswered).for_each(|_| self.requested.notify_one());
        } else if asleep > 0 {
            self.requested.notify_all();
        }
    }

    /// Forgets the job's requests that no thread has answered.
    pub fn withdraw(&self, job: &Arc<Job>) {
        if self.is_wanted.load(Relaxed) {
            let mut state = self.state.lock();
            state.requests.retain(|request| !Arc::ptr_eq(request, job));
            self.is_wanted.store(!state.requests.is_empty(), Relaxed);
        }
    }

    fn serve(&'static self) -> ! {
        let mut state = self.state.lock();
        loop {
            let job = self.next_request(state);
            let unfinished = self.help(job);
            state = self.state.lock();
            state.requests.extend(unfinished);
            state.idle += 1;
        }
    }

    fn next_request<'a>(&'a self, mut state: MutexGuard<'a, State>) -> Arc<Job> {
        let mut since = Instant::now();
        loop {
            if let Some(job) = state.requests.pop_front() {
                state.idle -= 1;
                self.is_wanted.store(!state.requests.is_empty(), Relaxed);
                return job;
            } else if since.elapsed() < SPIN_TIME {
                drop(state);
                while !self.is_wanted.load(Relaxed) && since.elapsed() < SPIN_TIME {
                    std::thread::yield_now();
                }
                state = self.state.lock();
            } else {
                // One that wakes too late for its job stays up for the next.
                let mut has_slept = false;
                state.asleep += 1;
                let must_sleep = |_: &mut State| !std::mem::replace(&mut has_slept, true);
                state = self.requested.wait_while(state, None, must_sleep);
                state.asleep -= 1;
                since = Instant::now();
            }
        }
    }

    /// Works on the job for as long as that is of use. Gives it back if another job is due a turn.
    fn help(&'static self, job: Arc<Job>) -> Option<Arc<Job>> {
        let mut quiet_since = None;
        let is_brief = |since: &mut Option<Instant>| {
            since.get_or_insert_with(Instant::now).elapsed() < SPIN_TIME
                && !self.is_wanted.load(Relaxed)
        };
        loop {
            let goes_on = || {
                quiet_since = None;
                self.offer(&job, usize::MAX);
                !self.is_wanted.load(Relaxed)
            };
            match job.help(goes_on) {
                Slice::Worked => return Some(job),
                Slice::Polled if is_brief(&mut quiet_since) => std::thread::yield_now(),
                // Whichever thread ends the wait calls for help again.
                Slice::Polled | Slice::NothingToDo => break,
            }
        }
        job.dismiss();
        None
    }
}
