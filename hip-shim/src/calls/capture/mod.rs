//! Recording what is put in streams as a graph, in place of running it.
//!
//! A capture begins in one stream, and spreads to each stream that waits for an event recorded in
//! it.

mod recording;
mod rules;

pub use recording::*;
pub use rules::*;
