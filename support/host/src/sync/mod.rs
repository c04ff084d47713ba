//! Locks. Each has a rank in its type, and a thread takes them from the highest rank down.
//!
//! A crate lists its ranks with [`ranks!`](crate::ranks). `Mutex<State, rank::Stream>` has one of
//! them, and plain `Mutex<T>` is a [`Leaf`], under which nothing may be locked. A debug build checks
//! the order at every wait for a lock, and ends the process at the first breach, whether or not it
//! would have deadlocked. `try_lock` never waits, and so may go against the order. A release build
//! keeps no record.
//!
//! The program may call us again from any callback, so it is called with no lock held but those of
//! the highest rank, [`Program`]. A [`ReentrantMutex`] has that rank.
//!
//! Nothing is locked round `fork`: a child makes its state afresh, or refuses to go on. Code that
//! goes on uses the locks here, which wrap the standard library's and keep nothing outside
//! themselves. Code that refuses, as HIP does, may use the smaller and quicker ones in [`parking`].
//! Those share a table of sleepers, which a child inherits with its parent's threads still in it.
//! Neither kind is poisoned by a panic.

mod reentrant;

pub mod parking;
mod standard;

mod ranked;

mod order;

pub(crate) use order::check_call_of_program;
pub use order::{Leaf, Place, Program, Rank, Tier};
pub use ranked::{Guard, Ranked};
pub use reentrant::{ReentrantGuard, ReentrantMutex};
pub use standard::{Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
