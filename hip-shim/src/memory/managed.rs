//! What holds managed memory: pages that the driver moves, or else pinned host memory.

use wavehost_host::pages::{self, PAGE_SIZE};

use super::staging::shared_buffer;
use crate::device::{Device, gpu_agents};
use crate::hsa::{self, Buffer, PageAdvice, PageRange};
use crate::prelude::*;
use crate::settings::settings;

/// Whether managed memory takes advice and moves. A checker knows the bounds of allocations only.
pub fn managed_memory_migrates() -> bool {
    hsa::has_svm() && !settings().is_checked
}

pub enum ManagedMemory {
    Migrating(SharedPages),
    Pinned(Buffer),
}

impl ManagedMemory {
    pub fn new(device: &Device, size: usize) -> Result<Self> {
        match managed_memory_migrates() {
            true => SharedPages::new(size).map(Self::Migrating),
            false => shared_buffer(device.pools.host_fine, size).map(Self::Pinned),
        }
    }

    pub fn address(&self) -> Address {
        match self {
            Self::Migrating(pages) => pages.0.start,
            Self::Pinned(buffer) => buffer.address,
        }
    }
}

/// Pages that every GPU may use. One that nothing may use follows them, so that an overrun faults.
pub struct SharedPages(PageRange);

impl SharedPages {
    fn new(size: usize) -> Result<Self> {
        let size = (size as u64).checked_next_multiple_of(PAGE_SIZE).ok_or(Error::OutOfMemory)?;
        let start = pages::map_guarded(size).or(Err(Error::OutOfMemory))?;
        let pages = Self(PageRange { start: Address(start as usize), size: size as usize });
        let access = gpu_agents()?.into_iter().map(PageAdvice::Open);
        // The driver may not yet have forgotten an earlier use of these addresses.
        let fresh = [
            PageAdvice::CoarseGrained(false),
            PageAdvice::ReadMostly(false),
            PageAdvice::Prefer(None),
        ];
        pages.0.advise(access.chain(fresh)).or(Err(Error::OutOfMemory)).map(|()| pages)
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // Without XNACK, Linux stops every queue of a process that unmaps what a GPU may use.
        if let (false, Ok(gpus)) = (hsa::shares_all_memory(), gpu_agents()) {
            _ = self.0.advise(gpus.into_iter().map(PageAdvice::Close));
        }
        // SAFETY: the pages are ours, and their allocation has gone.
        unsafe { pages::unmap(self.0.start.0 as u64, self.0.size as u64 + PAGE_SIZE) };
    }
}
