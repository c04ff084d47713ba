//! What the program can ask about a pointer.

use crate::device::context::Context;
use crate::device::devices;
use crate::memory::{Backing, Kind};
use crate::platform::HIP;
use crate::prelude::*;

pub fn attributes(address: Address) -> Result<hipPointerAttribute_t> {
    devices()?;
    let release = Release::current();
    let Some(allocation) = HIP.memory.find_spanning(address, 1) else {
        valid(release >= if address.is_null() { Release::Hip7 } else { Release::Hip6 })?;
        let type_ = hipMemoryTypeUnregistered;
        return Ok(hipPointerAttribute_t {
            type_,
            device: hipInvalidDeviceId,
            ..Default::default()
        });
    };
    let memory_type = match allocation.kind {
        Kind::Device => hipMemoryTypeDevice,
        Kind::Host => hipMemoryTypeHost,
        Kind::Managed => hipMemoryTypeManaged,
    };
    Ok(hipPointerAttribute_t {
        type_: release.encode_memory_type(memory_type),
        device: allocation.device.id(),
        devicePointer: allocation.gpu_address(address).pointer(),
        hostPointer: allocation.host_address(address).unwrap_or_default().pointer(),
        isManaged: (allocation.kind == Kind::Managed).into(),
        allocationFlags: allocation.flags,
    })
}

/// Results are as wide as AMD's runtime makes them, which for some is narrower than documented.
pub fn attribute(address: Address, attribute: hipPointer_attribute, out: AnyOut) -> Result {
    let memory_type = |of| out.cast().set(Release::current().encode_memory_type(of));
    let Ok(allocation) = HIP.memory.find_range(address.non_null()?, 1) else {
        return match attribute {
            HIP_POINTER_ATTRIBUTE_MEMORY_TYPE if HIP.textures.arrays.get(address).is_some() => {
                memory_type(hipMemoryTypeArray)
            }
            _ => absent(attribute, out),
        };
    };
    let on_device = allocation.kind == Kind::Device;
    match attribute {
        HIP_POINTER_ATTRIBUTE_CONTEXT if on_device => {
            out.cast().set(Context::of(allocation.device))
        }
        HIP_POINTER_ATTRIBUTE_MEMORY_TYPE => {
            memory_type(if on_device { hipMemoryTypeDevice } else { hipMemoryTypeHost })
        }
        HIP_POINTER_ATTRIBUTE_DEVICE_POINTER => out.cast().set(allocation.gpu_address(address)),
        HIP_POINTER_ATTRIBUTE_HOST_POINTER
            if let Some(on_host) = allocation.host_address(address) =>
        {
            out.cast().set(on_host)
        }
        HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS => out.cast().set(allocation.insists_on_waiting()),
        HIP_POINTER_ATTRIBUTE_BUFFER_ID => out.cast().set(allocation.id as u32),
        HIP_POINTER_ATTRIBUTE_IS_MANAGED => out.cast().set(allocation.kind == Kind::Managed),
        HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL => out.cast().set(allocation.device.id()),
        HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE if from_hip_7() => {
            out.cast().set(c_uint::from(allocation.is_exportable()))
        }
        HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR => out.cast().set(allocation.base),
        HIP_POINTER_ATTRIBUTE_RANGE_SIZE => match u32::try_from(allocation.size) {
            Ok(size) => out.cast().set(size),
            Err(_) => out.cast().set(allocation.size),
        },
        HIP_POINTER_ATTRIBUTE_MAPPED => out.cast().set(true),
        HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS => out.cast().set(allocation.flags),
        HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE
            if let Backing::Pooled(lease) = &allocation.backing =>
        {
            out.cast().set(lease.pool.handle)
        }
        _ => absent(attribute, out),
    }
}

/// Writes what stands for an attribute that a pointer lacks, and fails.
fn absent(attribute: hipPointer_attribute, out: AnyOut) -> Result {
    match attribute {
        HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS => return out.cast().set(0u32),
        HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE if from_hip_7() => out.cast().set(0u32),
        HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL => out.cast().set(hipInvalidDeviceId),
        HIP_POINTER_ATTRIBUTE_DEVICE_POINTER
        | HIP_POINTER_ATTRIBUTE_HOST_POINTER
        | HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR => out.cast().set(Address::NULL),
        HIP_POINTER_ATTRIBUTE_MEMORY_TYPE
        | HIP_POINTER_ATTRIBUTE_BUFFER_ID
        | HIP_POINTER_ATTRIBUTE_RANGE_SIZE => out.cast().set(0u32),
        HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS
        | HIP_POINTER_ATTRIBUTE_IS_MANAGED
        | HIP_POINTER_ATTRIBUTE_MAPPED => out.cast().set(false),
        HIP_POINTER_ATTRIBUTE_P2P_TOKENS
        | HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE
        | HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES
        | HIP_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE
        | HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => Err(Error::NotSupported),
        _ => Ok(()),
    }?;
    Err(Error::InvalidValue)
}

pub fn set_attribute(address: Address, attribute: hipPointer_attribute, value: c_uint) -> Result {
    valid(!address.is_null() && attribute == HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS && value <= 1)?;
    let allocation = HIP.memory.find_range(address, 1).map_err(|_| Error::InvalidDevicePointer)?;
    allocation.always_wait.store(value != 0, Ordering::Relaxed);
    Ok(())
}

/// The start and size of the allocation, in the kind of address that was asked about.
pub fn range(address: Address) -> Result<(Address, usize)> {
    let allocation = HIP.memory.find_range(address, 1).map_err(|_| Error::NotFound)?;
    Ok((Address(address.0 - allocation.offset_of(address)), allocation.size))
}

pub fn host_flags(address: Address) -> Result<c_uint> {
    let allocation = HIP.memory.find_range(address, 1)?;
    valid(allocation.is_shared()).map(|()| allocation.flags)
}
