//! HSA's statuses, as HIP's errors.

use std::ffi::CStr;
use std::ptr;

use wavehost_abi::hsa::*;

use crate::error::{Error, Result};

#[track_caller]
pub fn check(status: hsa_status_t) -> Result {
    if status == HSA_STATUS_SUCCESS {
        return Ok(());
    }
    log::debug!("HSA failed at {}: {}", std::panic::Location::caller(), describe(status));
    Err(error_for(status))
}

fn error_for(status: hsa_status_t) -> Error {
    match status {
        HSA_STATUS_ERROR_OUT_OF_RESOURCES | HSA_STATUS_ERROR_INVALID_ALLOCATION => {
            Error::OutOfMemory
        }
        HSA_STATUS_ERROR_INVALID_ARGUMENT => Error::InvalidValue,
        HSA_STATUS_ERROR_INVALID_CODE_OBJECT => Error::InvalidImage,
        HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS | HSA_STATUS_ERROR_INVALID_ISA => {
            Error::NoBinaryForGpu
        }
        HSA_STATUS_ERROR_VARIABLE_UNDEFINED => Error::SharedObjectSymbolNotFound,
        HSA_STATUS_ERROR_INVALID_SYMBOL_NAME => Error::NotFound,
        HSA_STATUS_ERROR_NOT_SUPPORTED => Error::NotSupported,
        _ => Error::Unknown,
    }
}

pub(super) fn describe(status: hsa_status_t) -> String {
    let mut text = ptr::null();
    // SAFETY: on success, `text` points to a static string.
    unsafe {
        if hsa_status_string(status, &mut text) == HSA_STATUS_SUCCESS && !text.is_null() {
            return CStr::from_ptr(text).to_string_lossy().into_owned();
        }
    }
    format!("status {status:#x}")
}

/// Gives types that own something of HSA's the call that releases it.
macro_rules! released_by {
    ($($owner:ty: |$it:ident| $release:expr;)*) => {$(
        impl Drop for $owner {
            fn drop(&mut self) {
                let $it = self;
                // SAFETY: it is ours to release.
                _ = check(unsafe { $release });
            }
        }
    )*};
}

pub(super) use released_by;
