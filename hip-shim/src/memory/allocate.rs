//! Allocating, registering and freeing.

use std::ffi::c_uint;

use wavehost_abi::hip::*;
use wavehost_abi::hsa::HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG;

use super::planned::Block;
use super::{Allocation, Backing, Kind, release, with_room, withdraw};
use crate::code::Variable;
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::hsa::{Buffer, Pool};
use crate::platform::{current_device, gpu_agents};
use crate::release::since_hip_7;
use crate::settings::settings;
use crate::waiting::Disposal;
use crate::{fault, retirement};

/// What rows are padded to, so that pitched memory can be a texture.
pub const PITCH_ALIGNMENT: usize = 256;

const COHERENCE_FLAGS: c_uint = hipHostMallocCoherent | hipHostMallocNonCoherent;

/// `flags` are those of `hipExtMallocWithFlags`.
pub fn on_device(size: usize, flags: c_uint) -> Result<Address> {
    let device = current_device()?;
    let pools = &device.pools;
    // As with AMD's runtime, a GPU that lacks the pool gives the nearest kind that it has.
    let local = |pool: Option<Pool>, hsa_flags| {
        let pool = pool.unwrap_or(pools.device);
        allocate(device, Kind::Device, size, flags, || {
            ensure(size <= pool.size, Error::OutOfMemory)?;
            with_room(device, size, || Buffer::with_flags(pool, size, hsa_flags, &[]))
        })
    };
    match flags {
        hipDeviceMallocDefault => local(None, 0),
        hipDeviceMallocFinegrained => local(pools.device_fine.or(pools.device_uncached), 0),
        hipDeviceMallocUncached => local(pools.device_uncached.or(pools.device_fine), 0),
        hipDeviceMallocContiguous => local(None, HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG),
        hipMallocSignalMemory if size == size_of::<u64>() => {
            allocate(device, Kind::Host, size, flags, || shared_buffer(pools.kernarg, size))
        }
        _ => Err(Error::InvalidValue),
    }
}

/// `rows` rows of `width` bytes on the device, and their pitch.
pub fn pitched(width: usize, rows: usize) -> Result<(Address, usize)> {
    if width == 0 || rows == 0 {
        return Ok((Address::NULL, 0));
    }
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Error::InvalidValue)?;
    Ok((on_device(pitch.saturating_mul(rows), hipDeviceMallocDefault)?, pitch))
}

pub fn pinned(size: usize, flags: c_uint) -> Result<Address> {
    // Flags that mean nothing are let by.
    let is_uncached = flags & since_hip_7(hipHostMallocUncached) != 0;
    valid(size == 0 || (flags & COHERENCE_FLAGS).count_ones() + u32::from(is_uncached) <= 1)?;
    let device = current_device()?;
    let implies_coherence = hipHostMallocCoherent | hipHostMallocMapped | hipHostMallocNumaUser;
    let coherent = flags == 0 || flags & implies_coherence != 0 || settings().host_coherent;
    let pool = match flags {
        _ if is_uncached => device.pools.kernarg,
        _ if coherent && flags & hipHostMallocNonCoherent == 0 => device.pools.host_fine,
        _ => device.pools.host_coarse,
    };
    allocate(device, Kind::Host, size, flags, || shared_buffer(pool, size))
}

pub fn managed(size: usize, flags: c_uint) -> Result<Address> {
    valid(size > 0 && (flags == hipMemAttachGlobal || flags == hipMemAttachHost))?;
    let device = current_device()?;
    allocate(device, Kind::Managed, size, 0, || shared_buffer(device.pools.host_fine, size))
}

/// The memory of a `__managed__` variable, which the program cannot free.
pub struct ManagedVariable {
    pub variable: Variable,
    _buffer: Buffer,
}

impl ManagedVariable {
    pub fn new(first_value: &[u8], alignment: usize) -> Result<Self> {
        let (device, size, alignment) = (current_device()?, first_value.len(), alignment.max(1));
        let buffer = shared_buffer(device.pools.host_fine, size + alignment)?;
        let address = Address(buffer.address().0.next_multiple_of(alignment));
        // SAFETY: the buffer is new host memory, with room for the value once aligned.
        unsafe { address.pointer::<u8>().copy_from_nonoverlapping(first_value.as_ptr(), size) };
        Allocation::new(address, size, Kind::Managed, device, Backing::Borrowed).publish()?;
        Ok(Self { variable: Variable { address, size }, _buffer: buffer })
    }
}

impl Drop for ManagedVariable {
    fn drop(&mut self) {
        withdraw(self.variable.address);
    }
}

/// Host memory that every device can use.
pub fn shared_buffer(pool: Pool, size: usize) -> Result<Buffer> {
    // No machine has this much, and rounding it up would overflow.
    ensure(size <= isize::MAX as usize, Error::OutOfMemory)?;
    Buffer::new(pool, size, &gpu_agents()?)
}

fn allocate(
    device: &'static Device,
    kind: Kind,
    size: usize,
    flags: c_uint,
    make: impl FnOnce() -> Result<Buffer>,
) -> Result<Address> {
    fault::check()?;
    retirement::sweep();
    if size == 0 {
        return Ok(Address::NULL);
    }
    let buffer = make()?;
    Allocation {
        flags,
        ..Allocation::new(
            buffer.address(),
            size,
            kind,
            device,
            Backing::Allocated { _buffer: buffer },
        )
    }
    .publish()
}

/// Any address within an allocation frees it.
pub fn free(address: Address) -> Result {
    if address.is_null() {
        // Programs free null to start the runtime.
        return current_device().map(drop);
    }
    if let Some(block) = Block::at(address) {
        return Disposal::Memory.wait_on(block.device).and_then(|()| block.free_after(None));
    }
    let device = release(address, |allocation| {
        use Backing::*;
        matches!(allocation.backing, Allocated { .. } | Pooled(_) | Imported { origin: None, .. })
    })?;
    device.memory_pools.release_excess();
    Ok(())
}
