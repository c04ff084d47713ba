//! Everything that can be put in a stream, as a value.

use std::ffi::c_void;
use std::sync::Arc;

use wavehost_abi::hip::{hipHostFn_t, hipHostNodeParams};

use super::{Event, ValueWait};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::ffi::Address;
use crate::launch::{Batch, Launch};
use crate::queue::Timeline;
use crate::settings::{Serialize, settings};
use crate::transfer::{Fill, Transfer};

/// A command has been checked and holds all that it needs, so it can run later, or many times.
#[derive(Clone)]
pub enum Command {
    Work(Work),
    Record(Arc<Event>),
    /// Waits for what the event has recorded when the command is submitted.
    Wait(Arc<Event>),
}

#[derive(Clone)]
pub enum Work {
    Launch(Launch),
    Replay(Arc<Batch>),
    Copy(Transfer),
    Fill(Fill),
    /// A fill that others may take as a sign that the work before it is visible.
    WriteValue(Fill),
    WaitValue(ValueWait),
    /// Runs on a thread of ours, and later work waits for it to return.
    Host(HostCall),
    /// The same, for what no graph can hold.
    Call(Arc<dyn Fn() + Send + Sync>),
}

/// A function of the program's, and what to pass to it.
#[derive(Clone, Copy, Debug)]
pub struct HostCall {
    function: unsafe extern "C" fn(*mut c_void),
    data: Address,
}

impl HostCall {
    pub fn new(function: hipHostFn_t, data: Address) -> Result<Self> {
        Ok(Self { function: function.ok_or(Error::InvalidValue)?, data })
    }

    pub fn describe(self) -> hipHostNodeParams {
        hipHostNodeParams { fn_: Some(self.function), userData: self.data.pointer() }
    }

    pub fn run(self) {
        // SAFETY: the program asked for this very call.
        wavehost_host::call_program(|| unsafe { (self.function)(self.data.pointer()) });
    }
}

impl From<Work> for Command {
    fn from(work: Work) -> Self {
        Self::Work(work)
    }
}

impl Command {
    /// Where the debugging variables have the host wait.
    pub(super) fn serialization(&self) -> Serialize {
        match self {
            Self::Work(Work::Launch(_)) => settings().serialize_kernels,
            Self::Work(Work::Copy(_) | Work::Fill(_)) => settings().serialize_copies,
            _ => Serialize::default(),
        }
    }
}

/// Whether the device took a piece of work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Submission {
    Submitted,
    /// A host thread must wait for the earlier work, and then run this.
    NeedsHost,
}

impl Work {
    pub(super) fn submit(&self, timeline: &mut Timeline) -> Result<Submission> {
        match self {
            Self::Launch(launch) => launch.submit(timeline),
            Self::Replay(batch) => {
                batch.write(&mut timeline.writer()?).map(|()| Submission::Submitted)
            }
            Self::Copy(transfer) => transfer.submit(timeline),
            Self::Fill(fill) => fill.submit(timeline),
            Self::WriteValue(fill) => timeline.fence().and_then(|_| fill.submit(timeline)),
            Self::WaitValue(_) | Self::Host(_) | Self::Call(_) => Ok(Submission::NeedsHost),
        }
    }

    /// Does the work now. All that may be left on return is to wait for a value.
    pub(super) fn run(&self, device: &'static Device) -> Result<Option<ValueWait>> {
        match self {
            Self::Launch(launch) => launch.run()?,
            Self::Replay(batch) => Timeline::run(device, |it| batch.write(&mut it.writer()?))?,
            Self::Copy(transfer) => transfer.run()?,
            Self::Fill(fill) | Self::WriteValue(fill) => fill.run()?,
            Self::WaitValue(wait) => return Ok((!wait.is_over()?).then(|| wait.clone())),
            Self::Host(call) => call.run(),
            Self::Call(function) => function(),
        }
        Ok(None)
    }
}
