//! What a stream needs to know about the work that it orders.

use wavehost_journal::Purpose;

use crate::prelude::*;
use crate::queue::Timeline;
use crate::thread;

/// Work that has been checked and holds all that it needs, so that it can run later, or many times.
///
/// It is first offered to the device. If that declines it, a host thread waits for the stream's
/// earlier work, runs it, and polls until it is over.
pub trait Job: Send + Sync + 'static {
    fn submit(&self, _timeline: &mut Timeline) -> Result<Submission> {
        Ok(Submission::NeedsHost)
    }

    /// Does the work now, in no stream's order.
    fn run(&self) -> Result {
        Ok(())
    }

    fn is_over(&self) -> Result<bool> {
        Ok(true)
    }

    /// What a trace calls it, if it gives a GPU anything to do.
    fn purpose(&self) -> Option<Purpose> {
        None
    }
}

/// Whether the device took a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Submission {
    Submitted,
    NeedsHost,
}

/// Runs on a thread of ours, and later work waits for it to return.
#[derive(Clone)]
pub struct Callback(Arc<dyn Fn() + Send + Sync>);

impl Callback {
    pub fn new(function: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(function))
    }
}

impl Job for Callback {
    fn run(&self) -> Result {
        (self.0)();
        Ok(())
    }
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
}

impl Job for HostCall {
    fn run(&self) -> Result {
        // SAFETY: the program asked for this very call.
        thread::call_program(|| unsafe { (self.function)(self.data.pointer()) });
        Ok(())
    }
}
