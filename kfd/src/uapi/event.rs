//! Events: how the driver wakes a sleeping thread.

/// The number of mailbox slots in the event page.
pub const SIGNAL_EVENT_LIMIT: u32 = 4096;

/// A [`WaitEvents::timeout`] that never expires.
pub const WAIT_FOREVER: u32 = u32::MAX;

/// Values of [`CreateEvent::event_type`].
pub mod event_type {
    pub const SIGNAL: u32 = 0;
    pub const HW_EXCEPTION: u32 = 3;
    pub const DEBUG: u32 = 5;
    pub const MEMORY: u32 = 8;
}

/// Values of [`WaitEvents::wait_result`].
pub mod wait_result {
    pub const COMPLETE: u32 = 0;
    pub const TIMEOUT: u32 = 1;
    pub const FAIL: u32 = 2;
}

structures! {
    struct CreateEvent [32] {
        /// In: the event page's allocation handle, the first time. Out: an offset to `mmap`.
        event_page_offset: u64,
        event_trigger_data: u32,
        event_type: u32,
        auto_reset: u32,
        node_id: u32,
        event_id: u32,
        event_slot_index: u32,
    }

    struct DestroyEvent [8] { event_id: u32, pad: u32 }

    struct SetEvent [8] { event_id: u32, pad: u32 }

    struct ResetEvent [8] { event_id: u32, pad: u32 }

    struct WaitEvents [24] {
        /// Points to `num_events` of [`EventData`].
        events_ptr: u64,
        num_events: u32,
        wait_for_all: u32,
        /// Milliseconds.
        timeout: u32,
        wait_result: u32,
    }

    /// One event to wait for, and what became of it.
    struct EventData [48] {
        /// A signal event's last age in word 0, or a [`MemoryException`] or [`HwException`].
        payload: [u64; 4],
        extension_ptr: u64,
        event_id: u32,
        pad: u32,
    }

    struct MemoryException [32] {
        not_present: u32,
        read_only: u32,
        no_execute: u32,
        imprecise: u32,
        /// The address of the page.
        va: u64,
        gpu_id: u32,
        error_type: u32,
    }

    struct HwException [16] { reset_type: u32, reset_cause: u32, memory_lost: u32, gpu_id: u32 }
}

impl EventData {
    /// The payload of a memory event.
    pub fn memory_exception(&self) -> MemoryException {
        bytemuck::cast(self.payload)
    }

    /// The payload of a hardware-exception event.
    pub fn hw_exception(&self) -> HwException {
        bytemuck::cast([self.payload[0], self.payload[1]])
    }
}

requests! { b'K';
    0x08 InOut CREATE_EVENT  CreateEvent;
    0x09 In    DESTROY_EVENT DestroyEvent;
    0x0a In    SET_EVENT     SetEvent;
    0x0b In    RESET_EVENT   ResetEvent;
    0x0c InOut WAIT_EVENTS   WaitEvents with pointers;
}
