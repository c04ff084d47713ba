//! libhsa-runtime64: the HSA C ABI over the runtime.
//!
//! `exports.list` names every entry point and the function here that implements it. The generated
//! export converts each argument with [`convert::FromC`], catches panics, and turns the function's
//! `Result` into a status. Handles are indices or keys, or addresses that are looked up before they
//! are followed, so a null or stale one is an error. Nothing runs at load or at exit.

mod agent;
mod convert;
mod copy;
mod executable;
mod exports;
mod handles;
mod image;
mod intercept;
mod isa;
mod loaded;
mod lock;
mod memory;
mod pointer;
mod pool;
mod queue;
mod reader;
mod release;
mod session;
mod sharing;
mod signal;
mod status;
mod symbol;
mod system;
mod timing;
mod tools;
mod virtual_memory;
