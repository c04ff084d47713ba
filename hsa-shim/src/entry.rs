//! The ways in: what happens around the implementation of a call.

use std::panic::{self, AssertUnwindSafe};

use wavehost_abi::hsa::*;
use wavehost_host::sanitizer::Unseen;
use wavehost_host::sync::Mutex;
use wavehost_host::{ProcessLocal, enter};

use crate::convert::Blame;
use crate::session::runtime;
use crate::status::{Result, Status};

#[inline]
pub fn call<T, C: Outcome<T>>(name: &str, run: impl FnOnce(Blame) -> Result<T>) -> C {
    guard(name, || runtime().and_then(|_| run(Blame::InvalidArgument)))
}

/// [`call`], but of several wrong arguments it reports the first. Both are as in AMD's library.
#[inline]
pub fn in_order<T, C: Outcome<T>>(name: &str, run: impl FnOnce(Blame) -> Result<T>) -> C {
    guard(name, || runtime().and_then(|_| run(Blame::First)))
}

/// [`call`] for what may come before `hsa_init`.
#[inline]
pub fn anytime<T, C: Outcome<T>>(name: &str, run: impl FnOnce(Blame) -> Result<T>) -> C {
    guard(name, || run(Blame::InvalidArgument))
}

/// What a C function returns, given what its implementation did.
pub trait Outcome<T> {
    /// Whether the function is a few instructions on a signal or a queue, and so needs little stack.
    /// The few that may also wait make room for that themselves.
    const IS_LIGHT: bool = true;

    fn of(name: &str, result: Result<T>) -> Self;
}

impl Outcome<()> for hsa_status_t {
    const IS_LIGHT: bool = false;

    fn of(name: &str, result: Result) -> Self {
        let Err(Status(status)) = result else { return HSA_STATUS_SUCCESS };
        log::debug!("{name}: {}", Status(status));
        status
    }
}

/// A function that has no status can only complain, and return a value that stands for nothing.
macro_rules! outcomes_without_status {
    ($($type:ty = $nothing:expr),*) => {$(
        impl Outcome<$type> for $type {
            #[inline]
            fn of(name: &str, result: Result<Self>) -> Self {
                result.inspect_err(|status| enter(|| complain_once(name, *status))).unwrap_or($nothing)
            }
        }
    )*};
}

outcomes_without_status!(() = (), i64 = 0, u64 = 0, u32 = u32::MAX);

#[inline]
fn guard<T, C: Outcome<T>>(name: &str, function: impl FnOnce() -> Result<T>) -> C {
    let run = || {
        let result = panic::catch_unwind(AssertUnwindSafe(function));
        C::of(name, result.unwrap_or(Err(Status(HSA_STATUS_ERROR))))
    };
    if C::IS_LIGHT {
        let _unseen = Unseen::begin();
        run()
    } else {
        enter(run)
    }
}

/// Stands in for a call that has no implementation.
pub fn unsupported(name: &str) -> hsa_status_t {
    guard(name, || -> Result {
        runtime()?;
        complain_once(name, Status(HSA_STATUS_ERROR_NOT_SUPPORTED));
        Err(Status(HSA_STATUS_ERROR_NOT_SUPPORTED))
    })
}

#[cold]
fn complain_once(name: &str, status: Status) {
    static MADE: ProcessLocal<Mutex<Vec<String>>> = ProcessLocal::new();
    let complaint = format!("{name}: {status}");
    let mut made = MADE.get().lock();
    if !made.contains(&complaint) {
        log::warn!("{complaint}");
        made.push(complaint);
    }
}
