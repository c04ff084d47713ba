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
//! | A lock | [`sync`] | `std::sync::Mutex`, `parking_lot` |
//! | State that a forked child makes afresh | [`ProcessLocal`] | a stored process id |
//! | An environment variable | [`settings`] | `std::env::var` |
//! | What the process has loaded | [`objects`] | `dladdr` |
//! | Another library | [`Library`] | `dlopen` |
//!
//! Each of our libraries has its own copy of this crate, and so of its statics.

// What the other crates use.
pub mod placement;

mod address_map;
mod clock;
mod library;
pub mod logger;
mod names;
mod packages;
mod per_thread;

mod fork;
pub mod objects;
pub mod mappings;
pub mod pages;
pub mod settings;

// Crossing between the program's code and ours.
mod boundary;
pub mod sync;
pub mod thread;

pub mod sanitizer;
mod stack;

pub use address_map::AddressMap;
pub use boundary::{call_program, enter};
pub use clock::nanoseconds;
pub use fork::{Process, ProcessLocal};
pub use library::{Binding, Library};
pub use names::demangle;
pub use packages::how_to_install;
pub use per_thread::PerThread;
