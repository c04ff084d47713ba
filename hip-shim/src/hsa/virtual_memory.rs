//! Addresses, physical memory and the mappings between them, each released on drop.

use std::ptr;

use wavehost_abi::hsa::*;
use wavehost_host::pages;

use super::agent::{Agent, Pool};
use super::status::{check, released_by};
use super::system::feature;
use crate::prelude::*;

pub fn has_dmabufs() -> bool {
    feature(HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED)
}

pub fn has_virtual_memory() -> bool {
    feature(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED)
}

pub struct Reservation {
    pub start: Address,
    pub size: usize,
}

impl Reservation {
    /// The addresses begin at `hint` if those are free. An alignment of zero asks for none.
    pub fn new(size: usize, alignment: usize, hint: Address) -> Result<Self> {
        Self::with_flags(size, alignment, hint, 0)
    }

    /// Whole pages of ordinary host memory, of which the driver knows nothing yet.
    pub fn pageable(size: usize) -> Result<Self> {
        let range = Self::with_flags(size, 0, Address::NULL, HSA_AMD_VMEM_ADDRESS_NO_REGISTER)?;
        let (start, size) = (range.start.0 as u64, size as u64);
        // SAFETY: the range is new. Before ROCm 7, HSA ignores the flag and leaves it empty.
        unsafe { pages::refill(start, size) }.or(Err(Error::OutOfMemory))?;
        if size >= pages::HUGE_PAGE_SIZE {
            pages::advise(start, size, pages::Advice::HugePages);
        }
        Ok(range)
    }

    fn with_flags(size: usize, alignment: usize, hint: Address, flags: u32) -> Result<Self> {
        let (mut start, hint, alignment) = (ptr::null_mut(), hint.0 as u64, alignment as u64);
        // SAFETY: it writes one pointer.
        check(unsafe {
            hsa_amd_vmem_address_reserve_align(&mut start, size, hint, alignment, flags.into())
        })?;
        Ok(Self { start: Address::of(start), size })
    }
}

pub struct Physical(hsa_amd_vmem_alloc_handle_t);

impl Physical {
    pub fn new(pool: Pool, size: usize) -> Result<Self> {
        let mut handle = Default::default();
        // SAFETY: it writes one handle.
        check(unsafe {
            hsa_amd_vmem_handle_create(pool.handle, size, MEMORY_TYPE_PINNED, 0, &mut handle)
        })?;
        Ok(Self(handle))
    }

    pub fn import(dmabuf: c_int) -> Result<Self> {
        let mut handle = Default::default();
        // SAFETY: it writes one handle, and the driver checks the descriptor.
        check(unsafe { hsa_amd_vmem_import_shareable_handle(dmabuf, &mut handle) })?;
        Ok(Self(handle))
    }

    /// A new file descriptor for the memory, which the caller owns.
    pub fn export(&self) -> Result<c_int> {
        let mut dmabuf = -1;
        // SAFETY: it writes one descriptor.
        check(unsafe { hsa_amd_vmem_export_shareable_handle(&mut dmabuf, self.0, 0) })?;
        Ok(dmabuf)
    }
}

/// No agent can use a mapping until it is given access.
pub struct Mapping {
    pub start: Address,
    pub size: usize,
    _parts: (Arc<Reservation>, Arc<Physical>),
}

impl Mapping {
    pub fn new(
        reservation: Arc<Reservation>,
        start: Address,
        size: usize,
        memory: Arc<Physical>,
    ) -> Result<Self> {
        // SAFETY: HSA checks that the range is reserved and vacant.
        check(unsafe { hsa_amd_vmem_map(start.pointer(), size, 0, memory.0, 0) })?;
        Ok(Self { start, size, _parts: (reservation, memory) })
    }

    pub fn set_access(&self, agent: Agent, permissions: hsa_access_permission_t) -> Result {
        let grant = hsa_amd_memory_access_desc_t { permissions, agent_handle: agent.0 };
        // SAFETY: we own the mapping, and HSA reads one grant.
        check(unsafe { hsa_amd_vmem_set_access(self.start.pointer(), self.size, &grant, 1) })
    }
}

released_by! {
    Reservation: |it| hsa_amd_vmem_address_free(it.start.pointer(), it.size);
    Physical: |it| hsa_amd_vmem_handle_release(it.0);
    Mapping: |it| hsa_amd_vmem_unmap(it.start.pointer(), it.size);
}
