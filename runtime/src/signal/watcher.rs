//! A thread that sleeps on signals and calls their handlers. It starts at its first job.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Instant;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_host::thread::{self, ThreadId};
use wavehost_kfd::uapi::EventData;
use wavehost_kfd::{Event, EventKind};

use super::sleep::{Condition, Events, Sleep, Sleeper};
use crate::{Error, Result};

pub(crate) struct Watcher {
    name: &'static str,
    events: &'static Events,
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

pub(crate) enum Job {
    Signal(Watch),
    /// Called once, with what the driver says about a fault's event, when that is set.
    Event(&'static Event, EventHandler),
    Run(Box<dyn FnOnce() + Send>),
    ForgetSignals(mpsc::Sender<()>),
}

type EventHandler = Box<dyn FnOnce(&EventData) + Send>;

pub(crate) struct Watch {
    pub(super) sleeper: Sleeper,
    pub(super) condition: Condition,
    /// Called whenever the condition holds, until it returns false. It keeps the signal alive.
    pub(super) handler: Box<dyn FnMut(i64) -> bool + Send>,
}

impl Watcher {
    pub(super) fn new(name: &'static str, events: &'static Events) -> Self {
        let (wake, thread, inbox) = Default::default();
        Self { name, events, wake, thread, inbox }
    }

    pub fn forget_signals(&'static self) {
        let Some(&watcher) = self.thread.get() else { return };
        let (done, finished) = mpsc::channel();
        _ = self.post(Job::ForgetSignals(done));
        if ThreadId::current() != watcher {
            _ = finished.recv();
        }
    }

    /// Once this has succeeded, nothing else here fails.
    pub fn start(&'static self) -> Result<&'static Event> {
        let wake = self.wake.get_or_try_init(|| self.events.create(EventKind::Signal))?;
        let spawn = || thread::spawn(self.name, move || self.serve(wake)).map(|thread| thread.id());
        self.thread.get_or_try_init(spawn).map_err(|_| Error::Exhausted("threads"))?;
        Ok(wake)
    }

    pub fn post(&'static self, job: Job) -> Result<()> {
        let wake = self.start()?;
        let mut inbox = self.inbox.lock();
        inbox.jobs.push(job);
        if mem::take(&mut inbox.asleep) {
            drop(inbox);
            wake.set();
        }
        Ok(())
    }

    fn serve(&self, wake: &'static Event) {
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
                sleep.add_signal(watch.sleeper.0);
                let value = watch.sleeper.0.value.load(Ordering::SeqCst);
                let fires = watch.condition.holds(value);
                busy |= fires;
                !fires || contain(|| (watch.handler)(value))
            });

            if busy {
                idle_since = Instant::now();
            } else if self.may_sleep() {
                sleep.take(self.events.home.kfd, idle_since.elapsed(), None);
                self.inbox.lock().asleep = false;
                for (index, ticket) in sleep.tickets[..events.len()].iter().enumerate().rev() {
                    if events[index].0.tells_of_fault(ticket) {
                        contain(|| events.remove(index).1(ticket));
                    }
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
