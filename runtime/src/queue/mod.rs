//! AQL queues on a GPU's command processor.

mod aql;
mod service;
mod state;
mod scratch;
mod units;
mod ring;
mod packet;

pub(crate) use aql::AqlQueue;
pub use packet::{Dispatch, Packet, Scope};
pub use ring::Ring;
pub use scratch::ScratchEvent;
pub(crate) use scratch::most_scratch;
pub(crate) use state::Queues;
pub use state::{Priority, QueueOptions};
pub use units::MaskOutcome;
