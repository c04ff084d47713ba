//! Driver-style contexts. A device has exactly one, so a context is another name for its device.

use std::cell::RefCell;

use wavehost_host::per_thread;

use super::gpu::Device;
use super::visible::device;
use crate::prelude::*;

const FIRST: usize = (b'C' as usize) << 52;
const STRIDE: usize = 16;

per_thread!(static STACK: RefCell<Vec<&'static Device>>);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Context(usize);

impl Context {
    pub const NULL: Self = Self(0);

    pub fn from_pointer(pointer: hipCtx_t) -> Self {
        Self(pointer.addr())
    }

    pub fn pointer(self) -> hipCtx_t {
        std::ptr::without_provenance_mut(self.0)
    }

    pub fn of(device: &Device) -> Self {
        Self(FIRST + device.ordinal * STRIDE)
    }

    pub fn device(self) -> Result<&'static Device> {
        let ordinal = c_int::try_from(self.0.wrapping_sub(FIRST) / STRIDE).ok();
        let found = ordinal.and_then(|ordinal| device(ordinal).ok());
        found.filter(|device| Self::of(device) == self).ok_or(Error::InvalidContext)
    }
}

pub fn create(flags: c_uint, ordinal: c_int) -> Result<Context> {
    let device = device(ordinal).map_err(|_| Error::InvalidValue)?;
    device.set_flags(flags)?;
    push(device);
    Ok(Context::of(device))
}

pub fn destroy(context: Context) -> Result {
    let device = context.device().map_err(|_| Error::InvalidValue)?;
    if STACK.with(|stack| stack.borrow().last() == Some(&device)) {
        pop()?;
    }
    Ok(())
}

pub fn push(device: &'static Device) {
    STACK.with(|stack| stack.borrow_mut().push(device));
    device.make_current();
}

pub fn pop() -> Result<Context> {
    STACK.with(|stack| {
        let mut contexts = stack.borrow_mut();
        let popped = contexts.pop().ok_or(Error::InvalidContext)?;
        contexts.last().inspect(|device| device.make_current());
        Ok(Context::of(popped))
    })
}

/// Replaces the top of the thread's stack, or for null removes it.
pub fn set_current(context: Context) -> Result {
    let replacement = (context != Context::NULL).then(|| context.device()).transpose()?;
    // The stack may be empty.
    let _ = pop();
    replacement.into_iter().for_each(push);
    Ok(())
}
