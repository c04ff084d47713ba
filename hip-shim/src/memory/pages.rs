//! Addresses that stay put while the memory behind them comes and goes.

use super::access::{Grant, Grants};
use crate::device::Device;
use crate::hsa::{self, Mapping, Reservation};
use crate::prelude::*;

pub struct Pages {
    pub device: &'static Device,
    pub addresses: Arc<Reservation>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mapping: Option<Mapping>,
    grants: Grants,
}

impl Pages {
    /// Addresses for at least `size` bytes, with no memory yet.
    pub(super) fn reserve(device: &'static Device, size: usize) -> Result<Self> {
        let granule = device.pools.device.granule;
        let whole = size.checked_next_multiple_of(granule).ok_or(Error::OutOfMemory)?;
        let addresses = Arc::new(Reservation::new(whole, granule, Address::NULL)?);
        let pages = Self { device, addresses, state: Mutex::default() };
        pages.grant(Grant::full(device)).map(|()| pages)
    }

    /// Access only ever widens.
    pub fn grant(&self, grant: Grant) -> Result {
        grant.check_reaches(self.device)?;
        let mut state = self.state.lock();
        if grant.access > state.grants.of(grant.device) {
            state.mapping.iter().try_for_each(|mapping| grant.apply_to(mapping))?;
            state.grants.set(grant);
        }
        Ok(())
    }

    pub fn are_mapped(&self) -> bool {
        self.state.lock().mapping.is_some()
    }

    /// There must be no memory there yet.
    pub(super) fn map(&self, memory: hsa::Physical) -> Result {
        let (Reservation { start, size }, mut state) = (&*self.addresses, self.state.lock());
        let mapping = Mapping::new(self.addresses.clone(), *start, *size, Arc::new(memory))?;
        state.grants.iter().try_for_each(|grant| grant.apply_to(&mapping))?;
        state.mapping = Some(mapping);
        Ok(())
    }

    pub(super) fn unmap(&self) {
        self.state.lock().mapping = None;
    }
}
