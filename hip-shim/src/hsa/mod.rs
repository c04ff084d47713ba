//! Safe wrappers round the parts of the HSA C ABI that we use.

mod agent;
mod executable;
mod memory;
mod queue;
mod signal;
mod virtual_memory;

use std::ffi::{CStr, c_void};
use std::ptr;

use wavehost_abi::hsa::*;

pub use agent::{Agent, Attribute, Pool};
pub use executable::Executable;
pub use memory::{
    Attachment, Buffer, LockedPages, allow_access, export, export_dmabuf, foreign_allocation,
    start_copy,
};
pub use queue::{Packet, Queue};
pub use signal::Signal;
pub use virtual_memory::{Mapping, Physical, Reservation, has_virtual_memory};

use crate::error::{Error, Result};
use crate::fault;
use crate::settings::settings;

pub fn initialize() -> Result {
    // SAFETY: it has no preconditions.
    check(unsafe { hsa_init() })
}

/// Undoes an [`initialize`] that was not the only one.
pub fn release() {
    // SAFETY: HSA counts its users, and goes on for the other.
    unsafe { hsa_shut_down() };
}

pub fn watch_for_faults() -> Result {
    if settings().sticky_faults {
        // Without a handler, HSA reports a memory fault and aborts.
        // SAFETY: the handler takes no data.
        check(unsafe { hsa_amd_register_system_event_handler(Some(on_event), ptr::null_mut()) })?;
    }
    Ok(())
}

unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
    // SAFETY: HSA passes a valid event.
    let event = unsafe { &*event };
    if event.event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT {
        // SAFETY: the event's type says which member of the union this is.
        let address = unsafe { event.__bindgen_anon_1.memory_fault.virtual_address };
        fault::raise(Error::IllegalAddress, format_args!("GPU memory fault near {address:#x}"));
    } else {
        fault::raise(Error::LaunchFailure, format_args!("the GPU hung or was reset"));
    }
    HSA_STATUS_SUCCESS
}

/// The rate of the clock that timestamps and time-outs count in.
pub fn ticks_per_second() -> Result<u64> {
    let mut rate = 0u64;
    // SAFETY: the attribute is a u64.
    let status =
        unsafe { hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, (&raw mut rate).cast()) };
    check(status).map(|()| rate)
}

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

fn describe(status: hsa_status_t) -> String {
    let mut text = ptr::null();
    // SAFETY: on success, `text` points to a static string.
    unsafe {
        if hsa_status_string(status, &mut text) == HSA_STATUS_SUCCESS && !text.is_null() {
            return CStr::from_ptr(text).to_string_lossy().into_owned();
        }
    }
    format!("status {status:#x}")
}
