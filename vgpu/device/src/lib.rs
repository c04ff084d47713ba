//! The virtual GPU: a model of Linux's KFD driver, and of the hardware that it drives.
//!
//! A [`Device`] implements [`wavehost_kfd::Driver`]. It refuses what Linux or the silicon would
//! refuse and says why in a [`Report`]. It shares only the ioctl structures with the runtime:
//! every size and layout here is worked out afresh, so that the two cannot agree on a mistake.
//! Nothing that a client puts in a ring may crash the host or reach memory that is not mapped.
//!
//! - `driver` is the kernel's part: files, ioctls, buffers, events and the topology text.
//! - `gpu` is the state of one GPU: its model, page table, clock and doorbells.
//! - `processor` is the firmware's part: one thread a GPU, which runs AQL, PM4 and SDMA rings.
//!
//! Kernels run on a [`wavehost_engine::Engine`] that the caller supplies.

mod arena;
mod driver;
mod gpu;
mod host;
mod machine;
mod processor;
mod progress;
mod rank;
mod report;
mod settings;

pub use driver::{Device, PciCard, identify};
pub use gpu::model::Model;
pub use machine::EngineFactory;
pub use report::{Report, ReportKind, Reporter};
pub use settings::{Doorbells, Failure, Profile, Settings, Strictness};
