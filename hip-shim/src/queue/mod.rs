//! Hardware queues, and how sequences of work share them.
//!
//! Kernels complete no signal. Whoever needs to know that work has finished appends a barrier
//! packet that completes a [`Fence`].

mod timeline;
mod pool;
mod team;
mod ring;
mod mailbox;
mod kernargs;
mod fence;
mod coherence;
mod backoff;

pub use backoff::Backoff;
pub use coherence::note_outside_write;
pub use fence::Fence;
pub use mailbox::{LaneWords, Mailbox};
pub use pool::{Priority, QueuePool};
pub use ring::{Queue, Writer};
pub use timeline::{Placement, Timeline};
