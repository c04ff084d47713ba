//! libamdhip64: HIP 5, 6 and 7 over the public HSA C ABI, ours or AMD's.
//!
//! An export in [`exports`] converts its arguments and calls a function that returns a
//! [`error::Result`]. Work for a GPU becomes a [`stream::Command`], which a [`stream::Stream`]
//! orders and a [`queue::Timeline`] turns into packets.
//!
//! Nothing here runs from a library constructor or at exit, and no global is ever destroyed. The
//! library trusts the program's pointers to host memory as any C library must, but not its handles.
//!
//! # Lock order
//!
//! The captures, an executable graph, a graph, a module being loaded, a device's null stream, any
//! other stream, an event, a queue pool, a queue. The remaining locks are leaves. None is held while the program's own code runs.

#![expect(non_upper_case_globals, reason = "HIP's constants are matched on")]

mod code;
mod device;
mod entry_point;
mod error;
mod exports;
mod fault;
mod ffi;
mod forked;
mod graph;
mod handle;
mod hsa;
mod journal;
mod last_error;
mod launch;
mod memory;
mod platform;
mod process;
mod queue;
mod release;
mod retirement;
mod services;
mod settings;
mod stream;
mod texture;
mod thread;
mod transfer;
mod waiting;
