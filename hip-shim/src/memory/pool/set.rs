//! The pools of each device, and when they give memory back to it.

use once_cell::sync::OnceCell;

use super::lender::{Pool, PoolKind};
use super::options::Options;
use crate::device::{Device, PerDevice};
use crate::memory::retirement::Retirement;
use crate::prelude::*;

pub struct Pools {
    pub table: Table<PoolHandle, Pool>,
    /// What is kept there may be holding a pool's slabs, or the device's memory.
    pub retirement: Retirement,
    sets: PerDevice<Set>,
}

#[derive(Default)]
struct Choice {
    default: OnceCell<PoolHandle>,
    chosen: Mutex<Option<PoolHandle>>,
}

#[derive(Default)]
struct Set {
    /// For each kind.
    choices: [Choice; 2],
    /// Includes destroyed pools, until all their memory has been released.
    all: Mutex<Vec<Arc<Pool>>, rank::PoolSet>,
    has_excess: AtomicBool,
}

impl Pools {
    pub const fn new() -> Self {
        Self { table: Table::new(), retirement: Retirement::new(), sets: PerDevice::new() }
    }

    pub fn create(
        &'static self,
        device: &'static Device,
        kind: PoolKind,
        sharing: hipMemAllocationHandleType,
        capacity: usize,
    ) -> Result<Arc<Pool>> {
        let Set { all, has_excess, .. } = self.sets.of(device);
        let (options, (used, device_frees, stock)) =
            (Mutex::new(Options::new(device)), Default::default());
        let pool = self.table.insert_with(|handle| {
            Arc::new(Pool {
                device,
                kind,
                handle,
                sharing,
                capacity,
                used,
                device_frees,
                has_excess,
                options,
                stock,
            })
        })?;
        all.lock().push(pool.clone());
        Ok(pool)
    }

    /// What has been allocated from the pool stays good until it is freed.
    pub fn destroy(&self, pool: &Pool) -> Result {
        valid(self.choice(pool.device, pool.kind).default.get() != Some(&pool.handle))?;
        self.table.remove(pool.handle).ok_or(Error::InvalidValue)?;
        for choice in &self.sets.of(pool.device).choices {
            choice.chosen.lock().take_if(|chosen| *chosen == pool.handle);
        }
        pool.options.lock().threshold = 0;
        self.trim_each(pool.device, |other| (other.handle == pool.handle).then_some(0));
        Ok(())
    }

    pub fn default(&'static self, device: &'static Device, kind: PoolKind) -> Result<PoolHandle> {
        let create = || Ok(self.create(device, kind, hipMemHandleTypeNone, usize::MAX)?.handle);
        self.choice(device, kind).default.get_or_try_init(create).copied()
    }

    pub fn current(&'static self, device: &'static Device, kind: PoolKind) -> Result<PoolHandle> {
        let chosen = *self.choice(device, kind).chosen.lock();
        chosen.map_or_else(|| self.default(device, kind), Ok)
    }

    pub fn choose(&self, device: &Device, kind: PoolKind, pool: &Pool) -> Result {
        ensure(pool.device == device, Error::InvalidDevice)?;
        *self.choice(device, kind).chosen.lock() = Some(pool.handle);
        Ok(())
    }

    fn choice(&self, device: &Device, kind: PoolKind) -> &Choice {
        &self.sets.of(device).choices[kind as usize]
    }

    /// Trims each pool to its threshold. The host has just waited for the device.
    pub fn release_excess(&self, device: &Device) {
        let has_excess = &self.sets.of(device).has_excess;
        if has_excess.load(Ordering::Acquire) && has_excess.swap(false, Ordering::AcqRel) {
            self.trim_each(device, |pool| Some(pool.options.lock().threshold));
        }
    }

    /// Trims the pools that are given a size. Says how many bytes are spare in those of them that
    /// still have frees to come.
    pub(super) fn trim_each(
        &self,
        device: &Device,
        bytes_to_keep: impl Fn(&Pool) -> Option<u64>,
    ) -> usize {
        let mut unsettled = 0;
        self.sets.of(device).all.lock().retain(|pool| {
            if bytes_to_keep(pool).is_some_and(|bytes| !pool.trim(bytes)) {
                unsettled += pool.stock.lock().spare_bytes();
                pool.has_excess.store(true, Ordering::Release);
            }
            self.table.get(pool.handle).is_some() || pool.reserved_bytes() > 0
        });
        unsettled
    }

    /// The device must be idle, and its allocations freed.
    pub fn reset(&self, device: &Device) {
        self.trim_each(device, |_| Some(0));
        for Choice { default, chosen } in &self.sets.of(device).choices {
            chosen.lock().take();
            default.get().and_then(|handle| self.table.get(*handle)).inspect(|pool| pool.reset());
        }
    }
}
