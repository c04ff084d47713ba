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
mod hooks;
mod lookup;

use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use wavehost_kfd::Errno;

/// The function that ours hides: `next!(name as fn(arguments) -> result)`. With `if known` before
/// the name it is an `Option`, which is empty until something in the process has called `dlsym`.
macro_rules! next {
    ($name:ident as fn $arguments:tt -> $result:ty) => {
        next!(@find $name $arguments $result, true).expect(concat!("the C library has ", stringify!($name)))
    };
    (if known $name:ident as fn $arguments:tt -> $result:ty) => {
        next!(@find $name $arguments $result, crate::lookup::has_searched())
    };
    (@find $name:ident ($($argument:ty),*) $result:ty, $may_look_up:expr) => {{
        use std::ffi::c_void;
        use std::sync::atomic::{AtomicPtr, Ordering};
        // Not a `OnceLock`, which a signal handler or a forked child could find half-made.
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        extern "C" fn look_up() {
            let name = concat!(stringify!($name), "\0");
            // SAFETY: the name is a C string.
            let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
            ADDRESS.store(address, Ordering::Relaxed);
        }
        // Later on, `dlsym` may wait for a `dlopen` whose constructors are waiting for this thread.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static AT_LOAD: extern "C" fn() = look_up;
        // Another library's constructor may have come first.
        if ADDRESS.load(Ordering::Relaxed).is_null() && $may_look_up {
            look_up();
        }
        type Function = unsafe extern "C" fn($($argument),*) -> $result;
        std::mem::transmute::<*mut c_void, Option<Function>>(ADDRESS.load(Ordering::Relaxed))
    }};
}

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

pub(crate) use {export, next};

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
