//! HSA as a whole: its start, its faults and its clock.

use std::ptr;

use wavehost_abi::hsa::*;

use super::agent::query;
use super::status::check;
use crate::fault;
use crate::prelude::*;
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
    // SAFETY: the attribute is a u64.
    unsafe { query(|rate| hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, rate)) }
}

/// One of the system's attributes that are a `bool`. An old HSA does not know them all.
pub(super) fn feature(attribute: u32) -> bool {
    // SAFETY: such an attribute is one byte.
    unsafe { query::<u8>(|value| hsa_system_get_info(attribute, value)) }.is_ok_and(|it| it != 0)
}
