//! Copies and fills of boxes of memory, of which a plain range is the simplest.
//!
//! Only a GPU ever touches device memory: through a copy engine, or through a built-in kernel.

mod value;
mod fill;
mod copy;
mod relay;
mod route;
mod side;
mod sweep;
mod copier;
mod engines;
mod geometry;

pub use copier::Copier;
pub use copy::{Transfer, stated_sides};
pub use fill::{Fill, Pattern};
pub use geometry::{Extent, Layout};
pub use side::Side;
pub use value::{ValueWait, ValueWrite};
