//! The fixed facts about a GPU that launches and allocations depend on.

use wavehost_abi::hsa::*;
use wavehost_loader::TargetId;

use crate::error::{Error, Result};
use crate::hsa::{Agent, Attribute, Pool};

/// What rows are padded to, so that pitched memory can be a texture.
pub const PITCH_ALIGNMENT: usize = 256;

pub struct Hardware {
    pub target: TargetId,
    /// Major, minor and stepping.
    pub version: (u8, u8, u8),
    pub uuid: String,
    pub wave_size: u32,
    pub workgroup_size: u32,
    pub lds_size: u32,
    pub compute_units: u32,
    pub simds_per_compute_unit: u32,
    pub waves_per_compute_unit: u32,
    pub cooperative: bool,
}

/// The registers of one SIMD, for waves of one size.
pub struct RegisterFile {
    pub vector_registers: u32,
    /// A wave gets a multiple of this many vector registers.
    pub granule: u32,
    /// None where each wave slot has its own.
    pub scalar_registers: Option<u32>,
}

impl Hardware {
    pub(super) fn query(agent: Agent) -> Result<Self> {
        let isa = agent.isa_name()?;
        let target: TargetId = isa.parse().map_err(|error| {
            log::warn!("{error}");
            Error::InvalidDevice
        })?;
        let lds = agent.pools()?.into_iter().find(|pool| pool.segment == HSA_AMD_SEGMENT_GROUP);
        Ok(Self {
            target,
            version: target.processor.version().ok_or(Error::InvalidDevice)?,
            uuid: agent.text(Attribute::UUID)?,
            wave_size: agent.get(Attribute::WAVE_SIZE)?,
            workgroup_size: agent.get(Attribute::WORKGROUP_SIZE)?,
            lds_size: lds.ok_or(Error::InvalidDevice)?.size as u32,
            compute_units: agent.get(Attribute::COMPUTE_UNITS)?,
            simds_per_compute_unit: agent.get(Attribute::SIMDS_PER_COMPUTE_UNIT)?,
            waves_per_compute_unit: agent.get(Attribute::WAVES_PER_COMPUTE_UNIT)?,
            cooperative: agent.get(Attribute::COOPERATIVE_QUEUES)? != 0,
        })
    }

    fn is_rdna(&self) -> bool {
        self.version.0 >= 10 && !self.is_cdna3_or_later()
    }

    fn is_gfx9(&self) -> bool {
        self.version.0 == 9
    }

    pub fn is_cdna2(&self) -> bool {
        self.version == (9, 0, 10)
    }

    /// gfx942, gfx950, and gfx1250, whose instructions descend from RDNA's.
    pub fn is_cdna3_or_later(&self) -> bool {
        matches!(self.version, (9, 4.., _) | (12, 5.., _))
    }

    /// On RDNA, what HIP calls a multiprocessor is a workgroup processor: a pair of compute units.
    pub fn compute_units_per_multiprocessor(&self) -> u32 {
        if self.is_rdna() { 2 } else { 1 }
    }

    pub fn multiprocessors(&self) -> u32 {
        (self.compute_units / self.compute_units_per_multiprocessor()).max(1)
    }

    /// A bit for each multiprocessor.
    pub fn multiprocessor_mask(&self) -> Vec<u32> {
        bit_mask(self.multiprocessors(), |_| true)
    }

    /// The compute units of the multiprocessors in `mask`.
    pub fn compute_unit_mask(&self, mask: &[u32]) -> Vec<u32> {
        bit_mask(self.compute_units, |unit| {
            let bit = unit / self.compute_units_per_multiprocessor();
            mask.get((bit / u32::BITS) as usize)
                .is_some_and(|word| word >> (bit % u32::BITS) & 1 != 0)
        })
    }

    /// Whether every dispatch must acquire at system scope to see its arguments, and whether memory
    /// is cached unless the driver is told otherwise. Both came with gfx12's scoped caches.
    pub fn has_scoped_caches(&self) -> bool {
        self.version.0 >= 12
    }

    pub fn has_images(&self) -> bool {
        wavehost_image::is_supported(self.version)
    }

    /// Whether a grid synchronises through a hardware barrier that must be set up before it runs.
    pub fn syncs_grids_in_hardware(&self) -> bool {
        self.version.0 < 11 && !self.is_cdna3_or_later()
    }

    /// The most workgroups along y or z. From gfx12 on, those two ids share a register.
    pub fn most_groups_in_y_or_z(&self) -> u32 {
        if self.version.0 >= 12 { 1 << 16 } else { u32::MAX }
    }

    pub fn waves_per_simd(&self) -> u32 {
        let most = if self.is_gfx9() { 8 } else { 16 };
        (self.waves_per_compute_unit / self.simds_per_compute_unit).min(most)
    }

    /// A workgroup gets a multiple of this many bytes of LDS.
    pub fn lds_granule(&self) -> u32 {
        match self.version {
            (9, 5, _) => 1280,
            (..=10, ..) => 512,
            _ => 1024,
        }
    }

    pub fn register_file(&self, wave_size: u32) -> RegisterFile {
        let (registers, granule) = match self.version {
            (12, 0, _) | (11, 0, 0 | 1) | (11, 5, 1) => (1536, 24),
            (11.., ..) | (10, 3, _) => (1024, 16),
            (10, ..) => (1024, 8),
            _ if self.is_cdna2() || self.is_cdna3_or_later() => (512, 8),
            _ => (256, 4),
        };
        let native_waves = (wave_size / self.wave_size).max(1);
        RegisterFile {
            vector_registers: registers / native_waves,
            granule: granule / native_waves,
            scalar_registers: self.is_gfx9().then_some(800),
        }
    }
}

fn bit_mask(bits: u32, is_set: impl Fn(u32) -> bool) -> Vec<u32> {
    let mut words = vec![0; bits.div_ceil(u32::BITS) as usize];
    for bit in (0..bits).filter(|bit| is_set(*bit)) {
        words[(bit / u32::BITS) as usize] |= 1 << (bit % u32::BITS);
    }
    words
}

/// Fine-grained memory is coherent while kernels run; coarse-grained only between them.
pub struct HsaPools {
    pub device: Pool,
    pub device_fine: Option<Pool>,
    pub device_uncached: Option<Pool>,
    pub host_fine: Pool,
    pub host_coarse: Pool,
    /// Host memory that the GPU never caches.
    pub kernarg: Pool,
}

impl HsaPools {
    pub(super) fn find(gpu: Agent, cpu: Agent) -> Result<Self> {
        const COARSE: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
        const FINE: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
        const KERNARG: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
        const UNCACHED: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED;
        let (local, host) = (gpu.pools()?, cpu.pools()?);
        let with = |pools: &[Pool], flags| pools.iter().copied().find(|pool| pool.flags == flags);
        let kernarg = with(&host, FINE | KERNARG).ok_or(Error::InvalidDevice)?;
        let host_fine = with(&host, FINE).unwrap_or(kernarg);
        Ok(Self {
            device: with(&local, COARSE).ok_or(Error::InvalidDevice)?,
            device_fine: with(&local, FINE),
            device_uncached: with(&local, UNCACHED),
            host_fine,
            host_coarse: with(&host, COARSE).unwrap_or(host_fine),
            kernarg,
        })
    }
}
