//! The memory of an AQL queue: its packets and its `amd_queue_t`.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use wavehost_abi::hsa::*;
use wavehost_kfd::GpuAddress;

use crate::chip::Chip;
use crate::{Error, Packet, Result, SignalRef};

/// The offset of a field of the queue's descriptor.
macro_rules! field {
    ($($path:ident).+) => { std::mem::offset_of!(wavehost_abi::hsa::amd_queue_t, $($path).+) };
}
pub(super) use field;

const WRITE_INDEX: usize = field!(write_dispatch_id);
const READ_INDEX: usize = field!(read_dispatch_id);

/// A ring of packets with its indices. A [`Queue`](crate::Queue) has a GPU consume one; on its own,
/// it is a queue that the host consumes.
pub struct Ring {
    pub(crate) memory: wavehost_kfd::Ring,
    capacity: u32,
}

impl Ring {
    /// A ring for a [`Gpu`](crate::Gpu). `capacity` is a power of two. `kind` and `features` are only
    /// recorded.
    pub fn new(
        gpu: impl Into<&'static Chip>,
        capacity: u32,
        kind: hsa_queue_type32_t,
        features: u32,
        doorbell: SignalRef,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (gpu, size) = (gpu.into(), u64::from(capacity) * Packet::SIZE as u64);
        let ring = Self { memory: gpu.ring(size, WRITE_INDEX, READ_INDEX)?, capacity };
        (0..capacity).for_each(|index| ring.erase(index.into()));

        let (chip, apertures) = (&gpu.properties, &gpu.apertures);
        for (field, value) in [
            (field!(hsa_queue.type_), kind),
            (field!(hsa_queue.features), features),
            (field!(hsa_queue.size), capacity),
            (field!(group_segment_aperture_base_hi), (apertures.lds_base >> 32) as u32),
            (field!(private_segment_aperture_base_hi), (apertures.scratch_base >> 32) as u32),
            (field!(max_cu_id), chip.compute_units() - 1),
            (field!(max_wave_id), chip.max_waves_per_simd * chip.simd_per_cu - 1),
            (field!(read_dispatch_id_field_base_byte_offset), READ_INDEX as u32),
            (field!(queue_properties), AMD_QUEUE_PROPERTIES_IS_PTR64),
        ] {
            ring.u32(field).store(value, Ordering::Relaxed);
        }
        for (field, value) in [
            (field!(hsa_queue.base_address), ring.memory.packets.address().0),
            (field!(hsa_queue.doorbell_signal), doorbell.handle()),
            (field!(hsa_queue.id), NEXT_ID.fetch_add(1, Ordering::Relaxed)),
        ] {
            ring.u64(field).store(value, Ordering::Relaxed);
        }
        Ok(ring)
    }

    /// The address of the `amd_queue_t`, which starts with the `hsa_queue_t` that C programs see.
    pub fn descriptor(&self) -> GpuAddress {
        self.memory.control.address()
    }

    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    /// How many packets producers have claimed.
    pub fn write_index(&self) -> &AtomicU64 {
        self.u64(WRITE_INDEX)
    }

    /// How many the consumer has taken. Firmware may update it late.
    pub fn read_index(&self) -> &AtomicU64 {
        self.u64(READ_INDEX)
    }

    /// Claims `count` consecutive slots and returns the first's index.
    pub(crate) fn claim(&self, count: usize) -> Result<u64> {
        let advance = |index: u64| {
            let limit = self.read_index().load(Ordering::Acquire) + u64::from(self.capacity);
            Some(index + count as u64).filter(|&end| end <= limit)
        };
        let claimed = self.write_index().fetch_update(Ordering::AcqRel, Ordering::Acquire, advance);
        claimed.map_err(|_| Error::Busy)
    }

    /// Firmware may run a packet as soon as its header is valid, so the header goes last.
    pub(crate) fn publish(&self, index: u64, packet: &Packet) {
        for (word, &value) in packet.0.iter().enumerate().skip(1) {
            self.word(index, word).store(value, Ordering::Relaxed);
        }
        self.word(index, 0).store(packet.0[0], Ordering::Release);
    }

    pub fn packet(&self, index: u64) -> Packet {
        Packet(std::array::from_fn(|word| self.word(index, word).load(Ordering::Acquire)))
    }

    /// Marks a slot as empty, as a consumer does before it moves the read index past it.
    pub fn erase(&self, index: u64) {
        self.word(index, 0).store(Packet::INVALID.0[0], Ordering::Release);
    }

    fn word(&self, index: u64, word: usize) -> &AtomicU64 {
        let slot = (index % u64::from(self.capacity)) as usize;
        self.memory.packets.u64_at(slot * Packet::SIZE + word * size_of::<u64>())
    }

    pub(super) fn u32(&self, field: usize) -> &AtomicU32 {
        self.memory.control.u32_at(field)
    }

    pub(super) fn u64(&self, field: usize) -> &AtomicU64 {
        self.memory.control.u64_at(field)
    }

    pub(super) fn set_property(&self, property: amd_queue_properties_t, on: bool) {
        let properties = self.u32(field!(queue_properties));
        match on {
            true => properties.fetch_or(property, Ordering::Release),
            false => properties.fetch_and(!property, Ordering::Release),
        };
    }
}
