//! The kernels that compiled code calls for a matrix product.
//!
//! A kernel first *widens* each factor from its packed words into a [`Panel`], which then serves
//! every product that has that factor. It then adds the product of the panels to the sums where they
//! lie, in the register file. A [`Job`] holds all that one call needs to know.

#![cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]

#[cfg(target_arch = "x86_64")]
mod kernel;
mod job;
mod tile;
mod panel;
mod place;

pub use job::{Job, Widening};
pub use panel::{Factor, Panel};
pub use tile::Operands;

impl Job {
    /// The address of a function that takes the job, and then the wave's area and the shared one.
    pub fn kernel(&self) -> usize {
        #[cfg(target_arch = "x86_64")]
        return kernel::of(self) as usize;
        #[cfg(not(target_arch = "x86_64"))]
        unreachable!("no block is compiled without AVX2")
    }
}
