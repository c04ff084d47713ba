//! Asking what a pointer is.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Deref;

use wavehost_host::call_program;
use wavehost_host::sync::Mutex;
use wavehost_runtime::{
    Extent, Grain, Memory, MemoryOptions, Origin, PAGE_SIZE, PoolKind, ProcessLocal,
};

use crate::prelude::*;
use crate::{agent, virtual_memory};

exports! {
    hsa_amd_pointer_info => info;
    hsa_amd_pointer_info_set_userdata => set_user_data;
}

/// By GPU address.
static USER_DATA: ProcessLocal<Mutex<HashMap<u64, UserData>>> = ProcessLocal::new();

/// Memory that the program holds, and whose user data ends with it.
pub struct Described(pub Memory);

impl Deref for Described {
    type Target = Extent;

    fn deref(&self) -> &Extent {
        &self.0
    }
}

impl Drop for Described {
    fn drop(&mut self) {
        USER_DATA.get().lock().remove(&self.address.0);
    }
}

/// How far `address`, which for locked memory may be either of its two, lies into `extent`.
pub fn offset_in(extent: &Extent, address: u64) -> u64 {
    let from_gpu_base = address.checked_sub(extent.address.0);
    let from_host_base = || address - extent.host_address().unwrap_or(address);
    from_gpu_base.filter(|&offset| offset < extent.capacity()).unwrap_or_else(from_host_base)
}

/// A pointer has no flag for the extended scope, as a pool has.
fn global_flags(extent: &Extent) -> u32 {
    let is_coarse = extent.pool.kind() == PoolKind::Global(Grain::Coarse)
        && !extent.options.contains(MemoryOptions::COHERENT);
    match (extent.pool.kind(), extent.origin) {
        _ if is_coarse => HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED,
        (PoolKind::KernelArguments, Origin::Whole | Origin::Fragment) => {
            HSA_REGION_GLOBAL_FLAG_FINE_GRAINED | HSA_REGION_GLOBAL_FLAG_KERNARG
        }
        _ => HSA_REGION_GLOBAL_FLAG_FINE_GRAINED,
    }
}

fn describe(extent: &Extent) -> hsa_amd_pointer_info_t {
    let user_data = USER_DATA.get().lock().get(&extent.address.0).copied();
    hsa_amd_pointer_info_t {
        size: 0,
        type_: match extent.origin {
            Origin::Whole | Origin::Fragment => HSA_EXT_POINTER_TYPE_HSA,
            Origin::Locked { .. } => HSA_EXT_POINTER_TYPE_LOCKED,
            Origin::Mapped => HSA_EXT_POINTER_TYPE_HSA_VMEM,
            Origin::Imported => HSA_EXT_POINTER_TYPE_GRAPHICS,
            Origin::Attached => HSA_EXT_POINTER_TYPE_IPC,
        },
        agentBaseAddress: extent.address.0 as _,
        // AMD's runtime gives this even where the host cannot reach the memory.
        hostBaseAddress: extent.host_address().unwrap_or(extent.address.0) as _,
        sizeInBytes: extent.size as usize,
        userData: user_data.unwrap_or_default().pointer(),
        agentOwner: agent::handle(extent.pool.owner()),
        global_flags: global_flags(extent),
        registered: true,
    }
}

fn info(
    Address(address): Address,
    info: *mut hsa_amd_pointer_info_t,
    allocate: Option<extern "C" fn(usize) -> *mut c_void>,
    count: Option<Out<u32>>,
    agents: Option<Out<*mut hsa_agent_t>>,
) -> Result {
    require(!info.is_null())?;
    // SAFETY: the structure starts with its size, which is less if the program is older.
    let size = unsafe { info.cast::<u32>().read() }.min(size_of::<hsa_amd_pointer_info_t>() as u32);
    require(size > 0)?;
    let extent = runtime()?.extent_at(address);
    let extent = extent.filter(|extent| offset_in(extent, address) < extent.size);
    let known = extent.as_ref().map(describe).or_else(|| virtual_memory::describe(address));
    let answer = hsa_amd_pointer_info_t { size, ..known.unwrap_or_default() };
    // SAFETY: both have that many bytes.
    unsafe { info.cast::<u8>().copy_from((&raw const answer).cast(), size as usize) };

    let (Some(_), Some(allocate), Some(count), Some(agents)) = (known, allocate, count, agents)
    else {
        return Ok(());
    };
    let has_access = |gpu| extent.as_ref().is_some_and(|extent| extent.permission(gpu).is_some());
    let gpus = runtime()?.gpus().map(|gpu| *gpu).filter(|&gpu| has_access(gpu));
    let handles: Vec<_> = gpus.map(agent::handle).collect();
    let list =
        call_program(|| allocate(size_of_val(handles.as_slice()).max(1))).cast::<hsa_agent_t>();
    ensure(!list.is_null(), HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    // SAFETY: the program's allocator has just made room for them.
    unsafe { list.copy_from(handles.as_ptr(), handles.len()) };
    count.put(handles.len() as u32)?;
    agents.put(list)
}

/// AMD's runtime takes any address in an allocation's first page for its start.
fn set_user_data(Address(address): Address, data: UserData) -> Result {
    let extent = runtime()?.extent_at(address).ok_or(INVALID_ARGUMENT)?;
    let slack = if matches!(extent.origin, Origin::Locked { .. }) { 1 } else { PAGE_SIZE };
    require(offset_in(&extent, address) < slack)?;
    // A mapping's addresses outlast it, and must not pass its data on to the next.
    if extent.origin != Origin::Mapped {
        USER_DATA.get().lock().insert(extent.address.0, data);
    }
    Ok(())
}
