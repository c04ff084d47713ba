//! `printf` for code built with `-mprintf-kind=buffered`, whose kernels leave records in a buffer.

use std::slice;

use rustc_hash::FxHashMap;

use super::printf;
use super::printf::Fields;
use crate::device::Device;
use crate::memory::{Staging, StagingPool};
use crate::prelude::*;
use crate::process;

/// A module's constant formats, by the hashes that stand for them in records.
pub type Formats = FxHashMap<u64, Vec<u8>>;

/// A record starts with a word that holds its size above two flags. The lower picks the stream.
const FORMAT_IS_HASHED: u32 = 2;
const SIZE_SHIFT: u32 = 2;

#[repr(C)]
struct Header {
    /// How many bytes of records follow.
    used: u32,
    capacity: u32,
}

pub struct PrintfBuffer {
    memory: Staging,
    capacity: u32,
}

impl PrintfBuffer {
    pub fn new(staging: &'static StagingPool, device: &Device) -> Result<Self> {
        let size =
            device.limit(hipLimitPrintfFifoSize)?.clamp(size_of::<Header>(), i32::MAX as usize);
        let (memory, capacity) = (staging.lend(device, size)?, (size - size_of::<Header>()) as u32);
        // SAFETY: the buffer is ours, host memory, aligned and large enough.
        unsafe { memory.address().pointer::<Header>().write(Header { used: 0, capacity }) };
        Ok(Self { memory, capacity })
    }

    pub fn address(&self) -> Address {
        self.memory.address()
    }

    /// Prints the records of a kernel that has finished.
    pub fn print(self, formats: &Formats) {
        // SAFETY: the kernel is done with the buffer, and we read no further than its capacity.
        let mut records: &[u8] = unsafe {
            let header = self.address().pointer::<Header>();
            slice::from_raw_parts(header.add(1).cast(), (*header).used.min(self.capacity) as usize)
        };
        while let Some(rest) = print_record(records, formats) {
            records = rest;
        }
        process::flush_output();
    }
}

/// Prints the first of `records`, and returns the others.
fn print_record<'a>(records: &'a [u8], formats: &Formats) -> Option<&'a [u8]> {
    let control = u32::from_le_bytes(*records.first_chunk()?);
    let (record, rest) = records.split_at_checked((control >> SIZE_SHIFT) as usize)?;
    let mut fields = Fields(record.get(size_of_val(&control)..)?);
    let format = if control & FORMAT_IS_HASHED != 0 {
        formats.get(&fields.word()?)?
    } else {
        fields.string()?
    };
    printf::print(control.into(), format, fields);
    Some(rest)
}
