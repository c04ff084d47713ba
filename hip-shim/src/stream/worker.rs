//! The threads that do what streams need of the host.
//!
//! A few workers take tasks in turn. A task may block for ever, as a callback can, so a watcher hires
//! another worker whenever tasks are waiting and none is being taken. The watcher also polls for the
//! tasks that wait for a condition, which so need no thread each. All exit when there is no work.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use wavehost_host::sync::parking::Condvar;

use crate::error::contain;
use crate::prelude::*;
use crate::queue::Backoff;
use crate::{fault, thread};

/// So many workers are hired as soon as there are tasks for them.
const READY_WORKERS: usize = 4;
/// So many more may sleep until the device has finished something, which is quicker than polling.
const MOST_SLEEPERS: usize = 4;
/// How long no task may be taken before the workers count as blocked.
const STALL: Duration = Duration::from_millis(2);
/// How long a worker with nothing to do waits for a task before it exits.
const LINGER: Duration = Duration::from_secs(1);

type Task = Box<dyn FnOnce() + Send>;

struct Watch {
    is_ready: Box<dyn FnMut() -> Result<bool> + Send>,
    task: Box<dyn FnOnce(Result) + Send>,
}

struct Crew {
    tasks: VecDeque<Task>,
    /// Those that the watcher has yet to collect.
    watches: Vec<Watch>,
    /// When a task was last taken, or the first of those waiting came.
    last_progress: Option<Instant>,
    workers: usize,
    idlers: usize,
    sleepers: usize,
    watcher: Watcher,
}

/// There is one for as long as there is a worker, a task or a watch.
#[derive(PartialEq, Eq)]
enum Watcher {
    Absent,
    /// Until it is notified.
    Resting,
    Looking,
}

pub struct Workers {
    crew: Mutex<Crew>,
    for_workers: Condvar,
    for_watcher: Condvar,
}

impl Workers {
    pub(super) const fn new() -> Self {
        let crew = Crew {
            tasks: VecDeque::new(),
            watches: Vec::new(),
            last_progress: None,
            workers: 0,
            idlers: 0,
            sleepers: 0,
            watcher: Watcher::Absent,
        };
        Self { crew: Mutex::new(crew), for_workers: Condvar::new(), for_watcher: Condvar::new() }
    }

    /// Has a worker run `task`. This fails only if there is no thread and none can be started.
    pub fn run(&'static self, task: impl FnOnce() + Send + 'static) -> Result {
        self.crew().map(|mut crew| self.post(&mut crew, Box::new(task)))
    }

    /// The same, once `is_ready` says so or fails, or a GPU has faulted. The task is told which.
    pub fn run_when(
        &'static self,
        is_ready: impl FnMut() -> Result<bool> + Send + 'static,
        task: impl FnOnce(Result) + Send + 'static,
    ) -> Result {
        self.crew()?.watches.push(Watch { is_ready: Box::new(is_ready), task: Box::new(task) });
        self.for_watcher.notify_one();
        Ok(())
    }

    /// Lets the calling worker sleep in `wait`, unless too many are doing that.
    pub fn wait_here(&'static self, wait: impl FnOnce() -> Result) -> Option<Result> {
        let mut crew = self.crew.lock();
        (crew.sleepers < MOST_SLEEPERS).then(|| {
            crew.sleepers += 1;
            self.staff(&mut crew);
            let waited = MutexGuard::unlocked(&mut crew, || contain(wait));
            crew.sleepers -= 1;
            waited
        })
    }

    fn crew(&'static self) -> Result<MutexGuard<'static, Crew>> {
        let mut crew = self.crew.lock();
        if crew.watcher == Watcher::Absent {
            thread::spawn("hip-watcher", || self.watch())?;
            crew.watcher = Watcher::Looking;
        }
        Ok(crew)
    }

    fn post(&'static self, crew: &mut Crew, task: Task) {
        if crew.tasks.is_empty() {
            crew.last_progress = Some(Instant::now());
        }
        crew.tasks.push_back(task);
        self.for_workers.notify_one();
        self.staff(crew);
    }

    /// Sees to it that the tasks will be taken.
    fn staff(&'static self, crew: &mut Crew) {
        let is_covered = crew.tasks.len() <= crew.idlers
            || crew.workers - crew.sleepers < READY_WORKERS && self.hire(crew);
        if !is_covered && crew.watcher == Watcher::Resting {
            self.for_watcher.notify_one();
        }
    }

    /// A new worker counts as idle until it has started.
    fn hire(&'static self, crew: &mut Crew) -> bool {
        let is_hired = thread::spawn("hip-stream", || self.work()).is_ok();
        crew.workers += usize::from(is_hired);
        crew.idlers += usize::from(is_hired);
        is_hired
    }

    fn work(&self) {
        let mut crew = self.crew.lock();
        loop {
            while let Some(task) = crew.tasks.pop_front() {
                crew.last_progress = Some(Instant::now());
                crew.idlers -= 1;
                MutexGuard::unlocked(&mut crew, || _ = catch_unwind(AssertUnwindSafe(task)));
                crew.idlers += 1;
            }
            if self.for_workers.wait_for(&mut crew, LINGER).timed_out() && crew.tasks.is_empty() {
                crew.idlers -= 1;
                crew.workers -= 1;
                self.for_watcher.notify_one();
                return;
            }
        }
    }

    fn watch(&'static self) {
        let (mut watches, mut backoff) = (Vec::new(), Backoff::default());
        let mut crew = self.crew.lock();
        loop {
            let mut is_lively = !crew.watches.is_empty();
            watches.append(&mut crew.watches);
            for task in MutexGuard::unlocked(&mut crew, || take_ready(&mut watches)) {
                is_lively = true;
                self.post(&mut crew, task);
            }
            if crew.is_stalled() {
                self.hire(&mut crew);
            }
            if is_lively {
                backoff = Backoff::default();
            }
            if !crew.watches.is_empty() {
                continue;
            } else if !watches.is_empty() || !crew.tasks.is_empty() {
                self.for_watcher.wait_for(&mut crew, backoff.lengthen());
            } else if crew.workers > 0 {
                crew.watcher = Watcher::Resting;
                self.for_watcher.wait(&mut crew);
                crew.watcher = Watcher::Looking;
            } else {
                crew.watcher = Watcher::Absent;
                return;
            }
        }
    }
}

impl Crew {
    fn is_stalled(&self) -> bool {
        !self.tasks.is_empty()
            && self.idlers == 0
            && self.last_progress.is_some_and(|time| time.elapsed() > STALL)
    }
}

fn take_ready(watches: &mut Vec<Watch>) -> Vec<Task> {
    let mut ready = Vec::<Task>::new();
    for mut watch in std::mem::take(watches) {
        match fault::check().and_then(|()| contain(&mut watch.is_ready)) {
            Ok(false) => watches.push(watch),
            outcome => ready.push(Box::new(move || (watch.task)(outcome.map(drop)))),
        }
    }
    ready
}
