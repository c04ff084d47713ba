//! Addresses that stay put while the memory behind them comes and goes.

use super::access::{Grant, Grants};
use crate::device::Device;
use crate::hsa::{self, Buffer, Mapping, Reservation};
use crate::prelude::*;

pub struct Pages {
    pub device: &'static Device,
    pub start: Address,
    pub size: usize,
    home: Home,
    state: Mutex<State>,
}

enum Home {
    Reserved(Arc<Reservation>),
    /// Before KFD 1.15, addresses cannot be had without memory, so that is held all along.
    Allocated {
        _buffer: Buffer,
    },
}

#[derive(Default)]
struct State {
    are_mapped: bool,
    mapping: Option<Mapping>,
    grants: Grants,
}

impl Pages {
    /// Addresses for at least `size` bytes, which may not be used yet.
    pub(super) fn reserve(device: &'static Device, size: usize) -> Result<Self> {
        let pool = device.pools.device;
        let size = size.checked_next_multiple_of(pool.granule).ok_or(Error::OutOfMemory)?;
        let (start, home) = if hsa::has_virtual_memory() {
            let addresses = Reservation::new(size, pool.granule, Address::NULL)?;
            (addresses.start, Home::Reserved(Arc::new(addresses)))
        } else {
            let buffer = Buffer::new(pool, size, &[])?;
            (buffer.address, Home::Allocated { _buffer: buffer })
        };
        let pages = Self { device, start, size, home, state: Mutex::default() };
        pages.grant(Grant::full(device)).map(|()| pages)
    }

    /// Access only ever widens.
    pub fn grant(&self, grant: Grant) -> Result {
        grant.check_reaches(self.device)?;
        let mut state = self.state.lock();
        if grant.access > state.grants.of(grant.device) {
            state.mapping.iter().try_for_each(|mapping| grant.apply_to(mapping))?;
            if !self.need_memory() {
                let users = state.grants.iter().chain([grant]).map(|it| it.device.agent);
                hsa::allow_access(self.start, &Vec::from_iter(users))?;
            }
            state.grants.set(grant);
        }
        Ok(())
    }

    /// Whether they must be given memory to be mapped.
    pub(super) fn need_memory(&self) -> bool {
        matches!(self.home, Home::Reserved(_))
    }

    pub fn are_mapped(&self) -> bool {
        self.state.lock().are_mapped
    }

    /// They must not be mapped yet.
    pub(super) fn map(&self, memory: Option<hsa::Physical>) -> Result {
        let mut state = self.state.lock();
        if let (Home::Reserved(addresses), Some(memory)) = (&self.home, memory) {
            let mapping = Mapping::new(addresses.clone(), self.start, self.size, Arc::new(memory))?;
            state.grants.iter().try_for_each(|grant| grant.apply_to(&mapping))?;
            state.mapping = Some(mapping);
        }
        state.are_mapped = true;
        Ok(())
    }

    pub(super) fn unmap(&self) {
        let mut state = self.state.lock();
        (state.are_mapped, state.mapping) = (false, None);
    }
}
