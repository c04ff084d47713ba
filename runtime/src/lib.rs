//! Agents, memory pools, signals, queues and executables as a safe Rust API.
//!
//! A process has one [`Runtime`], which lasts until it ends. [`Agent`], [`Gpu`] and [`Pool`] are
//! copyable views of it; [`Memory`], [`Signal`], [`Queue`] and [`Code`] own something and give it
//! back when dropped. Opening the runtime reads the topology and little else: a GPU's address
//! space, built-in code, copy queues and the two service threads appear at their first use.
//!
//! To run kernels, load a [`Module`], prepare a [`Launch`] and submit it to a [`Stream`], as
//! `examples/saxpy.rs` does. [`Queue`] and [`Packet`] are the level below, which tracks nothing.
//!
//! Everything reaches a GPU through [`wavehost_kfd::Driver`], so nothing here knows whether the
//! GPU is real. Signal operations and doorbells take no lock and allocate nothing, and make a
//! system call only to wake a sleeper.
//!
//! The default features are `vgpu`, the virtual GPU, and `nvidia`, its engine for NVIDIA's cards.
//! Without them the runtime drives real hardware alone.

// What a program holds.
mod api;

// Work for a GPU.
mod copy;
mod queue;
mod code;

// What that work uses.
mod signal;
mod memory;

// The hardware.
mod chip;
mod clock;

mod report;
mod settings;
mod error;
mod rank;

pub use api::*;
pub use clock::system_time;
pub use code::CodeSymbol;
pub use copy::{Engine, Surface, Transfer};
pub use error::{Error, QueueError, Result};
pub use memory::{Grain, MemoryOptions, PoolKind, Token};
pub use queue::{Dispatch, MaskOutcome, Packet, Priority, QueueOptions, Ring, Scope, ScratchEvent};
pub use signal::{Comparison, Condition, Signal, SignalRef, Wait, Wakeup};
pub use wavehost_host::ProcessLocal;
pub use wavehost_kfd::{GpuAddress, PAGE_SIZE, Permission, topology};
pub use wavehost_loader as loader;
