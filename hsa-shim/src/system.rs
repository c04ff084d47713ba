//! The system as a whole: its attributes, extensions and events.

use std::ffi::{CStr, c_char, c_void};

use wavehost_abi::hsa::*;
use wavehost_runtime::{Agent, Fault, FaultKind, Handled, system_time};

use crate::convert::{Answer, Array, Out, UserData, conversions};
use crate::exports::*;
use crate::session::runtime;
use crate::status::{INVALID_ARGUMENT, Result, Status, describe, require};
use crate::{agent, image};

/// The version of the HSA runtime specification.
pub const VERSION: (u16, u16) = (1, 1);
/// Timestamps are nanoseconds.
pub const TIMESTAMP_FREQUENCY: u64 = 1_000_000_000;
const BUILD: &str = concat!("Wavehost ", env!("CARGO_PKG_VERSION"), "\0");

pub fn info(attribute: hsa_system_info_t, answer: Answer) -> Result {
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
        HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED
        | HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT
        | HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED => answer.is(false),
        HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED => answer.is(runtime()?.has_dmabufs()),
        HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED => answer.is(runtime()?.has_virtual_memory()),
        HSA_AMD_SYSTEM_INFO_XNACK_ENABLED => answer.is(runtime()?.xnack_enabled()),
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR => answer.is(HSA_AMD_INTERFACE_VERSION_MAJOR as u16),
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR => answer.is(HSA_AMD_INTERFACE_VERSION_MINOR as u16),
        _ => Err(INVALID_ARGUMENT),
    }
}

pub fn describe_status(status: hsa_status_t, text: Out<*const c_char>) -> Result {
    text.put(describe(status).ok_or(INVALID_ARGUMENT)?.as_ptr())
}

/// The one flag that exists asks for the packets of built-in kernels, which are not logged here.
pub fn enable_logging(flags: Array<u8>, _file: UserData) -> Result {
    if flags.first(size_of::<u64>())?.iter().any(|&byte| byte != 0) {
        log::warn!("hsa_amd_enable_logging: packets are not logged; `wavehost trace` records them");
    }
    Ok(())
}

/// An extension that we have. All are of major version 1.
struct Extension {
    /// How many entries each minor version's table has.
    versions: &'static [usize],
    table: &'static [*const ()],
}

const LOADER: Extension = Extension {
    versions: &[3, 5, 6, 7],
    table: &[
        own_hsa_ven_amd_loader_query_host_address as _,
        own_hsa_ven_amd_loader_query_segment_descriptors as _,
        own_hsa_ven_amd_loader_query_executable as _,
        own_hsa_ven_amd_loader_executable_iterate_loaded_code_objects as _,
        own_hsa_ven_amd_loader_loaded_code_object_get_info as _,
        own_hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size as _,
        own_hsa_ven_amd_loader_iterate_executables as _,
    ],
};

const IMAGE_TABLE: Extension = Extension {
    versions: &[10],
    table: &[
        hsa_ext_image_get_capability as _,
        hsa_ext_image_data_get_info as _,
        hsa_ext_image_create as _,
        hsa_ext_image_destroy as _,
        hsa_ext_image_copy as _,
        hsa_ext_image_import as _,
        hsa_ext_image_export as _,
        hsa_ext_image_clear as _,
        hsa_ext_sampler_create as _,
        hsa_ext_sampler_destroy as _,
        hsa_ext_image_get_capability_with_layout as _,
        hsa_ext_image_data_get_info_with_layout as _,
        hsa_ext_image_create_with_layout as _,
        hsa_ext_sampler_create_v2 as _,
    ],
};

const PROFILER: Extension = Extension { versions: &[0], table: &[] };

const NAMES: [(hsa_extension_t, &CStr); 8] = [
    (HSA_EXTENSION_FINALIZER, c"HSA_EXTENSION_FINALIZER"),
    (HSA_EXTENSION_IMAGES, c"HSA_EXTENSION_IMAGES"),
    (HSA_EXTENSION_PERFORMANCE_COUNTERS, c"HSA_EXTENSION_PERFORMANCE_COUNTERS"),
    (HSA_EXTENSION_PROFILING_EVENTS, c"HSA_EXTENSION_PROFILING_EVENTS"),
    (HSA_EXTENSION_AMD_PROFILER, c"HSA_EXTENSION_AMD_PROFILER"),
    (HSA_EXTENSION_AMD_LOADER, c"HSA_EXTENSION_AMD_LOADER"),
    (HSA_EXTENSION_AMD_AQLPROFILE, c"HSA_EXTENSION_AMD_AQLPROFILE"),
    (HSA_EXTENSION_AMD_PC_SAMPLING, c"HSA_EXTENSION_AMD_PC_SAMPLING"),
];

fn name_of(id: u16) -> Result<&'static CStr> {
    let entry = NAMES.iter().find(|&&(known, _)| known == u32::from(id));
    entry.map(|&(_, name)| name).ok_or(INVALID_ARGUMENT)
}

/// The number of an extension that HSA or AMD has defined.
#[derive(Clone, Copy)]
pub struct Defined(u16);

conversions! {
    |id: u16| -> Defined { name_of(id).map(|_| Self(id)) }
}

/// The extension, if `agent` or else the system has it.
fn extension(id: u16, agent: Option<Agent>) -> Option<Extension> {
    match id.into() {
        _ if agent.is_some_and(|agent| agent.gpu().is_none()) => None,
        HSA_EXTENSION_IMAGES if agent.is_none_or(image::is_supported_by) => Some(IMAGE_TABLE),
        HSA_EXTENSION_AMD_LOADER => Some(LOADER),
        HSA_EXTENSION_AMD_PROFILER => Some(PROFILER),
        _ => None,
    }
}

/// AMD's runtime leaves the loader out.
pub fn extension_bits(agent: Option<Agent>) -> [u8; 128] {
    let mut bits = [0; 128];
    for id in [HSA_EXTENSION_IMAGES, HSA_EXTENSION_AMD_PROFILER] {
        bits[id as usize / 8] |= u8::from(extension(id as u16, agent).is_some()) << (id % 8);
    }
    bits
}

pub fn extension_name(id: u16, name: Out<*const c_char>) -> Result {
    let known = name_of(id);
    name.put(known.unwrap_or(c"HSA_EXTENSION_INVALID").as_ptr())?;
    known.map(drop)
}

/// Any major version up to ours will do.
fn has_version(extension: Option<Extension>, major: u16, minor: u16) -> bool {
    major <= 1 && extension.is_some_and(|extension| usize::from(minor) < extension.versions.len())
}

fn report_minor(extension: Option<Extension>, minor: Out<u16>, supported: Out<bool>) -> Result {
    supported.put(extension.is_some())?;
    extension.map_or(Ok(()), |extension| minor.put(extension.versions.len() as u16 - 1))
}

pub fn supports_version(id: Defined, major: u16, minor: u16, supported: Out<bool>) -> Result {
    supported.put(has_version(extension(id.0, None), major, minor))
}

pub fn supports_major(id: u16, major: u16, minor: Out<u16>, supported: Out<bool>) -> Result {
    report_minor(extension(id, None).filter(|_| major == 1), minor, supported)
}

pub fn agent_supports_version(
    id: Defined,
    agent: Agent,
    major: u16,
    minor: u16,
    supported: Out<bool>,
) -> Result {
    supported.put(has_version(extension(id.0, Some(agent)), major, minor))
}

pub fn agent_supports_major(
    id: Defined,
    agent: Agent,
    major: u16,
    minor: Out<u16>,
    supported: Out<bool>,
) -> Result {
    report_minor(extension(id.0, Some(agent)).filter(|_| major <= 1), minor, supported)
}

pub fn table_of_version(id: u16, major: u16, minor: u16, table: Answer) -> Result {
    let extension = extension(id, None).filter(|_| major == 1);
    let entries = extension.and_then(|extension| extension.versions.get(usize::from(minor)));
    table_of_major(id, major, entries.map_or(0, |count| count * size_of::<usize>()), table)
}

/// AMD's runtime gives the table of images only to those who ask for major version 2.
pub fn table_of_major(id: u16, major: u16, size: usize, table: Answer) -> Result {
    require(size > 0)?;
    let is_offered = major == 1 || (id.into(), major) == (HSA_EXTENSION_IMAGES, 2);
    let extension = extension(id, None).filter(|it| is_offered && !it.table.is_empty());
    let entries = extension.ok_or(Status(HSA_STATUS_ERROR))?.table;
    let bytes = entries.iter().flat_map(|&entry| (entry as usize).to_ne_bytes());
    table.bytes(&bytes.take(size).collect::<Vec<_>>())
}

pub fn on_event(
    handler: extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t,
    data: UserData,
) -> Result {
    runtime()?.on_fault(move |fault| match handler(&event_of(fault), data.pointer()) {
        HSA_STATUS_SUCCESS => Handled::Yes,
        _ => Handled::No,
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
                fault_reason_mask: reasons
                    .iter()
                    .filter(|(holds, _)| *holds)
                    .map(|(_, bit)| bit)
                    .sum(),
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
