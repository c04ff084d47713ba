//! Copies and fills, by a GPU's copy engines or by built-in kernels.

mod copiers;
mod sdma;
mod shader;
mod transfer;

pub(crate) use copiers::Copiers;
pub use transfer::{Engine, Surface, Transfer};
