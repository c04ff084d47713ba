//! What every call needs to know about its thread.

use std::cell::Cell;

use wavehost_host::{per_thread, thread};

use crate::last_error::LastError;
use crate::prelude::*;

/// Unique in the process, for ever.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(u64);

impl Default for ThreadId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Default)]
pub struct Thread {
    pub id: ThreadId,
    /// The ordinal of the current device, once the thread has chosen one.
    pub device: Cell<Option<usize>>,
    /// Whether the running export is one in which a null stream means this thread's own.
    pub default_stream_is_own: Cell<bool>,
    /// How many times over this thread is in our code: once for each running export, and once more
    /// if it is a thread of ours.
    pub depth: Cell<u32>,
    /// What that was when the thread last called the program, if it is still there.
    callback_depth: Cell<u32>,
    pub last_error: LastError,
}

per_thread!(static CURRENT: Thread);

#[inline]
pub fn with<T>(action: impl FnOnce(&Thread) -> T) -> T {
    CURRENT.with(action)
}

/// Calls one of the program's functions, which may call us again.
pub fn call_program(function: impl FnOnce()) {
    let outer = with(|thread| thread.callback_depth.replace(thread.depth.get()));
    wavehost_host::call_program(function);
    with(|thread| thread.callback_depth.set(outer));
}

/// Whether a signal handler has made the running call, in the middle of one that may hold any lock.
pub fn has_interrupted_a_call() -> bool {
    with(|thread| thread.depth.get() > thread.callback_depth.get() + 1)
}

/// Starts a thread of our own, on which the program's callbacks may run.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result {
    let spawned = thread::spawn(name, || {
        with(|thread| thread.depth.set(1));
        run();
    });
    spawned.map(drop).map_err(|error| {
        log::error!("cannot start a thread: {error}");
        Error::OperatingSystem
    })
}
