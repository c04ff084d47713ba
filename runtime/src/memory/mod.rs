//! Memory: the pools that it comes from, who may use it, and what an address belongs to.

mod courier;
mod extents;
mod heap;
mod pool;
mod range;
mod sharing;

use std::ops::Deref;
use std::sync::Arc;

use wavehost_kfd::{Buffer, GpuAddress, Note, PAGE_SIZE, Permission};

pub(crate) use extents::Extents;
pub(crate) use pool::PoolState;
pub use pool::{Access, Grain, MemoryOptions, Pool, PoolKind};
use range::Grants;
pub use range::{AddressRange, PhysicalMemory};
pub use sharing::Token;
pub(crate) use sharing::Tokens;

use crate::error::require;
use crate::{Agent, Gpu, Result};

/// How some memory came to have a GPU address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It is an allocation of the driver's, all to itself.
    Whole,
    /// It is part of a block that small allocations share.
    Fragment,
    /// It is the program's own memory, at `host` for the CPU.
    Locked { host: u64 },
    /// It is a mapping of an [`AddressRange`].
    Mapped,
    /// It is a dma-buf.
    Imported,
    /// It is another process's allocation.
    Attached,
}

/// A description of live memory. It does not keep the memory allocated.
#[derive(Clone)]
pub struct Extent {
    pub address: GpuAddress,
    /// The bytes that were asked for.
    pub size: u64,
    pub pool: Pool,
    pub origin: Origin,
    /// Those that it was allocated with.
    pub options: MemoryOptions,
    pub(crate) buffer: Arc<Buffer>,
    /// For [`Origin::Mapped`], whose buffer has no mappings of its own.
    grants: Option<Arc<Grants>>,
}

impl Extent {
    fn of(address: GpuAddress, size: u64, pool: Pool, origin: Origin, buffer: Arc<Buffer>) -> Self {
        Self { address, size, pool, origin, options: MemoryOptions::empty(), buffer, grants: None }
    }

    /// Where the CPU finds the memory, if it can reach it.
    pub fn host_address(&self) -> Option<u64> {
        match self.origin {
            Origin::Locked { host } => Some(host),
            _ => self.permission(self.pool.owner().nearest_cpu()).map(|_| self.address.0),
        }
    }

    /// The bytes that may be used: an allocation is rounded up to whole pages.
    pub fn capacity(&self) -> u64 {
        match self.origin {
            Origin::Locked { .. } => self.size,
            _ => self.size.next_multiple_of(PAGE_SIZE),
        }
    }

    /// What `agent` may do at [`Self::address`].
    pub fn permission(&self, agent: Agent) -> Option<Permission> {
        let is_mapped = match (&self.grants, agent.gpu()) {
            (Some(grants), _) => return grants.get(agent),
            (None, Some(gpu)) => self.buffer.is_mapped(gpu.device()),
            (None, None) => self.buffer.is_host_visible(),
        };
        is_mapped.then_some(Permission::ReadWrite)
    }

    /// The GPU through which the host copies to and from the memory: its owner, for preference.
    /// `None` if the CPU should, or if no GPU can.
    pub fn copier(&self) -> Option<Gpu> {
        if self.pool.is_host() && self.host_address().is_some() {
            return None;
        }
        let owner = self.pool.owner();
        let mut gpus = owner.gpu().into_iter().chain(owner.runtime.gpus());
        gpus.find(|gpu| self.permission(**gpu).is_some())
    }

    /// Lets `agents` use the memory, as well as those that already may.
    pub fn allow(&self, agents: impl IntoIterator<Item = Agent>) -> Result<()> {
        agents.into_iter().try_for_each(|agent| match (&self.grants, agent.gpu()) {
            (Some(grants), _) => grants.set(agent, Some(Permission::ReadWrite)),
            (None, Some(gpu)) => Ok(self.buffer.map(gpu.device())?),
            (None, None) => Ok(()),
        })
    }

    /// Lets only `agents` and the owner use the memory. As in AMD's runtime, memory that does not
    /// fill its buffer loses no user, since neighbours may share its mappings. Nor does a mapping,
    /// whose access is set agent by agent.
    pub fn allow_only(&self, agents: &[Agent]) -> Result<()> {
        self.allow(agents.iter().copied())?;
        let owner = self.pool.owner();
        let mut others = owner.runtime.gpus().filter(|gpu| **gpu != owner && !agents.contains(gpu));
        if self.origin == Origin::Mapped || self.size != self.buffer.size() {
            return Ok(());
        }
        others.try_for_each(|gpu| Ok(self.buffer.unmap(gpu.device())?))
    }

    /// Copies `bytes` into the memory and returns when a GPU's next dispatch would see them.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let start = self.place(offset, bytes.len())?;
        match self.pool.owner().gpu() {
            Some(gpu) => gpu.upload(self.address + offset, bytes)?,
            None => self.buffer.write(start, bytes),
        }
        Ok(())
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let start = self.place(offset, bytes.len())?;
        match self.pool.owner().gpu() {
            Some(gpu) => gpu.download(self.address + offset, bytes)?,
            None => self.buffer.read(start, bytes),
        }
        Ok(())
    }

    /// Where a range of the memory starts in its buffer.
    fn place(&self, offset: u64, size: usize) -> Result<usize> {
        let is_own = matches!(self.origin, Origin::Whole | Origin::Fragment);
        require(is_own, "only a pool's allocations are copied this way")?;
        require(offset.saturating_add(size as u64) <= self.size, "the range overruns the memory")?;
        Ok((self.offset_in_buffer() + offset) as usize)
    }

    fn offset_in_buffer(&self) -> u64 {
        if self.origin == Origin::Mapped { 0 } else { self.address.0 - self.buffer.address().0 }
    }
}

/// Allocated, locked or imported memory, which is released when this is dropped.
pub struct Memory(Extent);

impl Memory {
    pub(crate) fn new(extent: Extent) -> Self {
        let runtime = extent.pool.owner().runtime;
        let (start, size, is_new) = (extent.address, extent.size, extent.origin == Origin::Whole);
        runtime.kfd.driver().note(Note::Allocated { start, size, is_new });
        runtime.extents.insert(extent.clone());
        Self(extent)
    }
}

impl Deref for Memory {
    type Target = Extent;

    fn deref(&self) -> &Extent {
        &self.0
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let runtime = self.pool.owner().runtime;
        runtime.extents.remove(self);
        runtime.tokens.revoke(self.address);
        runtime.kfd.driver().note(Note::Freed { start: self.address });
        if self.origin == Origin::Fragment {
            self.pool.give_back(self);
        }
    }
}
