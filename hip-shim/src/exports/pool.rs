//! Stream-ordered allocation.

use super::declare::*;
use super::memory::allocate;
use crate::calls::capture;
use crate::calls::memory::ipc::MemoryTicket;
use crate::calls::memory::{ipc, pool};
use crate::device::{device, devices};
use crate::lookup::Lookup;
use crate::memory::PoolKind::Pinned;
use crate::memory::access;
use crate::memory::access::Grant;
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::Stream;

exports! {
    hipMallocAsync(pointer: Out<Address>, size: usize, stream: StreamHandle) => {
        allocate(pointer, || {
            let stream = resolve(stream)?;
            check_captures(&stream, size > 0)?;
            pool::allocate(&HIP.memory.pools.current(stream.device, Pinned)?.get()?, size, &stream)
        })
    };
    hipMallocFromPoolAsync(
        pointer: Out<Address>, size: usize, pool: PoolHandle, stream: StreamHandle
    ) => allocate(pointer, || pool::allocate(&pool.get()?, size, &resolve(stream)?));
    #[skipped_in_child]
    hipFreeAsync(pointer: Address, stream: StreamHandle) => {
        let stream = resolve(stream)?;
        check_captures(&stream, true)?;
        if pointer.is_null() {
            return valid(from_hip_7());
        }
        pool::free(pointer, &stream)
    };

    hipDeviceGetDefaultMemPool(pool: Out<PoolHandle>, id: c_int) =>
        pool.set_with(|| HIP.memory.pools.default(device(id)?, Pinned));
    hipDeviceGetMemPool(pool: Out<PoolHandle>, id: c_int) => {
        let device = device(id).map_err(|_| Error::InvalidValue)?;
        pool.set_with(|| HIP.memory.pools.current(device, Pinned))
    };
    hipDeviceSetMemPool(id: c_int, pool: PoolHandle) => {
        let (device, pool) = (device(id).map_err(|_| Error::InvalidValue)?, pool.get()?);
        capture::refuse_since_hip_7().and_then(|()| HIP.memory.pools.choose(device, Pinned, &pool))
    };
    hipMemGetDefaultMemPool(
        pool: Out<PoolHandle>, location: In<hipMemLocation>, kind: hipMemAllocationType
    ) => {
        let (device, kind) = pool::place(location.read()?, kind)?;
        pool.set_with(|| HIP.memory.pools.default(device, kind))
    };
    hipMemGetMemPool(
        pool: Out<PoolHandle>, location: In<hipMemLocation>, kind: hipMemAllocationType
    ) => {
        let (device, kind) = pool::place(location.read()?, kind)?;
        pool.set_with(|| HIP.memory.pools.current(device, kind))
    };
    hipMemSetMemPool(
        location: In<hipMemLocation>, kind: hipMemAllocationType, pool: PoolHandle
    ) => {
        capture::forbid_unsafe_call()?;
        let ((device, kind), pool) = (pool::place(location.read()?, kind)?, pool.get()?);
        valid(pool.device == device && pool.kind == kind)?;
        HIP.memory.pools.choose(device, kind, &pool)
    };
    hipMemPoolCreate(pool: Out<PoolHandle>, properties: In<hipMemPoolProps>) =>
        pool.set_with(|| pool::create(&properties.read()?));
    #[skipped_in_child]
    hipMemPoolDestroy(pool: PoolHandle) => {
        let pool = pool.get()?;
        capture::refuse_since_hip_7().and_then(|()| HIP.memory.pools.destroy(&pool))
    };
    hipMemPoolTrimTo(pool: PoolHandle, bytes_to_keep: u64) =>
        pool::trim(&*pool.get()?, bytes_to_keep);
    hipMemPoolGetAttribute(pool: PoolHandle, attribute: hipMemPoolAttr, value: AnyOut) =>
        pool.get()?.attribute(attribute, value);
    hipMemPoolSetAttribute(pool: PoolHandle, attribute: hipMemPoolAttr, value: In<u64>) =>
        pool.get()?.set_attribute(attribute, value);
    hipMemPoolGetAccess(
        flags: Out<hipMemAccessFlags>, pool: PoolHandle, location: In<hipMemLocation>
    ) => {
        let device = access::device_at(location.read()?).map_err(|_| Error::InvalidValue)?;
        flags.set(pool.get()?.grants().of(device) as hipMemAccessFlags)
    };
    hipMemPoolSetAccess(pool: PoolHandle, grants: In<hipMemAccessDesc>, count: usize) => {
        let pool = valid(!grants.is_null()).and(pool.get())?;
        ensure(count <= devices()?.len(), Error::InvalidDevice)?;
        Grant::all(grants.slice(count)?)?.into_iter().try_for_each(|it| pool::grant(&pool, it))
    };

    hipMemPoolExportToShareableHandle(
        file: Out<c_int>, pool: PoolHandle, kind: hipMemAllocationHandleType, flags: c_uint
    ) => {
        valid(flags == 0 && kind == hipMemHandleTypePosixFileDescriptor)?;
        file.set_with(|| pool.get()?.export())
    };
    // The descriptor comes cast to a pointer, whose high half programs leave unset.
    hipMemPoolImportFromShareableHandle(
        pool: Out<PoolHandle>, file: Address, kind: hipMemAllocationHandleType, flags: c_uint
    ) => {
        valid(flags == 0 && kind == hipMemHandleTypePosixFileDescriptor)?;
        pool.set_with(|| HIP.memory.pools.import(file.0 as c_int))
    };
    hipMemPoolExportPointer(ticket: Out<MemoryTicket>, pointer: Address) => {
        ticket.required().and(pointer.non_null())?;
        ticket.set(ipc::export(pointer).map_err(|_| Error::OutOfMemory)?)
    };
    hipMemPoolImportPointer(pointer: Out<Address>, pool: PoolHandle, ticket: In<MemoryTicket>) =>
        pointer.set_with(|| ipc::open_in_pool(&ticket.read()?, &*pool.get()?));
}

fn resolve(stream: StreamHandle) -> Result<Arc<Stream>> {
    stream.get_or(Error::InvalidHandle)
}

fn check_captures(stream: &Stream, has_effect: bool) -> Result {
    if has_effect && !stream.is_capturing() {
        capture::refuse_pool_work(stream.device)
    } else {
        Ok(())
    }
}
