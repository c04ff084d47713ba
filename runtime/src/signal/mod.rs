//! Signals: 64-bit atomics in memory that every GPU shares with the host.

mod wait;
mod handle;
mod table;
mod holders;
mod watcher;
mod sleep;

pub use handle::{Signal, SignalRef, Wakeup};
pub(crate) use sleep::Backoff;
pub use sleep::{Comparison, Condition};
pub(crate) use table::{Role, Signals, Stamper};
pub use wait::Wait;
pub(crate) use watcher::Job;
