//! Safe wrappers round the parts of the HSA C ABI that we use.

mod system;
mod executable;
mod virtual_memory;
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
pub use signal::Signal;
pub use system::{initialize, release, ticks_per_second, watch_for_faults};
pub use virtual_memory::{Mapping, Physical, Reservation, has_virtual_memory};
