//! The calls that allocate, map, share and describe memory.

pub mod pool;
pub mod ipc;
pub mod mapped;
pub mod placement;
pub mod pointer;
pub mod advice;
mod registered;
mod allocate;

pub use allocate::{free, managed, on_device, pinned, pitched};
pub use registered::{register, unregister};
