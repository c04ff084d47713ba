//! `hipDeviceProp_t` in both its layouts, and finding a device by its properties.

use wavehost_loader::Feature;

use super::facts::PciId;
use super::gpu::Device;
use super::hardware::PITCH_ALIGNMENT;
use super::visible::devices;
use crate::prelude::*;

/// What programs are told; the hardware's own limit depends on the launch.
const GRID_SIZE: [c_int; 3] = [c_int::MAX, 1 << 16, 1 << 16];
/// What HIP states for every GPU before release 7.
const REGISTERS_PER_BLOCK: c_int = 1 << 16;
/// The rate of `clock()` that AMD's runtime states, in kHz.
const CLOCK_INSTRUCTION_RATE: c_int = 1_000_000;
/// What AMD's runtime states for every GPU.
const ASYNC_ENGINES: c_int = 8;
const LARGEST_TEXEL: c_int = 16;
const IMAGE_SIDE: c_int = wavehost_image::LARGEST_SIDE as c_int;
const IMAGE_DEPTH: c_int = wavehost_image::LARGEST_DEPTH as c_int;

impl Device {
    pub fn name(&self) -> Result<String> {
        Ok(self.facts()?.name.clone())
    }

    /// The sixteen hexadecimal digits that follow `GPU-` in HSA's name for the device.
    pub fn uuid(&self) -> hipUUID {
        let digits: [_; 17] = c_array(self.hardware.uuid.trim_start_matches("GPU-"));
        hipUUID { bytes: std::array::from_fn(|index| digits[index]) }
    }

    fn pci_id(&self) -> Result<PciId> {
        Ok(self.facts()?.pci_id)
    }

    pub fn pci_name(&self) -> Result<String> {
        let [domain, bus, device, function] = self.pci_id()?;
        Ok(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }

    pub fn properties(&self) -> Result<hipDeviceProp_tR0600> {
        let (facts, hardware) = (self.facts()?, &self.hardware);
        let [domain, bus, device, _] = facts.pci_id.map(|part| part as c_int);
        let (workgroup, lds) = (hardware.workgroup_size as c_int, hardware.lds_size as usize);
        let waves = hardware.waves_per_compute_unit * hardware.compute_units_per_multiprocessor();
        let threads = (waves * hardware.wave_size) as c_int;
        let is_hip_7 = from_hip_7();
        let smallest_counted_block = if is_hip_7 { hardware.wave_size as c_int } else { workgroup };
        let simds = hardware.simds_per_compute_unit * hardware.compute_units_per_multiprocessor();
        let in_simd =
            hardware.register_file(hardware.wave_size).vector_registers * hardware.wave_size;
        let registers = if is_hip_7 { (simds * in_simd) as c_int } else { REGISTERS_PER_BLOCK };
        let cooperative = hardware.cooperative.into();
        Ok(hipDeviceProp_tR0600 {
            name: c_array(&facts.name),
            gcnArchName: c_array(&hardware.target.to_string()),
            uuid: self.uuid(),
            major: hardware.version.0.into(),
            minor: hardware.version.1.into(),
            asicRevision: facts.revision,
            arch: instruction_features(),
            integrated: facts.is_integrated.into(),
            pciDomainID: domain,
            pciBusID: bus,
            pciDeviceID: device,
            multiGpuBoardGroupID: device,
            clockRate: facts.clock_khz,
            clockInstructionRate: CLOCK_INSTRUCTION_RATE,

            warpSize: hardware.wave_size as c_int,
            maxThreadsPerBlock: workgroup,
            maxThreadsDim: [workgroup; 3],
            maxGridSize: GRID_SIZE,
            multiProcessorCount: hardware.multiprocessors() as c_int,
            maxThreadsPerMultiProcessor: threads,
            maxBlocksPerMultiProcessor: threads / smallest_counted_block,
            regsPerBlock: registers,
            regsPerMultiprocessor: registers,
            sharedMemPerBlock: lds,
            sharedMemPerBlockOptin: lds,
            sharedMemPerMultiprocessor: lds,
            maxSharedMemoryPerMultiProcessor: lds,
            concurrentKernels: 1,
            ipcEventSupported: 1,
            streamPrioritiesSupported: 1,
            cooperativeLaunch: cooperative,
            cooperativeMultiDeviceLaunch: cooperative,
            cooperativeMultiDeviceUnmatchedFunc: cooperative,
            cooperativeMultiDeviceUnmatchedGridDim: cooperative,
            cooperativeMultiDeviceUnmatchedBlockDim: cooperative,
            cooperativeMultiDeviceUnmatchedSharedMem: cooperative,

            totalGlobalMem: self.pools.device.size,
            totalConstMem: self.pools.device.size.min(c_int::MAX as usize),
            memPitch: self.pools.device.size.min(c_int::MAX as usize),
            memoryClockRate: facts.memory_clock_khz,
            memoryBusWidth: facts.memory_bus_width,
            l2CacheSize: facts.l2_size,
            persistingL2CacheMaxSize: facts.l2_size,
            globalL1CacheSupported: 1,
            localL1CacheSupported: 1,
            ECCEnabled: (hardware.target.sramecc == Feature::On).into(),
            isLargeBar: facts.has_large_bar.into(),
            hdpMemFlushCntl: facts.hdp_flush[0].pointer(),
            hdpRegFlushCntl: facts.hdp_flush[1].pointer(),
            asyncEngineCount: ASYNC_ENGINES,
            deviceOverlap: 1,
            unifiedAddressing: 1,
            canMapHostMemory: 1,
            hostRegisterSupported: 1,
            hostNativeAtomicSupported: facts.has_host_atomics.into(),
            managedMemory: 1,
            memoryPoolsSupported: 1,
            memoryPoolSupportedHandleTypes: hipMemHandleTypePosixFileDescriptor,
            concurrentManagedAccess: 1,
            pageableMemoryAccess: facts.reaches_pageable_memory.into(),
            directManagedMemAccessFromHost: facts.has_direct_host_access.into(),
            textureAlignment: PITCH_ALIGNMENT,
            texturePitchAlignment: PITCH_ALIGNMENT,
            surfaceAlignment: PITCH_ALIGNMENT,
            ..if hardware.has_images() { image_limits() } else { Default::default() }
        })
    }

    /// The layout of HIP 5, which the unsuffixed symbols keep in every release.
    pub fn legacy_properties(&self) -> Result<hipDeviceProp_tR0000> {
        let (major, minor, stepping) = self.hardware.version;
        let gcn_arch = c_int::from(major) * 100 + c_int::from(minor) * 10 + c_int::from(stepping);
        Ok(hipDeviceProp_tR0000 { gcnArch: gcn_arch, ..to_legacy(&self.properties()?) })
    }
}

fn instruction_features() -> hipDeviceArch_t {
    let mut arch = hipDeviceArch_t::default();
    for set in [
        hipDeviceArch_t::set_hasGlobalInt32Atomics,
        hipDeviceArch_t::set_hasGlobalInt64Atomics,
        hipDeviceArch_t::set_hasGlobalFloatAtomicExch,
        hipDeviceArch_t::set_hasSharedInt32Atomics,
        hipDeviceArch_t::set_hasSharedInt64Atomics,
        hipDeviceArch_t::set_hasSharedFloatAtomicExch,
        hipDeviceArch_t::set_hasFloatAtomicAdd,
        hipDeviceArch_t::set_hasDoubles,
        hipDeviceArch_t::set_hasWarpVote,
        hipDeviceArch_t::set_hasWarpBallot,
        hipDeviceArch_t::set_hasWarpShuffle,
        hipDeviceArch_t::set_hasThreadFenceSystem,
        hipDeviceArch_t::set_has3dGrid,
    ] {
        set(&mut arch, 1);
    }
    arch
}

fn image_limits() -> hipDeviceProp_tR0600 {
    let (plane, volume) = ([IMAGE_SIDE; 2], [IMAGE_SIDE, IMAGE_SIDE, IMAGE_DEPTH]);
    hipDeviceProp_tR0600 {
        maxTexture1DLinear: wavehost_image::LARGEST_BUFFER as c_int,
        maxTexture1DMipmap: wavehost_image::LARGEST_BUFFER as c_int,
        maxTexture2DLinear: [IMAGE_SIDE, IMAGE_SIDE, IMAGE_SIDE * LARGEST_TEXEL],
        maxTexture2DGather: plane,
        maxTexture1D: IMAGE_SIDE,
        maxTexture2D: plane,
        maxTexture3D: volume,
        maxTexture1DLayered: [IMAGE_SIDE, IMAGE_DEPTH],
        maxTexture2DLayered: volume,
        maxSurface1D: IMAGE_SIDE,
        maxSurface2D: plane,
        maxSurface3D: volume,
        maxSurface1DLayered: [IMAGE_SIDE, IMAGE_DEPTH],
        maxSurface2DLayered: volume,
        ..Default::default()
    }
}

fn to_legacy(new: &hipDeviceProp_tR0600) -> hipDeviceProp_tR0000 {
    macro_rules! same_fields {
        ($($field:ident)*) => { hipDeviceProp_tR0000 { gcnArch: 0, $($field: new.$field,)* } };
    }
    same_fields! {
        name totalGlobalMem sharedMemPerBlock regsPerBlock warpSize maxThreadsPerBlock maxThreadsDim
        maxGridSize clockRate memoryClockRate memoryBusWidth totalConstMem major minor
        multiProcessorCount l2CacheSize maxThreadsPerMultiProcessor computeMode clockInstructionRate
        arch concurrentKernels pciDomainID pciBusID pciDeviceID maxSharedMemoryPerMultiProcessor
        isMultiGpuBoard canMapHostMemory gcnArchName integrated cooperativeLaunch
        cooperativeMultiDeviceLaunch maxTexture1DLinear maxTexture1D maxTexture2D maxTexture3D
        hdpMemFlushCntl hdpRegFlushCntl memPitch textureAlignment texturePitchAlignment
        kernelExecTimeoutEnabled ECCEnabled tccDriver cooperativeMultiDeviceUnmatchedFunc
        cooperativeMultiDeviceUnmatchedGridDim cooperativeMultiDeviceUnmatchedBlockDim
        cooperativeMultiDeviceUnmatchedSharedMem isLargeBar asicRevision managedMemory
        directManagedMemAccessFromHost concurrentManagedAccess pageableMemoryAccess
        pageableMemoryAccessUsesHostPageTables
    }
}

/// Properties in either layout, as a request to `hipChooseDevice`.
pub trait Request {
    fn minimums(&self) -> hipDeviceProp_tR0000;
}

impl Request for hipDeviceProp_tR0000 {
    fn minimums(&self) -> Self {
        *self
    }
}

impl Request for hipDeviceProp_tR0600 {
    fn minimums(&self) -> hipDeviceProp_tR0000 {
        to_legacy(self)
    }
}

/// The first device that falls short of the fewest of `request`'s figures.
pub fn choose(request: &impl Request) -> Result<c_int> {
    let figures = |of: hipDeviceProp_tR0000| {
        let sizes = [
            of.totalGlobalMem,
            of.totalConstMem,
            of.sharedMemPerBlock,
            of.maxSharedMemoryPerMultiProcessor,
        ];
        let counts = [
            of.major.saturating_mul(100).saturating_add(of.minor),
            of.warpSize,
            of.regsPerBlock,
            of.maxThreadsPerBlock,
            of.maxThreadsPerMultiProcessor,
            of.multiProcessorCount,
            of.memoryClockRate,
            of.memoryBusWidth,
            of.l2CacheSize,
        ];
        sizes.into_iter().chain(counts.map(|count| count.max(0) as usize))
    };
    let mut best = (usize::MAX, 0);
    for device in devices()? {
        let pairs = figures(device.legacy_properties()?).zip(figures(request.minimums()));
        best = best.min((pairs.filter(|(has, wanted)| has < wanted).count(), device.id()));
    }
    Ok(best.1)
}

/// The device at `[domain:]bus:device[.function]`.
pub fn with_pci_id(text: &str) -> Result<c_int> {
    let wanted = parse_pci_id(text).ok_or(Error::InvalidValue)?;
    let device = devices()?.iter().find(|device| device.pci_id() == Ok(wanted));
    device.map(Device::id).ok_or(Error::InvalidValue)
}

fn parse_pci_id(text: &str) -> Option<PciId> {
    let (address, function) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
    let parts = address.split(':').chain([function]).map(|part| u32::from_str_radix(part, 16).ok());
    match parts.collect::<Option<Vec<_>>>()?[..] {
        [domain, bus, device, function] => Some([domain, bus, device, function]),
        [bus, device, function] => Some([0, bus, device, function]),
        _ => None,
    }
}
