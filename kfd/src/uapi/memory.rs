//! Allocating, mapping and sharing memory.

/// The kind and attributes of an allocation.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
pub struct AllocFlags(u32);

bitflags::bitflags! {
    impl AllocFlags: u32 {
        const VRAM = 1 << 0;
        const GTT = 1 << 1;
        const USERPTR = 1 << 2;
        const DOORBELL = 1 << 3;
        const MMIO_REMAP = 1 << 4;
        const CONTIGUOUS = 1 << 23;
        const EXT_COHERENT = 1 << 24;
        const UNCACHED = 1 << 25;
        const COHERENT = 1 << 26;
        const AQL_QUEUE_MEM = 1 << 27;
        const NO_SUBSTITUTE = 1 << 28;
        const PUBLIC = 1 << 29;
        const EXECUTABLE = 1 << 30;
        const WRITABLE = 1 << 31;
    }
}

impl std::fmt::Debug for AllocFlags {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        bitflags::parser::to_writer(self, f)
    }
}

structures! {
    struct AllocMemory [40] {
        va_addr: u64,
        size: u64,
        handle: u64,
        /// In: the CPU address of a userptr. Out: the offset to `mmap`.
        mmap_offset: u64,
        gpu_id: u32,
        flags: AllocFlags,
    }

    struct FreeMemory [8] { handle: u64 }

    struct MapMemory [24] {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        /// The GPUs already dealt with, so that a retry resumes after them.
        n_success: u32,
    }

    struct UnmapMemory [24] {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        n_success: u32,
    }

    struct AvailableMemory [16] { available: u64, gpu_id: u32, pad: u32 }

    struct GetDmabufInfo [32] {
        size: u64,
        metadata_ptr: u64,
        metadata_size: u32,
        gpu_id: u32,
        flags: AllocFlags,
        dmabuf_fd: u32,
    }

    struct ImportDmabuf [24] { va_addr: u64, handle: u64, gpu_id: u32, dmabuf_fd: u32 }

    struct ExportDmabuf [16] {
        handle: u64,
        /// Flags of the new descriptor, such as `O_CLOEXEC`.
        flags: u32,
        dmabuf_fd: u32,
    }
}

requests! { b'K';
    0x16 InOut ALLOC_MEMORY_OF_GPU   AllocMemory with pointers;
    0x17 In    FREE_MEMORY_OF_GPU    FreeMemory;
    0x18 InOut MAP_MEMORY_TO_GPU     MapMemory with pointers;
    0x19 InOut UNMAP_MEMORY_FROM_GPU UnmapMemory with pointers;
    0x1c InOut GET_DMABUF_INFO       GetDmabufInfo with pointers;
    0x1d InOut IMPORT_DMABUF         ImportDmabuf;
    0x23 InOut AVAILABLE_MEMORY      AvailableMemory;
    0x24 InOut EXPORT_DMABUF         ExportDmabuf;
}
