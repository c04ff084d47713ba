//! The memory that the program has allocated, registered or mapped, found by address.

mod space;
mod planned;
mod mappings;
mod ledger;
mod allocation;
mod pool;
mod pages;
mod managed;
mod staging;
mod retirement;
mod hints;
pub mod access;
mod gauge;
pub use allocation::{Allocation, Backing, Kind, Origin, Registration};
pub use hints::Advice;
pub use ledger::Ledger;
pub use managed::ManagedMemory;
pub use mappings::{Holders, Physical, Window};
pub use planned::PlannedBlock;
pub use pool::{Pool, PoolKind};
pub use space::Memory;
pub use staging::{Staging, StagingPool, shared_buffer};
