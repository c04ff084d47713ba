//! The Linux KFD interface: the [`Driver`] trait, typed ioctls and topology.
//!
//! [`Kfd`] and [`Gpu`] stand for state that the kernel keeps until the process ends, so they are
//! never dropped. A [`Buffer`], [`Event`] or [`HardwareQueue`] gives its resource back when it is.
//! Interrupted calls are retried, and an [`Error`] names the call that failed. This crate decides
//! no policy, and cannot tell whether its driver is [`Linux`].

mod buffer;
mod driver;
mod error;
mod event;
mod linux;
mod process;
mod queue;
mod rank;
mod save_area;
mod sharing;
mod svm;
pub mod topology;
pub mod uapi;

pub use buffer::{Buffer, HostPages, Reservation};
pub use driver::{DeviceFile, DeviceNode, Driver, Errno, GpuAddress, Note};
pub use error::{Error, Result};
pub use event::{Event, EventKind, EventPage};
pub use linux::Linux;
pub use process::{Gpu, Kfd};
pub use queue::{ComputeQueue, Doorbell, HardwareQueue, Ring, SdmaEngine};
pub use save_area::SaveArea;
pub use sharing::{DmaBufInfo, Permission, View, Window};
pub use wavehost_host::pages::PAGE_SIZE;
