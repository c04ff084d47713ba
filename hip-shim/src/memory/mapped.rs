//! Virtual memory management: addresses and physical memory that the program maps to each other.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use wavehost_abi::hip::*;

use super::access::{self, Access, Grant, Grants};
use super::{Allocation, Backing, Kind, with_room};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, In, Out, Verbatim};
use crate::handle::{Handle, Table};
use crate::hsa::{self, Mapping, Reservation};
use crate::platform::{current_device, devices};
use crate::release::Release;

static PHYSICAL: Table<Physical> = Table::new(b'V');
static SPACE: RwLock<Space> =
    RwLock::new(Space { reservations: BTreeMap::new(), windows: BTreeMap::new() });

pub type PhysicalHandle = Handle<Physical>;

/// Both by first address.
struct Space {
    reservations: BTreeMap<Address, Arc<Reservation>>,
    windows: BTreeMap<Address, Window>,
}

pub struct Physical {
    memory: Arc<hsa::Physical>,
    device: &'static Device,
    /// Unknown for another process's memory.
    size: Option<usize>,
    properties: Verbatim<hipMemAllocationProp>,
    /// The handle stays good until both are zero.
    holders: Mutex<Holders>,
}

struct Holders {
    references: usize,
    windows: usize,
}

/// One mapping.
struct Window {
    mapping: Mapping,
    handle: PhysicalHandle,
    device: &'static Device,
    grants: Grants,
    id: u64,
}

impl Space {
    fn window_at(&self, address: Address) -> Option<&Window> {
        let (start, window) = self.windows.range(..=address).next_back()?;
        (address - *start < window.mapping.size).then_some(window)
    }

    /// The windows that hold `size` bytes at `address`, unless there is a gap.
    fn cover(&self, address: Address, size: usize) -> Option<Vec<&Window>> {
        let (mut windows, mut next) = (Vec::new(), address);
        while next - address < size {
            let window = self.window_at(next)?;
            next = window.mapping.start + window.mapping.size;
            windows.push(window);
        }
        Some(windows)
    }

    /// Where the windows start that make up exactly this range.
    fn tiles(&self, start: Address, size: usize) -> Result<Vec<Address>> {
        let windows = self.cover(start, size).ok_or(Error::InvalidValue)?;
        let total: usize = windows.iter().map(|window| window.mapping.size).sum();
        valid(total == size && windows.first().is_some_and(|it| it.mapping.start == start))?;
        Ok(windows.iter().map(|window| window.mapping.start).collect())
    }

    fn is_vacant(&self, start: Address, size: usize) -> bool {
        self.window_at(start).is_none() && self.windows.range(start..start + size).next().is_none()
    }
}

/// The mappings that hold `size` bytes at `address`, as one allocation. Programs map pieces side by
/// side, and then copy across the seams.
pub(super) fn find(address: Address, size: usize) -> Option<Arc<Allocation>> {
    let space = SPACE.read();
    let windows = space.cover(address, size)?;
    let first = windows.first()?;
    let mut users: Vec<_> = first.grants.iter().map(|grant| grant.device).collect();
    users.retain(|user| windows.iter().all(|window| window.grants.of(user) != Access::None));
    // Whichever device is named here is the one that copies fall back on.
    let owner = users.first().copied().filter(|_| !users.contains(&first.device));
    let (start, size) = (first.mapping.start, windows.iter().map(|it| it.mapping.size).sum());
    let allocation =
        Allocation::new(start, size, Kind::Device, owner.unwrap_or(first.device), Backing::Mapped);
    Some(Arc::new(Allocation { id: first.id, guests: Mutex::new(users), ..allocation }))
}

/// Whether `address` is reserved, and so is no ordinary memory even where nothing is mapped.
pub fn is_reserved(address: Address) -> bool {
    let space = SPACE.read();
    let before = space.reservations.range(..=address).next_back();
    before.is_some_and(|(start, reservation)| address - *start < reservation.size)
}

/// Reads a `hipMemAllocationProp` as the program's release lays it out.
pub fn read_properties(given: In<hipMemAllocationProp>) -> Result<hipMemAllocationProp> {
    if Release::current() > Release::Hip5 {
        return given.read();
    }
    let old: hip5MemAllocationProp = given.cast().read()?;
    Ok(hipMemAllocationProp {
        type_: old.type_,
        requestedHandleType: old.requestedHandleType,
        location: old.location,
        ..Default::default()
    })
}

fn device_for(properties: &hipMemAllocationProp) -> Result<&'static Device> {
    valid(properties.type_ == hipMemAllocationTypePinned)?;
    access::device_at(properties.location).map_err(|_| Error::InvalidValue)
}

pub fn granularity(properties: &hipMemAllocationProp) -> Result<usize> {
    Ok(device_for(properties)?.pools.device.granule)
}

pub fn reserve(size: usize, alignment: usize, hint: Address) -> Result<Address> {
    let granule = current_device()?.pools.device.granule;
    let is_aligned = size > 0 && size.is_multiple_of(granule) && alignment.count_ones() <= 1;
    // AMD's runtime has this code for a bad size too.
    ensure(is_aligned, Error::OutOfMemory)?;
    let reservation = Reservation::new(size, alignment.max(granule), hint)?;
    let start = reservation.start;
    SPACE.write().reservations.insert(start, Arc::new(reservation));
    Ok(start)
}

/// The range may be several reservations that the program has grown side by side.
pub fn unreserve(start: Address, size: usize) -> Result {
    valid(size > 0 && start.0.checked_add(size).is_some())?;
    let mut space = SPACE.write();
    let (mut parts, mut next) = (Vec::new(), start);
    while next - start < size {
        parts.push(next);
        next = next + space.reservations.get(&next).ok_or(Error::InvalidValue)?.size;
    }
    valid(next - start == size && space.is_vacant(start, size))?;
    parts.iter().for_each(|part| drop(space.reservations.remove(part)));
    Ok(())
}

pub fn create(size: usize, properties: hipMemAllocationProp) -> Result<PhysicalHandle> {
    let (device, sharing) = (device_for(&properties)?, properties.requestedHandleType);
    let pool = device.pools.device;
    ensure(sharing <= hipMemHandleTypePosixFileDescriptor, Error::NotSupported)?;
    ensure(size <= pool.size, Error::OutOfMemory)?;
    valid(size > 0 && size.is_multiple_of(pool.granule))?;
    insert(
        with_room(device, size, || hsa::Physical::new(pool, size))?,
        device,
        Some(size),
        properties,
    )
}

pub fn import(dmabuf: c_int) -> Result<PhysicalHandle> {
    let device = current_device()?;
    let properties = hipMemAllocationProp {
        type_: hipMemAllocationTypePinned,
        requestedHandleType: hipMemHandleTypePosixFileDescriptor,
        location: access::location_of(device),
        ..Default::default()
    };
    let memory = hsa::Physical::import(dmabuf).map_err(|_| Error::InvalidValue)?;
    insert(memory, device, None, properties)
}

fn insert(
    memory: hsa::Physical,
    device: &'static Device,
    size: Option<usize>,
    properties: hipMemAllocationProp,
) -> Result<PhysicalHandle> {
    let (memory, properties) = (Arc::new(memory), Verbatim(properties));
    let holders = Mutex::new(Holders { references: 1, windows: 0 });
    PHYSICAL.insert(Arc::new(Physical { memory, device, size, properties, holders }))
}

impl PhysicalHandle {
    fn get(self) -> Result<Arc<Physical>> {
        PHYSICAL.get(self).ok_or(Error::InvalidValue)
    }

    fn change_holders(self, change: impl FnOnce(&mut Holders) -> Result) -> Result {
        let physical = self.get()?;
        let mut holders = physical.holders.lock();
        change(&mut holders)?;
        if holders.references + holders.windows == 0 {
            PHYSICAL.remove(self);
        }
        Ok(())
    }

    pub fn release(self) -> Result {
        self.change_holders(|it| valid(it.references > 0).map(|()| it.references -= 1))
    }

    pub fn write_properties(self, out: Out<hipMemAllocationProp>) -> Result {
        let new = self.get()?.properties.0;
        if Release::current() > Release::Hip5 {
            return out.set(new);
        }
        out.cast().set(hip5MemAllocationProp {
            type_: new.type_,
            requestedHandleType: new.requestedHandleType,
            location: new.location,
            ..Default::default()
        })
    }

    pub fn export(self, kind: hipMemAllocationHandleType) -> Result<c_int> {
        let physical = self.get()?;
        valid(kind == hipMemHandleTypePosixFileDescriptor)?;
        valid(physical.properties.0.requestedHandleType == kind)?;
        physical.memory.export()
    }

    pub fn map(self, start: Address, size: usize) -> Result {
        let physical = self.get()?;
        let (device, granule) = (physical.device, physical.device.pools.device.granule);
        valid(size > 0 && (start.0 | size).is_multiple_of(granule))?;
        valid(physical.size.is_none_or(|whole| size <= whole))?;
        let mut space = SPACE.write();
        let (_, reservation) =
            space.reservations.range(..=start).next_back().ok_or(Error::InvalidValue)?;
        let room = reservation.size.saturating_sub(start - reservation.start);
        valid(size <= room && space.is_vacant(start, size))?;
        let mapping = Mapping::new(reservation.clone(), start, size, physical.memory.clone())?;
        self.change_holders(|holders| {
            holders.windows += 1;
            Ok(())
        })?;
        let (grants, id) = (Grants::default(), super::next_id());
        space.windows.insert(start, Window { mapping, handle: self, device, grants, id });
        Ok(())
    }
}

/// Another reference to the memory that is mapped at `address`.
pub fn retain(address: Address) -> Result<PhysicalHandle> {
    let handle = SPACE.read().window_at(address).ok_or(Error::InvalidValue)?.handle;
    handle.change_holders(|holders| {
        holders.references += 1;
        Ok(())
    })?;
    Ok(handle)
}

/// Waits first for the null stream of the memory's device, as AMD's runtime does.
pub fn unmap(start: Address, size: usize) -> Result {
    let owner = SPACE.read().window_at(start).ok_or(Error::InvalidValue)?.device;
    owner.null_stream().synchronize()?;
    let mut space = SPACE.write();
    for start in space.tiles(start, size)? {
        let Some(Window { handle, .. }) = space.windows.remove(&start) else { continue };
        handle.change_holders(|holders| {
            holders.windows -= 1;
            Ok(())
        })?;
    }
    Ok(())
}

pub fn set_access(start: Address, size: usize, grants: &[Grant]) -> Result {
    let mut space = SPACE.write();
    for start in space.tiles(start, size)? {
        let Some(window) = space.windows.get_mut(&start) else { continue };
        for grant in grants {
            grant.check_reaches(window.device)?;
            grant.apply_to(&window.mapping)?;
            window.grants.set(*grant);
        }
    }
    Ok(())
}

pub fn access(address: Address, device: &Device) -> Result<Access> {
    devices()?;
    Ok(SPACE.read().window_at(address).ok_or(Error::InvalidValue)?.grants.of(device))
}
