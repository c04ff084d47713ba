//! What the program can set on a device: its flags, its limits and its preferences.

use super::gpu::{Device, Options};
use super::visible::started_devices;
use crate::hsa::{Attribute, Waiting};
use crate::prelude::*;

const STACK_GRANULE: usize = 16;

impl Device {
    /// Puts back all of them, and ends the device's access to its peers.
    pub fn reset_options(&self) {
        *self.options.lock() = Options::default();
        self.spins.store(false, Ordering::Relaxed);
        for owner in started_devices() {
            owner.options.lock().peers.retain(|peer| *peer != self);
        }
    }

    pub fn flags(&self) -> c_uint {
        self.options.lock().flags
    }

    pub fn set_flags(&self, flags: c_uint) -> Result {
        let schedule = flags & hipDeviceScheduleMask;
        valid(flags & !(hipDeviceScheduleMask | hipDeviceMapHost | hipDeviceLmemResizeToMax) == 0)?;
        valid(schedule.count_ones() <= 1)?;
        self.options.lock().flags = flags;
        let spins = matches!(schedule, hipDeviceScheduleSpin | hipDeviceScheduleYield);
        self.spins.store(spins, Ordering::Relaxed);
        Ok(())
    }

    /// `hipSetDeviceFlags` forgets the flags that are always in effect.
    pub fn set_schedule(&self, flags: c_uint) -> Result {
        self.set_flags(flags)?;
        self.options.lock().flags &= hipDeviceScheduleMask;
        Ok(())
    }

    pub fn cache_preference(&self) -> hipFuncCache_t {
        self.options.lock().cache_preference
    }

    pub fn set_cache_preference(&self, preference: hipFuncCache_t) {
        self.options.lock().cache_preference = preference;
    }

    pub fn limit(&self, limit: hipLimit_t) -> Result<usize> {
        match known(limit)? {
            hipExtLimitScratchMin => Ok(0),
            hipExtLimitScratchMax => Ok(self.agent.get(Attribute::MOST_SCRATCH)? as usize),
            hipExtLimitScratchCurrent => Ok(self.agent.get(Attribute::SCRATCH_LIMIT)? as usize),
            _ => self.options.lock().limit(limit).copied(),
        }
    }

    pub fn set_limit(&self, limit: hipLimit_t, value: usize) -> Result {
        let kept = match known(limit)? {
            hipExtLimitScratchCurrent => {
                return self.agent.set_scratch_limit(value).map_err(|_| Error::InvalidValue);
            }
            hipLimitStackSize => {
                valid(value <= self.largest_stack()).map(|()| value.next_multiple_of(STACK_GRANULE))
            }
            _ => valid(value < self.pools.device.size).map(|()| value),
        };
        let mut options = self.options.lock();
        let place = options.limit(limit)?;
        kept.map(|kept| *place = kept)
    }

    /// A lane's share of the most scratch that a wave can have, less some for the compiler.
    fn largest_stack(&self) -> usize {
        let (size_bits, lanes) = match self.hardware.version.0 {
            ..=9 => (15, 64),
            10 | 11 => (15, 32),
            12.. => (18, 32),
        };
        ((1 << size_bits) - 1) * 256 / lanes - 64
    }
}

/// How a thread waits for the GPUs. It sleeps unless the program has told some device otherwise.
pub fn way_of_waiting() -> Waiting {
    let spins = started_devices().iter().any(|device| device.spins.load(Ordering::Relaxed));
    if spins { Waiting::Spinning } else { Waiting::Asleep }
}

/// A number past the release's last limit is invalid, and any other at worst unsupported.
fn known(limit: hipLimit_t) -> Result<hipLimit_t> {
    let last = if before_hip_7() { hipLimitMallocHeapSize } else { hipExtLimitScratchCurrent };
    valid(limit.cast_signed() <= last.cast_signed()).map(|()| limit)
}

impl Options {
    fn limit(&mut self, limit: hipLimit_t) -> Result<&mut usize> {
        match limit {
            hipLimitStackSize => Ok(&mut self.stack_size),
            hipLimitPrintfFifoSize => Ok(&mut self.printf_buffer_size),
            hipLimitMallocHeapSize => Ok(&mut self.heap_size),
            _ => Err(Error::UnsupportedLimit),
        }
    }
}

/// No AMD GPU trades cache for LDS, so a valid preference changes nothing.
pub fn check_cache_preference(preference: hipFuncCache_t) -> Result {
    valid(preference <= hipFuncCachePreferEqual)
}

/// LDS banks are always four bytes wide, so a valid choice changes nothing.
pub fn check_bank_size(size: hipSharedMemConfig) -> Result {
    valid(size <= hipSharedMemBankSizeEightByte)
}
