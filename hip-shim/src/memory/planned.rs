//! The memory that graphs allocate.
//!
//! A node's addresses are reserved when it is added, so that later nodes can name them. Memory is
//! mapped there from when a launch comes to the node until it is freed, and none is kept spare.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavehost_abi::hip::*;

use super::access::{Grant, Grants};
use super::{Allocation, Backing, Gauge, Kind, find, with_room, withdraw};
use crate::device::Device;
use crate::error::{Error, Result, valid};
use crate::ffi::{Address, In};
use crate::hsa::{Mapping, Physical, Reservation};
use crate::queue::Fence;

/// What the graphs of one device have allocated.
#[derive(Default)]
pub struct GraphMemory {
    /// These outlive their graphs.
    allocated: Mutex<FxHashMap<Address, Arc<Block>>>,
    /// The two count the same bytes, but the program resets their highest values apart.
    used: Gauge,
    reserved: Gauge,
}

pub struct Block {
    pub device: &'static Device,
    pub size: usize,
    addresses: Arc<Reservation>,
    has_free_node: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mapping: Option<Mapping>,
    grants: Grants,
}

impl Block {
    pub fn new(device: &'static Device, size: usize) -> Result<Arc<Self>> {
        let granule = device.pools.device.granule;
        let whole = size.checked_next_multiple_of(granule).ok_or(Error::OutOfMemory)?;
        let addresses = Arc::new(Reservation::new(whole, granule, Address::NULL)?);
        let (has_free_node, state) = Default::default();
        let block = Arc::new(Self { device, size, addresses, has_free_node, state });
        block.grant(Grant::full(device))?;
        let backing = Backing::Planned(Arc::downgrade(&block));
        Allocation::new(block.address(), size, Kind::Device, device, backing).publish()?;
        Ok(block)
    }

    /// The block that starts at `address`.
    pub fn at(address: Address) -> Option<Arc<Self>> {
        let allocation = find(address).filter(|allocation| allocation.base == address)?;
        if let Backing::Planned(block) = &allocation.backing { block.upgrade() } else { None }
    }

    pub fn address(&self) -> Address {
        self.addresses.start
    }

    /// Says whether the claim is the first.
    pub fn claim_for_free_node(&self) -> bool {
        !self.has_free_node.swap(true, Ordering::Relaxed)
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

    pub fn is_allocated(&self) -> bool {
        self.state.lock().mapping.is_some()
    }

    /// Maps memory at the block's addresses, unless some is there.
    pub fn allocate(self: &Arc<Self>) -> Result {
        if self.is_allocated() {
            return Ok(());
        }
        let (Reservation { start, size }, device) = (&*self.addresses, self.device);
        let memory = with_room(device, *size, || Physical::new(device.pools.device, *size))?;
        let mut state = self.state.lock();
        if state.mapping.is_none() {
            let mapping = Mapping::new(self.addresses.clone(), *start, *size, Arc::new(memory))?;
            state.grants.iter().try_for_each(|grant| grant.apply_to(&mapping))?;
            state.mapping = Some(mapping);
            device.graph_memory.allocated.lock().insert(*start, self.clone());
            device.graph_memory.gauges().for_each(|gauge| gauge.add(*size));
        }
        Ok(())
    }

    /// Gives back memory that nothing is using, and says whether there was any.
    pub fn release(&self) -> bool {
        let (mut state, memory) = (self.state.lock(), &self.device.graph_memory);
        let was_allocated = state.mapping.take().is_some();
        if was_allocated {
            memory.allocated.lock().remove(&self.address());
            memory.gauges().for_each(|gauge| gauge.subtract(self.addresses.size));
        }
        was_allocated
    }

    /// Frees from outside any graph what a launch has left allocated, having waited for its last use.
    pub(super) fn free_after(&self, last_use: Option<Fence>) -> Result {
        valid(self.is_allocated())?;
        last_use.map_or(Ok(()), |fence| fence.wait())?;
        valid(self.release())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        withdraw(self.address());
    }
}

impl GraphMemory {
    /// Frees what launches have left allocated. The device must be idle.
    pub fn reset(&self) {
        let blocks = std::mem::take(&mut *self.allocated.lock());
        blocks.values().for_each(|block| _ = block.release());
    }

    fn gauges(&self) -> impl Iterator<Item = &Gauge> {
        [&self.used, &self.reserved].into_iter()
    }

    pub fn attribute(&self, attribute: hipGraphMemAttributeType) -> Result<u64> {
        Ok(match attribute {
            hipGraphMemAttrUsedMemCurrent => self.used.current(),
            hipGraphMemAttrUsedMemHigh => self.used.highest(),
            hipGraphMemAttrReservedMemCurrent => self.reserved.current(),
            hipGraphMemAttrReservedMemHigh => self.reserved.highest(),
            _ => return Err(Error::InvalidValue),
        })
    }

    pub fn set_attribute(&self, attribute: hipGraphMemAttributeType, value: In<u64>) -> Result {
        match attribute {
            hipGraphMemAttrUsedMemHigh => self.used.reset_highest(value.read()?),
            hipGraphMemAttrReservedMemHigh => self.reserved.reset_highest(value.read()?),
            _ => Err(Error::InvalidValue),
        }
    }
}
