//! The C functions, which `build.rs` generates from AMD's symbols and our headers.
//!
//! The files here say what each call does. A symbol that none of them names logs that it is not
//! built, and returns `hipErrorNotSupported`.

#[allow(non_snake_case, unused_unsafe, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    use wavehost_abi::hip::*;

    use super::declare::declared;
    use super::entry::unsupported;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

// The calls, by subject.
mod array;
mod batch;
mod context;
mod copy;
mod device;
mod error;
mod graph;
mod launch;
mod library;
mod node;
mod pool;
mod memory;
mod module;
mod rtc;
mod runtime;
mod stream;
mod texture;
mod unbuilt;
mod virtual_memory;

// What they are written with.
mod types;

mod declare;

mod entry;
