//! The image extension.

mod transfer;
mod objects;
mod limits;

mod shape;
mod format;
mod texel;

pub use limits::agent_info;
pub use objects::release_all;
