//! Buffers under other names: dma-buf descriptors, GEM handles, and mappings made through those.
//!
//! This is what virtual memory management is built from. Each process has a device of its own, so
//! one that imports another's dma-buf makes a buffer of its own over the same pages.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Arc;

use wavehost_kfd::DeviceFile;
use wavehost_kfd::uapi::drm::{
    GemClose, GemMmap, GemVa, PrimeFdToHandle, PrimeHandleToFd, va_flags, va_operation,
};
use wavehost_kfd::uapi::{AllocFlags, ExportDmabuf, GetDmabufInfo, ImportDmabuf};

use super::Device;
use super::buffer::Buffer;
use super::client::Client;
use super::drm::Render;
use super::file::{Exported, FileId, FileKind, OpenFile};
use super::memory::Buffers;
use super::refusal::{Result, refusal, require};
use crate::gpu::allocations::Level;
use crate::gpu::vm::Entry;
use crate::host::PAGE_SIZE;

#[derive(Default)]
pub struct Sharing {
    exports: HashMap<FileId, Export>,
    objects: HashMap<(FileId, u32), GemObject>,
    last_handle: u32,
}

struct Export {
    buffer: Arc<Buffer>,
    descriptor: DeviceFile,
}

struct GemObject {
    buffer: Arc<Buffer>,
    /// The starts of the mappings made through this handle.
    mappings: Vec<u64>,
}

impl Sharing {
    /// We are not told when a dma-buf is closed, so look at which of them are still open.
    pub fn forget_closed_exports(&mut self) {
        let is_at = |descriptor, id| OpenFile::own(descriptor).is_some_and(|file| file.id == id);
        let mut open = None;
        self.exports.retain(|&id, export| {
            is_at(export.descriptor.0, id) || {
                let open = open.get_or_insert_with(open_dma_bufs);
                open.iter().find(|&&descriptor| is_at(descriptor, id)).is_some_and(|&duplicate| {
                    export.descriptor = DeviceFile(duplicate);
                    true
                })
            }
        });
    }

    pub fn gem_handle(&self, file: FileId, buffer: &Arc<Buffer>) -> Option<u32> {
        let mut objects = self.objects.iter();
        let found =
            objects.find(|(key, object)| key.0 == file && Arc::ptr_eq(&object.buffer, buffer));
        found.map(|(key, _)| key.1)
    }

    pub fn gem_buffer(&mut self, file: FileId, handle: u32) -> Result<Arc<Buffer>> {
        Ok(Arc::clone(&self.object(file, handle)?.buffer))
    }

    fn object(&mut self, file: FileId, handle: u32) -> Result<&mut GemObject> {
        let unknown = || refusal!(ENOENT, "{handle} is not a GEM handle of this file");
        self.objects.get_mut(&(file, handle)).ok_or_else(unknown)
    }
}

fn open_dma_bufs() -> Vec<c_int> {
    let is_dma_buf = |link: std::path::PathBuf| link.to_string_lossy().contains("wavehost-dmabuf");
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.path().read_link().is_ok_and(is_dma_buf))
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

impl Device {
    fn export(&self, sharing: &mut Sharing, buffer: Arc<Buffer>) -> Result<c_int> {
        let exported = Exported {
            location: buffer.pages.publish().unwrap_or_default(),
            flags: buffer.flags,
            gpu_id: self.nodes[buffer.owner].gpu.id(),
            metadata: *buffer.metadata.lock(),
        };
        let (file, descriptor) = OpenFile::create(FileKind::DmaBuf(exported), buffer.size())?;
        sharing.exports.insert(file.id, Export { buffer, descriptor });
        Ok(descriptor.0)
    }

    fn import(&self, buffers: &mut Buffers, descriptor: c_int) -> Result<Arc<Buffer>> {
        let own = OpenFile::own(descriptor).and_then(|file| buffers.sharing.exports.get(&file.id));
        if let Some(export) = own {
            return Ok(Arc::clone(&export.buffer));
        }
        let Some(FileKind::DmaBuf(exported)) = OpenFile::of(descriptor).map(|file| file.kind)
        else {
            return Err(refusal!(EINVAL, "descriptor {descriptor} is not a dma-buf"));
        };
        let owner = self.gpu(exported.gpu_id)?;
        let pages = exported.location.attach().ok_or_else(|| {
            refusal!(
                EINVAL,
                "the memory behind descriptor {descriptor} is out of reach: on the virtual GPU, \
                 its exporter must be a live process of the same user that still holds it, and \
                 it must not be an NVIDIA card's VRAM"
            )
        })?;
        let buffer = buffers.add(pages, exported.flags, owner, None);
        *buffer.metadata.lock() = exported.metadata;
        Ok(buffer)
    }

    pub(super) fn export_dmabuf(&self, _: Client, args: &mut ExportDmabuf) -> Result {
        let mut buffers = self.buffers.lock();
        let buffer = Arc::clone(&buffers.get(args.handle)?.buffer);
        require!(
            !buffer.flags.contains(AllocFlags::USERPTR),
            EPERM,
            "a userptr cannot be exported"
        );
        args.dmabuf_fd = self.export(&mut buffers.sharing, buffer)? as u32;
        Ok(())
    }

    pub(super) fn get_dmabuf_info(&self, client: Client, args: &mut GetDmabufInfo) -> Result {
        let buffer = self.import(&mut self.buffers.lock(), args.dmabuf_fd as c_int)?;
        args.size = buffer.size();
        args.gpu_id = self.nodes[buffer.owner].gpu.id();
        args.flags = buffer.flags & (AllocFlags::VRAM | AllocFlags::GTT | AllocFlags::PUBLIC);
        let (mmap_offset, metadata) = (buffer.mmap_offset, *buffer.metadata.lock());
        drop(buffer);
        self.buffers.lock().collect(mmap_offset);

        let room = std::mem::replace(&mut args.metadata_size, metadata.size);
        if args.metadata_ptr == 0 || metadata.size == 0 {
            return Ok(());
        }
        require!(room >= metadata.size, EINVAL, "the metadata is more than {room} bytes");
        client.write(args.metadata_ptr, super::metadata::bytes_of(&metadata))
    }

    pub(super) fn import_dmabuf(&self, _: Client, args: &mut ImportDmabuf) -> Result {
        let gpu = self.acquired_gpu(args.gpu_id)?;
        let mut buffers = self.buffers.lock();
        let buffer = self.import(&mut buffers, args.dmabuf_fd as c_int)?;
        args.handle = self.add_allocation(&mut buffers, gpu, buffer, args.va_addr);
        Ok(())
    }

    pub(super) fn prime_fd_to_handle(
        &self,
        render: Render<'_>,
        args: &mut PrimeFdToHandle,
    ) -> Result {
        let mut buffers = self.buffers.lock();
        let buffer = self.import(&mut buffers, args.fd)?;
        let sharing = &mut buffers.sharing;
        args.handle = sharing.gem_handle(render.file, &buffer).unwrap_or_else(|| {
            sharing.last_handle += 1;
            let object = GemObject { buffer, mappings: Vec::new() };
            sharing.objects.insert((render.file, sharing.last_handle), object);
            sharing.last_handle
        });
        Ok(())
    }

    pub(super) fn prime_handle_to_fd(
        &self,
        render: Render<'_>,
        args: &mut PrimeHandleToFd,
    ) -> Result {
        let sharing = &mut self.buffers.lock().sharing;
        let buffer = sharing.gem_buffer(render.file, args.handle)?;
        args.fd = self.export(sharing, buffer)?;
        Ok(())
    }

    pub(super) fn gem_close(&self, render: Render<'_>, args: &mut GemClose) -> Result {
        let mut buffers = self.buffers.lock();
        let object = buffers.sharing.object(render.file, args.handle)?;
        let mmap_offset = object.buffer.mmap_offset;
        object.mappings.iter().for_each(|&start| self.remove_gem_mapping(render, start));
        buffers.sharing.objects.remove(&(render.file, args.handle));
        buffers.collect(mmap_offset);
        Ok(())
    }

    pub(super) fn gem_mmap(&self, render: Render<'_>, args: &mut GemMmap) -> Result {
        let sharing = &mut self.buffers.lock().sharing;
        let object = sharing.object(render.file, args.handle_or_offset as u32)?;
        args.handle_or_offset = object.buffer.mmap_offset;
        Ok(())
    }

    pub(super) fn gem_va(&self, render: Render<'_>, args: &mut GemVa) -> Result {
        let GemVa { va_address: start, offset_in_bo: offset, map_size: size, flags, .. } = *args;
        let gpu = render.gpu;
        require!(
            self.nodes[gpu.index].vm_file.get() == Some(&render.file),
            EINVAL,
            "queues see only what is mapped through the render file that ACQUIRE_VM was given"
        );
        let sharing = &mut self.buffers.lock().sharing;
        let GemObject { buffer, mappings } = sharing.object(render.file, args.handle)?;
        match args.operation {
            va_operation::MAP => {
                require!(
                    size != 0
                        && (size | offset).is_multiple_of(PAGE_SIZE)
                        && offset.saturating_add(size) <= buffer.size(),
                    EINVAL,
                    "{size} bytes at offset {offset} are not whole pages of the buffer"
                );
                let entry = Entry {
                    start,
                    size,
                    buffer: Arc::clone(buffer),
                    offset,
                    readable: flags & va_flags::READABLE != 0,
                    writable: flags & va_flags::WRITABLE != 0,
                    executable: flags & va_flags::EXECUTABLE != 0,
                    cached: buffer.is_cached_by(gpu.index, gpu.model.family()),
                    is_shared: false,
                };
                self.insert_mapping(gpu, entry)?;
                self.machine.allocations.add(Level::Driver, start, size);
                mappings.push(start);
            }
            va_operation::UNMAP => {
                require!(
                    mappings.contains(&start),
                    ENOENT,
                    "the buffer is not mapped at {start:#x}"
                );
                mappings.retain(|&other| other != start);
                self.remove_gem_mapping(render, start);
            }
            operation => return Err(refusal!(EINVAL, "operation {operation} is not modelled")),
        }
        Ok(())
    }

    fn remove_gem_mapping(&self, render: Render<'_>, start: u64) {
        render.gpu.vm.remove(start);
        self.machine.allocations.free(Level::Driver, start);
    }
}
