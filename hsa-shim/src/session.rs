//! The span from the first `hsa_init` to the matching `hsa_shut_down`.
//!
//! The driver's state outlives it, so the runtime does too: shutting down releases what the
//! program made, and a later `hsa_init` finds the same agents.

use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::sync::OnceCell;
use parking_lot::ReentrantMutex;
use wavehost_abi::hsa::*;
use wavehost_runtime::{ProcessLocal, Runtime};

use crate::status::{Result, Status, ensure};
use crate::{
    executable, image, lock, memory, queue, reader, sharing, signal, tools, virtual_memory,
};

#[derive(Default)]
struct Session {
    runtime: OnceCell<&'static Runtime>,
    is_open: AtomicBool,
    /// How many inits await their shutdown. Callbacks may nest more while it is held.
    depth: ReentrantMutex<Cell<u32>>,
}

static SESSION: ProcessLocal<Session> = ProcessLocal::new();

#[inline]
pub fn runtime() -> Result<&'static Runtime> {
    let session = SESSION.get();
    let runtime = session.runtime.get().filter(|_| session.is_open.load(Ordering::Acquire));
    runtime.copied().ok_or(Status(HSA_STATUS_ERROR_NOT_INITIALIZED))
}

pub fn init() -> Result {
    let session = SESSION.get();
    let depth = session.depth.lock();
    ensure(depth.get() < i32::MAX as u32, HSA_STATUS_ERROR_REFCOUNT_OVERFLOW)?;
    let open = || {
        start_logging();
        Runtime::get().inspect_err(|error| log::error!("{error}"))
    };
    session.runtime.get_or_try_init(open)?;
    depth.set(depth.get() + 1);
    if !session.is_open.swap(true, Ordering::AcqRel) {
        tools::load();
    }
    Ok(())
}

pub fn shut_down() -> Result {
    let session = SESSION.get();
    let depth = session.depth.lock();
    let runtime = runtime()?;
    if depth.get() == 1 {
        tools::unload();
        // Handlers may use anything, and queues may use code and memory.
        runtime.forget_handlers();
        runtime.forget_fault_handlers();
        queue::release_all();
        runtime.trim();
        executable::release_all();
        reader::release_all();
        image::release_all();
        lock::release_all();
        memory::release_all();
        sharing::release_all();
        virtual_memory::release_all();
        signal::release_all(runtime);
        runtime.trim();
        session.is_open.store(false, Ordering::Release);
    }
    depth.set(depth.get() - 1);
    Ok(())
}

/// This library has its own copy of the `log` crate, so a host program's logger is not touched.
fn start_logging() {
    _ = env_logger::Builder::from_env(env_logger::Env::new().filter_or("WAVEHOST_LOG", "warn"))
        .format(|out, record| writeln!(out, "wavehost: {}", record.args()))
        .try_init();
}
