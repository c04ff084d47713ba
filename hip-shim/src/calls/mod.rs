//! What HIP's calls mean: how each reads its arguments, what it refuses, and when it waits.

mod device;
pub mod node;
pub mod launch;
pub mod library;
pub mod texture;
pub mod batches;
pub mod copies;
pub mod memory;
mod enqueue;
pub mod capture;

pub use device::{enable_peer, finish, is_active, reset};
pub use enqueue::{batch, enqueue, enqueue_copy, enqueue_fill, record};
