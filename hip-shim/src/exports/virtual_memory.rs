//! Virtual memory management.

use super::declare::*;
use crate::calls::memory::{ipc, mapped, placement};
use crate::memory::access;
use crate::prelude::*;

exports! {
    hipMemGetAllocationGranularity(
        granularity: Out<usize>, properties: In<hipMemAllocationProp>,
        which: hipMemAllocationGranularity_flags
    ) => {
        valid(which <= hipMemAllocationGranularityRecommended)?;
        let (_, pool) = placement::of(&placement::read(properties)?).map_err(|_| Error::InvalidValue)?;
        granularity.set(pool.granule)
    };
    hipMemAddressReserve(
        start: Out<Address>, size: usize, alignment: usize, hint: Address, flags: u64
    ) => valid(flags == 0).and_then(|()| start.set_with(|| mapped::reserve(size, alignment, hint)));
    #[skipped_in_child]
    hipMemAddressFree(start: Address, size: usize) => mapped::unreserve(start, size);

    hipMemCreate(
        memory: Out<PhysicalHandle>, size: usize, properties: In<hipMemAllocationProp>, flags: u64
    ) => {
        valid(flags == 0)?;
        memory.set_with(|| mapped::create(size, placement::read(properties)?))
    };
    #[skipped_in_child]
    hipMemRelease(memory: PhysicalHandle) => mapped::release(memory);
    hipMemRetainAllocationHandle(memory: Out<PhysicalHandle>, address: Address) =>
        memory.set_with(|| mapped::retain(address));
    hipMemGetAllocationPropertiesFromHandle(
        properties: Out<hipMemAllocationProp>, memory: PhysicalHandle
    ) => placement::write(properties, mapped::properties(memory)?);
    hipMemExportToShareableHandle(
        file: Out<c_int>, memory: PhysicalHandle, kind: hipMemAllocationHandleType, flags: u64
    ) => valid(flags == 0).and_then(|()| file.set_with(|| mapped::export(memory, kind)));
    hipMemImportFromShareableHandle(
        memory: Out<PhysicalHandle>, file: FileArgument, kind: hipMemAllocationHandleType
    ) => memory.set_with(|| mapped::import(file.get()?, kind));

    hipMemMap(start: Address, size: usize, offset: usize, memory: PhysicalHandle, flags: u64) =>
        valid(offset == 0 && flags == 0).and_then(|()| mapped::map(memory, start, size));
    #[skipped_in_child]
    hipMemUnmap(start: Address, size: usize) => mapped::unmap(start, size);
    hipMemSetAccess(start: Address, size: usize, grants: In<hipMemAccessDesc>, count: usize) =>
        valid(count > 0).and_then(|()| mapped::set_access(start, size, grants.slice(count)?));
    hipMemGetHandleForAddressRange(
        file: Out<c_int>, start: Address, size: usize, kind: hipMemRangeHandleType, flags: u64
    ) => {
        valid(kind == hipMemRangeHandleTypeDmaBufFd && flags == 0)?;
        file.set_with(|| ipc::export_range(start, size))
    };
    hipMemGetAccess(flags: Out<u64>, location: In<hipMemLocation>, address: Address) => {
        let device = access::device_at(location.read()?).map_err(|_| Error::InvalidValue)?;
        flags.set(mapped::access(address, device)? as u64)
    };
}
