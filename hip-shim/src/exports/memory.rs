//! Allocation, registration and pointer queries.

use super::declare::*;
use crate::calls::memory::ipc::MemoryTicket;
use crate::calls::memory::{advice, ipc, pointer};
use crate::calls::{capture, memory};
use crate::device::current_device;
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;

exports! {
    hipMalloc(pointer: Out<Address>, size: usize) =>
        allocate_now(pointer, || memory::on_device(size, hipDeviceMallocDefault));
    hipExtMallocWithFlags(pointer: Out<Address>, size: usize, flags: c_uint) =>
        allocate(pointer, || memory::on_device(size, flags));
    hipMallocPitch(pointer: Out<Address>, pitch: Out<usize>, width: usize, height: usize) =>
        allocate_rows(pointer, pitch, width, height);
    hipMemAllocPitch(
        pointer: Out<Address>, pitch: Out<usize>, width: usize, height: usize, element_size: c_uint
    ) => {
        capture::forbid_unsafe_call()?;
        valid(width > 0 && height > 0 && matches!(element_size, 4 | 8 | 16))?;
        allocate_rows(pointer, pitch, width, height)
    };
    hipMalloc3D(pointer: Out<hipPitchedPtr>, extent: hipExtent) => {
        capture::forbid_unsafe_call()?;
        pointer.set_with(|| {
            let (start, pitch) =
                memory::pitched(extent.width, extent.height.saturating_mul(extent.depth))?;
            Ok(hipPitchedPtr {
                ptr: start.pointer(),
                pitch,
                xsize: extent.width,
                ysize: extent.height,
            })
        })
    };
    hipHostAlloc(pointer: Out<Address>, size: usize, flags: c_uint) => {
        let known = hipHostAllocPortable | hipHostAllocMapped | hipHostAllocWriteCombined;
        let is_known = flags & !(known | flags_of_hip_7(hipHostMallocUncached)) == 0;
        allocate_now(pointer, || valid(is_known).and_then(|()| memory::pinned(size, flags)))
    };
    hipHostMalloc(pointer: Out<Address>, size: usize, flags: c_uint) =>
        allocate_now(pointer, || memory::pinned(size, flags));
    hipMallocHost,
    hipMemAllocHost(pointer: Out<Address>, size: usize) =>
        allocate_now(pointer, || memory::pinned(size, hipHostMallocDefault));
    hipMallocManaged(pointer: Out<Address>, size: usize, flags: c_uint) =>
        about_managed_memory(|| allocate(pointer, || memory::managed(size, flags)));
    #[skipped_in_child]
    hipFree,
    hipFreeHost,
    hipHostFree(pointer: Address) =>
        capture::forbid_unsafe_call().and_then(|()| memory::free(pointer));
    hipHostRegister(pointer: Address, size: usize, flags: c_uint) =>
        capture::forbid_unsafe_call().and_then(|()| memory::register(pointer, size, flags));
    #[skipped_in_child]
    hipHostUnregister(pointer: Address) =>
        capture::forbid_unsafe_call().and_then(|()| memory::unregister(pointer));
    hipMemGetInfo(free: Out<usize>, total: Out<usize>) => {
        let device = current_device()?;
        free.offer(device.free_memory()?).and(total.offer(device.pools.device.size))
    };

    hipHostGetDevicePointer(on_device: Out<Address>, on_host: Address, flags: c_uint) => {
        valid(flags == 0)
            .and_then(|()| on_device.set(HIP.memory.find_range(on_host, 1)?.gpu_address(on_host)))
    };
    hipHostGetFlags(flags: Out<c_uint>, pointer: Address) =>
        flags.set(pointer::host_flags(pointer)?);
    hipMemGetAddressRange(start: Out<Address>, size: Out<usize>, pointer: Address) =>
        pointer::range(pointer).and_then(|range| start.offer(range.0).and(size.offer(range.1)));
    hipMemPtrGetInfo(pointer: Address, size: Out<usize>) => {
        let is_nothing = pointer.is_null() && from_hip_7();
        size.set(if is_nothing { 0 } else { HIP.memory.find_range(pointer, 1)?.size })
    };
    hipPointerGetAttributes(attributes: Out<hipPointerAttribute_t>, pointer: Address) =>
        attributes.set(pointer::attributes(pointer)?);
    hipPointerGetAttribute(value: AnyOut, attribute: hipPointer_attribute, pointer: Address) =>
        pointer::attribute(pointer, attribute, value.required()?);
    hipDrvPointerGetAttributes(
        count: c_uint, attributes: In<hipPointer_attribute>, values: In<AnyOut>, pointer: Address
    ) => {
        valid(count > 0 && !pointer.is_null())?;
        // An attribute that the pointer lacks is zero, and no error.
        (0..count as usize).try_for_each(|index| {
            _ = pointer::attribute(pointer, attributes.element(index)?, values.element(index)?.required()?);
            Ok(())
        })
    };
    hipPointerSetAttribute(value: In<c_uint>, attribute: hipPointer_attribute, pointer: Address) =>
        pointer::set_attribute(pointer, attribute, value.read()?);

    hipMemAdvise(start: Address, size: usize, hint: hipMemoryAdvise, id: c_int) =>
        about_managed_memory(|| advice::advise(start, size, hint, id));
    hipMemAdvise_v2(start: Address, size: usize, hint: hipMemoryAdvise, location: hipMemLocation) =>
        about_managed_memory(|| advice::advise(start, size, hint, advice::location_id(location)?));
    hipMemPrefetchAsync(start: Address, size: usize, id: c_int, stream: StreamHandle) =>
        about_managed_memory(|| advice::prefetch(start, size, id, &*stream.get()?));
    hipMemPrefetchAsync_v2(
        start: Address, size: usize, location: hipMemLocation, flags: c_uint, stream: StreamHandle
    ) => {
        about_managed_memory(|| {
            let stream = valid(flags == 0).and(stream.get())?;
            advice::prefetch(start, size, advice::location_id(location)?, &stream)
        })
    };
    hipStreamAttachMemAsync(stream: StreamHandle, start: Address, size: usize, flags: c_uint) =>
        stream.get().and_then(|_| advice::check_attachment(start, size, flags, stream.is_null()));
    hipMemRangeGetAttribute(
        value: Out<c_int>, value_size: usize, attribute: hipMemRangeAttribute, start: Address,
        size: usize
    ) => advice::query(start, size, attribute, value, value_size);
    hipMemRangeGetAttributes(
        values: In<Out<c_int>>, value_sizes: In<usize>, attributes: In<hipMemRangeAttribute>,
        count: usize, start: Address, size: usize
    ) => {
        valid(count > 0 && HIP.memory.find_range(start, 1).ok().is_none_or(|it| it.is_shared()))?;
        (0..count).try_for_each(|at| {
            let (value, value_size) = (values.element(at)?, value_sizes.element(at)?);
            advice::query(start, size, attributes.element(at)?, value, value_size)
        })
    };

    hipIpcGetMemHandle(ticket: Out<MemoryTicket>, pointer: Address) =>
        ticket.set_with(|| ipc::export(pointer));
    hipIpcOpenMemHandle(pointer: Out<Address>, ticket: MemoryTicket, flags: c_uint) =>
        pointer.set_with(|| ipc::open(&ticket, flags));
    #[skipped_in_child]
    hipIpcCloseMemHandle(pointer: Address) => ipc::close(pointer);
}

/// A failed allocation leaves null behind, which programs test in place of the status.
pub(super) fn allocate(pointer: Out<Address>, make: impl FnOnce() -> Result<Address>) -> Result {
    pointer.set(Address::NULL)?;
    pointer.set(make()?)
}

/// For the calls that AMD's runtime forbids during a capture, which are not all that allocate.
fn allocate_now(pointer: Out<Address>, make: impl FnOnce() -> Result<Address>) -> Result {
    pointer.offer(Address::NULL).and_then(|()| capture::forbid_unsafe_call())?;
    allocate(pointer, make)
}

/// For the calls that it forbids from HIP 7 on.
fn about_managed_memory(call: impl FnOnce() -> Result) -> Result {
    if from_hip_7() {
        capture::forbid_unsafe_call()?;
    }
    call()
}

fn allocate_rows(pointer: Out<Address>, pitch: Out<usize>, width: usize, height: usize) -> Result {
    allocate_now(pointer, || {
        pitch.required()?;
        let (start, row_pitch) = memory::pitched(width, height)?;
        pitch.set(row_pitch).map(|()| start)
    })
}
