//! The host's half of device-side `malloc`. The device library manages the heap itself, and asks
//! us for slabs and for large blocks.

use super::host::Services;
use crate::device::Device;
use crate::hsa::{self, Buffer};
use crate::memory::Kind;
use crate::prelude::*;
use crate::process::PAGE_SIZE;

const STATE_SIZE: usize = 128 << 10;
/// The state is all zero but for one word for each size class: how many slabs it can record
/// before it needs a further table. Older libraries keep nothing there.
const SIZE_CLASSES: usize = 16;
const FIRST_SLAB_LIMIT: usize = 4096;
const SLAB_LIMIT_STRIDE: usize = 128;
const SLAB_LIMIT: u32 = 256;
/// `free` finds a block's slab by rounding its address down to this.
const SLAB_SIZE: usize = 2 << 20;

impl Services {
    /// The heap's state on `device`. The first call sets it up.
    pub fn heap(&self, device: &'static Device) -> Result<Address> {
        let set_up = || {
            let mut state = vec![0; STATE_SIZE];
            for slot in state[FIRST_SLAB_LIMIT..].chunks_mut(SLAB_LIMIT_STRIDE).take(SIZE_CLASSES) {
                slot[..size_of::<u32>()].copy_from_slice(&SLAB_LIMIT.to_le_bytes());
            }
            let staging = self.memory.staging.holding(device, &state)?;
            let buffer = Buffer::new(device.pools.device, STATE_SIZE, &[])?;
            let (to, from) = ((buffer.address, device.agent), (staging.address(), device.cpu));
            let upload = |after, done| hsa::start_copy(to, from, STATE_SIZE, after, done);
            self.streams.run(device, |timeline| timeline.use_engine(upload))?;
            self.memory.ledger.borrow(device, Kind::Device, buffer.address, STATE_SIZE)?;
            Ok(buffer)
        };
        self.heaps.of(device).get_or_try_init(set_up).map(|it| it.address)
    }

    pub(super) fn allocate(&self, device: &'static Device, size: usize) -> Result<Address> {
        let alignment = if size == SLAB_SIZE { SLAB_SIZE } else { PAGE_SIZE };
        let pool = device.pools.device;
        let mut buffer = Buffer::new(pool, size.min(pool.size + 1), &[])?;
        if !buffer.address.0.is_multiple_of(alignment) {
            buffer = Buffer::new(pool, size + alignment, &[])?;
        }
        let address = Address(buffer.address.0.next_multiple_of(alignment));
        // The program may copy to and from what its kernels allocate.
        self.memory.ledger.borrow(device, Kind::Device, address, size)?;
        self.blocks.lock().insert(address, buffer);
        Ok(address)
    }

    pub(super) fn free(&self, address: Address) {
        let block = self.blocks.lock().remove(&address);
        match block {
            Some(_) => drop(self.memory.ledger.withdraw(address)),
            None => log::warn!("a kernel freed {address:?}, which its malloc did not return"),
        }
    }
}
