//! A queue of a copy engine, and the packets that it takes.

use std::sync::atomic::Ordering;

use wavehost_host::sync::Mutex;
use wavehost_kfd::topology::Link;
use wavehost_kfd::{GpuAddress, HardwareQueue, Ring, SdmaEngine};

use crate::chip::Chip;
use crate::signal::Backoff;
use crate::{Error, Result, SignalRef, Surface, Transfer, Wakeup, rank};

const RING_SIZE: u64 = 1 << 20;
const DWORD: u64 = size_of::<u32>() as u64;

/// Packet headers: an operation, a sub-operation in the second byte, and fixed options.
mod header {
    pub const NOP: u32 = 0;
    pub const COPY_LINEAR: u32 = 1;
    pub const COPY_WINDOW: u32 = 1 | 4 << 8;
    pub const FENCE: u32 = 5;
    pub const FENCE_UNCACHED: u32 = FENCE | 3 << 16;
    pub const TRAP: u32 = 6;
    pub const POLL_REGISTER: u32 = 8;
    pub const POLL_MEMORY_UNTIL_EQUAL: u32 = 8 | 3 << 28 | 1 << 31;
    pub const ATOMIC_ADD_64: u32 = 10 | 47 << 25;
    pub const FILL_DWORDS: u32 = 11 | 2 << 30;
    pub const GLOBAL_TIMESTAMP: u32 = 13 | 2 << 8;
    pub const CACHE_CONTROL: u32 = 17 | 1 << 8;
}

/// The largest fill, which must be whole dwords.
const MOST_FILL: u64 = 0x3f_ffe0;
/// An interval of four clocks and the retry count that means for ever.
const POLL_FOREVER: u32 = 4 | 0xfff << 16;
const FLUSH_HOST_PATH: [u32; 6] = [header::POLL_REGISTER, 0, 1 << 31, 0, 0, 0];
/// Bits of the cache-control packet: the scalar cache and L2; then those, the vector cache and L1.
const WRITE_BACK: u32 = 1 << 22 | 1 << 31;
const INVALIDATE: u32 = 1 << 23 | 1 << 24 | 1 << 25 | 1 << 30;

/// Where each kind of packet has the scope of its access, on chips that have scopes. The bits all
/// set mean the whole system.
mod scope {
    /// In the dword of a copy's options: the destination's and the source's.
    pub const COPY: u32 = 3 << 18 | 3 << 26;
    /// In the header of a fill or a timestamp.
    pub const WRITE: u32 = 3 << 24;
    /// In the header, with the bit that says that the address is of host memory.
    pub const FENCE: u32 = WRITE | 1 << 20;
    pub const ATOMIC: u32 = 3 << 20;
    /// Beside the retry count.
    pub const POLL: u32 = 3 << 28;
}

/// How one chip's engines differ from another's.
pub(super) struct Quirks {
    most_copy: u64,
    /// The least that one doorbell may announce, in bytes.
    least_submission: u64,
    /// A poll can end early on these chips, so it is made twice.
    polls: usize,
    flushes_host_path: bool,
    coherence: Coherence,
    has_atomics: bool,
    /// The width of a window copy's pitch field, which ends at the top of its dword.
    pitch_bits: u32,
}

/// How an engine comes to see what kernels and the host see.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Coherence {
    /// It goes round the caches.
    Uncached,
    /// It goes through L2, which packets write back and invalidate.
    Controlled,
    /// Each access has a scope.
    Scoped,
}

impl Quirks {
    /// `None` if the chip has no engine that works.
    pub fn of(chip: &Chip, host_link: Option<&Link>) -> Option<Self> {
        let version = chip.version().parts();
        let wide_counts = version == (9, 0, 10) || version >= (10, 3, 0);
        (version != (10, 1, 3) && chip.properties.num_sdma_engines > 0).then(|| Self {
            most_copy: if wide_counts { 0x3fff_ffe0 } else { 0x3f_ffe0 },
            least_submission: if matches!(version, (9, 0, ..=4 | 12)) { 256 } else { 0 },
            polls: if matches!(version, (9, 0, stepping) if stepping != 10) { 2 } else { 1 },
            flushes_host_path: !matches!(version, (10, 1, _))
                && host_link.is_none_or(|link| link.r#type != Link::XGMI),
            coherence: match version {
                (..=9, ..) => Coherence::Uncached,
                (12, 5.., _) => Coherence::Scoped,
                _ => Coherence::Controlled,
            },
            has_atomics: host_link.is_some_and(Link::has_64_bit_atomics),
            pitch_bits: if version.0 >= 12 { 16 } else { 19 },
        })
    }
}

pub(super) struct SdmaQueue {
    chip: &'static Chip,
    quirks: &'static Quirks,
    hardware: HardwareQueue,
    ring: Ring,
    /// Held for the whole of a submission.
    submitting: Mutex<(), rank::Submitting>,
}

impl SdmaQueue {
    pub fn new(chip: &'static Chip, quirks: &'static Quirks, engine: SdmaEngine) -> Result<Self> {
        // The read index has a cache line of its own, since the engine writes it.
        let ring = chip.ring(RING_SIZE, 0, 64)?;
        let hardware = HardwareQueue::sdma(&chip.device, ring.clone(), engine)?;
        Ok(Self { chip, quirks, hardware, ring, submitting: Mutex::new(()) })
    }

    pub fn submit(
        &self,
        transfer: Transfer,
        after: &[SignalRef],
        done: SignalRef,
        timed: bool,
    ) -> Result<()> {
        let _alone = self.submitting.lock();
        let start = self.ring.control.u64_at(self.ring.write_index).load(Ordering::Relaxed);
        let mut writer = Writer { queue: self, published: start, position: start };
        let [started, ended] = done.sdma_stamp_addresses().map(|at| timed.then_some(at));

        after.iter().try_for_each(|signal| writer.wait_for_zero(signal.value_address()))?;
        writer.stamp(started)?;
        if self.quirks.flushes_host_path {
            writer.push(&[&FLUSH_HOST_PATH])?;
        }
        writer.control_caches(WRITE_BACK | INVALIDATE)?;
        match transfer {
            _ if transfer.is_empty() => {}
            Transfer::Copy { to, from, width, rows, slices } => {
                for slice in 0..u64::from(slices) {
                    let at = |side: Surface| Surface {
                        address: side.address + slice * side.slice,
                        ..side
                    };
                    writer.copy_rows(at(to), at(from), width, rows.into())?;
                }
            }
            Transfer::Fill { to, value, count } => writer.fill(to, value, count * DWORD)?,
        }
        writer.control_caches(WRITE_BACK)?;
        writer.stamp(ended)?;
        writer.complete(done)?;
        writer.finish(start)
    }
}

/// Appends packets to the ring. Positions count bytes and never wrap.
struct Writer<'a> {
    queue: &'a SdmaQueue,
    published: u64,
    position: u64,
}

fn halves(GpuAddress(address): GpuAddress) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

/// The offsets and sizes of the pieces of at most `most` that make up `size`.
fn pieces(size: u64, most: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..size).step_by(most as usize).map(move |offset| (offset, most.min(size - offset)))
}

impl Writer<'_> {
    fn scoped(&self, dword: u32, scope: u32) -> u32 {
        if self.queue.quirks.coherence == Coherence::Scoped { dword | scope } else { dword }
    }

    /// The engine polls 32 bits at a time. The high half goes first, because a signal counts down.
    fn wait_for_zero(&mut self, value: GpuAddress) -> Result<()> {
        let patience = self.scoped(POLL_FOREVER, scope::POLL);
        for half in [value + DWORD, value] {
            for _ in 0..self.queue.quirks.polls {
                self.push_at(header::POLL_MEMORY_UNTIL_EQUAL, half, &[0, u32::MAX, patience])?;
            }
        }
        Ok(())
    }

    fn stamp(&mut self, place: Option<GpuAddress>) -> Result<()> {
        let header = self.scoped(header::GLOBAL_TIMESTAMP, scope::WRITE);
        place.map_or(Ok(()), |place| self.push_at(header, place, &[]))
    }

    fn control_caches(&mut self, actions: u32) -> Result<()> {
        match self.queue.quirks.coherence {
            Coherence::Controlled => self.push(&[&[header::CACHE_CONTROL, 0, actions, 0, 0]]),
            Coherence::Uncached | Coherence::Scoped => Ok(()),
        }
    }

    fn copy_rows(&mut self, to: Surface, from: Surface, width: u64, rows: u64) -> Result<()> {
        /// The most elements in a row of a window, and the most rows, on every chip.
        const WINDOW_SIDE: u64 = 1 << 14;
        const LARGEST_ELEMENT: u64 = 16;
        let pitch_bits = self.queue.quirks.pitch_bits;
        let aligned = (to.address.0 | from.address.0 | to.pitch | from.pitch).is_multiple_of(DWORD);
        let element = (width | to.pitch | from.pitch | LARGEST_ELEMENT).trailing_zeros();
        let fits = |side: Surface| side.pitch >= width && side.pitch >> element <= 1 << pitch_bits;
        if rows == 1 || !aligned || !fits(to) || !fits(from) || width >> element > WINDOW_SIDE {
            return (0..rows).try_for_each(|row| {
                self.copy(to.address + row * to.pitch, from.address + row * from.pitch, width)
            });
        }
        for (first, count) in pieces(rows, WINDOW_SIDE) {
            let side = |side: Surface| {
                let [low, high] = halves(side.address + first * side.pitch);
                [low, high, 0, ((side.pitch >> element) as u32 - 1) << (u32::BITS - pitch_bits), 0]
            };
            let size = ((width >> element) as u32 - 1) | (count as u32 - 1) << 16;
            self.push(&[
                &[header::COPY_WINDOW | element << 29],
                &side(from),
                &side(to),
                &[size, self.scoped(0, scope::COPY)],
            ])?;
        }
        Ok(())
    }

    fn copy(&mut self, to: GpuAddress, from: GpuAddress, size: u64) -> Result<()> {
        pieces(size, self.queue.quirks.most_copy).try_for_each(|(offset, size)| {
            let start = [header::COPY_LINEAR, size as u32 - 1, self.scoped(0, scope::COPY)];
            self.push(&[&start, &halves(from + offset), &halves(to + offset)])
        })
    }

    fn fill(&mut self, to: GpuAddress, value: u32, size: u64) -> Result<()> {
        let header = self.scoped(header::FILL_DWORDS, scope::WRITE);
        pieces(size, MOST_FILL).try_for_each(|(offset, size)| {
            self.push_at(header, to + offset, &[value, (size - DWORD) as u32])
        })
    }

    fn store(&mut self, place: GpuAddress, value: u32) -> Result<()> {
        let header = match self.queue.quirks.coherence {
            Coherence::Uncached => header::FENCE,
            _ => self.scoped(header::FENCE_UNCACHED, scope::FENCE),
        };
        self.push_at(header, place, &[value])
    }

    fn complete(&mut self, done: SignalRef) -> Result<()> {
        let value = done.value_address();
        if self.queue.quirks.has_atomics {
            let header = self.scoped(header::ATOMIC_ADD_64, scope::ATOMIC);
            self.push_at(header, value, &[u32::MAX, u32::MAX, 0, 0, 0])?;
        } else {
            // Without atomics on the link, nothing else may change the signal until the copy ends.
            let (now, then) = (done.get(), done.get().wrapping_sub(1));
            if now >> 32 != then >> 32 {
                self.store(value + DWORD, (then >> 32) as u32)?;
            }
            self.store(value, then as u32)?;
        }
        if done.wakeup() == Wakeup::Interrupt {
            self.store(done.event().mailbox(), done.event().id())?;
            self.push(&[&[header::TRAP, done.event().id()]])?;
        }
        Ok(())
    }

    fn finish(mut self, start: u64) -> Result<()> {
        self.pad_to(start + self.queue.quirks.least_submission)?;
        self.publish();
        Ok(())
    }

    fn pad_to(&mut self, position: u64) -> Result<()> {
        while self.position < position {
            self.push(&[&[header::NOP]])?;
        }
        Ok(())
    }

    /// Most packets have an address after their header.
    fn push_at(&mut self, header: u32, address: GpuAddress, rest: &[u32]) -> Result<()> {
        self.push(&[&[header], &halves(address), rest])
    }

    /// One packet, in parts.
    fn push(&mut self, packet: &[&[u32]]) -> Result<()> {
        let size: u64 = packet.iter().map(|&part| size_of_val(part) as u64).sum();
        // A packet must not wrap.
        if self.position % RING_SIZE + size > RING_SIZE {
            self.pad_to(self.position.next_multiple_of(RING_SIZE))?;
        }
        self.wait_for_room(size)?;
        for &dword in packet.iter().copied().flatten() {
            let place = self.queue.ring.packets.u32_at((self.position % RING_SIZE) as usize);
            place.store(dword, Ordering::Relaxed);
            self.position += DWORD;
        }
        Ok(())
    }

    fn wait_for_room(&mut self, size: u64) -> Result<()> {
        let ring = &self.queue.ring;
        let read = ring.control.u64_at(ring.read_index);
        let mut backoff = None;
        // A completely full ring would look empty to the engine.
        while self.position + size - read.load(Ordering::Acquire) >= RING_SIZE {
            if self.queue.chip.has_faulted() {
                return Err(Error::Faulted);
            }
            self.publish();
            backoff.get_or_insert_with(Backoff::new).pause();
        }
        Ok(())
    }

    fn publish(&mut self) {
        if self.published != self.position {
            let ring = &self.queue.ring;
            ring.control.u64_at(ring.write_index).store(self.position, Ordering::Release);
            self.queue.hardware.doorbell().ring(self.position);
            self.published = self.position;
        }
    }
}
