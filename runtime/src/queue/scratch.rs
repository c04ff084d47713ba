//! Scratch: the VRAM behind work-items' private memory.
//!
//! A queue starts with none. When a dispatch needs more than the queue has, firmware lets earlier
//! work drain, stalls and signals. We allocate a slot for every wave that the GPU can hold, and the
//! queue keeps that. If it would exceed the budget, the dispatch gets only the slots that it can
//! fill, and firmware hands them back when it ends.

use std::sync::atomic::Ordering;

use wavehost_abi::hsa::*;
use wavehost_kfd::Buffer;
use wavehost_kfd::topology::Properties;
use wavehost_kfd::uapi::AllocFlags;

use super::{Shared, field};
use crate::error::require;
use crate::{Dispatch, Gpu, QueueError};

const STALL_FOR_WAVE64: i64 = 1 << 0;
const STALL_AFTER_SINGLE_USE: i64 = 1 << 9;
const STALL_FOR_WAVE32: i64 = 1 << 10;

/// What gfx9's 13-bit field of 1024-byte granules can say. Later chips are held to the same.
const MOST_BYTES_PER_WAVE: u64 = 8_387_584;
/// The descriptor's size field has 32 bits.
const MOST_BYTES_PER_XCC: u64 = u32::MAX as u64;
const WAVES_FIELD_BITS: u32 = 12;

/// What a queue does about scratch. `packet` is the index of the dispatch that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScratchEvent {
    Allocating {
        packet: u64,
    },
    /// `slots` waves can use it at once.
    Allocated {
        packet: u64,
        size: u64,
        slots: u64,
        is_single_use: bool,
    },
    /// Scratch for a single use is being given back.
    Freeing,
    Freed,
}

pub(super) struct Scratch {
    memory: Buffer,
    geometry: Geometry,
}

/// How scratch is divided among waves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Geometry {
    bytes_per_wave: u64,
    /// The same for every shader engine.
    slots_per_engine: u64,
}

fn granule(chip: &Properties) -> u64 {
    if chip.gfx_version().major >= 11 { 256 } else { 1024 }
}

impl Geometry {
    /// A slot for every wave that can be resident.
    fn full(chip: &Properties, private_size: u32, lanes: u64) -> Self {
        let units_per_engine = chip.compute_units().div_ceil(chip.shader_engines());
        Self {
            bytes_per_wave: (u64::from(private_size) * lanes).next_multiple_of(granule(chip)),
            slots_per_engine: u64::from(units_per_engine * chip.max_slots_scratch_cu),
        }
    }

    fn size(self, chip: &Properties) -> u64 {
        self.bytes_per_wave * self.slots_per_engine * u64::from(chip.shader_engines())
    }

    fn size_per_xcc(self, chip: &Properties) -> u64 {
        self.size(chip) / u64::from(chip.xccs())
    }

    /// The value of the `COMPUTE_TMPRING_SIZE` register.
    fn ring_size(self, chip: &Properties) -> u32 {
        let engines = u64::from(chip.shader_engines() / chip.xccs()).max(1);
        let field_limit = (1 << WAVES_FIELD_BITS) - 1;
        let waves = if chip.gfx_version().major >= 11 {
            self.slots_per_engine.min(field_limit)
        } else {
            let resident = u64::from(chip.compute_units() * chip.max_slots_scratch_cu);
            // Before gfx11 the field counts an XCC's waves, which its engines must share evenly.
            (self.slots_per_engine * engines).min(resident).min(field_limit) / engines * engines
        };
        (waves | (self.bytes_per_wave / granule(chip)) << WAVES_FIELD_BITS) as u32
    }
}

/// The buffer descriptor through which waves address scratch: swizzled, 32-bit, indexed by lane.
fn descriptor(chip: &Properties, address: u64, bytes_per_xcc: u64) -> [u32; 4] {
    let (swizzle, format) = match chip.gfx_version().major {
        ..=9 => (1 << 31, 0x00ea_4fac),
        10 => (1 << 31, 0x2181_4fac),
        _ => (1 << 30, 0x2081_4fac),
    };
    [address as u32, (address >> 32) as u32 | swizzle, bytes_per_xcc as u32, format]
}

impl Gpu {
    /// The bytes of scratch that its queues can address.
    pub fn most_scratch(self) -> u64 {
        (MOST_BYTES_PER_XCC + 1) * u64::from(self.properties().xccs())
    }

    /// The most scratch that each of the GPU's queues keeps between dispatches.
    pub fn scratch_budget(self) -> u64 {
        let chosen = *self.state.scratch_budget.lock();
        chosen.unwrap_or(self.runtime.settings.scratch_budget).min(self.most_scratch())
    }

    /// Takes effect when a queue next needs more scratch.
    pub fn set_scratch_budget(self, bytes: u64) -> crate::Result<()> {
        require(bytes <= self.most_scratch(), "the scratch budget is more than can be addressed")?;
        *self.state.scratch_budget.lock() = Some(bytes);
        Ok(())
    }
}

impl Shared {
    pub(super) fn on_stall(&self, reason: i64) -> Result<(), QueueError> {
        let mut control = self.control.lock();
        if control.hardware.is_none() {
            return Ok(());
        }
        if reason == STALL_AFTER_SINGLE_USE {
            self.announce(ScratchEvent::Freeing);
            self.describe_scratch(None);
            control.scratch = None;
            self.announce(ScratchEvent::Freed);
            self.stalled.set_silently(0);
            // This, and not the signal, is what firmware waits for here.
            self.ring.set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, false);
            return Ok(());
        }
        if reason & (STALL_FOR_WAVE32 | STALL_FOR_WAVE64) == 0 {
            return Err(QueueError::of_stall(reason as u64));
        }
        let lanes = if reason & STALL_FOR_WAVE32 != 0 { 32 } else { 64 };
        let had = control.scratch.take().map_or(0, |scratch| scratch.geometry.bytes_per_wave);
        let (packet, dispatch) =
            self.stalled_dispatch(lanes, had).ok_or(QueueError::Other(reason as u64))?;
        self.announce(ScratchEvent::Allocating { packet });
        let (scratch, is_single_use) = self.allocate_scratch(&dispatch, lanes)?;
        let size = scratch.geometry.size(self.gpu.properties());
        let slots = size / scratch.geometry.bytes_per_wave;
        self.announce(ScratchEvent::Allocated { packet, size, slots, is_single_use });
        self.describe_scratch(Some(&scratch));
        self.ring.set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, is_single_use);
        control.scratch = Some(scratch);
        self.stalled.set_silently(0);
        Ok(())
    }

    fn announce(&self, event: ScratchEvent) {
        self.on_scratch.iter().for_each(|listener| listener(event));
    }

    /// The read index may lag, so this looks ahead for the first dispatch that needs more.
    fn stalled_dispatch(&self, lanes: u64, bytes_per_wave: u64) -> Option<(u64, Dispatch)> {
        let first = self.ring.read_index().load(Ordering::Acquire);
        let indices = first..first + u64::from(self.ring.capacity());
        (indices.map(|index| (index, self.ring.packet(index))))
            .filter(|(_, packet)| packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH)
            .map(|(index, packet)| (index, packet.as_dispatch()))
            .find(|(_, dispatch)| u64::from(dispatch.private_size) * lanes > bytes_per_wave)
    }

    /// Also says whether the scratch must be handed back after the dispatch.
    fn allocate_scratch(
        &self,
        dispatch: &Dispatch,
        lanes: u64,
    ) -> Result<(Scratch, bool), QueueError> {
        let (chip, failed) = (self.gpu.properties(), QueueError::Scratch(dispatch.private_size));
        let full = Geometry::full(chip, dispatch.private_size, lanes);
        if full.bytes_per_wave > MOST_BYTES_PER_WAVE {
            return Err(failed);
        }
        let allocate = |geometry: Geometry| {
            let flags = AllocFlags::VRAM | AllocFlags::WRITABLE | AllocFlags::NO_SUBSTITUTE;
            (geometry.size_per_xcc(chip) <= MOST_BYTES_PER_XCC).then_some(())?;
            let memory = Buffer::allocate(self.gpu.device(), geometry.size(chip), flags).ok()?;
            Some(Scratch { memory, geometry })
        };
        if full.size(chip) <= self.gpu.scratch_budget()
            && let Some(scratch) = allocate(full)
        {
            return Ok((scratch, false));
        }

        // Fewer slots only mean fewer resident waves, as long as every engine can hold a workgroup.
        let sizes = dispatch.workgroup.map(|size| u64::from(size).max(1));
        let waves_per_group = sizes.iter().product::<u64>().div_ceil(lanes);
        let counts =
            dispatch.grid.iter().zip(sizes).map(|(&grid, size)| u64::from(grid).div_ceil(size));
        let groups = counts.fold(1, u64::saturating_mul).div_ceil(chip.shader_engines().into());
        let mut groups_per_engine = groups.min(full.slots_per_engine / waves_per_group).max(1);
        while groups_per_engine > 0 {
            let slots_per_engine = groups_per_engine * waves_per_group;
            if let Some(scratch) = allocate(Geometry { slots_per_engine, ..full }) {
                return Ok((scratch, true));
            }
            self.gpu.pools().for_each(|pool| pool.trim());
            groups_per_engine /= 2;
        }
        Err(failed)
    }

    pub(super) fn describe_scratch(&self, scratch: Option<&Scratch>) {
        let chip = self.gpu.properties();
        let none = (0, Geometry { bytes_per_wave: 0, slots_per_engine: 0 });
        let (address, geometry) = scratch.map_or(none, |it| (it.memory.address().0, it.geometry));
        let per_xcc = geometry.size_per_xcc(chip);
        let store = |field, value| self.ring.u32(field).store(value, Ordering::Relaxed);
        for (index, word) in descriptor(chip, address, per_xcc).into_iter().enumerate() {
            store(field!(scratch_resource_descriptor) + index * size_of::<u32>(), word);
        }
        store(field!(compute_tmpring_size), geometry.ring_size(chip));
        store(field!(scratch_wave64_lane_byte_size), (geometry.bytes_per_wave / 64) as u32);
        self.ring.u64(field!(scratch_backing_memory_location)).store(address, Ordering::Relaxed);
        self.ring.u64(field!(scratch_backing_memory_byte_size)).store(per_xcc, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those that AMD's runtime wrote for 100 private bytes.
    #[test]
    fn ring_sizes_equal_amds() {
        for (version, units, engines, xccs, lanes, waves, granules) in [
            (90010, 104, 8, 1, 64, 3328, 7),
            (90402, 304, 32, 8, 64, 1280, 7),
            (100302, 32, 2, 1, 32, 1024, 4),
            (110000, 96, 6, 1, 32, 512, 13),
        ] {
            let chip = Properties {
                gfx_target_version: version,
                simd_count: units,
                simd_per_cu: 1,
                array_count: engines,
                simd_arrays_per_engine: 1,
                num_xcc: xccs,
                max_slots_scratch_cu: 32,
                ..Default::default()
            };
            assert_eq!(Geometry::full(&chip, 100, lanes).ring_size(&chip), waves | granules << 12);
        }
    }
}
