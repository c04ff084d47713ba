//! Stream-ordered allocation.
//!
//! An allocation is made at once, so only freeing has an order. A pool takes slabs from HSA and cuts
//! blocks from them. It keeps each freed block with the point in its stream at which it was freed,
//! and lends the bytes again to work that follows that point.

mod file;
mod supply;
mod set;
mod lease;
mod lender;
mod stock;
mod options;
mod heap;

pub use lease::Lease;
pub use lender::{Pool, PoolKind};
pub use set::Pools;
