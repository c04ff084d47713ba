//! Hints about managed memory. It stays on the host, coherent with every device, so a hint moves
//! nothing: it is checked, and remembered for the program to read back.

use std::ops::Range;

use crate::device::device;
use crate::memory::{Advice, Allocation, Kind};
use crate::platform::HIP;
use crate::prelude::*;
use crate::process::PAGE_SIZE;

/// The allocation that holds a range, and which of its pages that covers.
fn pages_of(address: Address, size: usize) -> Result<(Arc<Allocation>, Range<usize>)> {
    valid(size > 0)?;
    let allocation = HIP.memory.find_range(address, size)?;
    let start = allocation.offset_of(address);
    Ok((allocation, start / PAGE_SIZE..(start + size).div_ceil(PAGE_SIZE)))
}

fn update(address: Address, size: usize, change: impl Fn(&mut Advice)) -> Result {
    pages_of(address, size)
        .map(|(allocation, pages)| allocation.advice.lock().change(pages, change))
}

/// A device's id, or the host's.
fn location(id: c_int) -> Result<c_int> {
    if id == hipCpuDeviceId { Ok(id) } else { device(id).map(|_| id) }
}

pub fn location_id(location: hipMemLocation) -> Result<c_int> {
    match location.type_ {
        hipMemLocationTypeDevice if location.id == hipCpuDeviceId => Ok(hipInvalidDeviceId),
        hipMemLocationTypeDevice => Ok(location.id),
        hipMemLocationTypeHost | hipMemLocationTypeHostNuma | hipMemLocationTypeHostNumaCurrent => {
            Ok(hipCpuDeviceId)
        }
        _ => Err(Error::InvalidValue),
    }
}

pub fn advise(address: Address, size: usize, advice: hipMemoryAdvise, id: c_int) -> Result {
    valid(!address.is_null() && size > 0 || before_hip_7())?;
    let is_set = |set| advice == set;
    match advice {
        hipMemAdviseSetReadMostly | hipMemAdviseUnsetReadMostly => {
            update(address, size, |part| part.read_mostly = is_set(hipMemAdviseSetReadMostly))
        }
        hipMemAdviseSetCoarseGrain | hipMemAdviseUnsetCoarseGrain => {
            update(address, size, |part| part.coarse_grained = is_set(hipMemAdviseSetCoarseGrain))
        }
        hipMemAdviseSetPreferredLocation | hipMemAdviseUnsetPreferredLocation => {
            let id = is_set(hipMemAdviseSetPreferredLocation).then_some(location(id)?);
            update(address, size, |part| part.preferred_location = id)
        }
        hipMemAdviseSetAccessedBy | hipMemAdviseUnsetAccessedBy => {
            let id = location(id)?;
            update(address, size, |part| {
                part.accessed_by.retain(|other| *other != id);
                part.accessed_by.extend(is_set(hipMemAdviseSetAccessedBy).then_some(id));
            })
        }
        _ => Err(Error::InvalidValue),
    }
}

pub fn prefetch(address: Address, size: usize, id: c_int) -> Result {
    valid(!address.is_null() && size > 0)?;
    valid(HIP.memory.ledger.find(address).is_none_or(|it| it.holds(address, size)))?;
    let id = location(id)?;
    update(address, size, |part| part.last_prefetch = Some(id))
}

/// Every stream can always use managed memory, so attaching it to one only has to be valid.
pub fn check_attachment(
    address: Address,
    size: usize,
    flags: c_uint,
    to_null_stream: bool,
) -> Result {
    let allocation = HIP.memory.find_range(address, 1)?;
    valid(!allocation.is_shared() || size == 0 || size == allocation.size)?;
    valid(
        flags == hipMemAttachGlobal
            || flags == hipMemAttachHost
            || flags == hipMemAttachSingle && !to_null_stream,
    )
}

/// Writes what holds for the whole range, in `out_size` bytes.
pub fn query(
    address: Address,
    size: usize,
    attribute: hipMemRangeAttribute,
    out: Out<c_int>,
    out_size: usize,
) -> Result {
    let count = out_size / size_of::<c_int>();
    valid(count > 0 && out_size.is_multiple_of(size_of::<c_int>()))?;
    valid(count == 1 || attribute == hipMemRangeAttributeAccessedBy)?;
    let (allocation, pages) = pages_of(address, size)?;
    let parts: Vec<_> = allocation.advice.lock().within(pages).into_iter().map(|it| it.1).collect();
    let common = |of: fn(&Advice) -> Option<c_int>| {
        let first = of(&parts[0]);
        first.filter(|_| parts.iter().all(|part| of(part) == first))
    };
    valid(allocation.kind == Kind::Managed || attribute == hipMemRangeAttributeCoherencyMode)?;
    let values = match attribute {
        hipMemRangeAttributeCoherencyMode => {
            vec![match common(|it| Some(it.coarse_grained.into())) {
                None => hipMemRangeCoherencyModeIndeterminate,
                Some(0) if allocation.is_fine_grained() => hipMemRangeCoherencyModeFineGrain,
                Some(_) => hipMemRangeCoherencyModeCoarseGrain,
            } as c_int]
        }
        hipMemRangeAttributeReadMostly => vec![parts.iter().all(|part| part.read_mostly).into()],
        hipMemRangeAttributePreferredLocation => Vec::from_iter(common(|it| it.preferred_location)),
        hipMemRangeAttributeLastPrefetchLocation => Vec::from_iter(common(|it| it.last_prefetch)),
        hipMemRangeAttributeAccessedBy => {
            let mut ids = parts[0].accessed_by.clone();
            ids.retain(|id| parts.iter().all(|part| part.accessed_by.contains(id)));
            ids
        }
        _ => return Err(Error::InvalidValue),
    };
    let padded = values.into_iter().chain(std::iter::repeat(hipInvalidDeviceId));
    out.set_all(&padded.take(count).collect::<Vec<_>>())
}
