//! One pool: its slabs, its options and its marks.

use super::options::Options;
use super::stock::{Block, Slab, Stock};
use crate::device::Device;
use crate::memory::access::{Access, Grant, Grants};
use crate::memory::gauge::Gauge;
use crate::prelude::*;
use crate::stream::Stream;

/// A slab's room for a buffer to grow into is at most this share of the device's memory.
const MOST_HEADROOM: usize = 32;

/// A device has a default pool and a current one of each kind. As in AMD's runtime, all of them
/// hold the device's own memory.
#[derive(Clone, Copy, PartialEq)]
pub enum PoolKind {
    Pinned,
    Managed,
}

impl PoolKind {
    pub fn of(allocation_type: hipMemAllocationType) -> Result<Self> {
        match allocation_type {
            hipMemAllocationTypePinned => Ok(Self::Pinned),
            hipMemAllocationTypeManaged if from_hip_7() => Ok(Self::Managed),
            _ => Err(Error::InvalidValue),
        }
    }
}

pub struct Pool {
    pub device: &'static Device,
    pub kind: PoolKind,
    pub handle: PoolHandle,
    /// How the pool may be shared with another process.
    pub sharing: hipMemAllocationHandleType,
    /// The most bytes that it may hold.
    pub(super) capacity: usize,
    /// The bytes that the program has asked for and not freed.
    pub(super) used: Gauge,
    /// How many frees there have been that follow every stream.
    pub(super) device_frees: Mutex<u64, rank::DeviceFrees>,
    /// Set when this pool, or another of its device, may hold more than its threshold.
    pub(super) has_excess: &'static AtomicBool,
    pub(super) options: Mutex<Options>,
    pub(super) stock: Mutex<Stock, rank::Stock>,
}

impl Pool {
    pub fn reserved_bytes(&self) -> u64 {
        self.stock.lock().reserved.current()
    }

    /// By how many bytes the pool may grow.
    pub(super) fn room(&self) -> usize {
        self.capacity.saturating_sub(self.reserved_bytes() as usize)
    }

    /// Cuts a block from a new slab, which replaces idle ones that are too small.
    pub(super) fn grow(&self, size: usize, stream: &Stream) -> Result<Block> {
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

    /// Releases idle slabs until no more than `bytes_to_keep` are spare. Says whether every free
    /// has happened.
    pub fn trim(&self, bytes_to_keep: u64) -> bool {
        let mut stock = self.stock.lock();
        let (released, is_settled) = (stock.trim(bytes_to_keep), !stock.has_pending());
        drop(stock);
        drop(released);
        is_settled
    }

    /// As with AMD's runtime, a free releases what earlier ones have left if most of the pool is
    /// spare, so a program that never waits does not keep its peak.
    pub(super) fn shed(&self) {
        let (threshold, may_look) = {
            let options = self.options.lock();
            (options.threshold, options.is_opportunistic)
        };
        let spare = self.stock.lock().spare_bytes() as u64;
        if may_look && spare > threshold.max(self.used.current()) {
            self.trim(threshold);
        }
    }

    pub fn grants(&self) -> Grants {
        self.options.lock().grants.clone()
    }

    /// Covers what is allocated from now on. As with AMD's runtime, a device that may read can write
    /// too, and the pool's own device keeps its access.
    pub fn grant(&self, grant: Grant) -> Result {
        if grant.device == self.device {
            return ensure(grant.access != Access::None, Error::InvalidDevice);
        }
        grant.check_reaches(self.device).map(|()| self.options.lock().grants.set(grant))
    }

    pub fn attribute(&self, attribute: hipMemPoolAttr, out: AnyOut) -> Result {
        if let Some(switch) = self.options.lock().switch(attribute) {
            return out.cast().set(c_int::from(*switch));
        }
        out.cast().set(match attribute {
            hipMemPoolAttrReleaseThreshold => self.options.lock().threshold,
            hipMemPoolAttrReservedMemCurrent => self.reserved_bytes(),
            hipMemPoolAttrReservedMemHigh => self.stock.lock().reserved.highest(),
            hipMemPoolAttrUsedMemCurrent => self.used.current(),
            hipMemPoolAttrUsedMemHigh => self.used.highest(),
            _ => return Err(Error::InvalidValue),
        })
    }

    pub fn set_attribute(&self, attribute: hipMemPoolAttr, value: In<u64>) -> Result {
        if let Some(switch) = self.options.lock().switch(attribute) {
            return value.cast::<c_int>().read().map(|value| *switch = value != 0);
        }
        match attribute {
            hipMemPoolAttrReleaseThreshold => {
                self.options.lock().threshold = value.read()?;
                self.has_excess.store(true, Ordering::Release);
                Ok(())
            }
            hipMemPoolAttrReservedMemHigh => {
                self.stock.lock().reserved.reset_highest(value.read()?)
            }
            hipMemPoolAttrUsedMemHigh => self.used.reset_highest(value.read()?),
            _ => Err(Error::InvalidValue),
        }
    }

    /// Puts back the options and the marks of a new pool.
    pub(super) fn reset(&self) {
        *self.options.lock() = Options::new(self.device);
        _ = self.used.reset_highest(0).and(self.stock.lock().reserved.reset_highest(0));
    }
}
