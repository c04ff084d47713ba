//! Compiles hot blocks to x86-64 with AVX2.
//!
//! A wave is cut into *slices* of eight lanes, one YMM register wide. `schedule` orders a block
//! into phases, each of which runs once for the wave or once for each slice, so that a slice's
//! values stay in registers from one instruction to the next.
//!
//! `trace` first joins to a block those that follow it for the wave that made it hot.
//!
//! Addresses are where the time would go. `speculate` looks at that same wave's; where they
//! step evenly from lane to lane, it works them out in scalar code and checks
//! their bounds once. All such guards come before the block's first effect, so a block that fails
//! one simply declines, and the next variant or the interpreter runs instead.
//!
//! Whatever `select` has no instructions for calls the interpreter's own step, or for a matrix
//! product the kernels of `matrix`.

mod native;
mod link;
mod select;
mod matrix;
mod schedule;
mod speculate;
mod trace;
mod sample;
mod x86;
mod runtime;

pub use link::Links;
pub use native::Native;
pub use runtime::{Entry, Return, enter};
pub use trace::trace;

/// The lanes in a YMM register.
const SLICE: usize = 8;

/// How much a block's code may assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speculation {
    None,
    /// That other waves' addresses will follow the pattern of this one's.
    Addresses,
    /// And that they will take the same branches, with the same lanes.
    Path,
}
