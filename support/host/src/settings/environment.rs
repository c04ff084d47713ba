//! The environment, uninterpreted.
#![expect(clippy::disallowed_methods, reason = "this is the one place that reads it")]

use std::ffi::{CString, OsString};
use std::path::PathBuf;

/// The whole environment.
pub fn all() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}

/// A variable byte for byte, as a path must be read. It may be empty.
pub fn exact(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

/// The file or folder that a variable names, unless it is empty.
pub fn path(name: &str) -> Option<PathBuf> {
    exact(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Lets `edit` change a variable's value where it lies, and so for every copy of the C library in
/// the process, which `setenv` would not. A null byte cuts the value short.
///
/// # Safety
/// The process must have one thread yet.
pub unsafe fn overwrite(name: &str, edit: impl FnOnce(&mut [u8])) {
    let Ok(name) = CString::new(name) else { return };
    // SAFETY: the strings of the environment are writable, and nothing else is using them.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if !value.is_null() {
            edit(std::slice::from_raw_parts_mut(value.cast(), libc::strlen(value)));
        }
    }
}
