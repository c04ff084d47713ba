//! What the program can set in a pool.

use wavehost_abi::hip::*;

use crate::device::Device;
use crate::memory::access::{Grant, Grants};

#[derive(Clone)]
pub struct Options {
    pub grants: Grants,
    /// How many spare bytes the pool keeps when the host synchronises.
    pub threshold: u64,
    /// Whether a stream may take what was freed before an event that it has waited for.
    pub follows_events: bool,
    /// Whether a stream may take what another has freed and finished with.
    pub is_opportunistic: bool,
    /// Whether a stream may be made to wait for another's free, when there is no other memory.
    pub may_add_waits: bool,
}

impl Options {
    pub fn new(owner: &'static Device) -> Self {
        let mut grants = Grants::default();
        grants.set(Grant::full(owner));
        Self {
            grants,
            threshold: 0,
            follows_events: true,
            is_opportunistic: true,
            may_add_waits: true,
        }
    }

    pub fn switch(&mut self, attribute: hipMemPoolAttr) -> Option<&mut bool> {
        match attribute {
            hipMemPoolReuseFollowEventDependencies => Some(&mut self.follows_events),
            hipMemPoolReuseAllowOpportunistic => Some(&mut self.is_opportunistic),
            hipMemPoolReuseAllowInternalDependencies => Some(&mut self.may_add_waits),
            _ => None,
        }
    }
}
