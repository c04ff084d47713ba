//! Telling tools when a queue takes scratch and gives it back.

use std::mem::transmute;
use std::ptr::null_mut;

use wavehost_abi::hsa::hsa_status_t;
use wavehost_host::call_program;
use wavehost_runtime::ScratchEvent;

use crate::table::Table;

/// AMD's `ToolsApiTable`. The last two are for asynchronous reclaim, which we do not use.
pub static LISTENERS: Table<6> = Table::new(1, 0, [null_mut(); 6]);

/// The largest of AMD's event structures, of which each other is a prefix.
#[repr(C)]
#[derive(Default)]
struct Event {
    /// One more than the listener's slot.
    kind: u32,
    queue: u64,
    is_single_use: u32,
    packet: u64,
    size: u64,
    slots: u64,
}

pub fn announce(queue: u64, event: ScratchEvent) {
    let of = |kind, is_single_use: bool| Event {
        kind,
        queue,
        is_single_use: is_single_use.into(),
        ..Default::default()
    };
    let event = match event {
        ScratchEvent::Allocating { packet } => Event { packet, ..of(1, false) },
        ScratchEvent::Allocated { packet, size, slots, is_single_use } => {
            Event { packet, size, slots, ..of(2, is_single_use) }
        }
        ScratchEvent::Freeing => of(3, true),
        ScratchEvent::Freed => of(4, true),
    };
    let slot = LISTENERS.get(event.kind as usize - 1);
    // SAFETY: a tool puts only such functions there.
    let listener =
        unsafe { transmute::<*mut (), Option<extern "C" fn(&Event) -> hsa_status_t>>(slot) };
    listener.map(|listener| call_program(|| listener(&event)));
}
