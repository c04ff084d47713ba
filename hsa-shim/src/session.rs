//! The span from the first `hsa_init` to the matching `hsa_shut_down`.
//!
//! The driver's state outlives it, so the runtime does too: shutting down releases what the
//! program made, and a later `hsa_init` finds the same agents.

use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::sync::OnceCell;
use wavehost_abi::hsa::*;
use wavehost_runtime::{ProcessLocal, Runtime};

use crate::status::{Result, Status};

#[derive(Default)]
struct Session {
    runtime: OnceCell<&'static Runtime>,
    is_open: AtomicBool,
}

static SESSION: ProcessLocal<Session> = ProcessLocal::new();

#[inline]
pub fn runtime() -> Result<&'static Runtime> {
    let session = SESSION.get();
    let runtime = session.runtime.get().filter(|_| session.is_open.load(Ordering::Acquire));
    runtime.copied().ok_or(Status(HSA_STATUS_ERROR_NOT_INITIALIZED))
}

pub fn open() -> Result {
    let start = || Runtime::get().inspect_err(|error| log::error!("{error}"));
    SESSION.get().runtime.get_or_try_init(start)?;
    SESSION.get().is_open.store(true, Ordering::Release);
    Ok(())
}

pub fn close() {
    SESSION.get().is_open.store(false, Ordering::Release);
}
