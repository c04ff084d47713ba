//! Launches whose workgroups, on one device or several, wait for each other.

use bytemuck::NoUninit;

use super::shape::Shape;
use crate::code::Kernel;
use crate::prelude::*;

/// A grid's place among those launched together.
#[derive(Clone)]
pub struct Membership {
    /// The kernel that sets up the hardware's barrier, if the grid uses that.
    pub arm: Option<Arc<Kernel>>,
    /// The two words on which several grids meet.
    pub meeting_point: Address,
    pub grid_id: u32,
    pub grid_count: u32,
    pub items_before: u64,
    pub total_items: u64,
}

/// What the device library reads through the hidden grid-sync argument.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub(super) struct GridSync {
    meeting_point: usize,
    grid_id: u32,
    grid_count: u32,
    items_before: u64,
    total_items: u64,
    /// The barrier of GPUs that have none in hardware.
    barrier: [u32; 2],
    workgroups: u64,
}

impl Membership {
    pub(super) fn grid_sync(&self, shape: &Shape) -> GridSync {
        let Self { meeting_point, grid_id, grid_count, items_before, total_items, .. } = *self;
        let (meeting_point, workgroups) = (meeting_point.0, shape.block_count());
        GridSync {
            meeting_point,
            grid_id,
            grid_count,
            items_before,
            total_items,
            barrier: [0; 2],
            workgroups,
        }
    }
}
