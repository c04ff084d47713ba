//! Streams: commands in order, and the implicit order between the null stream and the others.
//!
//! A command normally goes straight to a hardware queue, which other streams may share. One that
//! needs the host, such as a callback, may take for ever, so it is never waited for there. Instead
//! the stream is parked: its later commands collect in a [`backlog`].

mod backlog;
mod branch;
mod command;
mod event;
mod handles;
mod moment;
mod set;
mod shared_event;
mod value;
pub mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};

use backlog::{Backlog, Step};
pub use branch::Branch;
pub use command::{Command, HostCall, Submission, Work};
pub use event::{Event, EventHandle};
pub use handles::{StreamHandle, create, create_masked, destroy, destroy_all};
use moment::History;
pub use moment::Moment;
pub use set::{OwnedStream, StreamSet};
pub use shared_event::EventTicket;
pub use value::{ValueWait, batch_operation, describe_write, write_value};

use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::fault;
use crate::graph::capture;
use crate::journal::Cause;
use crate::queue::{Fence, Placement, Priority, Timeline};
use crate::release::Release;
use crate::settings::settings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Waits for the blocking streams of its device.
    Null,
    /// Waits for the null stream.
    Blocking,
    NonBlocking,
}

pub struct Stream {
    pub device: &'static Device,
    pub kind: Kind,
    pub priority: Priority,
    /// The compute units that its kernels may use, if not all.
    pub compute_units: Option<Vec<u32>>,
    /// Unique in the process, for ever.
    pub id: u64,
    /// How many submissions of the null stream this one is known to follow.
    null_submissions_followed: AtomicU64,
    is_capturing: AtomicBool,
    /// Whether it will get no more work.
    is_abandoned: AtomicBool,
    history: History,
    branches: Mutex<Vec<(Branch, OwnedStream)>>,
    state: Mutex<State>,
}

struct State {
    timeline: Timeline,
    backlog: Backlog,
    /// Whether the null stream knows that this one has work that it must wait for.
    listed: bool,
}

impl Stream {
    fn new(
        device: &'static Device,
        kind: Kind,
        placement: Placement,
        compute_units: Option<Vec<u32>>,
    ) -> Arc<Self> {
        let priority = match placement {
            Placement::Shared(priority) => priority,
            Placement::Fixed(_) => Priority::Normal,
        };
        Self::on(Timeline::new(device, placement), kind, priority, compute_units)
    }

    fn on(
        timeline: Timeline,
        kind: Kind,
        priority: Priority,
        compute_units: Option<Vec<u32>>,
    ) -> Arc<Self> {
        let (device, id) = (timeline.device, timeline.id());
        let state = State { timeline, backlog: Backlog::default(), listed: false };
        let stream = Arc::new(Self {
            device,
            kind,
            priority,
            compute_units,
            id,
            null_submissions_followed: AtomicU64::new(0),
            is_capturing: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
            history: History::default(),
            branches: Mutex::default(),
            state: Mutex::new(state),
        });
        device.streams.add(stream.clone());
        stream
    }

    pub fn is_capturing(&self) -> bool {
        self.is_capturing.load(Ordering::Acquire)
    }

    pub fn set_capturing(&self, is_capturing: bool) {
        self.is_capturing.store(is_capturing, Ordering::Release);
    }

    /// Takes a command from the program. Every stream-ordered call comes through here.
    pub fn enqueue(self: &Arc<Self>, command: impl Into<Command>) -> Result {
        let Some(command) = capture::intercept(self, command.into())? else { return Ok(()) };
        let serialize = command.serialization();
        if serialize.before {
            self.synchronize()?;
        }
        match &command {
            Command::Work(work @ Work::Copy(transfer)) if transfer.is_pageable() => {
                Cause::of(work, self).during(|| transfer.consume(self))?
            }
            // Before HIP 7 a wait is for its event alone, though other streams must follow it.
            Command::Wait(_) if Release::current() < Release::Hip7 => {
                self.push(&mut *self.lock_and_announce()?, &command)?
            }
            _ => self.submit([&command])?,
        }
        if serialize.after { self.synchronize() } else { Ok(()) }
    }

    /// Appends `commands`, with nothing from other threads between them.
    pub fn submit<'a>(self: &Arc<Self>, commands: impl IntoIterator<Item = &'a Command>) -> Result {
        let mut state = self.lock_for_work()?;
        commands.into_iter().try_for_each(|command| self.push(&mut state, command))
    }

    /// Holds later commands back until `fence` completes.
    pub fn wait_for(self: &Arc<Self>, fence: Option<Fence>) -> Result {
        fence.map_or(Ok(()), |fence| self.push_wait(&mut *self.lock_for_work()?, Some(fence)))
    }

    /// Waits for the launches so far, if the debugging variables ask for that.
    pub fn finish_if_launches_block(self: &Arc<Self>) -> Result {
        if settings().serialize_kernels.after { self.synchronize() } else { Ok(()) }
    }

    /// A fence after the commands so far, unless they have finished.
    pub fn fence(self: &Arc<Self>) -> Result<Option<Fence>> {
        self.fence_in(&mut self.state.lock(), false)
    }

    /// Waits for the commands so far. The null stream also waits for the blocking streams.
    pub fn synchronize(self: &Arc<Self>) -> Result {
        let others = self.implicit_predecessors();
        set::wait_for_all(others.iter().chain([self]))
    }

    /// A fence at which a command enqueued now would start, unless it would at once.
    pub fn turn(self: &Arc<Self>) -> Result<Option<Fence>> {
        self.fence_in(&mut *self.lock_for_work()?, false)
    }

    /// Whether [`Self::synchronize`] would return at once; if not, [`Error::NotReady`].
    pub fn query(self: &Arc<Self>) -> Result {
        fault::check()?;
        self.implicit_predecessors().iter().chain([self]).try_for_each(|stream| {
            let mut state = stream.state.lock();
            ensure(state.is_idle()?, Error::NotReady)?;
            state.backlog.take_error()
        })
    }

    fn implicit_predecessors(&self) -> Vec<Arc<Self>> {
        if self.kind == Kind::Null { self.device.streams.unjoined() } else { Vec::new() }
    }

    /// Locks the stream, having made it wait for whatever new work must implicitly follow.
    fn lock_for_work(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let streams = &self.device.streams;
        match self.kind {
            Kind::NonBlocking => self.lock_and_announce(),
            Kind::Null => {
                let mut state = self.lock_and_announce()?;
                streams.join(|other| {
                    let mut theirs = other.state.lock();
                    theirs.listed = false;
                    let fence = other.fence_in(&mut theirs, false)?;
                    drop(theirs);
                    self.push_wait(&mut state, fence)
                })?;
                Ok(state)
            }
            Kind::Blocking => {
                let submissions = streams.null_submissions();
                if self.null_submissions_followed.load(Ordering::Acquire) >= submissions {
                    return self.lock_and_announce();
                }
                let null_work = self.device.null_stream().fence()?;
                let mut state = self.lock_and_announce()?;
                self.push_wait(&mut state, null_work)?;
                self.null_submissions_followed.fetch_max(submissions, Ordering::Release);
                Ok(state)
            }
        }
    }

    /// Locks the stream, having told those that must implicitly follow it that it has new work.
    fn lock_and_announce(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        fault::check()?;
        let mut state = self.state.lock();
        match self.kind {
            Kind::Null => self.device.streams.count_null_submission(),
            Kind::Blocking if !std::mem::replace(&mut state.listed, true) => {
                self.device.streams.list(self.clone())
            }
            Kind::Blocking | Kind::NonBlocking => {}
        }
        Ok(state)
    }

    fn push(self: &Arc<Self>, state: &mut State, command: &Command) -> Result {
        match command {
            Command::Work(work) => self.push_work(state, work),
            Command::Record(event) if let Some(shared) = &event.shared => {
                self.push_work(state, &shared.record())
            }
            Command::Wait(event) if let Some(shared) = &event.shared => {
                self.push_work(state, &shared.wait())
            }
            Command::Record(event) => event.record(self, |timed| self.fence_in(state, timed)),
            Command::Wait(event) => {
                let record = event.last_record();
                record.moment.into_iter().for_each(|moment| self.note_wait(moment));
                self.push_wait(state, record.fence)
            }
        }
    }

    fn push_work(self: &Arc<Self>, state: &mut State, work: &Work) -> Result {
        let cause = Cause::of(work, self);
        if state.backlog.is_parked()
            || cause.during(|| work.submit(&mut state.timeline))? == Submission::NeedsHost
        {
            self.defer(state, Step::Work(work.clone(), cause))?;
        }
        Ok(())
    }

    fn push_wait(self: &Arc<Self>, state: &mut State, fence: Option<Fence>) -> Result {
        match fence.filter(|fence| !fence.is_complete()) {
            Some(fence) if !state.backlog.is_parked() && fence.is_submitted() => {
                state.timeline.wait_for(&fence)
            }
            Some(fence) => self.defer(state, Step::Await(fence)),
            None => Ok(()),
        }
    }

    /// A `timed` fence is always a new one, which the GPU stamps.
    fn fence_in(self: &Arc<Self>, state: &mut State, timed: bool) -> Result<Option<Fence>> {
        if !state.backlog.is_parked() && !timed {
            return state.timeline.fence();
        }
        let fence = Fence::new()?;
        if state.backlog.is_parked() {
            self.defer(state, Step::Signal(fence.clone()))?;
        } else {
            state.timeline.signal(&fence)?;
        }
        Ok(Some(fence))
    }
}

impl State {
    fn is_idle(&mut self) -> Result<bool> {
        Ok(!self.backlog.is_parked() && self.timeline.fence()?.is_none())
    }
}
