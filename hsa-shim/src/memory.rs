//! Allocating memory, and saying who may use it.

use std::ffi::c_void;

use wavehost_host::sync::Mutex;
use wavehost_host::{AddressMap, call_program};
use wavehost_runtime::{Agent, Memory, MemoryOptions, Origin, Pool, ProcessLocal};

use crate::pointer::Described;
use crate::prelude::*;
use crate::virtual_memory;

exports! {
    hsa_amd_memory_pool_allocate =>
        |pool: Pool, Size(size), options, pointer| hold(pool.allocate(size, options)?, pointer);
    // The standard has no call that grants access, so every GPU gets it to host memory at once.
    hsa_memory_allocate => |pool: Pool, Size(size): Size, pointer: Out<*mut c_void>| {
        let memory = pool.allocate(size, MemoryOptions::empty())?;
        memory.allow(runtime()?.agents().filter(|_| pool.is_host()))?;
        hold(memory, pointer)
    };
    hsa_memory_free => free;
    hsa_amd_memory_pool_free => free;
    // Registering is a hint for agents of the full profile, which no GPU is.
    hsa_memory_register => |pointer: *mut c_void, size: u64| require(size > 0 || pointer.is_null());
    hsa_memory_deregister => |_pointer: *mut c_void, _size: u64| Ok(());
    hsa_memory_assign_agent => |Address(address): Address, agent: Agent, _: Access| {
        // Fine-grained memory that the runtime does not know needs no owner.
        let Some(extent) = runtime()?.extent_at(address) else { return Ok(()) };
        Ok(extent.allow(extent.pool.reaches(agent).then_some(agent))?)
    };
    hsa_amd_agents_allow_access => allow_access;
    hsa_amd_register_deallocation_callback => add_free_callback;
    hsa_amd_deregister_deallocation_callback => remove_free_callback;
}

type FreeCallback = extern "C" fn(*mut c_void, *mut c_void);

struct Allocation {
    memory: Described,
    on_free: Vec<(Address, FreeCallback, UserData)>,
}

/// The allocations that the program holds.
static HELD: ProcessLocal<Mutex<AddressMap<u64, Allocation>>> = ProcessLocal::new();

pub fn release_all() {
    let held = std::mem::take(&mut *HELD.get().lock());
    drop(held);
}

conversions! {
    /// Unknown flags are ignored, as in AMD's runtime.
    |flags: u32| -> MemoryOptions {
        let options = [
            (HSA_AMD_MEMORY_POOL_PCIE_FLAG, Self::COHERENT | Self::UNCACHED),
            (HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG, Self::CONTIGUOUS),
            (HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG, Self::EXECUTABLE),
            (HSA_AMD_MEMORY_POOL_UNCACHED_FLAG, Self::UNCACHED),
        ];
        Ok(options.into_iter().filter(|(flag, _)| flags & flag != 0).map(|(_, option)| option).collect())
    }
}

fn hold(memory: Memory, pointer: Out<*mut c_void>) -> Result {
    let address = memory.address.0;
    let range = address..address + memory.capacity();
    HELD.get().lock().insert(range, Allocation { memory: Described(memory), on_free: Vec::new() });
    pointer.put(address as _)
}

fn free(pointer: *mut c_void) -> Result {
    if pointer.is_null() {
        return Ok(());
    }
    let (_, allocation) = HELD.get().lock().remove(pointer as u64).ok_or(INVALID_ALLOCATION)?;
    let Allocation { memory: _memory, on_free } = allocation;
    for (Address(at), callback, data) in on_free {
        call_program(|| callback(at as _, data.pointer()));
    }
    Ok(())
}

fn allow_access(
    count: u32,
    agents: Array<hsa_agent_t>,
    reserved: Array<u32>,
    Address(address): Address,
) -> Result {
    require(count > 0 && reserved.is_null())?;
    let agents = agents.each::<Agent>(count)?;
    let extent = runtime()?.extent_at(address).ok_or(INVALID_ALLOCATION)?;
    match extent.origin {
        Origin::Locked { .. } => Err(INVALID_ALLOCATION),
        Origin::Mapped => virtual_memory::open_from(extent, &agents),
        _ if extent.address.0 != address => Err(INVALID_ALLOCATION),
        Origin::Imported | Origin::Attached => {
            Ok(extent.allow(agents.into_iter().filter(|&agent| extent.pool.reaches(agent)))?)
        }
        Origin::Whole | Origin::Fragment => {
            let mut gpus = agents.iter().filter(|agent| agent.gpu().is_some());
            ensure(gpus.all(|&gpu| extent.pool.reaches(gpu)), HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
            Ok(extent.allow_only(&agents)?)
        }
    }
}

fn add_free_callback(pointer: Address, callback: FreeCallback, data: UserData) -> Result {
    let mut held = HELD.get().lock();
    held.at_mut(pointer.0).ok_or(INVALID_ALLOCATION)?.1.on_free.push((pointer, callback, data));
    Ok(())
}

fn remove_free_callback(pointer: Address, callback: FreeCallback) -> Result {
    let mut held = HELD.get().lock();
    let callbacks = &mut held.at_mut(pointer.0).ok_or(INVALID_ARGUMENT)?.1.on_free;
    let before = callbacks.len();
    callbacks.retain(|&(at, other, _)| at != pointer || !std::ptr::fn_addr_eq(other, callback));
    require(callbacks.len() < before)
}
