//! The threads that do what streams need of the host.
//!
//! A few workers take jobs in turn. A job may block for ever, as a callback can, so a watcher hires
//! another worker whenever jobs are waiting and none is being taken. The watcher also polls for the
//! jobs that wait for a condition, which so need no thread each. All exit when there is no work.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::{Error, Result};
use crate::queue::Backoff;
use crate::{fault, thread};

/// So many workers are hired as soon as there are jobs for them.
const READY_WORKERS: usize = 4;
/// So many more may sleep until the device has finished something, which is quicker than polling.
const MOST_SLEEPERS: usize = 4;
/// How long no job may be taken before the workers count as blocked.
const STALL: Duration = Duration::from_millis(2);
/// How long a worker with nothing to do waits for a job before it exits.
const LINGER: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

struct Watch {
    is_ready: Box<dyn FnMut() -> Result<bool> + Send>,
    job: Box<dyn FnOnce(Result) + Send>,
}

struct Crew {
    jobs: VecDeque<Job>,
    /// Those that the watcher has yet to collect.
    watches: Vec<Watch>,
    /// When a job was last taken, or the first of those waiting came.
    last_progress: Option<Instant>,
    workers: usize,
    idlers: usize,
    sleepers: usize,
    watcher: Watcher,
}

/// There is one for as long as there is a worker, a job or a watch.
#[derive(PartialEq, Eq)]
enum Watcher {
    Absent,
    /// Until it is notified.
    Resting,
    Looking,
}

static CREW: Mutex<Crew> = Mutex::new(Crew {
    jobs: VecDeque::new(),
    watches: Vec::new(),
    last_progress: None,
    workers: 0,
    idlers: 0,
    sleepers: 0,
    watcher: Watcher::Absent,
});
static FOR_WORKERS: Condvar = Condvar::new();
static FOR_WATCHER: Condvar = Condvar::new();

/// Has a worker run `job`. This fails only if there is no thread and none can be started.
pub fn run(job: impl FnOnce() + Send + 'static) -> Result {
    crew().map(|mut crew| crew.post(Box::new(job)))
}

/// The same, once `is_ready` says so or fails, or a GPU has faulted. The job is told which.
pub fn run_when(
    is_ready: impl FnMut() -> Result<bool> + Send + 'static,
    job: impl FnOnce(Result) + Send + 'static,
) -> Result {
    crew()?.watches.push(Watch { is_ready: Box::new(is_ready), job: Box::new(job) });
    FOR_WATCHER.notify_one();
    Ok(())
}

/// Lets the calling worker sleep in `wait`, unless too many are doing that.
pub fn wait_here(wait: impl FnOnce() -> Result) -> Option<Result> {
    let mut crew = CREW.lock();
    (crew.sleepers < MOST_SLEEPERS).then(|| {
        crew.sleepers += 1;
        crew.staff();
        let waited = MutexGuard::unlocked(&mut crew, || contain(wait));
        crew.sleepers -= 1;
        waited
    })
}

fn crew() -> Result<MutexGuard<'static, Crew>> {
    let mut crew = CREW.lock();
    if crew.watcher == Watcher::Absent {
        thread::spawn("hip-watcher", watch)?;
        crew.watcher = Watcher::Looking;
    }
    Ok(crew)
}

impl Crew {
    fn post(&mut self, job: Job) {
        if self.jobs.is_empty() {
            self.last_progress = Some(Instant::now());
        }
        self.jobs.push_back(job);
        FOR_WORKERS.notify_one();
        self.staff();
    }

    /// Sees to it that the jobs will be taken.
    fn staff(&mut self) {
        let is_covered = self.jobs.len() <= self.idlers
            || self.workers - self.sleepers < READY_WORKERS && self.hire();
        if !is_covered && self.watcher == Watcher::Resting {
            FOR_WATCHER.notify_one();
        }
    }

    /// A new worker counts as idle until it has started.
    fn hire(&mut self) -> bool {
        let is_hired = thread::spawn("hip-stream", work).is_ok();
        self.workers += usize::from(is_hired);
        self.idlers += usize::from(is_hired);
        is_hired
    }

    fn is_stalled(&self) -> bool {
        !self.jobs.is_empty()
            && self.idlers == 0
            && self.last_progress.is_some_and(|time| time.elapsed() > STALL)
    }
}

fn work() {
    let mut crew = CREW.lock();
    loop {
        while let Some(job) = crew.jobs.pop_front() {
            crew.last_progress = Some(Instant::now());
            crew.idlers -= 1;
            MutexGuard::unlocked(&mut crew, || _ = catch_unwind(AssertUnwindSafe(job)));
            crew.idlers += 1;
        }
        if FOR_WORKERS.wait_for(&mut crew, LINGER).timed_out() && crew.jobs.is_empty() {
            crew.idlers -= 1;
            crew.workers -= 1;
            FOR_WATCHER.notify_one();
            return;
        }
    }
}

fn watch() {
    let (mut watches, mut backoff) = (Vec::new(), Backoff::default());
    let mut crew = CREW.lock();
    loop {
        let mut is_lively = !crew.watches.is_empty();
        watches.append(&mut crew.watches);
        for job in MutexGuard::unlocked(&mut crew, || take_ready(&mut watches)) {
            is_lively = true;
            crew.post(job);
        }
        if crew.is_stalled() {
            crew.hire();
        }
        if is_lively {
            backoff = Backoff::default();
        }
        if !crew.watches.is_empty() {
            continue;
        } else if !watches.is_empty() || !crew.jobs.is_empty() {
            FOR_WATCHER.wait_for(&mut crew, backoff.lengthen());
        } else if crew.workers > 0 {
            crew.watcher = Watcher::Resting;
            FOR_WATCHER.wait(&mut crew);
            crew.watcher = Watcher::Looking;
        } else {
            crew.watcher = Watcher::Absent;
            return;
        }
    }
}

fn take_ready(watches: &mut Vec<Watch>) -> Vec<Job> {
    let mut ready = Vec::<Job>::new();
    for mut watch in std::mem::take(watches) {
        match fault::check().and_then(|()| contain(&mut watch.is_ready)) {
            Ok(false) => watches.push(watch),
            outcome => ready.push(Box::new(move || (watch.job)(outcome.map(drop)))),
        }
    }
    ready
}

fn contain<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or(Err(Error::Unknown))
}
