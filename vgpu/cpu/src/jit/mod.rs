//! Compiles hot blocks to x86-64, with AVX2 or AVX-512.
//!
//! [`wavehost_compiler::specialize`] has joined to a block those that follow it for the wave that
//! made it hot, and now works out that wave's addresses. All that it assumes is checked before the
//! first effect, so code that does not suit a wave declines it, and the next variant or the
//! interpreter runs instead.
//!
//! A wave is cut into *slices*, each one vector register wide. `schedule` orders a block into
//! phases, which run once for the wave or once for each slice, so that a slice's values stay in
//! registers from one instruction to the next. `select` turns them into what the `target` can do.
//! Whatever has no instructions calls the interpreter's own step, or for a matrix product the
//! kernels of `matrix`. An access that leaves its window calls a step of `misses`, and goes on.

mod native;
mod link;
mod select;
mod matrix;
mod schedule;
mod order;
mod misses;
mod sampled;
mod target;
mod x86;
mod runtime;

pub use link::Links;
pub use native::Native;
pub use runtime::{Entry, Return, enter};
