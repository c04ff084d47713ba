//! The families of launch calls, each of which has its own errors for some bad shapes.

use crate::launch::Shape;
use crate::lookup::Lookup;
use crate::prelude::*;

/// What the device's properties state, though most GPUs can do more.
const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];
const LARGEST_BLOCK: u64 = 1024;

#[derive(Clone, Copy)]
pub enum Entry {
    /// `hipLaunchCooperativeKernel`
    Cooperative,
    /// `hipModuleLaunchKernel`, and the launch of a configured call
    Module,
    /// `hipModuleLaunchCooperativeKernel`
    ModuleCooperative,
}

impl Entry {
    /// A captured launch gets only the checks that all have, as any node of a graph does.
    pub fn shape(
        self,
        blocks: [u32; 3],
        block: [u32; 3],
        dynamic_lds: usize,
        stream: StreamHandle,
    ) -> Result<Shape> {
        let shape = Shape::from_blocks(blocks, block, dynamic_lds);
        match self.check(blocks, shape, stream) {
            Err(error) if !stream.get().is_ok_and(|it| it.is_capturing()) => Err(error),
            _ => shape,
        }
    }

    fn check(self, blocks: [u32; 3], shape: Result<Shape>, stream: StreamHandle) -> Result {
        let is_possible = |it: Shape| it.grid_size() > 0 && it.block_size() <= LARGEST_BLOCK;
        match self {
            Self::Cooperative => {
                let (shape, lds_size) = (shape?, stream.get()?.device.hardware.lds_size);
                ensure(shape.block_size() <= LARGEST_BLOCK, Error::InvalidConfiguration)?;
                ensure(shape.dynamic_lds <= lds_size, Error::CooperativeLaunchTooLarge)
            }
            Self::Module if blocks.iter().zip(MOST_BLOCKS).any(|(count, most)| *count > most) => {
                Err(Error::InvalidValue)
            }
            Self::Module | Self::ModuleCooperative => {
                valid(shape.is_ok_and(is_possible) || before_hip_7())
            }
        }
    }
}
