//! Arrays, and the textures and surfaces through which kernels use them.
//!
//! Every image is laid out in rows, never in tiles. An array is therefore ordinary device memory,
//! which ordinary copies fill, and its descriptor needs nothing from HSA's image extension.

mod directory;
pub mod driver;
mod resource;
mod array;
mod descriptor;
mod format;

pub use array::{Array, ArrayHandle};
pub use descriptor::{Descriptors, Image};
pub use directory::{Extras, Object, ObjectHandle, Textures};
pub use format::Format;
pub use resource::Resource;
