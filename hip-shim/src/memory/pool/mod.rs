//! Stream-ordered allocation.
//!
//! An allocation is made at once, so only freeing has an order. A pool takes slabs from HSA and cuts
//! blocks from them. It keeps each freed block with the point in its stream at which it was freed,
//! and lends the bytes again to work that follows that point.
//!
//! A pool's lock is a leaf: a block can come back while its stream is locked.

mod file;
mod heap;
mod lease;
mod options;
mod set;
mod stock;

use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use wavehost_abi::hip::{hipMemAllocationHandleType, hipMemHandleTypeNone};

pub use file::import;
pub use lease::{Lease, free};
use options::Options;
use set::Patience;
pub use set::{PoolHandle, PoolSet, create, with_room};
use stock::{Block, Reach, Slab, Stock};

use super::access::{Access, Grant};
use super::{Allocation, Backing, Gauge, Kind, all_on};
use crate::device::Device;
use crate::error::{Error, Result, ensure};
use crate::fault;
use crate::ffi::Address;
use crate::graph::capture;
use crate::stream::Stream;
use crate::waiting::Remapping;

/// A slab's room for a buffer to grow into is at most this share of the device's memory.
const MOST_HEADROOM: usize = 32;

pub struct Pool {
    device: &'static Device,
    handle: OnceCell<PoolHandle>,
    /// How the pool may be shared with another process.
    sharing: hipMemAllocationHandleType,
    /// The most bytes that it may hold.
    capacity: usize,
    /// The bytes that the program has asked for and not freed.
    used: Gauge,
    options: Mutex<Options>,
    stock: Mutex<Stock>,
}

impl Pool {
    pub(super) fn device(&self) -> &'static Device {
        self.device
    }

    pub fn allocate(self: &Arc<Self>, size: usize, stream: &Arc<Stream>) -> Result<Address> {
        fault::check()?;
        if size == 0 {
            return Ok(Address::NULL);
        }
        let (device, options) = (self.device, self.options.lock().clone());
        if stream.is_capturing() {
            let grants: Vec<_> = options.grants.iter().collect();
            return capture::add_with(stream, |graph, after| {
                graph.add_allocation(after, device, size, &grants)
            });
        }
        let most = self.capacity.min(device.pools.device.size) as u64;
        ensure(size as u64 <= most.saturating_sub(self.used.current()), Error::OutOfMemory)?;
        let block = self.block_for(stock::block_size(size), stream, &options)?;
        let lease = Lease::new(self.clone(), size, block);
        lease.order_in(stream)?;
        let allocation =
            Allocation::new(lease.address(), size, Kind::Device, device, Backing::Pooled(lease));
        self.open(&allocation).and_then(|()| allocation.publish())
    }

    /// Opens a block to the devices that have access to the pool.
    pub(super) fn open(&self, block: &Allocation) -> Result {
        let grants = self.options.lock().grants.clone();
        grants.iter().try_for_each(|grant| block.open_to(grant.device))
    }

    /// In order of preference: a hole that suits, a new slab, any hole, and a wait for frees.
    fn block_for(&self, size: usize, stream: &Stream, options: &Options) -> Result<Block> {
        let reuse = |reach| self.stock.lock().reuse(size, stream, options, reach);
        if let Some(block) = reuse(Reach::Suitable) {
            return Ok(block);
        }
        let mut patience = Patience::default();
        while self.room() < size {
            if let Some(block) = reuse(Reach::Any) {
                return Ok(block);
            }
            let is_settled = self.trim(0);
            // What is left of a settled pool is held by live blocks, whose total is within the limit.
            if is_settled || self.room() >= size {
                break;
            }
            ensure(patience.wait(self.stock.lock().spare_bytes())?, Error::OutOfMemory)?;
        }
        with_room(self.device, size, || {
            self.grow(size, stream).or_else(|error| reuse(Reach::Any).ok_or(error))
        })
    }

    /// By how many bytes the pool may grow.
    fn room(&self) -> usize {
        self.capacity.saturating_sub(self.stock.lock().reserved.current() as usize)
    }

    /// Cuts a block from a new slab, which replaces idle ones that are too small.
    fn grow(&self, size: usize, stream: &Stream) -> Result<Block> {
        let outgrown = self.stock.lock().take_outgrown(size);
        drop(outgrown);
        // Slabs that are outgrown before they are idle cannot be released. Doubling keeps them few.
        let is_growing = self.stock.lock().is_outgrowing(size, stream);
        let spare_room = self.room().saturating_sub(size);
        let headroom = size.min(spare_room).min(self.device.pools.device.size / MOST_HEADROOM);
        let roomy = is_growing.then(|| Slab::new(self.device, size + headroom).ok()).flatten();
        let slab = roomy.map_or_else(|| Slab::new(self.device, size), Ok)?;
        Ok(self.stock.lock().add(slab, size))
    }

    /// What `hipMemPoolTrimTo` does.
    pub fn trim_to(&self, bytes_to_keep: u64) -> Result {
        let holds_any = || self.stock.lock().reserved.current() > 0;
        let held_any = holds_any();
        self.trim(bytes_to_keep);
        let is_shareable = self.sharing != hipMemHandleTypeNone;
        if held_any && !holds_any() {
            Remapping::EmptiedPool { is_shareable }.wait_on(self.device)
        } else {
            Ok(())
        }
    }

    /// Releases idle slabs until no more than `bytes_to_keep` are spare. Says whether every free
    /// has happened.
    fn trim(&self, bytes_to_keep: u64) -> bool {
        let mut stock = self.stock.lock();
        let (released, is_settled) = (stock.trim(bytes_to_keep), !stock.has_pending());
        drop(stock);
        drop(released);
        is_settled
    }

    pub fn access(&self, device: &Device) -> Access {
        self.options.lock().grants.of(device)
    }

    /// Opens present and future allocations. As with AMD's runtime, a device that may read can
    /// write too, and the pool's own device keeps its access.
    pub fn grant(self: &Arc<Self>, grant: Grant) -> Result {
        if grant.device == self.device {
            return ensure(grant.access != Access::None, Error::InvalidDevice);
        }
        grant.check_reaches(self.device)?;
        self.options.lock().grants.set(grant);
        let is_ours = |it: &&Arc<Allocation>| match &it.backing {
            Backing::Pooled(lease) => Arc::ptr_eq(&lease.pool, self),
            _ => false,
        };
        let allocations = if grant.access == Access::None { vec![] } else { all_on(self.device) };
        allocations.iter().filter(is_ours).try_for_each(|it| it.open_to(grant.device))
    }
}
