//! Allocating, mapping and sharing buffers.

use libc::{EBUSY, EFAULT, EINVAL, ENOMEM};
use wavehost_device::{Profile, ReportKind};
use wavehost_kfd::Errno;
use wavehost_kfd::uapi::{self, AllocFlags, drm};

use crate::client::{Client, GTT, PUBLIC_VRAM, USERPTR, VRAM, profile, read, strict, write};
use crate::rings::{Packet, SAFE};

fn available(client: &Client) -> u64 {
    client.must(uapi::AvailableMemory { gpu_id: client.gpu_id(0), ..Default::default() }).available
}

#[test]
fn misalignment_and_overlap_fail_only_at_map() {
    let client = Client::new(strict("gfx1100"));
    let first = client.buffer(8192, VRAM);
    for (address, reason) in [
        (first.address + 4096, "overlap"),
        (client.reserve(8192) + 8, "not page-aligned"),
        (0, "outside"),
    ] {
        let buffer = client.allocate(address, 4096, VRAM, 0).unwrap();
        client.is_refused(client.map(buffer, 0), EINVAL, reason);
    }
}

#[test]
fn a_mapped_buffer_cannot_be_freed_nor_a_freed_one_used() {
    let client = Client::new(strict("gfx1100"));
    let buffer = client.buffer(4096, VRAM);
    client.is_refused(client.free(buffer), EBUSY, "still mapped");
    client.unmap(buffer).and_then(|()| client.free(buffer)).unwrap();
    client.is_refused(client.map(buffer, 0), EINVAL, "not the handle of a live buffer");
}

#[test]
fn vram_is_limited_and_is_committed_lazily() {
    let client = Client::new(strict("gfx1100"));
    let all = client.buffer(1 << 30, PUBLIC_VRAM);
    assert_eq!(available(&client), 0);
    for size in [4096, u64::MAX] {
        assert_eq!(client.allocate(0, size, VRAM, 0).err(), Some(Errno(ENOMEM)));
    }
    let mut resident = vec![0u8; 1 << 18];
    // SAFETY: the vector has a byte for each page of the mapping.
    assert_eq!(unsafe { libc::mincore(all.address as _, 1 << 30, resident.as_mut_ptr()) }, 0);
    assert!(resident.iter().all(|page| page & 1 == 0));
    client.unmap(all).and_then(|()| client.free(all)).unwrap();
    assert_eq!(available(&client), 1 << 30);
}

#[test]
fn a_small_bar_has_no_public_vram() {
    let client = Client::new(profile("gfx1100", Profile::SMALL_BAR));
    client.is_refused(client.allocate(0, 4096, PUBLIC_VRAM, 0), EINVAL, "small BAR");
}

#[test]
fn the_cpu_can_map_vram_that_is_not_public() {
    for profile_bits in [Profile::empty(), Profile::SMALL_BAR] {
        let client = Client::new(profile("gfx1100", profile_bits));
        let buffer = client.buffer(4096, VRAM);
        client.store_one(buffer.address, SAFE).completes();
        client.map_for_cpu(client.renders[0], buffer.mmap_offset, buffer.address, 4096).unwrap();
        assert_eq!(read::<u32>(buffer.address), 1);
    }
}

#[test]
fn vram_maps_on_a_peer_only_with_peer_access() {
    for (profile_bits, allowed) in
        [(Profile::empty(), true), (Profile::NO_PEER, false), (Profile::SMALL_BAR, false)]
    {
        let client = Client::new(profile("gfx1100,gfx90a", profile_bits));
        client.map(client.buffer(4096, GTT), 1).unwrap();
        match client.map(client.buffer(4096, VRAM), 1) {
            Ok(()) if allowed => {}
            result => client.is_refused(result, if allowed { 0 } else { EINVAL }, "no peer access"),
        }
    }
}

#[test]
fn a_failed_map_says_how_far_it_got() {
    let client = Client::new(profile("gfx1100,gfx1100", Profile::NO_PEER));
    let buffer = client.allocate(client.reserve(4096), 4096, VRAM, 0).unwrap();
    let ids = [client.gpu_id(0), client.gpu_id(1)];
    let mut args = uapi::MapMemory {
        handle: buffer.handle,
        device_ids_array_ptr: ids.as_ptr() as u64,
        n_devices: 2,
        n_success: 0,
    };
    // SAFETY: the arguments are the request's, and the array has two ids.
    let result = unsafe {
        wavehost_kfd::Driver::ioctl(
            &client.device,
            client.kfd,
            <uapi::MapMemory as uapi::Ioctl>::REQUEST,
            (&raw mut args).cast(),
        )
    };
    client.is_refused(result, EINVAL, "no peer access");
    assert_eq!(args.n_success, 1);
}

#[test]
fn a_userptr_needs_whole_writable_pages() {
    let client = Client::new(strict("gfx1100"));
    let lock = |host| client.allocate(client.reserve(4096), 4096, USERPTR, host);
    client.is_refused(lock(client.host_pages(8192) + 16), EINVAL, "not page-aligned");
    for inaccessible in [client.reserve(4096), 0x1000] {
        assert_eq!(lock(inaccessible).err(), Some(Errno(EFAULT)));
    }
}

#[test]
fn doorbell_and_mmio_buffers_have_exact_sizes() {
    let client = Client::new(strict("gfx1100"));
    client.is_refused(client.allocate(0, 4096, AllocFlags::DOORBELL, 0), EINVAL, "8 KiB");
    client.is_refused(client.allocate(0, 8192, AllocFlags::MMIO_REMAP, 0), EINVAL, "4 KiB");
    let mmio = client.allocate(client.reserve(4096), 4096, AllocFlags::MMIO_REMAP, 0).unwrap();
    client.map_for_cpu(client.kfd, mmio.mmap_offset, mmio.address, 4096).unwrap();
}

#[test]
fn a_dma_buf_maps_at_other_addresses_and_keeps_its_memory_alive() {
    let client = Client::new(strict("gfx1100"));
    let (queue, render, result) = (client.aql_queue(), client.renders[0], client.page(GTT));
    let before = available(&client);
    let memory = client.allocate(0, 8192, PUBLIC_VRAM, 0).unwrap();
    let fd = client
        .must(uapi::ExportDmabuf { handle: memory.handle, ..Default::default() })
        .dmabuf_fd as i32;
    client.free(memory).unwrap();
    let handle =
        client.ioctl_on(render, drm::PrimeFdToHandle { fd, ..Default::default() }).unwrap().handle;
    // SAFETY: the descriptor is ours.
    unsafe { libc::close(fd) };

    let (host, device) = (client.reserve(8192), client.reserve(4096));
    let offset = client
        .ioctl_on(render, drm::GemMmap { handle_or_offset: handle.into() })
        .unwrap()
        .handle_or_offset;
    client.map_for_cpu(render, offset, host, 8192).unwrap();
    write(host + 4096, 42u32);
    let (operation, flags) = (drm::va_operation::MAP, drm::va_flags::READABLE);
    let second_page = drm::GemVa {
        handle,
        operation,
        flags,
        va_address: device,
        offset_in_bo: 4096,
        map_size: 4096,
        pad: 0,
    };
    client.ioctl_on(render, second_page).unwrap();
    let timeline = client.ioctl_on(render, drm::SyncobjCreate::default()).unwrap().handle;
    let handles_ptr = &raw const timeline as u64;
    let wait = drm::SyncobjTimelineWait { handles_ptr, count: 1, ..Default::default() };
    client.ioctl_on(render, wait).unwrap();
    client.ioctl_on(render, drm::SyncobjDestroy { handle: timeline, pad: 0 }).unwrap();
    client.is_refused(client.ioctl_on(render, wait), libc::ENOENT, "not a timeline");
    queue.submit(Packet::dispatch(client.copying_kernel(device, result), SAFE)).completes();
    assert_eq!(read::<u32>(result), 42);
    queue.submit(Packet::dispatch(client.copying_kernel(result, device), SAFE));
    client.is_told(ReportKind::Fault, &["read-only"]);

    assert_eq!(available(&client), before - 8192);
    client.ioctl_on(render, drm::GemClose { handle, pad: 0 }).unwrap();
    assert_eq!(available(&client), before);
}

#[test]
fn metadata_that_is_set_on_a_buffer_comes_with_its_dma_buf() {
    let client = Client::new(strict("gfx1100"));
    let memory = client.allocate(0, 4096, PUBLIC_VRAM, 0).unwrap();
    let export = uapi::ExportDmabuf { handle: memory.handle, ..Default::default() };
    let (dmabuf_fd, render) = (client.must(export).dmabuf_fd, client.renders[0]);
    let import = drm::PrimeFdToHandle { fd: dmabuf_fd as i32, ..Default::default() };
    let handle = client.ioctl_on(render, import).unwrap().handle;

    let metadata = drm::Metadata { size: 4, words: [[77; 32]; 2], ..Default::default() };
    let set = drm::GemMetadata { handle, operation: drm::metadata_operation::SET, metadata };
    client.ioctl_on(render, set).unwrap();
    let operation = drm::metadata_operation::GET;
    let get = drm::GemMetadata { handle, operation, ..Default::default() };
    assert_eq!(client.ioctl_on(render, get).unwrap().metadata.words[0][0], 77);

    let mut words = [0u32; 2];
    let (metadata_ptr, metadata_size) = (words.as_mut_ptr() as u64, 8);
    let query =
        uapi::GetDmabufInfo { dmabuf_fd, metadata_ptr, metadata_size, ..Default::default() };
    assert_eq!(client.must(query).metadata_size, 4);
    assert_eq!(words, [77, 0]);
}
