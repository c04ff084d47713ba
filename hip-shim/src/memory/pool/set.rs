//! The pools of a device, and when they give memory back to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use wavehost_abi::hip::*;

use super::{Options, Pool};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::graph::capture::refuse_since_hip_7;
use crate::handle::{Handle, Table};
use crate::memory::access;
use crate::{fault, retirement};

static POOLS: Table<Pool> = Table::new(b'P');

pub type PoolHandle = Handle<Pool>;

#[derive(Default)]
pub struct PoolSet {
    default: OnceCell<PoolHandle>,
    chosen: Mutex<Option<PoolHandle>>,
    /// Includes destroyed pools, until all their memory has been released.
    all: Mutex<Vec<Arc<Pool>>>,
    /// Whether any pool may hold more than its threshold.
    has_excess: AtomicBool,
}

/// Programs leave the handle types unset, so only an export looks at them.
pub fn create(properties: &hipMemPoolProps) -> Result<PoolHandle> {
    valid(properties.allocType == hipMemAllocationTypePinned)?;
    let device = access::device_at(properties.location).map_err(|_| Error::InvalidValue)?;
    let capacity = if properties.maxSize == 0 { usize::MAX } else { properties.maxSize };
    refuse_since_hip_7()?;
    Pool::create(device, properties.handleTypes, capacity)
}

impl Pool {
    pub(super) fn create(
        device: &'static Device,
        sharing: hipMemAllocationHandleType,
        capacity: usize,
    ) -> Result<PoolHandle> {
        let (handle, used, stock) = Default::default();
        let options = Mutex::new(Options::new(device));
        let pool = Arc::new(Self { device, handle, sharing, capacity, used, options, stock });
        let handle = *pool.handle.get_or_try_init(|| POOLS.insert(pool.clone()))?;
        device.memory_pools.all.lock().push(pool);
        Ok(handle)
    }

    fn is_finished(&self) -> bool {
        self.handle.get().is_some_and(|handle| handle.get().is_err())
            && self.stock.lock().reserved.current() == 0
    }
}

impl PoolHandle {
    pub fn get(self) -> Result<Arc<Pool>> {
        POOLS.get(self).ok_or(Error::InvalidValue)
    }

    /// What has been allocated from the pool stays good until it is freed.
    pub fn destroy(self) -> Result {
        let pool = self.get()?;
        refuse_since_hip_7()?;
        let set = &pool.device.memory_pools;
        valid(set.default.get() != Some(&self))?;
        POOLS.remove(self).ok_or(Error::InvalidValue)?;
        set.chosen.lock().take_if(|chosen| *chosen == self);
        pool.options.lock().threshold = 0;
        set.trim_each(|other| std::ptr::eq(other, &*pool).then_some(0));
        Ok(())
    }
}

impl Device {
    pub fn default_pool(&'static self) -> Result<PoolHandle> {
        let create = || Pool::create(self, hipMemHandleTypeNone, usize::MAX);
        self.memory_pools.default.get_or_try_init(create).copied()
    }

    pub fn current_pool(&'static self) -> Result<PoolHandle> {
        let chosen = *self.memory_pools.chosen.lock();
        chosen.map_or_else(|| self.default_pool(), Ok)
    }

    pub fn choose_pool(&self, handle: PoolHandle) -> Result {
        let pool = handle.get()?;
        refuse_since_hip_7().and(ensure(pool.device == self, Error::InvalidDevice))?;
        *self.memory_pools.chosen.lock() = Some(handle);
        Ok(())
    }
}

impl PoolSet {
    pub(super) fn note_excess(&self) {
        self.has_excess.store(true, Ordering::Release);
    }

    /// Trims each pool to its threshold. The host has just waited for the device.
    pub fn release_excess(&self) {
        if self.has_excess.load(Ordering::Acquire) && self.has_excess.swap(false, Ordering::AcqRel)
        {
            self.trim_each(|pool| Some(pool.options.lock().threshold));
        }
    }

    /// Trims the pools that are given a size. Says how many bytes are spare in those of them that
    /// still have frees to come.
    fn trim_each(&self, bytes_to_keep: impl Fn(&Pool) -> Option<u64>) -> usize {
        let mut unsettled = 0;
        self.all.lock().retain(|pool| {
            if bytes_to_keep(pool).is_some_and(|bytes| !pool.trim(bytes)) {
                unsettled += pool.stock.lock().spare_bytes();
                self.note_excess();
            }
            !pool.is_finished()
        });
        unsettled
    }

    /// The device must be idle, and its allocations freed.
    pub fn reset(&self) {
        self.chosen.lock().take();
        self.trim_each(|_| Some(0));
        self.default.get().and_then(|handle| handle.get().ok()).inspect(|pool| pool.reset());
    }
}

/// Has `allocate` take `size` bytes of `device`. If need be, pools first give up their
/// spare memory, and the host waits for the frees in streams that could make the difference.
pub fn with_room<T>(device: &Device, size: usize, allocate: impl Fn() -> Result<T>) -> Result<T> {
    let (mut outcome, mut patience) = (allocate(), Patience::default());
    while matches!(outcome, Err(Error::OutOfMemory)) {
        retirement::sweep();
        let to_come = device.memory_pools.trim_each(|_| Some(0));
        outcome = allocate();
        let may_help = to_come > 0 && to_come + device.free_memory()? >= size;
        if outcome.is_ok() || !may_help || !patience.wait(to_come)? {
            break;
        }
    }
    outcome
}

/// A wait for frees in any stream. A stream may be waiting for this very thread, which AMD's runtime
/// would have told that memory is out, so the wait ends if nothing comes of it.
#[derive(Default)]
pub(super) struct Patience {
    /// The fewest bytes that have been outstanding, and since when.
    least: Option<(usize, Instant)>,
}

impl Patience {
    const LIMIT: Duration = Duration::from_secs(10);
    const PAUSE: Duration = Duration::from_micros(500);

    /// Pauses, and says whether it is worth looking again.
    pub(super) fn wait(&mut self, outstanding: usize) -> Result<bool> {
        self.least.take_if(|(least, _)| outstanding < *least);
        let (_, since) = *self.least.get_or_insert((outstanding, Instant::now()));
        std::thread::sleep(Self::PAUSE);
        fault::check().map(|()| since.elapsed() < Self::LIMIT)
    }
}
