//! What becomes of the process when a kernel faults, traps or fails an assertion.
//!
//! It ends with `SIGABRT`, as under ROCm. With sticky faults it lives on, and every call that needs
//! a GPU returns the fault's error.

use crate::prelude::*;
use crate::process;
use crate::settings::settings;

static FAULT: OnceLock<Error> = OnceLock::new();

pub fn check() -> Result {
    FAULT.get().map_or(Ok(()), |error| Err(*error))
}

pub fn raise(error: Error, description: std::fmt::Arguments<'_>) {
    log::error!("{description}");
    if !settings().sticky_faults {
        process::flush_output();
        std::process::abort();
    }
    FAULT.get_or_init(|| error);
}
