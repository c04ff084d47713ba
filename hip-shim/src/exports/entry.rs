//! The ways in: what happens around the body of an export.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wavehost_host::sanitizer::Unseen;

use crate::error::{self, status};
use crate::forked;
use crate::journal::Call;
use crate::platform::HIP;
use crate::prelude::*;
use crate::settings::start_log;
use crate::thread::{self, Thread};

/// Runs the body of an export that returns a status, and records that as the thread's latest.
#[inline]
pub fn call(name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    record::<REFUSED>(name, body)
}

/// [`call`] for a body that needs only what was learnt as HIP started, and takes no lock. It runs in
/// a forked child too.
#[inline]
pub fn answered_in_child(name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    record::<ANSWERED>(name, body)
}

/// [`call`] for a body that releases or waits. A forked child has nothing to release and no work to
/// wait for, so there it succeeds at once.
#[inline]
pub fn skipped_in_child(name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    record::<SKIPPED>(name, body)
}

// What becomes of a call in a forked child. As constants, they cost the caller no argument.
const REFUSED: u8 = 0;
const ANSWERED: u8 = 1;
const SKIPPED: u8 = 2;

#[inline]
fn record<const IN_CHILD: u8>(name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    fn shared<const IN_CHILD: u8>(
        name: &'static str,
        body: &mut dyn FnMut() -> Result,
    ) -> hipError_t {
        status(enter(|thread| {
            let result = contain(name, thread, &mut || {
                start_log();
                match IN_CHILD {
                    REFUSED if forked::is_forked() => forked::check_not_forked(),
                    SKIPPED if forked::is_forked() => Ok(()),
                    _ => {
                        HIP.registry.load_eagerly_if_asked();
                        body()
                    }
                }
            });
            thread.last_error.record(result);
            result
        }))
    }
    let mut body = Some(body);
    shared::<IN_CHILD>(name, &mut || body.take().ok_or(Error::Unknown)?())
}

/// [`call`] for a body that only touches its own thread's state, and so needs no lock, log or
/// journal. Two of a launch's three calls are such.
#[inline]
pub fn local_call(_name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    let _unseen = Unseen::begin();
    let result = error::contain(body);
    thread::with(|thread| thread.last_error.record(result));
    status(result)
}

/// Runs the body of an export that leaves the last error alone.
#[inline]
pub fn guard<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    fn shared(name: &'static str, body: &mut dyn FnMut() -> Result) -> Result {
        enter(|thread| contain(name, thread, body))
    }
    let (mut body, mut answer) = (Some(body), None);
    shared(name, &mut || body.take().ok_or(Error::Unknown)?().map(|it| answer = Some(it)))?;
    answer.ok_or(Error::Unknown)
}

#[inline]
fn enter(body: impl FnOnce(&Thread) -> Result) -> Result {
    wavehost_host::enter(|| thread::with(body))
}

/// Runs the body of any export, in code that they all share. No panic crosses into the program.
fn contain(name: &'static str, thread: &Thread, body: &mut dyn FnMut() -> Result) -> Result {
    let mut call = None;
    thread.depth.update(|depth| depth + 1);
    let result = error::contain(|| {
        call = Call::begin(name);
        thread.default_stream_is_own.set(name.ends_with("_spt"));
        body()
    });
    thread.depth.update(|depth| depth - 1);
    // The work has been done, so a failure to tell of it changes no result.
    _ = catch_unwind(AssertUnwindSafe(|| {
        if let Some(call) = call {
            call.end(result);
        }
        match result {
            Ok(()) => log::trace!("{name}"),
            Err(error) => log::debug!("{name} failed: {error:?}"),
        }
    }));
    result
}

/// Whether the running export is a call's `_spt` variant, in which a null stream is the thread's own.
pub fn is_per_thread() -> bool {
    thread::with(|thread| thread.default_stream_is_own.get())
}

/// Stands in for a call that has no implementation.
pub fn unsupported(name: &'static str) -> hipError_t {
    call(name, || unbuilt(name))
}

pub fn unbuilt<T>(name: &'static str) -> Result<T> {
    static REPORTED: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut reported = REPORTED.lock();
    if !reported.contains(&name) {
        reported.push(name);
        start_log();
        log::warn!("{name} is not supported");
    }
    Err(Error::NotSupported)
}
