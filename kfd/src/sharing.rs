//! Buffers under other names: dma-bufs, and views at addresses of the program's choosing.
//!
//! KFD gives a buffer one address for life. A view goes round it: the buffer is exported, opened
//! on a render node as a GEM object, and mapped with the graphics driver's own ioctl.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use wavehost_host::pages;

use crate::process::insist;
use crate::uapi::drm::{self, va_flags, va_operation};
use crate::uapi::{self, AllocFlags};
use crate::{Buffer, Error, Gpu, GpuAddress, Kfd, PAGE_SIZE, Reservation, Result, linux};

/// More than Linux lets an exporter attach.
const MOST_METADATA: usize = 1024;

/// What the driver knows of a dma-buf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DmaBufInfo {
    pub size: u64,
    pub gpu_id: u32,
    /// Whether it is VRAM or GTT, and public.
    pub flags: AllocFlags,
    /// What a graphics driver has said about its layout.
    pub metadata: Vec<u8>,
}

impl Kfd {
    pub fn describe(&self, dmabuf: BorrowedFd<'_>) -> Result<DmaBufInfo> {
        let mut metadata = vec![0; MOST_METADATA];
        let query = uapi::GetDmabufInfo {
            dmabuf_fd: dmabuf.as_raw_fd() as u32,
            metadata_ptr: metadata.as_mut_ptr() as u64,
            metadata_size: MOST_METADATA as u32,
            ..Default::default()
        };
        // SAFETY: the pointer has room for that many bytes.
        let info = unsafe { self.call(query) }?;
        metadata.truncate(info.metadata_size as usize);
        Ok(DmaBufInfo { size: info.size, gpu_id: info.gpu_id, flags: info.flags, metadata })
    }
}

impl Buffer {
    /// A dma-buf, which keeps the memory allocated. The driver refuses pageable host memory.
    pub fn export(&self) -> Result<OwnedFd> {
        let flags = (libc::O_CLOEXEC | libc::O_RDWR) as u32;
        let made = self.kfd.ask(uapi::ExportDmabuf { handle: self.handle, flags, dmabuf_fd: 0 })?;
        // SAFETY: the descriptor that comes back is ours alone.
        Ok(unsafe { OwnedFd::from_raw_fd(made.dmabuf_fd as _) })
    }

    /// Gives a dma-buf of `size` bytes a fresh address. No GPU has it mapped yet.
    pub fn import(gpu: &Gpu, dmabuf: BorrowedFd<'_>, size: u64) -> Result<Self> {
        let addresses = Reservation::new(gpu.kfd, size, PAGE_SIZE)?;
        let mut buffer = Self::import_at(gpu, dmabuf, addresses.start(), size)?;
        *buffer.addresses = Some(addresses);
        Ok(buffer)
    }

    /// Keeps a dma-buf's memory resident, as [`Self::without_address`] does new memory.
    pub fn import_without_address(gpu: &Gpu, dmabuf: BorrowedFd<'_>, size: u64) -> Result<Self> {
        Self::import_at(gpu, dmabuf, GpuAddress(0), size)
    }

    /// Imports host memory at `offset` within `range`, where the CPU can use it too.
    ///
    /// # Safety
    /// As for [`Self::allocate_within`].
    pub unsafe fn import_within(
        gpu: &'static Gpu,
        dmabuf: BorrowedFd<'_>,
        range: &'static Reservation,
        offset: u64,
        size: u64,
    ) -> Result<Self> {
        assert!(offset + size <= range.size());
        let mut buffer = Self::import_at(gpu, dmabuf, range.start() + offset, size)?;
        let object = GemObject::open(gpu, &buffer)?;
        buffer.map_for_cpu(gpu.render, object.mmap_offset()?)?;
        Ok(buffer)
    }

    fn import_at(
        gpu: &Gpu,
        dmabuf: BorrowedFd<'_>,
        address: GpuAddress,
        size: u64,
    ) -> Result<Self> {
        gpu.acquire()?;
        let dmabuf_fd = dmabuf.as_raw_fd() as u32;
        let request =
            uapi::ImportDmabuf { va_addr: address.0, handle: 0, gpu_id: gpu.id, dmabuf_fd };
        let imported = gpu.kfd.ask(request)?;
        Ok(Self::owning(gpu, imported.handle, address, size))
    }
}

/// A buffer as a render node knows it.
struct GemObject {
    gpu: &'static Gpu,
    handle: u32,
}

impl GemObject {
    fn open(gpu: &'static Gpu, buffer: &Buffer) -> Result<Self> {
        gpu.acquire()?;
        let dmabuf = buffer.export()?;
        let mut users = gpu.gem_users.lock();
        let request = drm::PrimeFdToHandle { fd: dmabuf.as_raw_fd(), ..Default::default() };
        let handle = gpu.ask_drm(request)?.handle;
        *users.entry(handle).or_default() += 1;
        Ok(Self { gpu, handle })
    }

    fn mmap_offset(&self) -> Result<u64> {
        let query = drm::GemMmap { handle_or_offset: self.handle.into() };
        Ok(self.gpu.ask_drm(query)?.handle_or_offset)
    }
}

impl Drop for GemObject {
    fn drop(&mut self) {
        let mut users = self.gpu.gem_users.lock();
        match users.remove(&self.handle) {
            Some(count @ 2..) => _ = users.insert(self.handle, count - 1),
            _ => _ = insist(|| self.gpu.ask_drm(drm::GemClose { handle: self.handle, pad: 0 })),
        }
    }
}

impl Gpu {
    fn ask_drm<T: uapi::Ioctl>(&self, arguments: T) -> Result<T> {
        self.kfd.ask_of(self.render, arguments)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Read,
    ReadWrite,
}

/// Part of a reservation, at which a [`View`] shows the start of a buffer.
#[derive(Clone)]
pub struct Window {
    pub range: Arc<Reservation>,
    pub start: GpuAddress,
    pub size: u64,
}

/// One processor's mapping of a buffer. It must not overlap another of the same processor's.
pub struct View {
    object: GemObject,
    window: Window,
    is_for_cpu: bool,
}

impl View {
    pub fn for_gpu(
        gpu: &'static Gpu,
        buffer: &Buffer,
        window: Window,
        permission: Permission,
    ) -> Result<Self> {
        assert!(window.range.contains(window.start, window.size));
        let object = GemObject::open(gpu, buffer)?;
        let writable = if permission == Permission::ReadWrite { va_flags::WRITABLE } else { 0 };
        let flags = va_flags::READABLE | va_flags::EXECUTABLE | writable;
        gpu.ask_drm(drm::GemVa { flags, ..window.request(&object, va_operation::MAP) })?;
        Ok(Self { object, window, is_for_cpu: false })
    }

    /// `owner` is the GPU that the buffer belongs to.
    pub fn for_cpu(
        owner: &'static Gpu,
        buffer: &Buffer,
        window: Window,
        permission: Permission,
    ) -> Result<Self> {
        assert!(window.range.contains(window.start, window.size));
        let object = GemObject::open(owner, buffer)?;
        let offset = object.mmap_offset()?;
        let Window { start, size, .. } = window;
        // From here on, an error restores the reservation.
        let view = Self { object, window, is_for_cpu: true };
        // SAFETY: the window lies in a reservation that it keeps, and that no Rust value covers.
        unsafe {
            let driver = owner.kfd.driver();
            driver.map(owner.render, offset, start, size).map_err(Error::of("mmap"))?;
            if permission == Permission::Read {
                linux::check(libc::mprotect(start.0 as _, size as usize, libc::PROT_READ))
                    .map_err(Error::of("mprotect"))?;
            }
        }
        Ok(view)
    }
}

impl Window {
    fn request(&self, object: &GemObject, operation: u32) -> drm::GemVa {
        let (handle, va_address, map_size) = (object.handle, self.start.0, self.size);
        drm::GemVa { handle, operation, va_address, map_size, ..Default::default() }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let Self { object, window, .. } = self;
        let Window { start, size, .. } = *window;
        insist(|| match self.is_for_cpu {
            // SAFETY: the window is ours.
            true => unsafe { pages::vacate(start.0, size) }.map_err(Error::of("mmap")),
            false => object.gpu.ask_drm(window.request(object, va_operation::UNMAP)).map(drop),
        });
    }
}
