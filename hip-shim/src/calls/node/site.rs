//! The node that a description is for.

use crate::device::Device;
use crate::graph::Operation;
use crate::prelude::*;

/// Where a description is going.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub device: &'static Device,
    /// What the node does now, unless it is new.
    pub old: Option<&'a Operation>,
    pub is_instantiated: bool,
}

impl Site<'_> {
    fn instantiated(&self) -> Option<&Operation> {
        self.old.filter(|_| self.is_instantiated)
    }

    /// An instantiated copy cannot change its direction.
    pub(super) fn check_direction(self, kind: hipMemcpyKind) -> Result {
        valid(self.instantiated().and_then(Operation::direction).is_none_or(|old| old == kind))
    }

    /// An instantiated fill stays in one device's memory, and can change its size only to one row.
    pub fn keeping_extent(self, fill: Operation) -> Result<Operation> {
        if let (Some(Operation::Fill(old)), Operation::Fill(new)) = (self.instantiated(), &fill) {
            let rows = |it: hipMemsetParams| (it.width * it.elementSize as usize, it.height);
            let (before, after) = (rows(old.stated.0), rows(new.stated.0));
            valid(new.fill.owner == old.fill.owner && (after.1 == 1 || after == before))?;
        }
        Ok(fill)
    }
}
