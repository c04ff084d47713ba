//! The loader extension: what is loaded where, for HIP, profilers and debuggers.

use std::ffi::c_void;
use std::sync::Arc;

use crate::agent;
use crate::executable::{Content, EXECUTABLES, Executable, PARTS, Part};
use crate::prelude::*;

exports! {
    hsa_ven_amd_loader_query_host_address => |device: Address, host: Out<*const c_void>| {
        let (part, offset) = code_at(device)?;
        let byte = part.code().and_then(|code| code.image().get(offset)).ok_or(INVALID_ARGUMENT)?;
        host.put(std::ptr::from_ref(byte).cast())
    };
    hsa_ven_amd_loader_query_executable => |device: Address, executable: Out<hsa_executable_t>| {
        executable.put(code_at(device)?.0.executable)
    };
    hsa_ven_amd_loader_iterate_executables => |visit: Visitor<hsa_executable_t>, data: UserData| {
        visit_each(EXECUTABLES.all().iter().map(|(_, executable)| executable.handle), visit, data)
    };
    hsa_ven_amd_loader_executable_iterate_loaded_code_objects =>
        |executable: Arc<Executable>, visit: CodeVisitor, data: UserData| {
            executable.parts().iter().filter(|part| part.code().is_some()).try_for_each(|part| {
                let loaded = hsa_loaded_code_object_t { handle: part.key };
                call_back(|| visit(executable.handle, loaded, data.pointer()))
            })
        };
    hsa_ven_amd_loader_query_segment_descriptors => segments;
    hsa_ven_amd_loader_loaded_code_object_get_info => info;
}

type CodeVisitor =
    extern "C" fn(hsa_executable_t, hsa_loaded_code_object_t, *mut c_void) -> hsa_status_t;

/// The code that contains `address`, and the address's offset in it.
fn code_at(Address(address): Address) -> Result<(Arc<Part>, usize)> {
    let offset = |part: &Part| {
        let code = part.code()?;
        address.checked_sub(code.base().0).filter(|&offset| offset < code.size())
    };
    let found = PARTS.find_map(|part| Some((part.clone(), offset(part)? as usize)));
    found.ok_or(INVALID_ARGUMENT)
}

/// A code object is loaded as one segment.
fn segment(part: &Part) -> Option<hsa_ven_amd_loader_segment_descriptor_t> {
    let Content::Code(code, source) = &part.content else { return None };
    let (storage, storage_size) = source.span();
    Some(hsa_ven_amd_loader_segment_descriptor_t {
        agent: agent::handle(*code.gpu()),
        executable: part.executable,
        code_object_storage_type: HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY,
        code_object_storage_base: storage as _,
        code_object_storage_size: storage_size,
        code_object_storage_offset: 0,
        segment_base: code.base().0 as _,
        segment_size: code.size() as usize,
    })
}

/// With no array, this counts the segments.
fn segments(segments: Array<hsa_ven_amd_loader_segment_descriptor_t>, count: &mut usize) -> Result {
    require(segments.is_null() == (*count == 0))?;
    let all: Vec<_> = PARTS.all().iter().filter_map(|(_, part)| segment(part)).collect();
    if segments.is_null() {
        *count = all.len();
        return Ok(());
    }
    ensure(*count == all.len(), HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS)?;
    segments.fill(all)
}

fn info(
    loaded: hsa_loaded_code_object_t,
    attribute: hsa_ven_amd_loader_loaded_code_object_info_t,
    answer: Answer,
) -> Result {
    const INVALID_OBJECT: Status = Status(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
    let part = PARTS.get(loaded.handle).ok_or(INVALID_OBJECT)?;
    let (code, segment) = part.code().zip(segment(&part)).ok_or(INVALID_OBJECT)?;
    match attribute {
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE => answer.is(segment.executable),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_KIND => {
            answer.is(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_AGENT)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT => answer.is(segment.agent),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE => {
            answer.is(segment.code_object_storage_type)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE => {
            answer.is(segment.code_object_storage_base)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE => {
            answer.is(segment.code_object_storage_size)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_FILE => {
            answer.is::<hsa_file_t>(-1)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA
        | HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE => answer.is(segment.segment_base),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE => answer.is(segment.segment_size),
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH => {
            answer.is(code.uri().count_bytes() as u32)
        }
        HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI => answer.bytes(code.uri().to_bytes()),
        _ => Err(INVALID_ARGUMENT),
    }
}
