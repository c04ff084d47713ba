//! HIP's descriptions of nodes.

pub mod parameters;
pub mod copies;
mod site;

pub use site::Site;
