//! `hipDeviceGetAttribute`.

use super::gpu::Device;
use crate::prelude::*;

/// The most that an instruction can name, without the accumulation registers.
const ADDRESSABLE_VECTOR_REGISTERS: u32 = 256;

impl Device {
    pub fn attribute(&self, attribute: hipDeviceAttribute_t, out: Out<c_int>) -> Result {
        let is_hip_7 = from_hip_7();
        let value = match attribute {
            // These two write a pointer where an int is promised.
            hipDeviceAttributeHdpMemFlushCntl => {
                return out.cast().set(self.properties()?.hdpMemFlushCntl);
            }
            hipDeviceAttributeHdpRegFlushCntl => {
                return out.cast().set(self.properties()?.hdpRegFlushCntl);
            }
            hipDeviceAttributeCanUseStreamWaitValue => 1,
            hipDeviceAttributeVirtualMemoryManagementSupported => {
                self.facts()?.has_virtual_memory.into()
            }
            hipDeviceAttributeImageSupport => self.hardware.has_images().into(),
            hipDeviceAttributeFineGrainSupport => self.pools.device_fine.is_some().into(),
            hipDeviceAttributePhysicalMultiProcessorCount => self.hardware.multiprocessors(),
            hipDeviceAttributeWallClockRate => self.facts()?.wall_clock_khz?,
            hipDeviceAttributeHostNumaId if is_hip_7 => self.facts()?.host_node?,
            hipDeviceAttributeNumberOfXccs if is_hip_7 => self.facts()?.xccs?,
            hipDeviceAttributeMaxAvailableVgprsPerThread if is_hip_7 => {
                ADDRESSABLE_VECTOR_REGISTERS
            }
            hipDeviceAttributePciChipId if is_hip_7 => self.facts()?.chip_id?,
            hipDeviceAttributeDmaBufSupported if is_hip_7 => self.facts()?.has_dmabufs.into(),
            hipDeviceAttributeGPUDirectRDMAWithHipVMMSupported if is_hip_7 => {
                self.facts().map(|it| it.has_dmabufs && it.has_virtual_memory)?.into()
            }
            hipDeviceAttributeHandleTypeFabricSupported
            | hipDeviceAttributeHostAllocDmaBufSupported
            | hipDeviceAttributeExpertSchedMode
            | hipDeviceAttributeMaxDynDataPrefetchRegions
                if is_hip_7 =>
            {
                0
            }
            _ => return out.set(property(&self.properties()?, attribute)?),
        };
        out.set(value as c_int)
    }
}

/// The attributes that repeat a property. A size too large for an int saturates.
fn property(properties: &hipDeviceProp_tR0600, attribute: hipDeviceAttribute_t) -> Result<c_int> {
    macro_rules! fields {
        ($($attribute:ident => $field:ident $([$index:literal])?,)*) => {
            match attribute {
                $($attribute => Ok((properties.$field $([$index])? as i64).min(c_int::MAX.into()) as c_int),)*
                _ => Err(Error::InvalidValue),
            }
        };
    }
    fields! {
        hipDeviceAttributeEccEnabled => ECCEnabled,
        hipDeviceAttributeAccessPolicyMaxWindowSize => accessPolicyMaxWindowSize,
        hipDeviceAttributeAsyncEngineCount => asyncEngineCount,
        hipDeviceAttributeCanMapHostMemory => canMapHostMemory,
        hipDeviceAttributeCanUseHostPointerForRegisteredMem => canUseHostPointerForRegisteredMem,
        hipDeviceAttributeClockRate => clockRate,
        hipDeviceAttributeComputeMode => computeMode,
        hipDeviceAttributeComputePreemptionSupported => computePreemptionSupported,
        hipDeviceAttributeConcurrentKernels => concurrentKernels,
        hipDeviceAttributeConcurrentManagedAccess => concurrentManagedAccess,
        hipDeviceAttributeCooperativeLaunch => cooperativeLaunch,
        hipDeviceAttributeCooperativeMultiDeviceLaunch => cooperativeMultiDeviceLaunch,
        hipDeviceAttributeDeviceOverlap => deviceOverlap,
        hipDeviceAttributeDirectManagedMemAccessFromHost => directManagedMemAccessFromHost,
        hipDeviceAttributeGlobalL1CacheSupported => globalL1CacheSupported,
        hipDeviceAttributeHostNativeAtomicSupported => hostNativeAtomicSupported,
        hipDeviceAttributeIntegrated => integrated,
        hipDeviceAttributeIsMultiGpuBoard => isMultiGpuBoard,
        hipDeviceAttributeKernelExecTimeout => kernelExecTimeoutEnabled,
        hipDeviceAttributeL2CacheSize => l2CacheSize,
        hipDeviceAttributeLocalL1CacheSupported => localL1CacheSupported,
        hipDeviceAttributeLuidDeviceNodeMask => luidDeviceNodeMask,
        hipDeviceAttributeComputeCapabilityMajor => major,
        hipDeviceAttributeComputeCapabilityMinor => minor,
        hipDeviceAttributeManagedMemory => managedMemory,
        hipDeviceAttributeMaxBlocksPerMultiProcessor => maxBlocksPerMultiProcessor,
        hipDeviceAttributeMaxBlockDimX => maxThreadsDim[0],
        hipDeviceAttributeMaxBlockDimY => maxThreadsDim[1],
        hipDeviceAttributeMaxBlockDimZ => maxThreadsDim[2],
        hipDeviceAttributeMaxGridDimX => maxGridSize[0],
        hipDeviceAttributeMaxGridDimY => maxGridSize[1],
        hipDeviceAttributeMaxGridDimZ => maxGridSize[2],
        hipDeviceAttributeMaxSurface1D => maxSurface1D,
        hipDeviceAttributeMaxTexture1DWidth => maxTexture1D,
        hipDeviceAttributeMaxTexture1DLinear => maxTexture1DLinear,
        hipDeviceAttributeMaxTexture1DMipmap => maxTexture1DMipmap,
        hipDeviceAttributeMaxTexture2DWidth => maxTexture2D[0],
        hipDeviceAttributeMaxTexture2DHeight => maxTexture2D[1],
        hipDeviceAttributeMaxTexture3DWidth => maxTexture3D[0],
        hipDeviceAttributeMaxTexture3DHeight => maxTexture3D[1],
        hipDeviceAttributeMaxTexture3DDepth => maxTexture3D[2],
        hipDeviceAttributeMaxTextureCubemap => maxTextureCubemap,
        hipDeviceAttributeMaxThreadsPerBlock => maxThreadsPerBlock,
        hipDeviceAttributeMaxThreadsPerMultiProcessor => maxThreadsPerMultiProcessor,
        hipDeviceAttributeMaxPitch => memPitch,
        hipDeviceAttributeMemoryBusWidth => memoryBusWidth,
        hipDeviceAttributeMemoryClockRate => memoryClockRate,
        hipDeviceAttributeMultiGpuBoardGroupID => multiGpuBoardGroupID,
        hipDeviceAttributeMultiprocessorCount => multiProcessorCount,
        hipDeviceAttributePageableMemoryAccess => pageableMemoryAccess,
        hipDeviceAttributePageableMemoryAccessUsesHostPageTables => pageableMemoryAccessUsesHostPageTables,
        hipDeviceAttributePciBusId => pciBusID,
        hipDeviceAttributePciDeviceId => pciDeviceID,
        hipDeviceAttributePciDomainID => pciDomainID,
        hipDeviceAttributePersistingL2CacheMaxSize => persistingL2CacheMaxSize,
        hipDeviceAttributeMaxRegistersPerBlock => regsPerBlock,
        hipDeviceAttributeMaxRegistersPerMultiprocessor => regsPerMultiprocessor,
        hipDeviceAttributeReservedSharedMemPerBlock => reservedSharedMemPerBlock,
        hipDeviceAttributeMaxSharedMemoryPerBlock => sharedMemPerBlock,
        hipDeviceAttributeSharedMemPerBlockOptin => sharedMemPerBlockOptin,
        hipDeviceAttributeSharedMemPerMultiprocessor => sharedMemPerMultiprocessor,
        hipDeviceAttributeStreamPrioritiesSupported => streamPrioritiesSupported,
        hipDeviceAttributeSurfaceAlignment => surfaceAlignment,
        hipDeviceAttributeTextureAlignment => textureAlignment,
        hipDeviceAttributeTexturePitchAlignment => texturePitchAlignment,
        hipDeviceAttributeTotalConstantMemory => totalConstMem,
        hipDeviceAttributeTotalGlobalMem => totalGlobalMem,
        hipDeviceAttributeUnifiedAddressing => unifiedAddressing,
        hipDeviceAttributeWarpSize => warpSize,
        hipDeviceAttributeMemoryPoolsSupported => memoryPoolsSupported,
        hipDeviceAttributeHostRegisterSupported => hostRegisterSupported,
        hipDeviceAttributeMemoryPoolSupportedHandleTypes => memoryPoolSupportedHandleTypes,
        hipDeviceAttributeClockInstructionRate => clockInstructionRate,
        hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => maxSharedMemoryPerMultiProcessor,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc => cooperativeMultiDeviceUnmatchedFunc,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim => cooperativeMultiDeviceUnmatchedGridDim,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim => cooperativeMultiDeviceUnmatchedBlockDim,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem => cooperativeMultiDeviceUnmatchedSharedMem,
        hipDeviceAttributeIsLargeBar => isLargeBar,
        hipDeviceAttributeAsicRevision => asicRevision,
    }
}
