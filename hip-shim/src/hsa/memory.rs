//! Memory that HSA allocates, locks or imports, each released on drop.

use std::ptr;

use wavehost_abi::hsa::*;

use super::agent::{Agent, Pool};
use super::signal::{Signal, dependencies};
use super::status::{check, released_by};
use crate::journal;
use crate::prelude::*;

/// An allocation from a pool.
pub struct Buffer {
    pub address: Address,
    pub size: usize,
}

impl Buffer {
    /// Allocates from `pool` for its owner and for `agents`.
    pub fn new(pool: Pool, size: usize, agents: &[Agent]) -> Result<Self> {
        Self::with_flags(pool, size, HSA_AMD_MEMORY_POOL_STANDARD_FLAG, agents)
    }

    pub fn with_flags(pool: Pool, size: usize, flags: u32, agents: &[Agent]) -> Result<Self> {
        let mut pointer = ptr::null_mut();
        // SAFETY: it writes one pointer.
        check(unsafe { hsa_amd_memory_pool_allocate(pool.handle, size, flags, &mut pointer) })?;
        let buffer = Self { address: Address::of(pointer), size };
        if !agents.is_empty() {
            allow_access(buffer.address, agents)?;
        }
        Ok(buffer)
    }
}

/// Opens the allocation at `base` to `agents`. Any other agent but its owner may lose access.
pub fn allow_access(base: Address, agents: &[Agent]) -> Result {
    let (count, agents) = (agents.len() as u32, agents.as_ptr().cast());
    // SAFETY: `Agent` is an `hsa_agent_t`, and HSA checks the address.
    check(unsafe { hsa_amd_agents_allow_access(count, agents, ptr::null(), base.pointer()) })
}

/// The program's own memory, made accessible to GPUs at an address of its own.
pub struct LockedPages {
    host: Address,
    pub gpu: Address,
}

impl LockedPages {
    /// `pool` is the host pool whose coherence the pages take on.
    pub fn new(host: Address, size: usize, agents: &[Agent], pool: Pool) -> Result<Self> {
        let (count, agents) = (agents.len() as _, agents.as_ptr().cast_mut().cast());
        let (start, mut gpu) = (host.pointer(), ptr::null_mut());
        // SAFETY: HSA only reads the agents, and the driver checks the range.
        check(unsafe {
            hsa_amd_memory_lock_to_pool(start, size, agents, count, pool.handle, 0, &mut gpu)
        })?;
        Ok(Self { host, gpu: Address::of(gpu) })
    }
}

/// A token by which another process can attach the allocation at `base`.
pub fn export(base: Address, size: usize) -> Result<hsa_amd_ipc_memory_t> {
    let mut token = hsa_amd_ipc_memory_t::default();
    // SAFETY: HSA checks the address.
    check(unsafe { hsa_amd_ipc_memory_create(base.pointer(), size, &mut token) }).map(|()| token)
}

/// A file descriptor, which the caller owns, for the allocation that holds a range.
pub fn export_dmabuf(start: Address, size: usize) -> Result<c_int> {
    let (mut dmabuf, mut offset) = (-1, 0);
    // SAFETY: HSA checks the range, and writes one descriptor and one offset.
    check(unsafe {
        hsa_amd_portable_export_dmabuf(start.pointer(), size, &mut dmabuf, &mut offset)
    })?;
    Ok(dmabuf)
}

/// Another process's allocation.
pub struct Attachment(pub Address);

impl Attachment {
    pub fn new(token: &hsa_amd_ipc_memory_t, size: usize, agent: Agent) -> Result<Self> {
        let mut pointer = ptr::null_mut();
        // SAFETY: it reads one agent and writes one pointer.
        check(unsafe { hsa_amd_ipc_memory_attach(token, size, 1, &agent.0, &mut pointer) })?;
        Ok(Self(Address::of(pointer)))
    }
}

/// The start, size and owner of the allocation at `address` that somebody made through HSA itself.
pub fn foreign_allocation(address: Address) -> Option<(Address, usize, Agent)> {
    let size = size_of::<hsa_amd_pointer_info_t>() as u32;
    let mut info = hsa_amd_pointer_info_t { size, ..Default::default() };
    // SAFETY: `info` states its size, and we ask for no list of agents.
    let status = unsafe {
        hsa_amd_pointer_info(address.pointer(), &mut info, None, ptr::null_mut(), ptr::null_mut())
    };
    (status == HSA_STATUS_SUCCESS && info.type_ == HSA_EXT_POINTER_TYPE_HSA)
        .then(|| (Address::of(info.agentBaseAddress), info.sizeInBytes, Agent(info.agentOwner)))
}

/// Has a copy engine copy `size` bytes once `after` is zero, and then decrement `done`. Each
/// address comes with the agent that owns the memory.
///
/// Both ranges must stay mapped on the GPU until then, or it faults.
pub fn start_copy(
    (to, to_agent): (Address, Agent),
    (from, from_agent): (Address, Agent),
    size: usize,
    after: Option<Signal>,
    done: Signal,
) -> Result {
    journal::starting_copy(done.0);
    let (count, after) = dependencies(&after);
    // SAFETY: only a GPU follows the addresses, and signals are never destroyed.
    check(unsafe {
        let (to, from) = (to.pointer(), from.pointer());
        hsa_amd_memory_async_copy(to, to_agent.0, from, from_agent.0, size, count, after, done.0)
    })
}

released_by! {
    Buffer: |it| hsa_amd_memory_pool_free(it.address.pointer());
    LockedPages: |it| hsa_amd_memory_unlock(it.host.pointer());
    Attachment: |it| hsa_amd_ipc_memory_detach(it.0.pointer());
}
