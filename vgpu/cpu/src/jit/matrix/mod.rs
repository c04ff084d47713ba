//! The kernels that compiled code calls for a matrix product.
//!
//! A product takes two kinds of call. `widen` turns a factor's packed words into a [`Panel`], which
//! then serves every product that has that factor. `multiply` adds the product of two panels to
//! the sums where they lie, in the register file. A `job` holds all that a call needs to know.

#[cfg(target_arch = "x86_64")]
mod multiply;
#[cfg(target_arch = "x86_64")]
mod widen;
mod job;

pub use job::{Factor, Multiplication, Panel, Widening};

/// The description of one call to a kernel.
pub trait Job: Send + Sync + 'static {
    /// The address of a function that takes the job, and then the wave's area and the shared one.
    fn kernel(&self) -> usize {
        unreachable!("no block is compiled without AVX2")
    }
}

impl Job for Widening {
    #[cfg(target_arch = "x86_64")]
    fn kernel(&self) -> usize {
        widen::kernel(self) as usize
    }
}

impl Job for Multiplication {
    #[cfg(target_arch = "x86_64")]
    fn kernel(&self) -> usize {
        multiply::kernel(self) as usize
    }
}
