//! User-mode queues.

pub const MAX_QUEUE_PERCENTAGE: u32 = 100;
pub const MAX_QUEUE_PRIORITY: u32 = 15;

/// Values of [`CreateQueue::queue_type`].
pub mod queue_type {
    /// A ring of PM4 packets.
    pub const COMPUTE: u32 = 0;
    pub const SDMA: u32 = 1;
    pub const COMPUTE_AQL: u32 = 2;
    pub const SDMA_XGMI: u32 = 3;
    pub const SDMA_BY_ENGINE_ID: u32 = 4;
}

bitflags::bitflags! {
    /// The bits that the driver ORs into a queue's error word: bit `code - 1` for each exception.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct QueueExceptions: u64 {
        const WAVE_ABORT = 1 << 0;
        const WAVE_TRAP = 1 << 1;
        const WAVE_MATH_ERROR = 1 << 2;
        const WAVE_ILLEGAL_INSTRUCTION = 1 << 3;
        const WAVE_MEMORY_VIOLATION = 1 << 4;
        const WAVE_APERTURE_VIOLATION = 1 << 5;
        const DISPATCH_DIMENSIONS_INVALID = 1 << 15;
        const DISPATCH_GROUP_SEGMENT_SIZE_INVALID = 1 << 16;
        const DISPATCH_CODE_INVALID = 1 << 17;
        const PACKET_RESERVED = 1 << 18;
        const PACKET_UNSUPPORTED = 1 << 19;
        const DISPATCH_WORKGROUP_SIZE_INVALID = 1 << 20;
        const DISPATCH_REGISTERS_INVALID = 1 << 21;
        const VENDOR_PACKET_UNSUPPORTED = 1 << 22;
        const PREEMPTION_ERROR = 1 << 29;
    }
}

structures! {
    struct CreateQueue [96] {
        ring_base_address: u64,
        write_pointer_address: u64,
        read_pointer_address: u64,
        doorbell_offset: u64,
        ring_size: u32,
        gpu_id: u32,
        queue_type: u32,
        queue_percentage: u32,
        queue_priority: u32,
        queue_id: u32,
        eop_buffer_address: u64,
        eop_buffer_size: u64,
        ctx_save_restore_address: u64,
        ctx_save_restore_size: u32,
        ctl_stack_size: u32,
        sdma_engine_id: u32,
        pad: u32,
    }

    struct DestroyQueue [8] { queue_id: u32, pad: u32 }

    struct UpdateQueue [24] {
        ring_base_address: u64,
        queue_id: u32,
        ring_size: u32,
        queue_percentage: u32,
        queue_priority: u32,
    }

    struct SetCuMask [16] {
        queue_id: u32,
        /// The mask's length in bits: a multiple of 32.
        num_cu_mask: u32,
        cu_mask_ptr: u64,
    }

    struct AllocQueueGws [16] { queue_id: u32, num_gws: u32, first_gws: u32, pad: u32 }

    /// The start of each XCC's context save area.
    struct SaveAreaHeader [40] {
        control_stack_offset: u32,
        control_stack_size: u32,
        wave_state_offset: u32,
        wave_state_size: u32,
        debug_offset: u32,
        debug_size: u32,
        /// The CPU address of the queue's error word.
        err_payload_addr: u64,
        err_event_id: u32,
        reserved: u32,
    }
}

requests! { b'K';
    0x02 InOut CREATE_QUEUE    CreateQueue with pointers;
    0x03 InOut DESTROY_QUEUE   DestroyQueue;
    0x07 In    UPDATE_QUEUE    UpdateQueue with pointers;
    0x1a In    SET_CU_MASK     SetCuMask with pointers;
    0x1e InOut ALLOC_QUEUE_GWS AllocQueueGws;
}
