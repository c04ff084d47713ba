//! Mapping device files for the CPU.

use std::ffi::c_int;
use std::sync::{Arc, Weak};

use wavehost_host::pages::vacate;
use wavehost_kfd::{DeviceFile, DeviceNode, Errno};

use super::Device;
use super::buffer::Buffer;
use super::file::OpenFile;
use super::refusal::{Result, refusal, require};
use crate::gpu::doorbell::DOORBELL_PAGE_SIZE;
use crate::host::{PAGE_SIZE, Pages};

/// What an offset in `/dev/kfd` stands for.
#[derive(Clone, Copy)]
pub enum KfdOffset {
    Mmio { gpu_id: u32 },
    Events,
    Doorbells { gpu_id: u32 },
}

const KIND_SHIFT: u32 = 62;
const GPU_ID_SHIFT: u32 = 46;

impl KfdOffset {
    pub fn encode(self) -> u64 {
        let (kind, gpu_id) = match self {
            Self::Mmio { gpu_id } => (0, gpu_id),
            Self::Events => (2, 0),
            Self::Doorbells { gpu_id } => (3, gpu_id),
        };
        kind << KIND_SHIFT | u64::from(gpu_id) << GPU_ID_SHIFT
    }

    fn decode(offset: u64) -> Option<Self> {
        let gpu_id = u32::from((offset >> GPU_ID_SHIFT) as u16);
        [Self::Mmio { gpu_id }, Self::Events, Self::Doorbells { gpu_id }]
            .into_iter()
            .find(|known| known.encode() == offset)
    }
}

impl Device {
    /// Maps `size` bytes of a device file at `start`, with `protection` as `mmap` takes it.
    /// A client that maps doorbells in this way cannot ring them, so from then on they are polled.
    ///
    /// # Safety
    /// The caller must own the addresses; what was mapped there is replaced.
    pub unsafe fn map_with_protection(
        &self,
        file: DeviceFile,
        offset: u64,
        start: u64,
        size: u64,
        protection: c_int,
    ) -> std::result::Result<(), Errno> {
        // SAFETY: passed on to the caller.
        unsafe { self.map_file(file, offset, start, size, protection) }?;
        if let Some(KfdOffset::Doorbells { .. }) = KfdOffset::decode(offset) {
            self.machine.start_polling_doorbells();
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Device::map_with_protection`].
    pub(super) unsafe fn map_file(
        &self,
        file: DeviceFile,
        offset: u64,
        start: u64,
        size: u64,
        protection: c_int,
    ) -> std::result::Result<(), Errno> {
        let map = || -> Result {
            let size = size.checked_next_multiple_of(PAGE_SIZE).ok_or(Errno(libc::ENOMEM))?;
            let pages = match self.device_file(file)? {
                (_, DeviceNode::Kfd) => self.kfd_pages(offset, start, size)?,
                // VRAM need not be public: Linux moves it within reach when the CPU touches it.
                (file, DeviceNode::Render { minor }) => {
                    Arc::clone(&self.render_buffer(file, minor, offset, size)?.pages)
                }
            };
            require!(pages.borrowed_from().is_none(), EPERM, "a userptr cannot be mapped again");
            // SAFETY: the caller owns the addresses.
            unsafe {
                match pages.vram() {
                    None => Ok(pages.view_at(start, 0, size, protection)?),
                    // The host has no address for an NVIDIA card's memory, so touching it faults.
                    Some(_) => Ok(vacate(start, size).map_err(Errno::from)?),
                }
            }
        };
        let result = map().map_err(|refusal| self.explain("mmap", refusal));
        log::debug!(target: "ioctl", "mmap {{ start: {start:x}, size: {size:x}, offset: {offset:x} }} = {}", super::ioctl::outcome(result));
        result
    }

    fn kfd_pages(&self, offset: u64, start: u64, size: u64) -> Result<Arc<Pages>> {
        match KfdOffset::decode(offset) {
            Some(KfdOffset::Doorbells { gpu_id }) => {
                require!(size == DOORBELL_PAGE_SIZE, EINVAL, "the doorbells take exactly 8 KiB");
                let doorbells = &self.gpu(gpu_id)?.doorbells;
                doorbells.set_client_address(start);
                Ok(Arc::clone(&doorbells.pages))
            }
            Some(KfdOffset::Mmio { gpu_id }) => {
                require!(size == PAGE_SIZE, EINVAL, "the MMIO page takes exactly 4 KiB");
                Ok(Arc::clone(&self.nodes[self.gpu(gpu_id)?.index].mmio))
            }
            Some(KfdOffset::Events) => {
                Err(refusal!(EINVAL, "the event page is GTT, which a render file maps"))
            }
            None => Err(refusal!(EINVAL, "/dev/kfd has nothing at offset {offset:#x}")),
        }
    }

    fn render_buffer(
        &self,
        file: OpenFile,
        minor: u32,
        offset: u64,
        size: u64,
    ) -> Result<Arc<Buffer>> {
        let gpu = self.gpu_at_minor(minor)?;
        let buffers = self.buffers.lock();
        let buffer = buffers.by_mmap_offset.get(&offset).and_then(Weak::upgrade);
        let buffer =
            buffer.ok_or_else(|| refusal!(EINVAL, "no buffer starts at offset {offset:#x}"))?;
        require!(size <= buffer.size(), EINVAL, "the buffer has only {} bytes", buffer.size());
        let is_own =
            buffer.owner == gpu.index && self.nodes[gpu.index].vm_file.get() == Some(&file.id);
        require!(
            is_own || buffers.sharing.gem_handle(file.id, &buffer).is_some(),
            EACCES,
            "a buffer is mapped through the render file that ACQUIRE_VM was given for its GPU"
        );
        Ok(buffer)
    }
}
