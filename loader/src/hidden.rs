//! The arguments that a runtime adds to the program's. Those with no value here stay as they are,
//! so a block starts as zeros.

use crate::metadata::ArgumentKind::{self, *};
use crate::metadata::{Argument, Kernel};

/// What a launch tells its kernel. An address is zero if there is no such thing.
#[derive(Clone, Copy, Debug, Default)]
pub struct HiddenArguments {
    /// In work-items, along all three axes.
    pub grid: [u32; 3],
    /// In work-items. No side may be zero.
    pub workgroup: [u32; 3],
    pub dynamic_lds: u32,
    pub printf_buffer: u64,
    pub heap: u64,
    pub grid_sync: u64,
    pub queue: QueueArguments,
}

/// The hidden arguments that depend on the queue, and not on the launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueueArguments {
    pub descriptor: u64,
    /// The upper half of its base address, as is the next.
    pub private_aperture: u32,
    pub shared_aperture: u32,
    pub hostcall_buffer: u64,
}

impl HiddenArguments {
    /// `block` must have the kernel's `kernarg_size`, or more.
    #[inline]
    pub fn write(&self, kernel: &Kernel, block: &mut [u8]) {
        write(&kernel.arguments, block, |kind| self.value(kind));
    }

    #[inline]
    fn value(&self, kind: ArgumentKind) -> Option<u64> {
        let Self { grid, workgroup, .. } = self;
        Some(match kind {
            HiddenBlockCountX => (grid[0] / workgroup[0]).into(),
            HiddenBlockCountY => (grid[1] / workgroup[1]).into(),
            HiddenBlockCountZ => (grid[2] / workgroup[2]).into(),
            HiddenGroupSizeX => workgroup[0].into(),
            HiddenGroupSizeY => workgroup[1].into(),
            HiddenGroupSizeZ => workgroup[2].into(),
            HiddenRemainderX => (grid[0] % workgroup[0]).into(),
            HiddenRemainderY => (grid[1] % workgroup[1]).into(),
            HiddenRemainderZ => (grid[2] % workgroup[2]).into(),
            HiddenGridDims => grid.len() as u64,
            HiddenDynamicLdsSize => self.dynamic_lds.into(),
            HiddenPrintfBuffer => self.printf_buffer,
            HiddenHeapV1 => self.heap,
            HiddenMultigridSyncArg => self.grid_sync,
            _ => return self.queue.value(kind),
        })
    }
}

impl QueueArguments {
    pub fn supplies(kind: ArgumentKind) -> bool {
        Self::default().value(kind).is_some()
    }

    /// Moves a block that was written for another queue to this one.
    #[inline]
    pub fn write(&self, arguments: &[Argument], block: &mut [u8]) {
        write(arguments, block, |kind| self.value(kind));
    }

    #[inline]
    fn value(&self, kind: ArgumentKind) -> Option<u64> {
        Some(match kind {
            HiddenPrivateBase => self.private_aperture.into(),
            HiddenSharedBase => self.shared_aperture.into(),
            HiddenQueuePtr => self.descriptor,
            HiddenHostcallBuffer => self.hostcall_buffer,
            _ => return None,
        })
    }
}

#[inline]
fn write(arguments: &[Argument], block: &mut [u8], value: impl Fn(ArgumentKind) -> Option<u64>) {
    for argument in arguments {
        if let Some(value) = value(argument.kind) {
            argument.put(block, value);
        }
    }
}
