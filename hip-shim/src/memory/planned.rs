//! The memory that graphs allocate.
//!
//! A node's addresses are reserved when it is added, so that later nodes can name them. Memory is
//! mapped there by the first launch, and stays for later ones until it is trimmed or the graph is gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use wavehost_abi::hip::*;

use super::access::{Grant, Grants};
use super::{Allocation, Backing, Gauge, Kind, find, with_room, withdraw};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, In};
use crate::hsa::{Mapping, Physical, Reservation};
use crate::queue::Fence;
use crate::stream::Stream;

/// What the graphs of one device have allocated.
#[derive(Default)]
pub struct GraphMemory {
    blocks: Mutex<Vec<Arc<Block>>>,
    used: Gauge,
    reserved: Gauge,
}

pub struct Block {
    pub device: &'static Device,
    pub size: usize,
    addresses: Arc<Reservation>,
    /// Whether a node that frees it may still be added.
    awaits_free_node: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mapping: Option<Mapping>,
    grants: Grants,
    /// Whether it is allocated, once all that has been enqueued has run.
    is_live: bool,
    /// How many launches that use it are being enqueued.
    launching: usize,
    last_use: Option<Fence>,
}

/// What a launch does to a block.
pub enum Change {
    Allocate(Arc<Block>),
    Free(Arc<Block>),
}

impl Change {
    fn block(&self) -> &Block {
        let (Self::Allocate(block) | Self::Free(block)) = self;
        block
    }
}

impl State {
    fn is_idle(&self) -> bool {
        !self.is_live
            && self.launching == 0
            && self.last_use.as_ref().is_none_or(Fence::is_complete)
    }
}

impl Block {
    pub fn new(device: &'static Device, size: usize) -> Result<Arc<Self>> {
        let (pool, memory) = (device.pools.device, &device.graph_memory);
        ensure(size <= pool.size, Error::OutOfMemory)?;
        memory.forget_orphans();
        let whole = size.next_multiple_of(pool.granule);
        let addresses = Arc::new(Reservation::new(whole, pool.granule, Address::NULL)?);
        let (awaits_free_node, state) = Default::default();
        let block = Arc::new(Self { device, size, addresses, awaits_free_node, state });
        block.grant(Grant::full(device))?;
        let backing = Backing::Planned(Arc::downgrade(&block));
        Allocation::new(block.address(), size, Kind::Device, device, backing).publish()?;
        memory.blocks.lock().push(block.clone());
        Ok(block)
    }

    /// The block that starts at `address`.
    pub(super) fn at(address: Address) -> Option<Arc<Self>> {
        let allocation = find(address).filter(|allocation| allocation.base == address)?;
        if let Backing::Planned(block) = &allocation.backing { block.upgrade() } else { None }
    }

    pub fn address(&self) -> Address {
        self.addresses.start
    }

    pub fn suits(&self, device: &Device, size: usize) -> bool {
        self.device == device && size <= self.size
    }

    pub fn expect_free_node(&self) {
        self.awaits_free_node.store(true, Ordering::Relaxed);
    }

    pub fn claim_for_free_node(address: Address) -> Result<Arc<Self>> {
        let block = Self::at(address).ok_or(Error::InvalidValue)?;
        valid(block.awaits_free_node.swap(false, Ordering::Relaxed)).map(|()| block)
    }

    /// Access only ever widens, as the allocations that share a block each ask for their own.
    pub fn grant(&self, grant: Grant) -> Result {
        grant.check_reaches(self.device)?;
        let mut state = self.state.lock();
        if grant.access > state.grants.of(grant.device) {
            state.mapping.iter().try_for_each(|mapping| grant.apply_to(mapping))?;
            state.grants.set(grant);
        }
        Ok(())
    }

    fn map(&self) -> Result {
        if self.state.lock().mapping.is_some() {
            return Ok(());
        }
        let Reservation { start, size } = *self.addresses;
        let memory =
            with_room(self.device, size, || Physical::new(self.device.pools.device, size))?;
        let mut state = self.state.lock();
        if state.mapping.is_none() {
            let mapping = Mapping::new(self.addresses.clone(), start, size, Arc::new(memory))?;
            state.grants.iter().try_for_each(|grant| grant.apply_to(&mapping))?;
            state.mapping = Some(mapping);
            self.device.graph_memory.reserved.add(size);
        }
        Ok(())
    }

    fn unmap_if_idle(&self) -> bool {
        let mut state = self.state.lock();
        if state.is_idle() && state.mapping.take().is_some() {
            self.device.graph_memory.reserved.subtract(self.addresses.size);
        }
        state.is_idle()
    }

    /// Says whether that changed anything.
    fn set_live(&self, is_live: bool) -> bool {
        let changed = std::mem::replace(&mut self.state.lock().is_live, is_live) != is_live;
        match (changed, is_live) {
            (true, true) => self.device.graph_memory.used.add(self.addresses.size),
            (true, false) => self.device.graph_memory.used.subtract(self.addresses.size),
            (false, _) => {}
        }
        changed
    }

    /// Frees from outside any graph what a launch has left allocated.
    pub(super) fn free_after(&self, last_use: Option<Fence>) -> Result {
        valid(self.state.lock().is_live)?;
        self.state.lock().last_use = last_use;
        valid(self.set_live(false))
    }
}

pub fn map_all(changes: &[Change]) -> Result {
    let mut allocations = changes.iter().filter(|change| matches!(change, Change::Allocate(_)));
    allocations.try_for_each(|change| change.block().map())
}

/// Makes a launch's changes to memory, and has `submit` put its work in `stream`. With
/// `frees_first`, what the previous launch left allocated is no obstacle.
pub fn around<T>(
    changes: &[Change],
    frees_first: bool,
    stream: &Arc<Stream>,
    submit: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if changes.is_empty() {
        return submit();
    }
    let blocks = || changes.iter().map(Change::block);
    blocks().for_each(|block| block.state.lock().launching += 1);
    let launched = (|| {
        for change in changes {
            let state = change.block().state.lock();
            valid(frees_first || !state.is_live || matches!(change, Change::Free(_)))?;
            let last_use = state.last_use.clone();
            drop(state);
            stream.wait_for(last_use)?;
        }
        map_all(changes)?;
        let submitted = submit()?;
        let done = stream.fence()?;
        for change in changes {
            change.block().set_live(matches!(change, Change::Allocate(_)));
            change.block().state.lock().last_use = done.clone();
        }
        Ok(submitted)
    })();
    blocks().for_each(|block| block.state.lock().launching -= 1);
    launched
}

impl GraphMemory {
    /// Gives back the memory that is neither allocated nor in use.
    pub fn trim(&self) {
        self.blocks.lock().iter().for_each(|block| _ = block.unmap_if_idle());
        self.forget_orphans();
    }

    /// Frees what launches have left allocated. The device must be idle.
    pub fn reset(&self) {
        self.blocks.lock().iter().for_each(|block| _ = block.set_live(false));
        self.trim();
    }

    /// Releases the idle blocks that no graph names any longer.
    fn forget_orphans(&self) {
        let is_orphan = |it: &mut Arc<Block>| Arc::strong_count(it) == 1 && it.unmap_if_idle();
        for block in self.blocks.lock().extract_if(.., is_orphan) {
            withdraw(block.address());
        }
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
