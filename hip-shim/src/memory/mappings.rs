//! The addresses that the program has reserved, and the physical memory that it has mapped there.

use wavehost_host::AddressMap;

use super::access::{Access, Grants};
use super::allocation::{Allocation, Backing, Kind, next_id};
use crate::device::Device;
use crate::hsa::{self, Mapping, Reservation};
use crate::prelude::*;

pub struct Mappings {
    pub reservations: AddressMap<Address, Arc<Reservation>>,
    pub windows: AddressMap<Address, Window>,
}

pub struct Physical {
    pub memory: Arc<hsa::Physical>,
    pub device: &'static Device,
    /// Unknown for another process's memory.
    pub size: Option<usize>,
    pub properties: Verbatim<hipMemAllocationProp>,
    /// The handle stays good until both are zero.
    pub holders: Mutex<Holders, rank::Holders>,
}

pub struct Holders {
    pub references: usize,
    pub windows: usize,
}

/// One mapping.
pub struct Window {
    pub mapping: Mapping,
    pub handle: PhysicalHandle,
    pub device: &'static Device,
    pub grants: Grants,
    pub is_open_to_host: bool,
    id: u64,
}

impl Mappings {
    pub fn window_at(&self, address: Address) -> Option<&Window> {
        Some(self.windows.at(address)?.1)
    }

    pub fn is_vacant(&self, start: Address, size: usize) -> bool {
        self.windows.overlapping(start..start + size).next().is_none()
    }

    /// The windows that hold `size` bytes at `address`, unless there is a gap.
    pub fn cover(&self, address: Address, size: usize) -> Option<Vec<&Window>> {
        let (mut windows, mut next) = (Vec::new(), address);
        while next - address < size {
            let window = self.window_at(next)?;
            next = window.mapping.start + window.mapping.size;
            windows.push(window);
        }
        Some(windows)
    }

    /// Where the windows start that make up exactly this range.
    pub fn tiles(&self, start: Address, size: usize) -> Result<Vec<Address>> {
        let windows = self.cover(start, size).ok_or(Error::InvalidValue)?;
        let total: usize = windows.iter().map(|window| window.mapping.size).sum();
        valid(total == size && windows.first().is_some_and(|it| it.mapping.start == start))?;
        Ok(windows.iter().map(|window| window.mapping.start).collect())
    }

    /// The mappings that hold `size` bytes at `address`, as one allocation. Programs map pieces side by
    /// side, and then copy across the seams.
    pub(super) fn find(&self, address: Address, size: usize) -> Option<Arc<Allocation>> {
        let windows = self.cover(address, size)?;
        let first = windows.first()?;
        let mut users: Vec<_> = first.grants.iter().map(|grant| grant.device).collect();
        users.retain(|user| windows.iter().all(|window| window.grants.of(user) != Access::None));
        if users.is_empty() && first.is_open_to_host {
            return None;
        }
        // Whichever device is named here is the one that copies fall back on.
        let owner = users.first().copied().filter(|_| !users.contains(&first.device));
        let (start, size) = (first.mapping.start, windows.iter().map(|it| it.mapping.size).sum());
        let allocation = Allocation::new(
            start,
            size,
            Kind::Device,
            owner.unwrap_or(first.device),
            Backing::Mapped,
        );
        Some(Arc::new(Allocation { id: first.id, guests: Mutex::new(users), ..allocation }))
    }

    /// Whether `address` is reserved and closed to the host, and so is no ordinary memory.
    pub fn is_reserved(&self, address: Address) -> bool {
        self.reservations.at(address).is_some()
            && !self.window_at(address).is_some_and(|window| window.is_open_to_host)
    }
}

impl Window {
    /// It starts closed to all.
    pub fn new(mapping: Mapping, handle: PhysicalHandle, device: &'static Device) -> Self {
        Self {
            mapping,
            handle,
            device,
            grants: Grants::default(),
            is_open_to_host: false,
            id: next_id(),
        }
    }
}
