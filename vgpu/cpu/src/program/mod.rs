//! A kernel's code, as a graph of blocks that grows as waves reach them.

mod probe;
mod cache;
mod run;
mod compile;
mod liveness;
mod graph;
mod variants;
mod source;
mod spin;
mod footprint;

pub use cache::{Epoch, Programs};
pub use graph::Program;
pub use probe::Probe;
pub use run::{Pause, Stop};
