//! What a processor's vector instructions can do for one slice of a wave.
//!
//! [`Vectors`] is all that instruction selection sees. What is the same for every width is written
//! once, in `recipes`, `higher` and `transfers`, and the rest is behind the [`Target`](vectors::Target) trait.

mod avx512;
mod avx2;
mod higher;
mod transfers;
mod recipes;
mod vectors;

pub use transfers::{CHUNK, Spot};
pub use vectors::{Logic, Slice, Vectors};

use crate::host::Extensions;

impl Vectors {
    pub fn for_host(extensions: Extensions) -> Self {
        Self::new(match extensions {
            Extensions::Avx2(_) => &avx2::Avx2,
            Extensions::Avx512(_) => &avx512::Avx512,
        })
    }
}
