//! Signals.

use std::ptr;

use wavehost_abi::hsa::*;

use super::agent::Agent;
use super::status::check;
use crate::error::Result;

/// A signal that can wake a sleeping host thread. It is never destroyed: a GPU goes on reading a
/// signal for a moment after it has changed the value.
#[derive(Clone, Copy)]
pub struct Signal(pub(super) hsa_signal_t);

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Waiting {
    /// After a brief spin.
    Asleep = HSA_WAIT_STATE_BLOCKED,
    Spinning = HSA_WAIT_STATE_ACTIVE,
}

/// A dependency as HSA takes it: the length of a list, and the list, which is null if it is empty.
pub(super) fn dependencies(after: &Option<Signal>) -> (u32, *const hsa_signal_t) {
    after.as_ref().map_or((0, ptr::null()), |signal| (1, &raw const signal.0))
}

impl Signal {
    pub fn new(value: i64) -> Result<Self> {
        let mut signal = hsa_signal_t::default();
        // SAFETY: an empty list of consumers needs no pointer.
        check(unsafe { hsa_signal_create(value, 0, ptr::null(), &mut signal) })?;
        Ok(Self(signal))
    }

    /// The address by which device code knows the signal.
    pub fn handle(self) -> u64 {
        self.0.handle
    }

    pub fn load(self) -> i64 {
        // SAFETY: the signal is live.
        unsafe { hsa_signal_load_scacquire(self.0) }
    }

    pub fn store(self, value: i64) {
        // SAFETY: the signal is live.
        unsafe { hsa_signal_store_screlease(self.0, value) }
    }

    /// A store that wakes nobody.
    pub fn reset(self, value: i64) {
        // SAFETY: the signal is live.
        unsafe { hsa_signal_silent_store_relaxed(self.0, value) }
    }

    /// Waits while the value is `value`, for about `ticks` at most, and returns what it last saw.
    pub fn wait_while(self, value: i64, ticks: u64, how: Waiting) -> i64 {
        // SAFETY: the signal is live.
        unsafe {
            hsa_signal_wait_scacquire(self.0, HSA_SIGNAL_CONDITION_NE, value, ticks, how as _)
        }
    }

    /// When the packet that completed this signal on `agent` ended, in system ticks.
    pub fn completion_time(self, agent: Agent) -> Result<u64> {
        let mut time = hsa_amd_profiling_dispatch_time_t::default();
        // SAFETY: the signal is live.
        check(unsafe { hsa_amd_profiling_get_dispatch_time(agent.0, self.0, &mut time) })?;
        Ok(time.end)
    }
}
