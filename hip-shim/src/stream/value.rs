//! Commands that write a word of memory, or wait for one to take a value.

use std::ffi::c_uint;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use wavehost_abi::hip::*;

use super::Work;
use crate::device::Device;
use crate::error::{Error, Result, valid};
use crate::ffi::Address;
use crate::memory;
use crate::transfer::{self, Fill, Pattern};

/// Holds a stream until a word of memory passes a test. The host polls it, so that between looks
/// the wait takes up neither a queue nor a compute unit.
#[derive(Clone)]
pub struct ValueWait {
    address: Address,
    value: Pattern,
    mask: u64,
    comparison: c_uint,
    /// Takes the word, the value and the mask.
    test: fn(u64, u64, u64) -> bool,
}

impl ValueWait {
    pub fn new(address: Address, value: Pattern, comparison: c_uint, mask: u64) -> Result<Self> {
        valid(address.0.is_multiple_of(value.size()))?;
        memory::find_range(address, value.size())?;
        let mask = mask & u64::MAX >> (u64::BITS as usize - 8 * value.size());
        let test: fn(u64, u64, u64) -> bool = match comparison {
            hipStreamWaitValueGte => |word, value, mask| word & mask >= value,
            hipStreamWaitValueEq => |word, value, mask| word & mask == value,
            hipStreamWaitValueAnd => |word, value, mask| word & mask & value != 0,
            hipStreamWaitValueNor => |word, value, mask| !(word | value) & mask != 0,
            _ => return Err(Error::InvalidValue),
        };
        Ok(Self { address, value, mask, comparison, test })
    }

    /// The wait as an entry of a batch, which has no place for the mask.
    pub fn describe(&self) -> hipStreamBatchMemOpParams {
        let operations = [hipStreamMemOpWaitValue32, hipStreamMemOpWaitValue64];
        entry(operations, self.address, self.value, self.comparison)
    }

    pub(super) fn is_over(&self) -> Result<bool> {
        Ok((self.test)(self.load()?, self.value.bits(), self.mask))
    }

    fn load(&self) -> Result<u64> {
        let size = self.value.size();
        let allocation = memory::find_range(self.address, size)?;
        let Some(host) = allocation.host_address(self.address) else {
            return transfer::peek(allocation.device, self.address, size);
        };
        // SAFETY: the word is aligned, and lies in host memory that `allocation` keeps alive.
        Ok(unsafe {
            match size {
                4 => AtomicU32::from_ptr(host.pointer()).load(Ordering::Acquire).into(),
                _ => AtomicU64::from_ptr(host.pointer()).load(Ordering::Acquire),
            }
        })
    }
}

pub fn write_value(device: &'static Device, address: Address, value: Pattern) -> Result<Work> {
    Fill::linear(device, address, value, 1).map(Work::WriteValue)
}

/// One entry of a `hipStreamBatchMemOp` call.
pub fn batch_operation(device: &'static Device, entry: &hipStreamBatchMemOpParams) -> Result<Work> {
    // SAFETY: waits and writes have one layout, in which any bits are valid.
    let (entry, narrow, wide) = unsafe {
        let value = entry.waitValue.__bindgen_anon_1;
        (entry.waitValue, Pattern::from(value.value), Pattern::from(value.value64))
    };
    let address = Address::of(entry.address);
    let wait = |value| ValueWait::new(address, value, entry.flags, u64::MAX).map(Work::WaitValue);
    match entry.operation {
        hipStreamMemOpWaitValue32 => wait(narrow),
        hipStreamMemOpWaitValue64 => wait(wide),
        hipStreamMemOpWriteValue32 => write_value(device, address, narrow),
        hipStreamMemOpWriteValue64 => write_value(device, address, wide),
        _ => Err(Error::InvalidValue),
    }
}

pub fn describe_write(write: &Fill) -> hipStreamBatchMemOpParams {
    let operations = [hipStreamMemOpWriteValue32, hipStreamMemOpWriteValue64];
    entry(operations, Address::of(write.describe().dst), write.pattern(), 0)
}

fn entry(
    [narrow, wide]: [hipStreamBatchMemOpType; 2],
    address: Address,
    value: Pattern,
    flags: c_uint,
) -> hipStreamBatchMemOpParams {
    let mut entry = hipStreamBatchMemOpParams::default();
    entry.waitValue.operation = if value.size() == size_of::<u32>() { narrow } else { wide };
    entry.waitValue.address = address.pointer();
    entry.waitValue.__bindgen_anon_1.value64 = value.bits();
    entry.waitValue.flags = flags;
    entry
}
