//! libhsa-runtime64: the HSA C ABI over the runtime.
//!
//! Each module's `exports!` names the calls that it implements. The generated C function converts
//! each argument with [`convert::FromC`], catches panics, and turns the implementation's `Result`
//! into a status. Handles are indices or keys, or addresses that are looked up before they are
//! followed, so a null or stale one is an error. Nothing runs at load or at exit.

#![allow(clippy::too_many_arguments, reason = "they are the C functions'")]

// The C functions, and the calls that hand their addresses out.
mod exports;

// What the system and its agents offer.
mod agent_info;
mod system;
mod extension;

// Code.
mod loaded;
mod symbol;
mod executable;
mod reader;

// Queues, and the tools that watch them.
mod queue_request;
mod queue;
mod counted;
mod intercept;
mod timing;
mod tools;

// Memory.
mod image;
mod batch;
mod copy;
mod sharing;
mod svm;
mod lock;
mod memory;
mod pointer;
mod virtual_memory;

// What all of those name by handle.
mod signal;
mod pool;
mod isa;
mod agent;

// What calls are written with.
mod prelude;
mod declare;
mod entry;
mod convert;
mod handles;
mod release;
mod session;
mod status;
mod table;
mod rank;
