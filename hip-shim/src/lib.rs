//! libamdhip64: HIP 5, 6 and 7 over the public HSA C ABI, ours or AMD's.
//!
//! An export in [`exports`] converts its arguments, and [`calls`] holds the rules that are too long
//! to stand there. Work for a GPU becomes a [`command::Command`], which a [`stream::Stream`] orders
//! and a [`queue::Timeline`] turns into packets. All that the program makes is kept in the
//! [`platform`].
//!
//! Nothing here runs from a library constructor or at exit, and no global is ever destroyed. The
//! library trusts the program's pointers to host memory as any C library must, but not its handles.

#![expect(non_upper_case_globals, reason = "HIP's constants are matched on")]

// The calls.
mod exports;
mod calls;
mod compiler;
mod entry_point;
mod lookup;
mod version;

// The state of the process, built from all that follows.
mod platform;

// What a program makes and keeps.
mod graph;
mod texture;
mod modules;

// Work, and the code and memory that it uses.
mod command;
mod transfer;
mod launch;
mod code;
mod services;
mod memory;

// Order, and the hardware.
mod stream;
mod queue;
mod device;
mod hsa;

// What every layer uses.
mod waiting;
mod journal;
mod fault;
mod forked;
mod thread;
mod last_error;
mod settings;
mod prelude;
mod release;
mod process;
mod handle;
mod ffi;
mod error;
mod rank;
