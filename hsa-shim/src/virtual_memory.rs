//! Reserved addresses, memory without an address, and the mappings between them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{c_int, c_void};
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::Arc;

use wavehost_host::AddressMap;
use wavehost_host::sync::Mutex;
use wavehost_runtime::{
    AddressRange, Agent, Extent, GpuAddress, PAGE_SIZE, Permission, PhysicalMemory, ProcessLocal,
};

use crate::prelude::*;
use crate::{agent, pool, rank};

exports! {
    hsa_amd_vmem_address_reserve => |start, size, wish, flags| reserve(start, size, wish, 0, flags);
    hsa_amd_vmem_address_reserve_align => reserve;
    hsa_amd_vmem_address_free => free;
    hsa_amd_vmem_handle_create => create;
    hsa_amd_vmem_handle_release => release;
    hsa_amd_vmem_retain_alloc_handle => |handle: Out<Handle>, address: Address| {
        let mapping = mapping_around(address)?;
        ensure(mapping.address.0 == address.0, HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        hold(mapping.physical().cloned().ok_or(INVALID_ALLOCATION)?, handle)
    };
    hsa_amd_vmem_get_alloc_properties_from_handle => properties;
    hsa_amd_vmem_map => map;
    hsa_amd_vmem_unmap => unmap;
    hsa_amd_vmem_set_access => set_access;
    hsa_amd_vmem_get_access => access;
    hsa_amd_vmem_export_shareable_handle => export;
    hsa_amd_vmem_import_shareable_handle => import;
}

type Handle = hsa_amd_vmem_alloc_handle_t;

const NO_ROOM: Status = Status(HSA_STATUS_ERROR_OUT_OF_RESOURCES);

#[derive(Default)]
struct Held {
    ranges: AddressMap<u64, Arc<AddressRange>>,
    /// By the object's own address, which a mapping can give again. Each has a count of references.
    memories: HashMap<u64, (Arc<PhysicalMemory>, usize)>,
    /// The mappings and agents, by index, that were to be granted only writing. No GPU can refuse
    /// their reads, but the program is told what it asked for.
    write_only: BTreeSet<(u64, usize)>,
}

static HELD: ProcessLocal<Mutex<Held, rank::VirtualMemory>> = ProcessLocal::new();

pub fn release_all() {
    let held = std::mem::take(&mut *HELD.get().lock());
    drop(held);
}

fn find(handle: Handle) -> Result<Arc<PhysicalMemory>> {
    let held = HELD.get().lock();
    held.memories.get(&handle.handle).map(|(memory, _)| memory.clone()).ok_or(INVALID_ALLOCATION)
}

conversions! {
    |handle: Handle| -> Arc<PhysicalMemory> { find(handle) }
}

fn hold(memory: Arc<PhysicalMemory>, out: Out<Handle>) -> Result {
    let handle = Arc::as_ptr(&memory) as u64;
    HELD.get().lock().memories.entry(handle).or_insert((memory, 0)).1 += 1;
    out.put(Handle { handle })
}

pub fn range_around(address: u64) -> Option<Arc<AddressRange>> {
    HELD.get().lock().ranges.at(address).map(|(_, range)| range.clone())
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
        registered: !range.is_pageable(),
        ..Default::default()
    })
}

/// A range that is not to be registered is how HIP 7 gets the pages of its managed memory.
fn reserve(
    start: Out<*mut c_void>,
    Size(size): Size,
    wish: u64,
    alignment: u64,
    flags: u64,
) -> Result {
    let alignment = if alignment == 0 { PAGE_SIZE } else { alignment };
    ensure(alignment >= PAGE_SIZE, HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    let runtime = runtime()?;
    let is_unregistered = flags & u64::from(HSA_AMD_VMEM_ADDRESS_NO_REGISTER) != 0;
    let range = match is_unregistered && wish == 0 && runtime.has_svm() {
        true => runtime.reserve_pageable(size, alignment),
        false => runtime.reserve(size, alignment, GpuAddress(wish)),
    };
    let range = range.inspect_err(|error| log::info!("{error}")).or(Err(NO_ROOM))?;
    let address = range.start().0;
    HELD.get().lock().ranges.insert(address..address + range.size(), Arc::new(range));
    start.put(address as _)
}

fn free(Address(start): Address, Size(size): Size) -> Result {
    let ranges = &mut HELD.get().lock().ranges;
    let range = ranges.starting_at(start).ok_or(INVALID_ALLOCATION)?;
    require(size == range.size())?;
    ensure(!range.has_mappings(), HSA_STATUS_ERROR_RESOURCE_FREE)?;
    ranges.remove(start);
    Ok(())
}

fn create(
    pool: hsa_amd_memory_pool_t,
    size: u64,
    Member(kind): Member<MEMORY_TYPE_NONE, MEMORY_TYPE_PINNED>,
    _flags: u64,
    handle: Out<Handle>,
) -> Result {
    let pool = pool::find(pool.handle, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    hold(Arc::new(pool.allocate_physical(size, kind == MEMORY_TYPE_PINNED)?), handle)
}

/// The memory lasts until its last mapping has gone too.
fn release(Handle { handle }: Handle) -> Result {
    let memories = &mut HELD.get().lock().memories;
    let (_, references) = memories.get_mut(&handle).ok_or(INVALID_ALLOCATION)?;
    *references -= 1;
    if *references == 0 {
        memories.remove(&handle);
    }
    Ok(())
}

fn properties(
    memory: Arc<PhysicalMemory>,
    pool: Out<hsa_amd_memory_pool_t>,
    kind: Out<hsa_amd_memory_type_t>,
) -> Result {
    pool.put(pool::handle(memory.pool()))?;
    kind.put(if memory.is_pinned() { MEMORY_TYPE_PINNED } else { MEMORY_TYPE_NONE })
}

/// HSA has no offsets yet. As in AMD's runtime, the mapping shows the memory's start.
fn map(Address(start): Address, size: u64, _offset: u64, memory: Handle, _flags: u64) -> Result {
    let memory = find(memory).or(Err(INVALID_ARGUMENT))?;
    Ok(range_around(start).ok_or(INVALID_ARGUMENT)?.map(GpuAddress(start), size, memory)?)
}

fn unmap(Address(start): Address, Size(size): Size) -> Result {
    range_around(start).ok_or(INVALID_ALLOCATION)?.unmap(GpuAddress(start), size)?;
    let ended = (start, 0)..(start + size, 0);
    HELD.get().lock().write_only.extract_if(ended, |_| true).for_each(drop);
    Ok(())
}

/// `first`, and the mappings that follow it without a gap.
fn side_by_side(first: Extent) -> impl Iterator<Item = Extent> {
    let next = |last: &Extent| mapping_around(Address(last.address.0 + last.size)).ok();
    std::iter::successors(Some(first), next)
}

fn grant(mapping: &Extent, agent: Agent, access: hsa_access_permission_t) -> Result {
    let permission = match access {
        HSA_ACCESS_PERMISSION_NONE => None,
        HSA_ACCESS_PERMISSION_RO => Some(Permission::Read),
        HSA_ACCESS_PERMISSION_WO | HSA_ACCESS_PERMISSION_RW => Some(Permission::ReadWrite),
        _ => return Err(INVALID_ARGUMENT),
    };
    let range = range_around(mapping.address.0).ok_or(INVALID_ALLOCATION)?;
    range.set_access(mapping.address, mapping.size, agent, permission)?;
    let (write_only, key) = (&mut HELD.get().lock().write_only, (mapping.address.0, agent.index()));
    match access {
        HSA_ACCESS_PERMISSION_WO => write_only.insert(key),
        _ => write_only.remove(&key),
    };
    Ok(())
}

/// `hsa_amd_agents_allow_access` gives no size, so it opens the mappings that follow too.
pub fn open_from(first: Extent, agents: &[Agent]) -> Result {
    side_by_side(first).try_for_each(|mapping| {
        agents.iter().try_for_each(|&agent| grant(&mapping, agent, HSA_ACCESS_PERMISSION_RW))
    })
}

/// The range may end within a mapping, all of which is then affected.
fn set_access(
    Address(start): Address,
    Size(size): Size,
    grants: Array<hsa_amd_memory_access_desc_t>,
    Size(count): Size,
) -> Result {
    let grants = grants.first(count)?;
    let agents =
        grants.iter().map(|it| agent::find(it.agent_handle)).collect::<Result<Vec<_>>>()?;
    let range = range_around(start).ok_or(INVALID_ARGUMENT)?;
    require(size <= range.size() - (start - range.start().0))?;
    let mappings = side_by_side(mapping_around(Address(start))?);
    let mappings = Vec::from_iter(mappings.take_while(|mapping| mapping.address.0 < start + size));
    let covered: u64 = mappings.iter().map(|mapping| mapping.size).sum();
    ensure(mappings[0].address.0 == start && covered >= size, HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    mappings.iter().try_for_each(|mapping| {
        agents.iter().zip(grants).try_for_each(|(&agent, it)| grant(mapping, agent, it.permissions))
    })
}

fn access(address: Address, access: Out<hsa_access_permission_t>, agent: Agent) -> Result {
    let mapping = mapping_around(address)?;
    let is_write_only = HELD.get().lock().write_only.contains(&(mapping.address.0, agent.index()));
    access.put(match mapping.permission(agent) {
        None => HSA_ACCESS_PERMISSION_NONE,
        Some(Permission::Read) => HSA_ACCESS_PERMISSION_RO,
        Some(Permission::ReadWrite) if is_write_only => HSA_ACCESS_PERMISSION_WO,
        Some(Permission::ReadWrite) => HSA_ACCESS_PERMISSION_RW,
    })
}

fn export(dmabuf: Out<c_int>, memory: Arc<PhysicalMemory>, _flags: u64) -> Result {
    dmabuf.put(memory.export()?.into_raw_fd())
}

fn import(dmabuf: BorrowedFd<'_>, handle: Out<Handle>) -> Result {
    let memory = runtime()?.import_physical(dmabuf).map_err(|error| match Status::from(error) {
        INVALID_ARGUMENT => Status(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS),
        other => other,
    });
    hold(Arc::new(memory?), handle)
}
