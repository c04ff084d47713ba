//! Setting a process up: versions, apertures, policies, clocks and the trap handler.

/// The major version of every KFD so far.
pub const KFD_MAJOR_VERSION: u32 = 1;

/// Values of [`SetMemoryPolicy`]'s two policies.
pub mod cache_policy {
    pub const COHERENT: u32 = 0;
    pub const NONCOHERENT: u32 = 1;
}

/// Bits of [`RuntimeEnable::mode_mask`].
pub mod runtime_mode {
    pub const ENABLE: u32 = 1;
}

structures! {
    struct GetVersion [8] { major_version: u32, minor_version: u32 }

    struct SetMemoryPolicy [32] {
        alternate_aperture_base: u64,
        alternate_aperture_size: u64,
        gpu_id: u32,
        default_policy: u32,
        alternate_policy: u32,
        misc_process_flag: u32,
    }

    struct GetClockCounters [40] {
        gpu_clock_counter: u64,
        /// `CLOCK_MONOTONIC_RAW`, in nanoseconds.
        cpu_clock_counter: u64,
        /// `CLOCK_BOOTTIME`, in nanoseconds.
        system_clock_counter: u64,
        system_clock_freq: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct SetScratchBackingVa [16] {
        /// The address, shifted right by 16.
        va_addr: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct GetTileConfig [40] {
        tile_config_ptr: u64,
        macro_tile_config_ptr: u64,
        num_tile_configs: u32,
        num_macro_tile_configs: u32,
        gpu_id: u32,
        gb_addr_config: u32,
        num_banks: u32,
        num_ranks: u32,
    }

    struct SetTrapHandler [24] { tba_addr: u64, tma_addr: u64, gpu_id: u32, pad: u32 }

    /// One GPU's address ranges. Limits are inclusive.
    struct DeviceApertures [56] {
        lds_base: u64,
        lds_limit: u64,
        scratch_base: u64,
        scratch_limit: u64,
        gpuvm_base: u64,
        gpuvm_limit: u64,
        gpu_id: u32,
        pad: u32,
    }

    struct GetProcessApertures [16] {
        /// Points to `num_of_nodes` of [`DeviceApertures`]; with none, the call counts the GPUs.
        apertures_ptr: u64,
        num_of_nodes: u32,
        pad: u32,
    }

    struct AcquireVm [8] { drm_fd: u32, gpu_id: u32 }

    struct SetXnackMode [4] {
        /// A negative value asks for the current mode.
        xnack_enabled: i32,
    }

    struct RuntimeEnable [16] { r_debug: u64, mode_mask: u32, capabilities_mask: u32 }
}

requests! { b'K';
    0x01 Out   GET_VERSION               GetVersion;
    0x04 In    SET_MEMORY_POLICY         SetMemoryPolicy;
    0x05 InOut GET_CLOCK_COUNTERS        GetClockCounters;
    0x11 InOut SET_SCRATCH_BACKING_VA    SetScratchBackingVa;
    0x12 InOut GET_TILE_CONFIG           GetTileConfig with pointers;
    0x13 In    SET_TRAP_HANDLER          SetTrapHandler;
    0x14 InOut GET_PROCESS_APERTURES_NEW GetProcessApertures with pointers;
    0x15 In    ACQUIRE_VM                AcquireVm;
    0x21 InOut SET_XNACK_MODE            SetXnackMode;
    0x25 InOut RUNTIME_ENABLE            RuntimeEnable;
}
