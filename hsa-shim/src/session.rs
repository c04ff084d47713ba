//! The span from the first `hsa_init` to the matching `hsa_shut_down`.
//!
//! The driver's state outlives it, so the runtime does too: shutting down releases what the
//! program made, and a later `hsa_init` finds the same agents.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::sync::OnceCell;
use wavehost_abi::hsa::*;
use wavehost_host::logger;
use wavehost_host::sync::ReentrantMutex;
use wavehost_runtime::{ProcessLocal, Runtime};

use crate::status::{Result, Status, ensure};
use crate::tools::Tools;
use crate::{
    executable, image, lock, memory, queue, reader, sharing, signal, tools, virtual_memory,
};

#[derive(Default)]
struct Session {
    runtime: OnceCell<&'static Runtime>,
    is_open: AtomicBool,
    has_tools: AtomicBool,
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
    logger::start(|| log::LevelFilter::Warn);
    let session = SESSION.get();
    if !session.open()? {
        // This takes the dynamic loader's lock, whose holder may be waiting for the session's.
        let tools = Tools::find();
        let _alone = session.depth.lock();
        if !session.has_tools.swap(true, Ordering::Relaxed) {
            tools.start();
        }
    }
    Ok(())
}

impl Session {
    /// Counts one more user, and says whether the tools have been started.
    fn open(&self) -> Result<bool> {
        let depth = self.depth.lock();
        ensure(depth.get() < i32::MAX as u32, HSA_STATUS_ERROR_REFCOUNT_OVERFLOW)?;
        let start = || Runtime::get().inspect_err(|error| log::error!("{error}"));
        self.runtime.get_or_try_init(start)?;
        depth.set(depth.get() + 1);
        self.is_open.store(true, Ordering::Release);
        Ok(self.has_tools.load(Ordering::Relaxed))
    }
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
        session.has_tools.store(false, Ordering::Relaxed);
        session.is_open.store(false, Ordering::Release);
    }
    depth.set(depth.get() - 1);
    Ok(())
}
