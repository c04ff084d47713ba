//! Living in someone else's process.
//!
//! The program may call us while it holds the dynamic loader's lock, after its thread-local
//! destructors have run, on a stack of a few pages, under a sanitizer, or in a forked child. Each of
//! those is solved here, once:
//!
//! | For | Use | Never |
//! |---|---|---|
//! | A call from the program | [`enter`] | |
//! | A call into the program | [`call_program`] | |
//! | A thread | [`thread::spawn`] | `std::thread::spawn` |
//! | A thread's own state | [`per_thread!`] | `thread_local!` of a type that needs dropping |
//! | State that a forked child makes afresh | [`ProcessLocal`], with the locks of [`sync`] | |
//! | An environment variable | [`settings`] | `std::env::var` |
//! | What the process has loaded | [`objects`] | `dladdr` |
//!
//! Each of our libraries has its own copy of this crate, and so of its statics.

mod fork;
pub mod logger;
pub mod objects;
mod per_thread;
pub mod sanitizer;
pub mod settings;
mod stack;
pub mod sync;
pub mod thread;

pub use fork::{Process, ProcessLocal};
pub use per_thread::PerThread;
pub use sanitizer::call_program;

/// Runs our side of a call from the program: with room on the stack, and unseen by ThreadSanitizer.
#[inline]
pub fn enter<T>(body: impl FnOnce() -> T) -> T {
    let _unseen = sanitizer::Unseen::begin();
    stack::with_room(body)
}
