//! The memory that one queue's kernels read their arguments from.

use std::slice;
use std::sync::atomic::fence;

use super::fence::Fence;
use crate::device::Device;
use crate::hsa::Buffer;
use crate::prelude::*;
use crate::settings::settings;

const CHUNKS: usize = 4;
const CHUNK_SIZE: usize = 256 << 10;
/// A cache line on every GPU, so that no kernel's arguments share one with another's.
const LEAST_ALIGNMENT: usize = 128;

/// A ring of chunks. Each is filled in turn, and used again once its kernels have finished.
pub struct KernargRing {
    memory: Buffer,
    in_device_memory: bool,
    chunk: usize,
    used: usize,
    last_readers: [Option<Fence>; CHUNKS],
}

impl KernargRing {
    pub fn new(device: &Device) -> Result<Self> {
        let in_device_memory = settings().device_kernargs && device.has_large_bar();
        let memory = match in_device_memory {
            true => {
                Buffer::new(device.pools.device, CHUNKS * CHUNK_SIZE, &[device.agent, device.cpu])
            }
            false => Buffer::new(device.pools.kernarg, CHUNKS * CHUNK_SIZE, &[device.agent]),
        }?;
        Ok(Self { memory, in_device_memory, chunk: 0, used: 0, last_readers: Default::default() })
    }

    pub fn fits(&self, size: usize, alignment: usize) -> bool {
        self.next_offset(alignment) + size <= CHUNK_SIZE
    }

    /// Leaves the current chunk, whose kernels all precede `done`.
    pub fn next_chunk(&mut self, done: Fence) -> Result {
        self.last_readers[self.chunk] = Some(done);
        let next = (self.chunk + 1) % CHUNKS;
        self.last_readers[next].take().map_or(Ok(()), |readers| readers.wait())?;
        (self.chunk, self.used) = (next, 0);
        Ok(())
    }

    pub fn write(
        &mut self,
        size: usize,
        alignment: usize,
        fill: impl FnOnce(&mut [u8], Address),
    ) -> Result<Address> {
        ensure(self.fits(size, alignment), Error::LaunchOutOfResources)?;
        let offset = self.next_offset(alignment);
        self.used = offset + size;
        let address = self.memory.address + self.chunk * CHUNK_SIZE + offset;
        // SAFETY: the range lies in our buffer, which the host can write, and no kernel is using it.
        let bytes = unsafe { slice::from_raw_parts_mut(address.pointer::<u8>(), size) };
        fill(bytes, address);
        if let Some(last) = bytes.last().filter(|_| self.in_device_memory) {
            // Writes across PCIe are posted. A read cannot overtake them, so it flushes them.
            fence(Ordering::SeqCst);
            // SAFETY: it is a reference.
            unsafe { std::ptr::read_volatile(last) };
        }
        Ok(address)
    }

    fn next_offset(&self, alignment: usize) -> usize {
        self.used.next_multiple_of(alignment.max(LEAST_ALIGNMENT))
    }
}
