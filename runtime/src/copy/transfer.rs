//! What a copy queue is asked to do.

use wavehost_kfd::GpuAddress;

/// One side of a copy: rows `pitch` bytes apart, in slices `slice` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surface {
    pub address: GpuAddress,
    pub pitch: u64,
    pub slice: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A box of `width` bytes by `rows` by `slices`. The two sides must not overlap.
    Copy { to: Surface, from: Surface, width: u64, rows: u32, slices: u32 },
    /// `count` 32-bit words at an aligned address.
    Fill { to: GpuAddress, value: u32, count: u64 },
}

impl Transfer {
    pub fn linear(to: GpuAddress, from: GpuAddress, size: u64) -> Self {
        let row = |address| Surface { address, pitch: 0, slice: 0 };
        Self::Copy { to: row(to), from: row(from), width: size, rows: 1, slices: 1 }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(
            self,
            Self::Copy { width: 0, .. }
                | Self::Copy { rows: 0, .. }
                | Self::Copy { slices: 0, .. }
                | Self::Fill { count: 0, .. }
        )
    }
}

/// Which of a GPU's copy queues to use. Each runs its transfers in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// A copy engine for each direction over the host link, so that the two can overlap.
    Upload,
    Download,
    /// The first of the copy engines that serve XGMI.
    Peer,
    /// Any of those, counted from 0.
    Xgmi(u32),
    /// Kernels, which are fastest within VRAM, and stand in for a missing copy engine.
    Shader,
}
