//! Pinned host buffers, kept for reuse, through which data passes to and from the GPUs.

use std::collections::VecDeque;

use crate::device::{Device, gpu_agents};
use crate::hsa::{Buffer, Pool};
use crate::prelude::*;
use crate::queue::Fence;

const SMALLEST: usize = 4 << 10;
/// How many bytes of each size we keep beyond what is in use.
const KEPT_BYTES: usize = 16 << 20;

/// A buffer, with the fence before which a GPU may still read it.
type Spare = (Buffer, Option<Fence>);

/// The spare buffers of one size, oldest first.
type Shelf = Mutex<VecDeque<Spare>, rank::Staging>;

/// Its shelves go by the logarithm of the size.
pub struct StagingPool([Shelf; usize::BITS as usize]);

/// A buffer on loan, which goes back when dropped.
pub struct Staging {
    buffer: Option<Buffer>,
    in_use_until: Option<Fence>,
    shelf: &'static Shelf,
}

impl StagingPool {
    pub(super) const fn new() -> Self {
        Self([const { Mutex::new(VecDeque::new()) }; _])
    }

    pub fn lend(&'static self, device: &Device, size: usize) -> Result<Staging> {
        let size = size.max(SMALLEST).next_power_of_two();
        let shelf = &self.0[size.ilog2() as usize];
        let buffer = take_spare(shelf, size)
            .map_or_else(|| shared_buffer(device.pools.host_fine, size), Ok)?;
        Ok(Staging { buffer: Some(buffer), in_use_until: None, shelf })
    }

    pub fn holding(&'static self, device: &Device, bytes: &[u8]) -> Result<Staging> {
        let staging = self.lend(device, bytes.len())?;
        // SAFETY: the buffer is ours, host memory and large enough.
        unsafe { staging.address().pointer::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(staging)
    }
}

impl Staging {
    pub fn address(&self) -> Address {
        self.buffer.as_ref().map_or(Address::NULL, |it| it.address)
    }

    pub fn release_after(mut self, fence: Option<Fence>) {
        self.in_use_until = fence;
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.shelf
            .lock()
            .extend(self.buffer.take().map(|buffer| (buffer, self.in_use_until.take())));
    }
}

fn take_spare(shelf: &Shelf, size: usize) -> Option<Buffer> {
    let is_free = |(_, fence): &mut Spare| fence.as_ref().is_none_or(Fence::is_complete);
    let mut spares = shelf.lock();
    while spares.len() > (KEPT_BYTES / size).max(1) && spares.pop_front_if(is_free).is_some() {}
    let found = spares.pop_front_if(is_free);
    if found.is_none() && !spares.is_empty() {
        // One stalled stream must not keep the buffers behind its own out of use.
        spares.rotate_left(1);
    }
    found.map(|(buffer, _)| buffer)
}

/// Host memory that every device can use.
pub fn shared_buffer(pool: Pool, size: usize) -> Result<Buffer> {
    // No machine has this much, and rounding it up would overflow.
    ensure(size <= isize::MAX as usize, Error::OutOfMemory)?;
    Buffer::new(pool, size, &gpu_agents()?)
}
