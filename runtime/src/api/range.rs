//! Virtual memory: addresses, and the memory behind them, managed apart.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use wavehost_host::AddressMap;
use wavehost_host::sync::Mutex;
use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{Buffer, GpuAddress, PAGE_SIZE, Permission, Reservation, Window};

use super::objects::Grants;
use crate::error::require;
use crate::{
    Agent, Error, Extent, Memory, MemoryOptions, Origin, PhysicalMemory, Pool, Result, Runtime,
    rank,
};

/// Reserved addresses. Dropping them unmaps what is mapped there.
pub struct AddressRange {
    addresses: Arc<Reservation>,
    /// How much was asked for, if it holds pageable memory and so takes no mappings.
    pageable: Option<u64>,
    mappings: Mutex<AddressMap<GpuAddress, Mapping>, rank::Mappings>,
}

struct Mapping {
    listed: Memory,
    grants: Arc<Grants>,
}

fn whole_pages(size: u64) -> Result<()> {
    require(size > 0 && size.is_multiple_of(PAGE_SIZE), "the size must be some whole pages")
}

impl Runtime {
    pub fn has_virtual_memory(&self) -> bool {
        self.kfd.has_views()
    }

    fn require_virtual_memory(&self) -> Result<()> {
        self.has_virtual_memory().then_some(()).ok_or(Error::OldKernel("virtual memory", "1.15"))
    }

    /// `alignment` is a power of two. The range starts at `wish` if those addresses are free.
    pub fn reserve(&self, size: u64, alignment: u64, wish: GpuAddress) -> Result<AddressRange> {
        self.require_virtual_memory()?;
        whole_pages(size)?;
        require(alignment.is_power_of_two(), "an alignment must be a power of two")?;
        let addresses = Arc::new(Reservation::bare(self.kfd, size, alignment, wish)?);
        Ok(AddressRange { addresses, pageable: None, mappings: Mutex::default() })
    }

    /// Ordinary host memory, which GPUs may use once they are [advised](Self::advise) to.
    pub fn reserve_pageable(&self, size: u64, alignment: u64) -> Result<AddressRange> {
        self.use_svm()?;
        require(alignment.is_power_of_two(), "an alignment must be a power of two")?;
        require(size > 0, "the size must not be zero")?;
        let addresses = Arc::new(Reservation::new(self.kfd, size, alignment)?.with_host_pages()?);
        Ok(AddressRange { addresses, pageable: Some(size), mappings: Mutex::default() })
    }

    /// The memory behind a dma-buf of this process or another. The descriptor may then be closed.
    pub fn import_physical(&'static self, dmabuf: BorrowedFd<'_>) -> Result<PhysicalMemory> {
        self.require_virtual_memory()?;
        let (info, pool, gpu) = self.describe(dmabuf)?;
        let buffer = Arc::new(Buffer::import_without_address(gpu.device(), dmabuf, info.size)?);
        Ok(PhysicalMemory { pool, buffer, is_pinned: true })
    }
}

impl Pool {
    /// Unless it is pinned, the driver may substitute host memory for VRAM.
    pub fn allocate_physical(self, size: u64, is_pinned: bool) -> Result<PhysicalMemory> {
        self.owner.runtime.require_virtual_memory()?;
        whole_pages(size)?;
        let source = self.source_of(size)?;
        let mut flags = source.flags(MemoryOptions::empty());
        flags.set(AllocFlags::NO_SUBSTITUTE, is_pinned);
        flags.set(AllocFlags::GTT, self.is_host());
        let allocate = || Ok(Buffer::without_address(&source.chip.device, size, flags)?);
        Ok(PhysicalMemory { pool: self, buffer: Arc::new(self.with_room(allocate)?), is_pinned })
    }
}

impl PhysicalMemory {
    pub fn pool(&self) -> Pool {
        self.pool
    }

    pub fn size(&self) -> u64 {
        self.buffer.size()
    }

    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// A dma-buf, for [`Runtime::import_physical`] or another driver.
    pub fn export(&self) -> Result<OwnedFd> {
        Ok(self.buffer.export()?)
    }
}

impl AddressRange {
    pub fn start(&self) -> GpuAddress {
        self.addresses.start()
    }

    pub fn size(&self) -> u64 {
        self.pageable.unwrap_or(self.addresses.size())
    }

    pub fn is_pageable(&self) -> bool {
        self.pageable.is_some()
    }

    pub fn has_mappings(&self) -> bool {
        self.mappings.lock().iter().next().is_some()
    }

    /// Puts the first `size` bytes of `memory` at `start`. No agent may use them yet.
    pub fn map(&self, start: GpuAddress, size: u64, memory: Arc<PhysicalMemory>) -> Result<()> {
        whole_pages(size)?;
        require(!self.is_pageable(), "the range holds pageable memory")?;
        require(start.0.is_multiple_of(PAGE_SIZE), "a mapping starts at a page")?;
        require(self.addresses.contains(start, size), "the addresses are not reserved")?;
        require(size <= memory.size(), "the mapping is larger than the memory")?;
        let mut mappings = self.mappings.lock();
        let is_free = mappings.overlapping(start..start + size).next().is_none();
        require(is_free, "some of the addresses are mapped already")?;

        let (pool, buffer) = (memory.pool, memory.buffer.clone());
        let window = Window { range: self.addresses.clone(), start, size };
        let grants = Arc::new(Grants { memory, window, views: Mutex::default() });
        let extent = Extent::of(start, size, pool, Origin::Mapped, buffer);
        let extent = Extent { grants: Some(grants.clone()), ..extent };
        mappings.insert(start..start + size, Mapping { listed: Memory::new(extent), grants });
        Ok(())
    }

    /// Removes one or more whole mappings that lie side by side.
    pub fn unmap(&self, start: GpuAddress, size: u64) -> Result<()> {
        let mut mappings = self.mappings.lock();
        for grants in covering(&mappings, start, size)? {
            mappings.remove(grants.window.start);
        }
        Ok(())
    }

    /// Sets what `agent` may do with one or more whole mappings that lie side by side.
    pub fn set_access(
        &self,
        start: GpuAddress,
        size: u64,
        agent: Agent,
        permission: Option<Permission>,
    ) -> Result<()> {
        let mappings = self.mappings.lock();
        covering(&mappings, start, size)?
            .iter()
            .try_for_each(|grants| grants.set(agent, permission))
    }
}

/// The mappings that make up exactly the given range.
fn covering(
    mappings: &AddressMap<GpuAddress, Mapping>,
    start: GpuAddress,
    size: u64,
) -> Result<Vec<Arc<Grants>>> {
    let (mut found, mut covered) = (Vec::new(), 0);
    while covered < size {
        let mapping = mappings.starting_at(start + covered).ok_or(Error::NotMapped)?;
        covered += mapping.listed.size;
        found.push(mapping.grants.clone());
    }
    require(size > 0 && covered == size, "the range is not made of whole mappings")?;
    Ok(found)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // A copy of the extent may hold the grants for longer.
        self.grants.views.lock().clear();
    }
}

impl Extent {
    /// The memory behind a mapping of an [`AddressRange`].
    pub fn physical(&self) -> Option<&Arc<PhysicalMemory>> {
        self.grants.as_ref().map(|grants| &grants.memory)
    }
}
