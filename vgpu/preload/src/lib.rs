//! Shows the virtual GPU to any program as `/dev/kfd`, render nodes and sysfs.
//!
//! Loaded with `LD_PRELOAD`, this replaces the C library's file functions. Paths that belong to the
//! driver lead into a folder of plain files (`tree`); opening a device there, and `ioctl` and
//! `mmap` on what that returns, reach the process's virtual device. All else is passed on, and a
//! program that never looks for a GPU never makes one.
//!
//! A runtime of ours that wants a virtual device takes this one, and calls it directly (`device`).

mod status;
mod calls;
mod tree;
mod device;
mod heap;
mod hooks;
mod lookup;

use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use wavehost_kfd::Errno;

/// Exports a function under each of its names. Callers are bound by the C function's contract.
macro_rules! export {
    ($(fn [$($name:ident)+] $parameters:tt -> $result:ty $body:block)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> $result {
            // SAFETY: the arguments are what the C library's function of this name takes.
            unsafe { $body }
        }
    )+)*};
}

pub(crate) use export;

/// AddressSanitizer refuses to start behind a preloaded library, lest that hide its `malloc`.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// Runs our side of a call. On an error or a panic, sets `errno` and returns `failure`.
fn or_errno<T>(failure: T, call: impl FnOnce() -> Result<T, Errno>) -> T {
    let outcome = wavehost_host::enter(|| catch_unwind(AssertUnwindSafe(call)));
    outcome.unwrap_or(Err(Errno(libc::EIO))).unwrap_or_else(|Errno(errno)| {
        set_errno(errno);
        failure
    })
}

fn set_errno(errno: c_int) {
    // SAFETY: the C library gives each thread a valid place for it.
    unsafe { *libc::__errno_location() = errno };
}
