//! The kernel descriptor, as the hardware reads it.

use std::ops::Range;

use crate::{Family, Target};

const WAVE32_PROPERTY: u32 = 10;

/// The number of lanes in a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    #[inline]
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }

    /// The mask with one bit for each lane.
    #[inline]
    pub const fn all_lanes(self) -> u64 {
        u64::MAX >> (64 - self.lanes())
    }
}

/// Where a kernel's code is and how its waves are set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    target: Target,
    entry: u64,
    rsrc1: u32,
    rsrc2: u32,
    rsrc3: u32,
    properties: u16,
    kernarg_preload: u16,
    has_descriptor: bool,
}

impl Kernel {
    pub const DESCRIPTOR_SIZE: usize = 64;
    /// The most user registers that any family has.
    pub const MAX_USER_DATA: usize = 32;

    /// Reads the descriptor that a dispatch packet names by `address`.
    pub fn new(target: Target, address: u64, descriptor: &[u8; Self::DESCRIPTOR_SIZE]) -> Self {
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| descriptor[at + i]));
        Self {
            target,
            entry: address.wrapping_add(u64::from(word(16)) | u64::from(word(20)) << 32),
            rsrc3: word(44),
            rsrc1: word(48),
            rsrc2: word(52),
            properties: word(56) as u16,
            kernarg_preload: (word(56) >> 16) as u16,
            has_descriptor: true,
        }
    }

    /// One that PM4 commands start from the compute registers. It is given their user data as it is.
    pub fn from_registers(target: Target, entry: u64, rsrc: [u32; 3], size: WaveSize) -> Self {
        let [rsrc1, rsrc2, rsrc3] = rsrc;
        let properties = u16::from(size == WaveSize::Wave32) << WAVE32_PROPERTY;
        Self {
            target,
            entry,
            rsrc1,
            rsrc2,
            rsrc3,
            properties,
            kernarg_preload: 0,
            has_descriptor: false,
        }
    }

    pub(crate) fn has_descriptor(&self) -> bool {
        self.has_descriptor
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// The address of the first instruction.
    pub fn entry(&self) -> u64 {
        self.entry
    }

    pub fn wave_size(&self) -> WaveSize {
        match self.target.family() {
            Family::Cdna5 => WaveSize::Wave32,
            family if family >= Family::Rdna2 && self.has_property(WAVE32_PROPERTY) => {
                WaveSize::Wave32
            }
            _ => WaveSize::Wave64,
        }
    }

    /// Whether each wave is given a slot of the queue's scratch memory.
    pub fn uses_scratch(&self) -> bool {
        self.rsrc2 & 1 != 0
    }

    /// The vector registers that a wave takes from its SIMD.
    pub fn allocated_registers(&self) -> u32 {
        let granule = match (self.target.family(), self.wave_size()) {
            (Family::Cdna5, _) => 16,
            (family, _) if family.has_unified_registers() => 8,
            (_, WaveSize::Wave32) => 8,
            (_, WaveSize::Wave64) => 4,
        };
        ((self.rsrc1 & 0x3f) + 1) * granule
    }

    /// The vector registers of a wave, accumulation registers included. gfx908 gives it as many of
    /// those again, from a file of their own.
    pub fn vector_registers(&self) -> u32 {
        self.allocated_registers() << u32::from(self.target.family() == Family::Cdna1)
    }

    /// Where `a0` is among the vector registers, on CDNA.
    pub(crate) fn first_accumulator(&self) -> u16 {
        match self.target.family() {
            Family::Cdna1 => self.allocated_registers() as u16,
            _ => ((self.rsrc3 as u16 & 0x3f) + 1) * 4,
        }
    }

    pub(crate) fn rsrc1(&self) -> u32 {
        self.rsrc1
    }

    pub(crate) fn has_property(&self, bit: u32) -> bool {
        self.properties >> bit & 1 != 0
    }

    /// How many scalar registers come before those that the workgroup dispatcher fills.
    pub fn user_registers(&self) -> usize {
        let mask = if self.target.family() == Family::Cdna5 { 0x3f } else { 0x1f };
        (self.rsrc2 >> 1 & mask) as usize
    }

    /// The words of the kernel's arguments that are passed in registers too.
    pub(crate) fn preloaded_arguments(&self) -> Range<u16> {
        let (count, first) = (self.kernarg_preload & 0x7f, self.kernarg_preload >> 7);
        first..first + count
    }

    pub(crate) fn wants_workgroup_id(&self, dimension: u8) -> bool {
        self.rsrc2 >> (7 + dimension) & 1 != 0
    }

    pub(crate) fn wants_workgroup_info(&self) -> bool {
        self.rsrc2 >> 10 & 1 != 0
    }

    /// How many dimensions of its place in the workgroup a work-item is told.
    pub(crate) fn work_item_dimensions(&self) -> u8 {
        (self.rsrc2 >> 11 & 3).min(2) as u8 + 1
    }
}
