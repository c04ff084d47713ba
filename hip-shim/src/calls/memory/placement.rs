//! How each release says where physical memory is to be, and who may use a mapping of it.

use crate::device::{Device, device};
use crate::hsa::Pool;
use crate::memory::access::Access;
use crate::prelude::*;

/// HIP 7's `hipMemLocationTypeHost` and `hipMemAllocationTypeUncached`.
const ON_HOST: hipMemLocationType = 2;
const UNCACHED: hipMemAllocationType = 0x4000_0000;

/// Reads a `hipMemAllocationProp` as the program's release lays it out.
pub fn read(given: In<hipMemAllocationProp>) -> Result<hipMemAllocationProp> {
    if Release::current() > Release::Hip5 {
        return given.read();
    }
    let hip5MemAllocationProp { type_, requestedHandleType, location, .. } = given.cast().read()?;
    Ok(hipMemAllocationProp { type_, requestedHandleType, location, ..Default::default() })
}

pub fn write(out: Out<hipMemAllocationProp>, properties: hipMemAllocationProp) -> Result {
    if Release::current() > Release::Hip5 {
        return out.set(properties);
    }
    let hipMemAllocationProp { type_, requestedHandleType, location, .. } = properties;
    out.cast().set(hip5MemAllocationProp {
        type_,
        requestedHandleType,
        location,
        ..Default::default()
    })
}

/// The pool that such memory comes from, and the device that it is on or nearest to.
pub fn of(properties: &hipMemAllocationProp) -> Result<(&'static Device, Pool)> {
    let hipMemAllocationProp { type_, location, .. } = *properties;
    let is_new = from_hip_7();
    valid(type_ == hipMemAllocationTypePinned || is_new && type_ == UNCACHED)?;
    valid(location.type_ == hipMemLocationTypeDevice || is_new && location.type_ == ON_HOST)?;
    let device = device(location.id).map_err(|it| if is_new { it } else { Error::InvalidValue })?;
    let pools = &device.pools;
    let pool = match (location.type_, type_) {
        (ON_HOST, _) => pools.host_fine,
        (_, UNCACHED) => pools.device_uncached.unwrap_or(pools.device),
        _ => pools.device,
    };
    Ok((device, pool))
}

/// Who is given what access: a device, or else the host. Before HIP 7 the kind of location is not
/// looked at, and programs leave it unset.
pub fn grantee(given: &hipMemAccessDesc) -> Result<(Option<&'static Device>, Access)> {
    let (kind, access) = (given.location.type_, Access::new(given.flags)?);
    let is_new = from_hip_7();
    valid(
        !is_new || matches!(kind, hipMemLocationTypeDevice | ON_HOST) && access != Access::Write,
    )?;
    let device = device(given.location.id).map_err(|_| Error::InvalidValue)?;
    Ok(((!is_new || kind != ON_HOST).then_some(device), access))
}
