//! Changes to the environment that the program will see.
//!
//! An audit library has a C library of its own, whose `setenv` the program would not notice. The two
//! share the strings that the process started with, so those are changed where they are.

use std::ffi::CStr;
use std::slice;

/// Lets `edit` change the value of a variable that is set. A null byte cuts the value short.
///
/// # Safety
/// The process must have one thread yet.
pub unsafe fn overwrite(name: &CStr, edit: impl FnOnce(&mut [u8])) {
    // SAFETY: the strings of the environment are writable, and nothing else is using them.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            edit(slice::from_raw_parts_mut(value.cast(), libc::strlen(value)));
        }
    }
}
