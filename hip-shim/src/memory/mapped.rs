//! Virtual memory management: addresses and physical memory that the program maps to each other.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::iter;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use wavehost_abi::hip::*;

use super::access::{self, Access, Grant, Grants};
use super::{Allocation, Backing, Kind, placement, with_room};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, Verbatim};
use crate::handle::{Handle, Table};
use crate::hsa::{self, Mapping, Reservation};
use crate::platform::{current_device, devices};
use crate::release::Release;
use crate::waiting::Remapping;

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
    is_open_to_host: bool,
    id: u64,
}

impl Space {
    fn window_at(&self, address: Address) -> Option<&Window> {
        let (start, window) = self.windows.range(..=address).next_back()?;
        (address - *start < window.mapping.size).then_some(window)
    }

    fn reservation_at(&self, address: Address) -> Option<&Arc<Reservation>> {
        let (start, reservation) = self.reservations.range(..=address).next_back()?;
        (address - *start < reservation.size).then_some(reservation)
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
    if users.is_empty() && first.is_open_to_host {
        return None;
    }
    // Whichever device is named here is the one that copies fall back on.
    let owner = users.first().copied().filter(|_| !users.contains(&first.device));
    let (start, size) = (first.mapping.start, windows.iter().map(|it| it.mapping.size).sum());
    let allocation =
        Allocation::new(start, size, Kind::Device, owner.unwrap_or(first.device), Backing::Mapped);
    Some(Arc::new(Allocation { id: first.id, guests: Mutex::new(users), ..allocation }))
}

/// Whether `address` is reserved and closed to the host, and so is no ordinary memory.
pub fn is_reserved(address: Address) -> bool {
    let space = SPACE.read();
    space.reservation_at(address).is_some()
        && !space.window_at(address).is_some_and(|window| window.is_open_to_host)
}

pub fn reserve(size: usize, alignment: usize, hint: Address) -> Result<Address> {
    let granule = current_device()?.pools.device.granule;
    let is_aligned = size > 0 && size.is_multiple_of(granule) && alignment.count_ones() <= 1;
    let is_new = Release::current() >= Release::Hip7;
    ensure(is_aligned, if is_new { Error::InvalidValue } else { Error::OutOfMemory })?;
    let reservation = Reservation::new(size, alignment.max(granule), hint)?;
    let start = reservation.start;
    SPACE.write().reservations.insert(start, Arc::new(reservation));
    Ok(start)
}

/// The range may be several reservations that the program has grown side by side. Otherwise, as
/// with AMD's runtime, it is the whole of the one that holds `start`, whatever `size` says.
pub fn unreserve(start: Address, size: usize) -> Result {
    let mut space = SPACE.write();
    let first = space.reservation_at(start).filter(|_| size > 0).ok_or(Error::InvalidValue)?;
    let in_a_row =
        iter::successors(Some(first), |it| space.reservations.get(&(it.start + it.size)));
    let mut parts: Vec<_> = (in_a_row.map(|it| (it.start, it.size)))
        .take_while(|(part, _)| *part <= start || *part - start < size)
        .collect();
    if first.start != start || parts.iter().map(|(_, size)| size).sum::<usize>() != size {
        parts.truncate(1);
    }
    valid(parts.iter().all(|(start, size)| space.is_vacant(*start, *size)))?;
    parts.iter().for_each(|(part, _)| drop(space.reservations.remove(part)));
    Ok(())
}

pub fn create(size: usize, properties: hipMemAllocationProp) -> Result<PhysicalHandle> {
    let (device, pool) = valid(size > 0).and(placement::of(&properties))?;
    let sharing = properties.requestedHandleType;
    ensure(sharing <= hipMemHandleTypePosixFileDescriptor, Error::NotSupported)?;
    ensure(size <= pool.size, Error::OutOfMemory)?;
    valid(size.is_multiple_of(pool.granule))?;
    let memory = with_room(device, size, || hsa::Physical::new(pool, size))?;
    insert(memory, device, Some(size), properties)
}

pub fn import(dmabuf: c_int, kind: hipMemAllocationHandleType) -> Result<PhysicalHandle> {
    let device = current_device()?;
    let properties = hipMemAllocationProp {
        type_: hipMemAllocationTypePinned,
        requestedHandleType: kind,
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

    pub fn properties(self) -> Result<hipMemAllocationProp> {
        Ok(self.get()?.properties.0)
    }

    pub fn export(self, kind: hipMemAllocationHandleType) -> Result<c_int> {
        let physical = self.get()?;
        valid(physical.properties.0.requestedHandleType == kind)?;
        physical.memory.export()
    }

    pub fn map(self, start: Address, size: usize) -> Result {
        let physical = self.get()?;
        let (device, granule) = (physical.device, physical.device.pools.device.granule);
        valid(size > 0 && (start.0 | size).is_multiple_of(granule))?;
        valid(physical.size.is_none_or(|whole| size <= whole))?;
        start.non_null().and_then(|_| Remapping::Explicit.wait_on(device))?;
        let mut space = SPACE.write();
        let reservation = space.reservation_at(start).ok_or(Error::InvalidValue)?;
        let room = reservation.size - (start - reservation.start);
        valid(size <= room && space.is_vacant(start, size))?;
        let mapping = Mapping::new(reservation.clone(), start, size, physical.memory.clone())?;
        self.change_holders(|holders| {
            holders.windows += 1;
            Ok(())
        })?;
        let (grants, id) = (Grants::default(), super::next_id());
        let window = Window { mapping, handle: self, device, grants, is_open_to_host: false, id };
        space.windows.insert(start, window);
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

pub fn unmap(start: Address, size: usize) -> Result {
    SPACE.read().tiles(start, size)?;
    let owner = SPACE.read().window_at(start).ok_or(Error::InvalidValue)?.device;
    let device = if Release::current() >= Release::Hip7 { current_device()? } else { owner };
    Remapping::Explicit.wait_on(device)?;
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

pub fn set_access(start: Address, size: usize, grants: &[hipMemAccessDesc]) -> Result {
    let grants: Vec<_> = grants.iter().map(placement::grantee).collect::<Result<_>>()?;
    let mut space = SPACE.write();
    // Before HIP 7 a range that ends within a mapping takes in the rest of it.
    let covered = space.cover(start, size).filter(|_| Release::current() < Release::Hip7);
    let size = covered.map_or(size, |windows| windows.iter().map(|it| it.mapping.size).sum());
    for start in space.tiles(start, size)? {
        let Some(window) = space.windows.get_mut(&start) else { continue };
        for (device, access) in grants.iter().copied() {
            if let Some(grant) = device.map(|device| Grant { device, access }) {
                grant.check_reaches(window.device)?;
                grant.apply_to(&window.mapping)?;
                window.grants.set(grant);
            } else {
                window.mapping.set_access(window.device.cpu, access.permissions())?;
                window.is_open_to_host = access != Access::None;
            }
        }
    }
    Ok(())
}

pub fn access(address: Address, device: &Device) -> Result<Access> {
    devices()?;
    Ok(SPACE.read().window_at(address).ok_or(Error::InvalidValue)?.grants.of(device))
}
