//! The ioctls of a render node that compute clients make.

/// Values of [`Info::query`].
pub mod query {
    /// A `u32`, non-zero if the GPU works.
    pub const ACCEL_WORKING: u32 = 0x00;
    pub const HW_IP_INFO: u32 = 0x02;
    pub const HW_IP_COUNT: u32 = 0x03;
    /// A `u64` of GPU ticks.
    pub const TIMESTAMP: u32 = 0x05;
    /// A `u64` of the bytes that all processes hold.
    pub const VRAM_USAGE: u32 = 0x10;
    pub const READ_MMR_REG: u32 = 0x15;
    /// A [`DeviceInfo`](super::DeviceInfo).
    pub const DEV_INFO: u32 = 0x16;
}

/// Values of [`GemVa::operation`].
pub mod va_operation {
    pub const MAP: u32 = 1;
    pub const UNMAP: u32 = 2;
}

/// Bits of [`GemVa::flags`].
pub mod va_flags {
    pub const READABLE: u32 = 1 << 1;
    pub const WRITABLE: u32 = 1 << 2;
    pub const EXECUTABLE: u32 = 1 << 3;
}

/// Values of [`GemMetadata::operation`].
pub mod metadata_operation {
    pub const SET: u32 = 1;
    pub const GET: u32 = 2;
}

/// Values of [`GemOp::operation`].
pub mod gem_operation {
    /// The value is where to put a [`GemCreation`](super::GemCreation).
    pub const GET_CREATION: u32 = 0;
}

/// Bits of [`GemCreation::domains`].
pub mod domain {
    pub const GTT: u64 = 1 << 1;
    pub const VRAM: u64 = 1 << 2;
}

/// The bit of [`DeviceInfo::ids_flags`] that marks an APU.
pub const IDS_FLAG_FUSION: u64 = 1;

structures! {
    /// Each string is copied up to its length, which comes back as the length needed.
    struct Version [64] {
        major: i32,
        minor: i32,
        patch_level: i32,
        pad: u32,
        name_len: u64,
        name_ptr: u64,
        date_len: u64,
        date_ptr: u64,
        description_len: u64,
        description_ptr: u64,
    }

    struct GetClient [40] { index: i32, authenticated: i32, pid: u64, uid: u64, magic: u64, ioctls: u64 }

    struct GemClose [8] { handle: u32, pad: u32 }

    struct PrimeHandleToFd [12] { handle: u32, flags: u32, fd: i32 }

    struct PrimeFdToHandle [12] { handle: u32, flags: u32, fd: i32 }

    struct SyncobjCreate [8] { handle: u32, flags: u32 }

    struct SyncobjDestroy [8] { handle: u32, pad: u32 }

    struct SyncobjTimelineWait [40] {
        handles_ptr: u64,
        points_ptr: u64,
        timeout_nsec: i64,
        count: u32,
        flags: u32,
        first_signaled: u32,
        pad: u32,
    }

    struct GemMmap [8] {
        /// In: a GEM handle. Out: the offset to `mmap`.
        handle_or_offset: u64,
    }

    struct Info [32] { return_pointer: u64, return_size: u32, query: u32, parameters: [u32; 4] }

    /// `size` counts the bytes of `words` that are in use.
    struct Metadata [280] { flags: u64, tiling: u64, size: u32, words: [[u32; 32]; 2], pad: u32 }

    struct GemMetadata [288] { handle: u32, operation: u32, metadata: Metadata }

    struct GemOp [16] { handle: u32, operation: u32, value: u64 }

    struct GemCreation [32] { size: u64, alignment: u64, domains: u64, flags: u64 }

    struct GemVa [40] {
        handle: u32,
        pad: u32,
        operation: u32,
        flags: u32,
        va_address: u64,
        offset_in_bo: u64,
        map_size: u64,
    }

    /// The start of Linux's answer to [`query::DEV_INFO`], which is cut to the caller's size.
    struct DeviceInfo [192] {
        device_id: u32,
        chip_rev: u32,
        external_rev: u32,
        pci_rev: u32,
        family: u32,
        num_shader_engines: u32,
        num_shader_arrays_per_engine: u32,
        /// The rate of GPU ticks, in kHz.
        gpu_counter_freq: u32,
        max_engine_clock: u64,
        max_memory_clock: u64,
        cu_active_number: u32,
        cu_ao_mask: u32,
        cu_bitmap: [[u32; 4]; 4],
        enabled_rb_pipes_mask: u32,
        num_rb_pipes: u32,
        num_hw_gfx_contexts: u32,
        pcie_gen: u32,
        ids_flags: u64,
        virtual_address_offset: u64,
        virtual_address_max: u64,
        virtual_address_alignment: u32,
        pte_fragment_size: u32,
        gart_page_size: u32,
        ce_ram_size: u32,
        vram_type: u32,
        vram_bit_width: u32,
        vce_harvest_config: u32,
        gc_double_offchip_lds_buf: u32,
    }
}

requests! { b'd';
    0x00 InOut DRM_VERSION            Version with pointers;
    0x05 InOut DRM_GET_CLIENT         GetClient;
    0x09 In    DRM_GEM_CLOSE          GemClose;
    0x2d InOut DRM_PRIME_HANDLE_TO_FD PrimeHandleToFd;
    0x2e InOut DRM_PRIME_FD_TO_HANDLE PrimeFdToHandle;
    0x41 InOut AMDGPU_GEM_MMAP        GemMmap;
    0x45 In    AMDGPU_INFO            Info with pointers;
    0x46 InOut AMDGPU_GEM_METADATA    GemMetadata;
    0x48 In    AMDGPU_GEM_VA          GemVa;
    0x50 InOut AMDGPU_GEM_OP          GemOp with pointers;
    0xbf InOut DRM_SYNCOBJ_CREATE     SyncobjCreate;
    0xc0 InOut DRM_SYNCOBJ_DESTROY    SyncobjDestroy;
    0xca InOut DRM_SYNCOBJ_TIMELINE_WAIT SyncobjTimelineWait with pointers;
}
