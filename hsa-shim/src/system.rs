//! The system as a whole: its attributes and events.

use std::ffi::{c_char, c_void};

use wavehost_runtime::loader::Feature;
use wavehost_runtime::{Fault, FaultKind, Handled, system_time};

use crate::agent;
use crate::extension::extension_bits;
use crate::prelude::*;

exports! {
    hsa_system_get_info => info;
    #[anytime]
    hsa_status_string => |status: hsa_status_t, text: Out<*const c_char>| {
        text.put(describe(status).ok_or(INVALID_ARGUMENT)?.as_ptr())
    };
    hsa_amd_enable_logging => enable_logging;
    hsa_amd_register_system_event_handler => on_event;
}

/// The version of the HSA runtime specification.
pub const VERSION: (u16, u16) = (1, 1);
/// Timestamps are nanoseconds.
pub const TIMESTAMP_FREQUENCY: u64 = 1_000_000_000;
const BUILD: &str = concat!("Wavehost ", env!("CARGO_PKG_VERSION"), "\0");

fn info(attribute: hsa_system_info_t, answer: Answer) -> Result {
    match attribute {
        HSA_SYSTEM_INFO_VERSION_MAJOR => answer.is(VERSION.0),
        HSA_SYSTEM_INFO_VERSION_MINOR => answer.is(VERSION.1),
        HSA_SYSTEM_INFO_TIMESTAMP => answer.is(system_time()),
        HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => answer.is(TIMESTAMP_FREQUENCY),
        HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT => answer.is(u64::MAX),
        HSA_SYSTEM_INFO_ENDIANNESS => answer.is(HSA_ENDIANNESS_LITTLE),
        HSA_SYSTEM_INFO_MACHINE_MODEL => answer.is(HSA_MACHINE_MODEL_LARGE),
        HSA_SYSTEM_INFO_EXTENSIONS => answer.is(extension_bits(None)),
        HSA_AMD_SYSTEM_INFO_BUILD_VERSION => answer.is(BUILD.as_ptr()),
        HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED => answer.is(runtime()?.has_svm()),
        HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT => {
            answer.is(runtime()?.gpus().all(|gpu| gpu.target().xnack == Feature::On))
        }
        HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED | HSA_AMD_SYSTEM_INFO_FABRIC_HANDLES_SUPPORTED => {
            answer.is(false)
        }
        HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED => answer.is(runtime()?.has_dmabufs()),
        HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED => answer.is(runtime()?.has_virtual_memory()),
        HSA_AMD_SYSTEM_INFO_XNACK_ENABLED => answer.is(runtime()?.xnack_enabled()),
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR => answer.is(HSA_AMD_INTERFACE_VERSION_MAJOR as u16),
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR => answer.is(HSA_AMD_INTERFACE_VERSION_MINOR as u16),
        _ => Err(INVALID_ARGUMENT),
    }
}

/// The one flag that exists asks for the packets of built-in kernels, which are not logged here.
fn enable_logging(flags: Array<u8>, _file: UserData) -> Result {
    if flags.first(size_of::<u64>())?.iter().any(|&byte| byte != 0) {
        log::warn!("hsa_amd_enable_logging: packets are not logged; `wavehost trace` records them");
    }
    Ok(())
}

fn on_event(
    handler: extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t,
    data: UserData,
) -> Result {
    runtime()?.on_fault(move |fault| {
        let outcome = call_back(|| handler(&event_of(fault), data.pointer()));
        outcome.map_or(Handled::No, |()| Handled::Yes)
    });
    Ok(())
}

fn event_of(fault: &Fault) -> hsa_amd_event_t {
    let (mut event, agent) = (hsa_amd_event_t::default(), agent::handle(*fault.gpu));
    match fault.kind {
        FaultKind::Memory(exception) => {
            let reasons = [
                (exception.not_present != 0, HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT),
                (exception.read_only != 0, HSA_AMD_MEMORY_FAULT_READ_ONLY),
                (exception.no_execute != 0, HSA_AMD_MEMORY_FAULT_NX),
                (exception.imprecise != 0, HSA_AMD_MEMORY_FAULT_IMPRECISE),
                (exception.error_type == 1, HSA_AMD_MEMORY_FAULT_SRAMECC),
                (exception.error_type == 2, HSA_AMD_MEMORY_FAULT_DRAMECC),
                (exception.error_type == 3, HSA_AMD_MEMORY_FAULT_HANG),
            ];
            event.event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT;
            event.__bindgen_anon_1.memory_fault = hsa_amd_gpu_memory_fault_info_t {
                agent,
                virtual_address: exception.va,
                fault_reason_mask: reasons.map(|(holds, bit)| u32::from(holds) * bit).iter().sum(),
            };
        }
        FaultKind::Reset(exception) => {
            event.event_type = HSA_AMD_GPU_HW_EXCEPTION_EVENT;
            event.__bindgen_anon_1.hw_exception = hsa_amd_gpu_hw_exception_info_t {
                agent,
                reset_type: HSA_AMD_HW_EXCEPTION_RESET_TYPE_OTHER,
                reset_cause: match exception.reset_cause {
                    0 => HSA_AMD_HW_EXCEPTION_CAUSE_GPU_HANG,
                    _ => HSA_AMD_HW_EXCEPTION_CAUSE_ECC,
                },
            };
        }
    }
    event
}
