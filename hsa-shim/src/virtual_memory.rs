//! Reserved addresses, memory without an address, and the mappings between them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_int, c_void};
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::Arc;

use wavehost_abi::hsa::*;
use wavehost_host::sync::Mutex;
use wavehost_runtime::{
    AddressRange, Agent, Extent, GpuAddress, PAGE_SIZE, Permission, PhysicalMemory, Pool,
    ProcessLocal,
};

use crate::convert::{Address, Array, Out, conversions};
use crate::session::runtime;
use crate::status::{INVALID_ALLOCATION, INVALID_ARGUMENT, Result, ensure, require};
use crate::{agent, pool};

type Handle = hsa_amd_vmem_alloc_handle_t;

#[derive(Default)]
struct Held {
    ranges: BTreeMap<u64, Arc<AddressRange>>,
    /// By the object's own address, which a mapping can give again. Each has a count of references.
    memories: HashMap<u64, (Arc<PhysicalMemory>, usize)>,
}

static HELD: ProcessLocal<Mutex<Held>> = ProcessLocal::new();

pub fn release_all() {
    let held = std::mem::take(&mut *HELD.get().lock());
    drop(held);
}

conversions! {
    |handle: Handle| -> Arc<PhysicalMemory> {
        let held = HELD.get().lock();
        held.memories.get(&handle.handle).map(|(memory, _)| memory.clone()).ok_or(INVALID_ALLOCATION)
    }
}

fn hold(memory: Arc<PhysicalMemory>, out: Out<Handle>) -> Result {
    let handle = Arc::as_ptr(&memory) as u64;
    HELD.get().lock().memories.entry(handle).or_insert((memory, 0)).1 += 1;
    out.put(Handle { handle })
}

fn range_around(address: u64) -> Option<Arc<AddressRange>> {
    let held = HELD.get().lock();
    let (start, range) = held.ranges.range(..=address).next_back()?;
    (address - start < range.size()).then(|| range.clone())
}

fn mapping_around(Address(address): Address) -> Result<Extent> {
    let extent = runtime()?.extent_at(address);
    extent.filter(|extent| extent.physical().is_some()).ok_or(INVALID_ALLOCATION)
}

/// What `hsa_amd_pointer_info` says of an address that is only reserved.
pub fn describe(address: u64) -> Option<hsa_amd_pointer_info_t> {
    range_around(address).map(|range| hsa_amd_pointer_info_t {
        type_: HSA_EXT_POINTER_TYPE_RESERVED_ADDR,
        hostBaseAddress: range.start().0 as _,
        sizeInBytes: range.size() as usize,
        registered: true,
        ..Default::default()
    })
}

pub fn reserve(start: Out<*mut c_void>, size: u64, wish: u64, flags: u64) -> Result {
    reserve_aligned(start, size, wish, 0, flags)
}

/// The one flag asks that the driver not be told of the range, which it never is.
pub fn reserve_aligned(
    start: Out<*mut c_void>,
    size: u64,
    wish: u64,
    alignment: u64,
    _flags: u64,
) -> Result {
    let alignment = if alignment == 0 { PAGE_SIZE } else { alignment };
    let range = runtime()?.reserve(size, alignment, GpuAddress(wish))?;
    let address = range.start().0;
    HELD.get().lock().ranges.insert(address, Arc::new(range));
    start.put(address as _)
}

pub fn free(Address(start): Address, size: u64) -> Result {
    let ranges = &mut HELD.get().lock().ranges;
    let range = ranges.get(&start).ok_or(INVALID_ALLOCATION)?;
    require(size == range.size())?;
    ensure(!range.has_mappings(), HSA_STATUS_ERROR_RESOURCE_FREE)?;
    ranges.remove(&start);
    Ok(())
}

pub fn create(
    pool: Pool,
    size: u64,
    kind: hsa_amd_memory_type_t,
    _flags: u64,
    handle: Out<Handle>,
) -> Result {
    require(kind <= MEMORY_TYPE_PINNED)?;
    hold(Arc::new(pool.allocate_physical(size, kind == MEMORY_TYPE_PINNED)?), handle)
}

/// The memory lasts until its last mapping has gone too.
pub fn release(Handle { handle }: Handle) -> Result {
    let memories = &mut HELD.get().lock().memories;
    let (_, references) = memories.get_mut(&handle).ok_or(INVALID_ALLOCATION)?;
    *references -= 1;
    if *references == 0 {
        memories.remove(&handle);
    }
    Ok(())
}

pub fn retain(handle: Out<Handle>, address: Address) -> Result {
    hold(mapping_around(address)?.physical().cloned().ok_or(INVALID_ALLOCATION)?, handle)
}

pub fn properties(
    memory: Arc<PhysicalMemory>,
    pool: Out<hsa_amd_memory_pool_t>,
    kind: Out<hsa_amd_memory_type_t>,
) -> Result {
    pool.put(pool::handle(memory.pool()))?;
    kind.put(if memory.is_pinned() { MEMORY_TYPE_PINNED } else { MEMORY_TYPE_NONE })
}

/// HSA has no offsets yet. As in AMD's runtime, the mapping shows the memory's start.
pub fn map(
    Address(start): Address,
    size: u64,
    _offset: u64,
    memory: Arc<PhysicalMemory>,
    _flags: u64,
) -> Result {
    Ok(range_around(start).ok_or(INVALID_ARGUMENT)?.map(GpuAddress(start), size, memory)?)
}

pub fn unmap(Address(start): Address, size: u64) -> Result {
    Ok(range_around(start).ok_or(INVALID_ALLOCATION)?.unmap(GpuAddress(start), size)?)
}

pub fn set_access(
    Address(start): Address,
    size: u64,
    grants: Array<hsa_amd_memory_access_desc_t>,
    count: u64,
) -> Result {
    let read = |grant: &hsa_amd_memory_access_desc_t| {
        let permission = match grant.permissions {
            HSA_ACCESS_PERMISSION_NONE => None,
            HSA_ACCESS_PERMISSION_RO => Some(Permission::Read),
            HSA_ACCESS_PERMISSION_WO | HSA_ACCESS_PERMISSION_RW => Some(Permission::ReadWrite),
            _ => return Err(INVALID_ARGUMENT),
        };
        Ok((agent::find(grant.agent_handle)?, permission))
    };
    require(count > 0)?;
    let grants = grants.first(count)?.iter().map(read).collect::<Result<Vec<_>>>()?;
    let range = range_around(start).ok_or(INVALID_ARGUMENT)?;
    for (agent, permission) in grants {
        range.set_access(GpuAddress(start), size, agent, permission)?;
    }
    Ok(())
}

pub fn access(address: Address, access: Out<hsa_access_permission_t>, agent: Agent) -> Result {
    access.put(match mapping_around(address)?.permission(agent) {
        None => HSA_ACCESS_PERMISSION_NONE,
        Some(Permission::Read) => HSA_ACCESS_PERMISSION_RO,
        Some(Permission::ReadWrite) => HSA_ACCESS_PERMISSION_RW,
    })
}

pub fn export(dmabuf: Out<c_int>, memory: Arc<PhysicalMemory>, _flags: u64) -> Result {
    dmabuf.put(memory.export()?.into_raw_fd())
}

pub fn import(dmabuf: BorrowedFd<'_>, handle: Out<Handle>) -> Result {
    hold(Arc::new(runtime()?.import_physical(dmabuf)?), handle)
}
