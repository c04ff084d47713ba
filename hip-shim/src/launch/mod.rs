//! Kernel launches: checked once, then written to a queue as often as wanted.

mod batch;
mod dispatch;
mod hidden;
mod checked;
mod cooperative;
pub mod occupancy;
mod arguments;
mod shape;

pub use arguments::{EXTRA_BUFFER, EXTRA_END, EXTRA_SIZE, Source};
pub use batch::{Batch, BatchPlace};
pub use checked::Launch;
pub use shape::{Shape, sides};
