//! Copies and fills of boxes of memory, of which a plain range is the simplest.
//!
//! Only a GPU ever touches device memory: through a copy engine, or through a built-in kernel.

mod copy;
pub mod descriptors;
mod fill;
mod geometry;
mod relay;
mod staging;

pub use copy::{Transfer, download, peek, stated_sides, upload};
pub use fill::{Fill, Pattern};
pub use geometry::{Extent, Layout};
pub use staging::Staging;

use crate::code::Builtins;
use crate::error::Result;
use crate::launch::Launch;
use crate::queue::Timeline;

/// Writes the built-in launches that `each_launch` hands over.
fn submit_kernels(
    timeline: &mut Timeline,
    each_launch: impl FnOnce(&mut dyn FnMut(Launch) -> Result) -> Result,
) -> Result {
    // Loading them is not something to do with a queue locked.
    Builtins::on(timeline.device)?;
    let mut writer = timeline.writer()?;
    each_launch(&mut |launch| launch.write(&mut writer))
}
