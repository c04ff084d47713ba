//! The passes between lifting and choosing instructions. None names a host or a card.

#![forbid(unsafe_code)]

mod legalize;
pub mod bits;

pub use legalize::legalize;
