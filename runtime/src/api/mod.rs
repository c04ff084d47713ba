//! The objects that a program holds. Each leads to the others, so they share this module, and join
//! the layers below it, which know none of them.

mod open;

// Running kernels.
mod stream;
mod launch;
mod code;
mod copy;
mod queue;
mod fault;
mod signal;

// Memory.
mod range;
mod sharing;
mod memory;
mod svm;
mod pool;

// The machine.
mod gpu;
mod agent;
mod objects;

pub use code::Code;
pub use launch::{Argument, Grid, Launch, Module};
pub use memory::Memory;
pub use objects::{
    Agent, Extent, Fault, FaultKind, Gpu, Handled, Origin, PhysicalMemory, Pool, Runtime,
};
pub use open::why_unsupported;
pub use pool::Access;
pub use queue::Queue;
pub use range::AddressRange;
pub use stream::{Completion, Stream};
pub use svm::{Advice, PageFlags, Pages, Reach};
