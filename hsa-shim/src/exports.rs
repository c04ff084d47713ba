//! The entry points, and the tables that they dispatch through.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicPtr, Ordering};

use wavehost_abi::hsa::*;
use wavehost_host::sanitizer::Unseen;
use wavehost_host::sync::Mutex;
use wavehost_host::{ProcessLocal, enter};

use crate::status::{INVALID_ARGUMENT, Result, Status};

pub use generated::*;

#[allow(clippy::undocumented_unsafe_blocks, reason = "each passes on the C caller's promises")]
#[allow(clippy::too_many_arguments, unused_unsafe, unused_variables)]
mod generated {
    use std::mem::transmute;

    use wavehost_abi::hsa::*;

    use super::{Table, guard, refuse_if_invalid, unsupported};
    use crate::convert::FromC;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

/// A table of function pointers as tools expect it. They replace entries in place.
#[repr(C)]
pub struct Table<const N: usize> {
    major_version: u32,
    size: u32,
    step_version: u32,
    reserved: u32,
    entries: [AtomicPtr<()>; N],
    /// Beyond the size that tools are told of.
    originals: [AtomicPtr<()>; N],
}

impl<const N: usize> Table<N> {
    pub const fn new(major_version: u32, step_version: u32, functions: [*mut (); N]) -> Self {
        let (entries, originals) = (atomics(functions), atomics(functions));
        let size = std::mem::offset_of!(Self, originals) as u32;
        Self { major_version, size, step_version, reserved: 0, entries, originals }
    }

    #[inline]
    pub fn get(&self, slot: usize) -> *mut () {
        self.entries[slot].load(Ordering::Relaxed)
    }

    /// Undoes what tools have replaced.
    pub fn restore(&self) {
        for (entry, original) in self.entries.iter().zip(&self.originals) {
            entry.store(original.load(Ordering::Relaxed), Ordering::Relaxed);
        }
    }
}

const fn atomics<const N: usize>(pointers: [*mut (); N]) -> [AtomicPtr<()>; N] {
    let mut atomics = [const { AtomicPtr::new(std::ptr::null_mut()) }; N];
    let mut slot = 0;
    while slot < N {
        atomics[slot] = AtomicPtr::new(pointers[slot]);
        slot += 1;
    }
    atomics
}

/// What a C function returns, given what its implementation did.
trait Outcome<T> {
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

#[inline]
fn refuse_if_invalid<T>(argument: &Result<T>) -> Result {
    if matches!(argument, Err(INVALID_ARGUMENT)) { Err(INVALID_ARGUMENT) } else { Ok(()) }
}

fn unsupported(name: &str) -> Result {
    complain_once(name, Status(HSA_STATUS_ERROR_NOT_SUPPORTED));
    Err(Status(HSA_STATUS_ERROR_NOT_SUPPORTED))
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
