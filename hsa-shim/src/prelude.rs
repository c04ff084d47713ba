//! What every call is written with.

pub use wavehost_abi::hsa::*;

pub use crate::convert::*;
pub(crate) use crate::declare::exports;
pub use crate::session::runtime;
pub use crate::status::*;
