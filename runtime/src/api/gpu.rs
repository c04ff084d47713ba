//! What a GPU is, and its clock.

use wavehost_kfd::topology::GfxVersion;
use wavehost_kfd::uapi::{DeviceApertures, GetClockCounters, drm};
use wavehost_kfd::{Buffer, GpuAddress};
use wavehost_loader::TargetId;

use crate::memory::largest_bank;
use crate::{Gpu, Result};

impl Gpu {
    /// Its place among [`Runtime::gpus`](crate::Runtime::gpus).
    pub fn ordinal(self) -> usize {
        self.state.chip.ordinal
    }

    /// The code that it runs, which `HSA_OVERRIDE_GFX_VERSION` can change.
    pub fn target(self) -> TargetId {
        self.state.chip.target
    }

    /// The chip itself, which decides how it is driven.
    pub fn version(self) -> GfxVersion {
        self.state.chip.version()
    }

    pub fn apertures(self) -> &'static DeviceApertures {
        &self.state.chip.apertures
    }

    pub fn device_info(self) -> Option<&'static drm::DeviceInfo> {
        self.state.chip.device_info()
    }

    /// Whether it shares a package, and its memory, with the CPU.
    pub fn is_integrated(self) -> bool {
        self.device_info().is_some_and(|info| info.ids_flags & drm::IDS_FLAG_FUSION != 0)
    }

    /// The bytes of its memory that can still be allocated.
    pub fn available_memory(self) -> Result<u64> {
        let total = largest_bank(self.node()).size_in_bytes;
        Ok(self.device().available_memory(total)? + self.state.queues.cached())
    }

    /// Whether the process has set the GPU up, as it does at its first allocation there.
    pub fn is_in_use(self) -> bool {
        self.device().is_acquired()
    }

    /// Whether a fault has stopped its queues for good.
    pub fn has_faulted(self) -> bool {
        self.state.chip.has_faulted()
    }

    /// The two registers that flush the path from the CPU to VRAM, if the driver offers them.
    pub fn flush_registers(self) -> Option<GpuAddress> {
        self.state.chip.registers().map(Buffer::address)
    }

    /// The nominal rate of the clock that stamps signals and that kernels read as real time.
    pub fn ticks_per_second(self) -> u64 {
        self.state.chip.ticks_per_second()
    }

    /// The GPU's clock and the host's two, read together.
    pub fn clock_counters(self) -> Result<GetClockCounters> {
        Ok(self.device().clocks()?)
    }

    /// The [`system_time`](crate::system_time) at which the GPU's clock showed `tick`.
    pub fn to_system_time(self, tick: u64) -> Result<u64> {
        self.state.chip.to_system_time(tick)
    }

    pub(super) fn device(self) -> &'static wavehost_kfd::Gpu {
        &self.state.chip.device
    }
}
