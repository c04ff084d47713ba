//! What the program can set in a pool, and ask about it.

use std::ffi::c_int;

use wavehost_abi::hip::*;

use super::Pool;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::ffi::{AnyOut, In};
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

    fn switch(&mut self, attribute: hipMemPoolAttr) -> Option<&mut bool> {
        match attribute {
            hipMemPoolReuseFollowEventDependencies => Some(&mut self.follows_events),
            hipMemPoolReuseAllowOpportunistic => Some(&mut self.is_opportunistic),
            hipMemPoolReuseAllowInternalDependencies => Some(&mut self.may_add_waits),
            _ => None,
        }
    }
}

impl Pool {
    pub fn attribute(&self, attribute: hipMemPoolAttr, out: AnyOut) -> Result {
        if let Some(switch) = self.options.lock().switch(attribute) {
            return out.cast().set(c_int::from(*switch));
        }
        out.cast().set(match attribute {
            hipMemPoolAttrReleaseThreshold => self.options.lock().threshold,
            hipMemPoolAttrReservedMemCurrent => self.stock.lock().reserved.current(),
            hipMemPoolAttrReservedMemHigh => self.stock.lock().reserved.highest(),
            hipMemPoolAttrUsedMemCurrent => self.used.current(),
            hipMemPoolAttrUsedMemHigh => self.used.highest(),
            _ => return Err(Error::InvalidValue),
        })
    }

    pub fn set_attribute(&self, attribute: hipMemPoolAttr, value: In<u64>) -> Result {
        if let Some(switch) = self.options.lock().switch(attribute) {
            return value.cast::<c_int>().read().map(|value| *switch = value != 0);
        }
        match attribute {
            hipMemPoolAttrReleaseThreshold => {
                self.options.lock().threshold = value.read()?;
                self.device.memory_pools.note_excess();
                Ok(())
            }
            hipMemPoolAttrReservedMemHigh => {
                self.stock.lock().reserved.reset_highest(value.read()?)
            }
            hipMemPoolAttrUsedMemHigh => self.used.reset_highest(value.read()?),
            _ => Err(Error::InvalidValue),
        }
    }

    /// Puts back the options and the marks of a new pool.
    pub(super) fn reset(&self) {
        *self.options.lock() = Options::new(self.device);
        _ = self.used.reset_highest(0).and(self.stock.lock().reserved.reset_highest(0));
    }
}
