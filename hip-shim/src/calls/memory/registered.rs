//! The program's own memory, made usable by the GPUs.

use super::allocate::release;
use crate::device::{current_device, gpu_agents};
use crate::hsa::{LockedPages, PageAdvice, PageRange};
use crate::memory::{Allocation, Backing, Kind, Registration};
use crate::platform::HIP;
use crate::prelude::*;

const FLAGS: c_uint = hipHostRegisterPortable
    | hipHostRegisterMapped
    | hipHostRegisterIoMemory
    | hipExtHostRegisterCoarseGrained;

/// Ranges may overlap, and each lasts until it is unregistered. Those of one start count as one.
pub fn register(base: Address, size: usize, flags: c_uint) -> Result {
    valid(!base.is_null() && size > 0 && base.0.checked_add(size).is_some())?;
    valid(flags & !(FLAGS | flags_of_hip_7(hipExtHostRegisterUncached)) == 0)?;
    let device = current_device()?;
    let earlier = HIP.memory.ledger.find(base);
    valid(earlier.as_ref().is_none_or(|it| it.kind != Kind::Device))?;
    let replaced = earlier.filter(|it| it.base == base);
    valid(replaced.as_ref().is_none_or(|it| it.is_registered()))?;
    let pool = match flags {
        _ if flags & hipExtHostRegisterUncached != 0 => device.pools.kernarg,
        _ if flags & hipExtHostRegisterCoarseGrained != 0 => device.pools.host_coarse,
        _ => device.pools.host_fine,
    };
    // Programs free memory that they never unregistered, and are later given its address again.
    if let Some(earlier) = replaced.as_ref().filter(|it| size <= it.size) {
        // The driver has forgotten pages that were unmapped meanwhile.
        let reopen = gpu_agents()?.into_iter().map(PageAdvice::OpenInPlace);
        let pages = PageRange { start: base, size };
        return if earlier.takes_advice() {
            pages.advise(reopen).or(Err(Error::InvalidValue))
        } else {
            Ok(())
        };
    }
    let pages =
        LockedPages::new(base, size, &gpu_agents()?, pool).map_err(|_| Error::InvalidValue)?;
    let backing = Backing::Registered(Registration { pages, replaced });
    let allocation = Allocation::new(base, size, Kind::Host, device, backing);
    HIP.memory.ledger.publish(Allocation { flags, ..allocation }).map(drop)
}

pub fn unregister(base: Address) -> Result {
    let allocation = HIP.memory.ledger.find(base.non_null()?).filter(|it| it.is_registered());
    ensure(allocation.is_some(), Error::HostMemoryNotRegistered)?;
    release(base, |it| it.base == base).map(drop)
}
