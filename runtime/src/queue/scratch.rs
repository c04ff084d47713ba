//! Scratch: the VRAM behind work-items' private memory.
//!
//! A queue starts with none. When a dispatch needs more than the queue has, firmware lets earlier
//! work drain, stalls and signals. We allocate a slot for every wave that the GPU can hold, and the
//! queue keeps that. If it would exceed the budget, the dispatch gets only the slots that it can
//! fill, and firmware hands them back when it ends. They are then kept for any queue's next need.

use std::mem;
use std::sync::atomic::Ordering;

use wavehost_host::sync::Mutex;
use wavehost_kfd::Buffer;
use wavehost_kfd::topology::Properties;
use wavehost_kfd::uapi::AllocFlags;

use super::ring::field;
use crate::chip::Chip;
use crate::{Dispatch, QueueError, Ring};

/// What gfx9's 13-bit field of 1024-byte granules can say. Later chips are held to the same.
const MOST_BYTES_PER_WAVE: u64 = 8_387_584;
/// The descriptor's size field has 32 bits.
const MOST_BYTES_PER_XCC: u64 = u32::MAX as u64;
const WAVES_FIELD_BITS: u32 = 12;
const USUAL_BUDGET: u64 = 140 << 20;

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

/// Blocks that served one dispatch. Linux wipes VRAM that is freed, so they are worth keeping.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Buffer>>);

impl Spares {
    pub fn keep(&self, scratch: Scratch) {
        self.0.lock().push(scratch.memory);
    }

    /// The smallest that has `size` bytes. If none has, they are all outgrown, and go.
    fn take(&self, size: u64) -> Option<Buffer> {
        let mut blocks = self.0.lock();
        let fitting = (0..blocks.len()).filter(|&index| blocks[index].size() >= size);
        let best =
            fitting.min_by_key(|&index| blocks[index].size()).map(|it| blocks.swap_remove(it));
        drop(blocks);
        best.is_none().then(|| self.clear());
        best
    }

    pub fn clear(&self) {
        let _dropped_unlocked = mem::take(&mut *self.0.lock());
    }

    pub fn size(&self) -> u64 {
        self.0.lock().iter().map(Buffer::size).sum()
    }
}

/// A stalled dispatch, and the terms on which it gets scratch.
pub(super) struct Demand {
    pub dispatch: Dispatch,
    pub lanes: u64,
    pub budget: u64,
    /// Whether its workgroups wait for each other, so that all must be resident.
    pub is_cooperative: bool,
}

/// The most of `groups` workgroups that one shader engine may be sent.
fn groups_per_engine(chip: &Properties, groups: u64, lanes_per_group: u64) -> u64 {
    let (units, engines) = (u64::from(chip.compute_units()), u64::from(chip.shader_engines()));
    // Some engines may have a unit more than others, which gets a workgroup in every round.
    let (odd_units, rounds) = (units % engines, groups / units);
    let share = (groups - rounds * odd_units).div_ceil(engines) + rounds * odd_units.min(1);
    // From gfx10 on, an engine is sent 256 lanes or 16 workgroups before the next gets any.
    let batch =
        if chip.gfx_version().major >= 10 { 256u64.div_ceil(lanes_per_group).min(16) } else { 1 };
    share.max(batch)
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

/// The bytes of scratch that a GPU's queues can address.
pub(crate) fn most_scratch(chip: &Properties) -> u64 {
    (MOST_BYTES_PER_XCC + 1) * u64::from(chip.xccs())
}

/// The most scratch that a queue keeps, unless the program chooses. With recent firmware, AMD's
/// runtime lets the queues of an MI300 or later keep 3 GiB for each XCC. It can take that back from an idle queue
/// and we cannot, so we stop at a small part of `vram`.
pub(super) fn default_budget(chip: &Properties, vram: u64) -> u64 {
    match (chip.gfx_version().parts(), chip.fw_version) {
        ((9, 4, _), 177..) | ((9, 5, _), 24..) | ((12, 5, _), _) => {
            (u64::from(chip.xccs()) * (3 << 30)).min(vram / 32).max(USUAL_BUDGET)
        }
        _ => USUAL_BUDGET,
    }
}

impl Scratch {
    pub fn bytes_per_wave(&self) -> u64 {
        self.geometry.bytes_per_wave
    }

    pub fn size(&self, chip: &Properties) -> u64 {
        self.geometry.size(chip)
    }

    /// Also says whether the scratch must be handed back after the dispatch. `make_room` is called
    /// when memory is short.
    pub fn allocate(
        gpu: &Chip,
        spares: &Spares,
        demand: Demand,
        make_room: impl Fn(),
    ) -> Result<(Self, bool), QueueError> {
        let Demand { dispatch, lanes, budget, is_cooperative } = demand;
        let (chip, failed) = (&gpu.properties, QueueError::Scratch(dispatch.private_size));
        let full = Geometry::full(chip, dispatch.private_size, lanes);
        if full.bytes_per_wave > MOST_BYTES_PER_WAVE {
            return Err(failed);
        }
        let fresh = |geometry: Geometry| {
            let flags = AllocFlags::VRAM | AllocFlags::WRITABLE | AllocFlags::NO_SUBSTITUTE;
            let allocate = || Buffer::allocate(&gpu.device, geometry.size(chip), flags);
            allocate().inspect_err(|_| make_room()).or_else(|_| allocate()).ok()
        };
        let fits = |geometry: &Geometry| geometry.size_per_xcc(chip) <= MOST_BYTES_PER_XCC;
        if full.size(chip) <= budget
            && fits(&full)
            && let Some(memory) = fresh(full)
        {
            return Ok((Self { memory, geometry: full }, false));
        }

        // Fewer slots only mean fewer resident waves, as long as every engine can hold a workgroup.
        let sizes = dispatch.workgroup.map(|size| u64::from(size).max(1));
        let lanes_per_group = sizes.iter().product::<u64>();
        let waves_per_group = lanes_per_group.div_ceil(lanes);
        let counts =
            dispatch.grid.iter().zip(sizes).map(|(&grid, size)| u64::from(grid).div_ceil(size));
        let wanted = groups_per_engine(chip, counts.fold(1, u64::saturating_mul), lanes_per_group);
        let wanted = wanted.min(full.slots_per_engine / waves_per_group).max(1);
        let halvings = if is_cooperative { 0 } else { wanted.ilog2() };
        let choices = (0..=halvings)
            .map(|it| Geometry { slots_per_engine: (wanted >> it) * waves_per_group, ..full });
        let found = choices.filter(fits).find_map(|geometry| {
            let memory = spares.take(geometry.size(chip)).or_else(|| fresh(geometry))?;
            Some((Self { memory, geometry }, true))
        });
        found.ok_or(failed)
    }

    /// Tells firmware what scratch the queue has.
    pub fn describe(scratch: Option<&Self>, chip: &Properties, ring: &Ring) {
        let none = (0, Geometry { bytes_per_wave: 0, slots_per_engine: 0 });
        let (address, geometry) = scratch.map_or(none, |it| (it.memory.address().0, it.geometry));
        let per_xcc = geometry.size_per_xcc(chip);
        let store = |field, value| ring.u32(field).store(value, Ordering::Relaxed);
        for (index, word) in descriptor(chip, address, per_xcc).into_iter().enumerate() {
            store(field!(scratch_resource_descriptor) + index * size_of::<u32>(), word);
        }
        store(field!(compute_tmpring_size), geometry.ring_size(chip));
        store(field!(scratch_wave64_lane_byte_size), (geometry.bytes_per_wave / 64) as u32);
        ring.u64(field!(scratch_backing_memory_location)).store(address, Ordering::Relaxed);
        ring.u64(field!(scratch_backing_memory_byte_size)).store(per_xcc, Ordering::Relaxed);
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
