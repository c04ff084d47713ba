//! Allocating memory, and saying who may use it.

use std::collections::BTreeMap;
use std::ffi::c_void;

use wavehost_abi::hsa::*;
use wavehost_host::sync::Mutex;
use wavehost_runtime::{Agent, Memory, MemoryOptions, Origin, Pool, ProcessLocal};

use crate::convert::{Access, Address, Array, Out, Size, UserData, conversions};
use crate::pointer::Described;
use crate::session::runtime;
use crate::status::{INVALID_ALLOCATION, INVALID_ARGUMENT, Result, ensure, require};
use crate::virtual_memory;

type FreeCallback = extern "C" fn(*mut c_void, *mut c_void);

/// The allocations that the program holds, by address.
#[derive(Default)]
struct Held(BTreeMap<u64, Allocation>);

struct Allocation {
    memory: Described,
    on_free: Vec<(Address, FreeCallback, UserData)>,
}

static HELD: ProcessLocal<Mutex<Held>> = ProcessLocal::new();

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
    HELD.get()
        .lock()
        .0
        .insert(address, Allocation { memory: Described(memory), on_free: Vec::new() });
    pointer.put(address as _)
}

pub fn allocate(
    pool: Pool,
    Size(size): Size,
    options: MemoryOptions,
    pointer: Out<*mut c_void>,
) -> Result {
    hold(pool.allocate(size, options)?, pointer)
}

/// The standard has no call that grants access, so every GPU gets it to host memory at once.
pub fn allocate_for_all(pool: Pool, Size(size): Size, pointer: Out<*mut c_void>) -> Result {
    let memory = pool.allocate(size, MemoryOptions::empty())?;
    memory.allow(runtime()?.agents().filter(|_| pool.is_host()))?;
    hold(memory, pointer)
}

pub fn free(pointer: *mut c_void) -> Result {
    if pointer.is_null() {
        return Ok(());
    }
    let allocation = HELD.get().lock().0.remove(&(pointer as u64));
    let Allocation { memory: _memory, on_free } = allocation.ok_or(INVALID_ALLOCATION)?;
    on_free.into_iter().for_each(|(Address(at), callback, data)| callback(at as _, data.pointer()));
    Ok(())
}

/// Registering is a hint for agents of the full profile, which no GPU is.
pub fn hint(pointer: *mut c_void, size: u64) -> Result {
    require(size > 0 || pointer.is_null())
}

pub fn withdraw_hint(_pointer: *mut c_void, _size: u64) -> Result {
    Ok(())
}

pub fn assign_agent(Address(address): Address, agent: Agent, _: Access) -> Result {
    // Fine-grained memory that the runtime does not know needs no owner.
    let Some(extent) = runtime()?.extent_at(address) else { return Ok(()) };
    Ok(extent.allow(extent.pool.reaches(agent).then_some(agent))?)
}

pub fn allow_access(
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

impl Held {
    fn allocation_around(&mut self, Address(address): Address) -> Option<&mut Allocation> {
        let (start, allocation) = self.0.range_mut(..=address).next_back()?;
        (address - start < allocation.memory.capacity()).then_some(allocation)
    }
}

pub fn add_free_callback(pointer: Address, callback: FreeCallback, data: UserData) -> Result {
    let mut held = HELD.get().lock();
    held.allocation_around(pointer)
        .ok_or(INVALID_ALLOCATION)?
        .on_free
        .push((pointer, callback, data));
    Ok(())
}

pub fn remove_free_callback(pointer: Address, callback: FreeCallback) -> Result {
    let mut held = HELD.get().lock();
    let callbacks = &mut held.allocation_around(pointer).ok_or(INVALID_ARGUMENT)?.on_free;
    let before = callbacks.len();
    callbacks.retain(|&(at, other, _)| at != pointer || !std::ptr::fn_addr_eq(other, callback));
    require(callbacks.len() < before)
}
