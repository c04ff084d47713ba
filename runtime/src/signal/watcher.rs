//! A thread that sleeps on signals and calls their handlers. It starts at its first job.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::time::Instant;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_host::thread::{self, ThreadId};
use wavehost_kfd::uapi::EventData;
use wavehost_kfd::{Event, EventKind};

use super::wait::{Sleep, Sleeper};
use crate::{Condition, Error, Result, Runtime, Signal};

pub(crate) struct Watcher {
    name: &'static str,
    wake: OnceCell<Event>,
    thread: OnceCell<ThreadId>,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    jobs: Vec<Job>,
    /// Whether the thread may be asleep, so that a new job must wake it.
    asleep: bool,
}

enum Job {
    Signal(Watch),
    Event(&'static Event, EventHandler),
    Run(Box<dyn FnOnce() + Send>),
    ForgetSignals(mpsc::Sender<()>),
}

type EventHandler = Box<dyn FnOnce(&EventData) + Send>;

struct Watch {
    _sleeper: Sleeper,
    signal: Signal,
    condition: Condition,
    handler: Box<dyn FnMut(i64) -> bool + Send>,
}

impl Watcher {
    pub fn new(name: &'static str) -> Self {
        Self { name, wake: OnceCell::new(), thread: OnceCell::new(), inbox: Mutex::default() }
    }

    /// Calls `handler` whenever `condition` holds, until it returns false.
    pub fn watch(
        &'static self,
        signal: Signal,
        condition: Condition,
        handler: impl FnMut(i64) -> bool + Send + 'static,
    ) -> Result<()> {
        let (runtime, _sleeper) = (signal.slot().runtime, Sleeper::new(*signal));
        self.post(
            runtime,
            Job::Signal(Watch { _sleeper, signal, condition, handler: Box::new(handler) }),
        )
    }

    /// Calls `handler` once, with what the driver says about a fault's event, when that is set.
    pub fn watch_event(
        &'static self,
        runtime: &'static Runtime,
        event: &'static Event,
        handler: impl FnOnce(&EventData) + Send + 'static,
    ) -> Result<()> {
        self.post(runtime, Job::Event(event, Box::new(handler)))
    }

    /// Once this has succeeded, nothing else here fails.
    pub fn start(&'static self, runtime: &'static Runtime) -> Result<&'static Event> {
        let wake = self.wake.get_or_try_init(|| runtime.create_event(EventKind::Signal))?;
        self.thread.get_or_try_init(|| spawn(self.name, move || self.serve(runtime, wake)))?;
        Ok(wake)
    }

    fn post(&'static self, runtime: &'static Runtime, job: Job) -> Result<()> {
        let wake = self.start(runtime)?;
        let mut inbox = self.inbox.lock();
        inbox.jobs.push(job);
        if mem::take(&mut inbox.asleep) {
            drop(inbox);
            wake.set();
        }
        Ok(())
    }

    fn serve(&self, runtime: &Runtime, wake: &'static Event) {
        let (mut watches, mut events) = (Vec::<Watch>::new(), Vec::<(_, EventHandler)>::new());
        let (mut sleep, mut jobs, mut idle_since) = (Sleep::default(), Vec::new(), Instant::now());
        loop {
            mem::swap(&mut jobs, &mut self.inbox.lock().jobs);
            let mut busy = !jobs.is_empty();
            for job in jobs.drain(..) {
                match job {
                    Job::Signal(watch) => watches.push(watch),
                    Job::Event(event, handler) => events.push((event, handler)),
                    Job::Run(function) => contain(function),
                    Job::ForgetSignals(_dropped_when_done) => watches.clear(),
                }
            }

            sleep.clear();
            events.iter().for_each(|&(event, _)| sleep.add_event(event));
            sleep.add_event(wake);
            watches.retain_mut(|watch| {
                sleep.add_signal(*watch.signal);
                let value = watch.signal.get();
                let fires = watch.condition.holds(value);
                busy |= fires;
                !fires || contain(|| (watch.handler)(value))
            });

            if busy {
                idle_since = Instant::now();
            } else if self.may_sleep() {
                sleep.take(runtime, idle_since.elapsed(), None);
                self.inbox.lock().asleep = false;
                let tickets = sleep.tickets[..events.len()].iter().enumerate().rev();
                for (index, ticket) in tickets.filter(|(_, ticket)| ticket.payload != [0; 4]) {
                    contain(|| events.remove(index).1(ticket));
                }
            }
        }
    }

    fn may_sleep(&self) -> bool {
        let mut inbox = self.inbox.lock();
        inbox.asleep = inbox.jobs.is_empty();
        inbox.asleep
    }
}

/// One handler's panic must not silence the others.
fn contain<T: Default>(function: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(function)).unwrap_or_default()
}

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<ThreadId> {
    thread::spawn(name, body).map(|thread| thread.id()).map_err(|_| Error::Exhausted("threads"))
}

impl Signal {
    /// Calls `handler` with the value whenever `condition` holds, until it returns false.
    /// Handlers run one at a time, on a thread of the runtime.
    pub fn on(
        self,
        condition: Condition,
        handler: impl FnMut(i64) -> bool + Send + 'static,
    ) -> Result<()> {
        self.slot().runtime.handlers.watch(self, condition, handler)
    }
}

impl Runtime {
    /// Runs `function` on the thread that runs signal handlers.
    pub fn defer(&'static self, function: impl FnOnce() + Send + 'static) -> Result<()> {
        self.handlers.post(self, Job::Run(Box::new(function)))
    }

    /// Drops every signal handler. Unless a handler calls this, none is running when it returns.
    pub fn forget_handlers(&'static self) {
        let Some(&watcher) = self.handlers.thread.get() else { return };
        let (done, finished) = mpsc::channel();
        _ = self.handlers.post(self, Job::ForgetSignals(done));
        if ThreadId::current() != watcher {
            _ = finished.recv();
        }
    }
}
