//! Filling memory with a repeated value.

use std::sync::Arc;

use wavehost_abi::hip::hipMemsetParams;

use super::{Extent, Layout, submit_kernels};
use crate::code::Builtins;
use crate::device::Device;
use crate::error::{Error, Result, valid};
use crate::ffi::Address;
use crate::launch::Launch;
use crate::memory::{self, Kind};
use crate::queue::Timeline;
use crate::stream::{Stream, Submission, Work};
use crate::waiting::{Movement, Promise};

/// A value of one, two, four or eight bytes.
#[derive(Clone, Copy)]
pub struct Pattern {
    bits: u64,
    size: usize,
}

macro_rules! patterns {
    ($($integer:ty),*) => {
        $(impl From<$integer> for Pattern {
            fn from(value: $integer) -> Self {
                Self { bits: value.into(), size: size_of::<$integer>() }
            }
        })*
    };
}

patterns!(u8, u16, u32, u64);

impl Pattern {
    pub fn bits(self) -> u64 {
        self.bits
    }

    pub fn size(self) -> usize {
        self.size
    }

    fn repeated(self) -> u64 {
        (0..u64::BITS).step_by(8 * self.size).fold(0, |word, shift| word | self.bits << shift)
    }
}

#[derive(Clone)]
pub struct Fill {
    /// The device that does it: the stream's if that can reach the memory, and else the owner.
    device: &'static Device,
    /// The device that the memory belongs to.
    pub owner: &'static Device,
    /// Where the program said to start, which for registered memory is not the GPUs' address.
    start: Address,
    layout: Layout,
    extent: Extent,
    pattern: Pattern,
    movement: Movement,
    insists_on_waiting: bool,
}

impl Fill {
    /// The width of `extent` counts values, not bytes.
    pub fn new(
        device: &'static Device,
        layout: Layout,
        pattern: impl Into<Pattern>,
        extent: Extent,
    ) -> Result<Self> {
        let pattern = pattern.into();
        let width = extent.width.checked_mul(pattern.size).ok_or(Error::InvalidValue)?;
        let extent = Extent { width, ..extent };
        if extent.size() == 0 {
            let (owner, start) = (device, layout.start);
            return Ok(Self {
                device,
                owner,
                start,
                layout,
                extent,
                pattern,
                movement: Movement::Nothing,
                insists_on_waiting: false,
            });
        }
        valid(extent.height == 1 || width <= layout.row_pitch)?;
        let allocation = memory::find_range(layout.start, layout.span(extent)?)?;
        valid(allocation.is_usable())?;
        Ok(Self {
            owner: allocation.device,
            start: layout.start,
            device: if allocation.open_to(device).is_ok() { device } else { allocation.device },
            layout: Layout { start: allocation.gpu_address(layout.start), ..layout },
            extent,
            pattern,
            movement: Movement::Fill {
                is_pinned: allocation.kind == Kind::Host,
                starts_coarse_allocation: allocation.base == layout.start
                    && !allocation.is_fine_grained(),
            },
            insists_on_waiting: allocation.insists_on_waiting(),
        })
    }

    pub fn linear(
        device: &'static Device,
        start: Address,
        pattern: impl Into<Pattern>,
        count: usize,
    ) -> Result<Self> {
        Self::new(device, Layout::linear(start), pattern, Extent::linear(count))
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn pattern(&self) -> Pattern {
        self.pattern
    }

    pub fn size(&self) -> usize {
        self.extent.size()
    }

    pub fn is_empty(&self) -> bool {
        self.extent.size() == 0
    }

    /// The fill as a graph's node describes it, which has no place for more than one slice.
    pub fn describe(&self) -> hipMemsetParams {
        hipMemsetParams {
            dst: self.start.pointer(),
            elementSize: self.pattern.size as u32,
            value: self.pattern.bits as u32,
            pitch: self.layout.row_pitch,
            width: self.extent.width / self.pattern.size,
            height: self.extent.height,
        }
    }

    /// Enqueues the fill, and waits for it where AMD's runtime would.
    pub fn enqueue(self, stream: &Arc<Stream>, promise: Promise) -> Result {
        let waits = self.movement.waits(promise, self.insists_on_waiting) && !stream.is_capturing();
        let owner = self.owner;
        stream.enqueue(Work::Fill(self))?;
        match promise {
            _ if waits => stream.synchronize(),
            // What the program next does with the memory, on its own device, comes after.
            Promise::Synchronous if owner != stream.device => {
                owner.null_stream().wait_for(stream.fence()?)
            }
            _ => Ok(()),
        }
    }

    pub fn submit(&self, timeline: &mut Timeline) -> Result<Submission> {
        if self.is_empty() {
            return Ok(Submission::Submitted);
        }
        if timeline.device != self.device {
            return Ok(Submission::NeedsHost);
        }
        submit_kernels(timeline, |take| self.each_launch(take)).map(|()| Submission::Submitted)
    }

    /// Has `take` put in order each of the launches that do the fill. They are independent.
    pub fn each_launch(&self, mut take: impl FnMut(Launch) -> Result) -> Result {
        let (builtins, layout) = (Builtins::on(self.device)?, self.layout);
        let mut fill = |layout: Layout, pattern: Pattern, extent: Extent| {
            let (bits, extent) = (pattern.repeated(), extent.flattened(&[layout]));
            extent.columns(&[layout], pattern.size).try_for_each(|(column, element)| {
                take(builtins.fill(layout.at(column.origin), bits, column.extent, element)?)
            })
        };
        let Self { extent, pattern, .. } = *self;
        if layout.alignment_bits(extent).is_multiple_of(pattern.size) {
            return fill(layout, pattern, extent);
        }
        // Unaligned values are written a byte at a time. Only a fill of bytes has several slices.
        let bytes = pattern.bits.to_le_bytes().into_iter().take(pattern.size);
        let (row_pitch, slice_pitch) = (pattern.size, layout.row_pitch);
        let each_value =
            Extent { width: 1, height: extent.width / pattern.size, depth: extent.height };
        bytes.enumerate().try_for_each(|(offset, byte)| {
            fill(
                Layout { start: layout.start + offset, row_pitch, slice_pitch },
                byte.into(),
                each_value,
            )
        })
    }

    /// Fills now, in no stream's order.
    pub fn run(&self) -> Result {
        Timeline::run(self.device, |timeline| self.submit(timeline).map(drop))
    }
}
