//! The calls about arrays, textures and surfaces.

pub mod reference;
pub mod object;
pub mod transfer;
pub mod array;
