//! Finding memory for a block or any other allocation, and waiting for frees when it is short.

use std::time::{Duration, Instant};

use super::lease::Lease;
use super::lender::Pool;
use super::set::Pools;
use super::stock::{Block, Reach, block_size};
use crate::device::Device;
use crate::fault;
use crate::prelude::*;
use crate::stream::Stream;

impl Pools {
    /// A block of `size` bytes, for work that is put in `stream` from now on.
    pub fn lend(&self, pool: &Arc<Pool>, size: usize, stream: &Stream) -> Result<Lease> {
        let most = pool.capacity.min(pool.device.pools.device.size) as u64;
        ensure(size as u64 <= most.saturating_sub(pool.used.current()), Error::OutOfMemory)?;
        let lease = Lease::new(pool.clone(), size, self.block_for(pool, block_size(size), stream)?);
        lease.order_in(stream).map(|()| lease)
    }

    /// In order of preference: a hole that suits, a new slab, any hole, and a wait for frees.
    fn block_for(&self, pool: &Pool, size: usize, stream: &Stream) -> Result<Block> {
        let options = &pool.options.lock().clone();
        let reuse = |reach| pool.stock.lock().reuse(size, stream, options, reach);
        if let Some(block) = reuse(Reach::Suitable) {
            return Ok(block);
        }
        let mut patience = Patience::default();
        while pool.room() < size {
            if let Some(block) = reuse(Reach::Any) {
                return Ok(block);
            }
            let is_settled = pool.trim(0);
            // What is left of a settled pool is held by live blocks, whose total is within the limit.
            if is_settled || pool.room() >= size {
                break;
            }
            let outstanding = pool.stock.lock().spare_bytes();
            ensure(patience.wait(outstanding)?, Error::OutOfMemory)?;
        }
        self.with_room(pool.device, size, || {
            pool.grow(size, stream).or_else(|error| reuse(Reach::Any).ok_or(error))
        })
    }

    /// Has `allocate` take `size` bytes of `device`. If need be, pools first give up their
    /// spare memory, and the host waits for the frees in streams that could make the difference.
    pub fn with_room<T>(
        &self,
        device: &Device,
        size: usize,
        allocate: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let (mut outcome, mut patience) = (allocate(), Patience::default());
        while matches!(outcome, Err(Error::OutOfMemory)) {
            self.retirement.sweep();
            let to_come = self.trim_each(device, |_| Some(0));
            outcome = allocate();
            let may_help = to_come > 0 && to_come + device.free_memory()? >= size;
            if outcome.is_ok() || !may_help || !patience.wait(to_come)? {
                break;
            }
        }
        outcome
    }
}

/// A wait for frees in any stream. A stream may be waiting for this very thread, which AMD's runtime
/// would have told that memory is out, so the wait ends if nothing comes of it.
#[derive(Default)]
struct Patience {
    /// The fewest bytes that have been outstanding, and since when.
    least: Option<(usize, Instant)>,
}

impl Patience {
    const LIMIT: Duration = Duration::from_secs(10);
    const PAUSE: Duration = Duration::from_micros(500);

    /// Pauses, and says whether it is worth looking again.
    fn wait(&mut self, outstanding: usize) -> Result<bool> {
        self.least.take_if(|(least, _)| outstanding < *least);
        let (_, since) = *self.least.get_or_insert((outstanding, Instant::now()));
        std::thread::sleep(Self::PAUSE);
        fault::check().map(|()| since.elapsed() < Self::LIMIT)
    }
}
