//! A block on loan, and its return.

use std::sync::Arc;

use parking_lot::Mutex;

use super::heap::Piece;
use super::stock::{Block, Fences, Pending, Slab};
use super::{Pool, PoolHandle};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::ffi::Address;
use crate::graph::capture;
use crate::memory::{self, Backing, planned};
use crate::stream::{Moment, Stream};

/// Stands for all of a device's streams together. No stream has this id.
const EVERY_STREAM: u64 = 0;

/// The block goes back to its pool when it is freed in a stream, or else when this is dropped.
/// Commands and graphs that still name it keep its slab mapped.
pub struct Lease {
    pub(super) pool: Arc<Pool>,
    slab: Arc<Slab>,
    address: Address,
    /// The bytes that were asked for.
    size: usize,
    block: Mutex<Option<Piece<Fences>>>,
}

impl Lease {
    pub(super) fn new(pool: Arc<Pool>, size: usize, Block { piece, slab }: Block) -> Self {
        pool.used.add(size);
        let address = Address(piece.span.start);
        Self { pool, slab, address, size, block: Mutex::new(Some(piece)) }
    }

    pub(super) fn address(&self) -> Address {
        self.address
    }

    pub fn pool(&self) -> PoolHandle {
        self.pool.handle.get().copied().unwrap_or(PoolHandle::NULL)
    }

    /// The start and size of the slab, which is the allocation that HSA knows.
    pub fn slab(&self) -> (Address, usize) {
        (self.slab.buffer.address(), self.slab.buffer.size())
    }

    pub fn open_to(&self, device: &'static Device) -> Result {
        self.slab.open_to(device)
    }

    /// Has `stream` follow the free after which the block was lent.
    pub(super) fn order_in(&self, stream: &Arc<Stream>) -> Result {
        let earlier = self.block.lock().as_ref().and_then(|block| block.pending.clone());
        let elsewhere = earlier.filter(|it| it.moment.stream != stream.id);
        elsewhere.into_iter().flat_map(|it| it.fence).try_for_each(|it| stream.wait_for(Some(it)))
    }

    /// Frees the block after the work now in any stream of the pool's device.
    pub fn end_after_device(&self) -> Result {
        static FREES: Mutex<u64> = Mutex::new(0);
        // Under one lock, so that a later moment never has earlier fences.
        let mut frees = FREES.lock();
        let streams = self.pool.device.streams.all();
        let fence =
            streams.iter().filter_map(|it| it.fence().transpose()).collect::<Result<_>>()?;
        *frees += 1;
        self.end(Some(Pending { moment: Moment { stream: EVERY_STREAM, frees: *frees }, fence }));
        Ok(())
    }

    fn end(&self, freed: Option<Pending>) {
        let Some(block) = self.block.lock().take() else { return };
        let pool = &self.pool;
        pool.stock.lock().give_back(Piece { pending: freed.or(block.pending), ..block });
        pool.used.subtract(self.size);
        pool.device.memory_pools.note_excess();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end(None);
    }
}

impl Pool {
    /// As with AMD's runtime, a free releases what earlier ones have left if most of the pool is
    /// spare, so a program that never waits does not keep its peak.
    fn shed(&self) {
        let (threshold, may_look) = {
            let options = self.options.lock();
            (options.threshold, options.is_opportunistic)
        };
        let spare = self.stock.lock().spare_bytes() as u64;
        if may_look && spare > threshold.max(self.used.current()) {
            self.trim(threshold);
        }
    }
}

/// Frees `address` after the work now in `stream`. Memory from no pool is freed as `hipFree` would.
pub fn free(address: Address, stream: &Arc<Stream>) -> Result {
    if stream.is_capturing() {
        return capture::add_with(stream, |graph, after| Ok((graph.add_free(after, address)?, ())));
    }
    if let Some(block) = planned::Block::at(address) {
        return block.free_after(stream.turn()?);
    }
    let allocation = memory::find(address).ok_or(Error::InvalidValue)?;
    let Backing::Pooled(lease) = &allocation.backing else { return memory::free(address) };
    // A block that was never used may be freed in a stream that is ahead of its allocation.
    lease.order_in(stream)?;
    let (moment, fence) = stream.mark_free()?;
    memory::withdraw(allocation.base).ok_or(Error::InvalidValue)?;
    lease.pool.shed();
    lease.end(Some(Pending { moment, fence: fence.into_iter().collect() }));
    Ok(())
}
