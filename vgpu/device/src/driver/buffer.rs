//! Buffers: memory that can be mapped on GPUs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wavehost_host::sync::Mutex;
use wavehost_isa::Family;
use wavehost_kfd::Errno;
use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::uapi::drm::Metadata;

use crate::gpu::Gpu;
use crate::host::Pages;

pub struct Buffer {
    pub pages: Arc<Pages>,
    pub flags: AllocFlags,
    /// The index of the GPU that it was allocated for.
    pub owner: usize,
    /// The offset at which a render file maps it.
    pub mmap_offset: u64,
    pub metadata: Mutex<Metadata>,
    pub _charge: Option<Charge>,
}

impl Buffer {
    /// One that has no handle, and that no file maps.
    pub fn unlisted(pages: Arc<Pages>, flags: AllocFlags, owner: usize) -> Self {
        Self { pages, flags, owner, mmap_offset: 0, metadata: Mutex::default(), _charge: None }
    }

    pub fn size(&self) -> u64 {
        self.pages.size()
    }

    pub fn is_vram(&self) -> bool {
        self.flags.contains(AllocFlags::VRAM)
    }

    pub fn is_local_to(&self, gpu: &Gpu) -> bool {
        self.is_vram() && self.owner == gpu.index
    }

    /// Whether a GPU may keep the contents in its L2 cache. Linux decides this for each family.
    pub fn is_cached_by(&self, index: usize, family: Family) -> bool {
        let coherent = self.flags.intersects(AllocFlags::COHERENT | AllocFlags::EXT_COHERENT);
        let is_local = self.is_vram() && self.owner == index;
        let bypasses = match family {
            Family::Vega | Family::Rdna2 | Family::Rdna3 => coherent,
            Family::Cdna1 | Family::Cdna2 => coherent && !is_local,
            Family::Cdna3 => !self.is_vram(),
            Family::Cdna4 | Family::Cdna5 => {
                self.flags.contains(AllocFlags::EXT_COHERENT) && !is_local
            }
            Family::Rdna4 => false,
        };
        !bypasses && !self.flags.contains(AllocFlags::UNCACHED)
    }
}

/// A limited amount of memory.
pub struct Budget {
    free: AtomicU64,
}

/// Bytes taken from a [`Budget`] until this is dropped.
pub struct Charge {
    budget: Arc<Budget>,
    size: u64,
}

impl Budget {
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { free: AtomicU64::new(size) })
    }

    pub fn free(&self) -> u64 {
        self.free.load(Ordering::Relaxed)
    }

    pub fn charge(self: &Arc<Self>, size: u64) -> Result<Charge, Errno> {
        self.free
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(size))
            .map(|_| Charge { budget: Arc::clone(self), size })
            .map_err(|_| Errno(libc::ENOMEM))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.free.fetch_add(self.size, Ordering::Relaxed);
    }
}
