//! Safe wrappers round the parts of the HSA C ABI that we use.

mod svm;
mod virtual_memory;
mod system;
mod executable;
mod memory;
mod queue;
mod signal;
mod agent;
mod status;

pub use agent::{Agent, Attribute, Pool};
pub use executable::Executable;
pub use memory::{
    Attachment, Buffer, LockedPages, allow_access, export, export_dmabuf, foreign_allocation,
    start_copy,
};
pub use queue::{Packet, Queue};
pub use signal::{Signal, Waiting};
pub use svm::{PageAdvice, PageRange, has_svm, shares_all_memory};
pub use system::{initialize, release, ticks_per_second, watch_for_faults};
pub use virtual_memory::{Mapping, Physical, Reservation, has_dmabufs, has_virtual_memory};
