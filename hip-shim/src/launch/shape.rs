//! The shape of a launch, and the error that each bad one earns.

use crate::code::Kernel;
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// In work-items, so the last block along an axis may be partial.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_lds: u32,
}

impl Shape {
    pub const SINGLE: Self = Self { grid: [1; 3], block: [1; 3], dynamic_lds: 0 };

    pub fn from_dimensions(blocks: dim3, block: dim3, dynamic_lds: usize) -> Result<Self> {
        Self::from_blocks(sides(blocks), sides(block), dynamic_lds)
    }

    /// A packet counts work-items in 32 bits, and a grid that wrapped would silently shrink.
    pub fn from_blocks(blocks: [u32; 3], block: [u32; 3], dynamic_lds: usize) -> Result<Self> {
        let items =
            |axis: usize| blocks[axis].checked_mul(block[axis]).ok_or(Error::InvalidConfiguration);
        Self::from_items([items(0)?, items(1)?, items(2)?], block, dynamic_lds)
    }

    pub fn from_items(grid: [u32; 3], block: [u32; 3], dynamic_lds: usize) -> Result<Self> {
        Ok(Self {
            grid,
            block,
            dynamic_lds: dynamic_lds.try_into().map_err(|_| Error::InvalidValue)?,
        })
    }

    pub fn block_size(&self) -> u64 {
        volume(self.block)
    }

    pub fn grid_size(&self) -> u64 {
        volume(self.grid)
    }

    pub fn block_count(&self) -> u64 {
        volume(self.blocks())
    }

    pub fn blocks(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis].div_ceil(self.block[axis]))
    }

    pub(super) fn checked_for(self, kernel: &Kernel) -> Result<Self> {
        let hardware = &kernel.device().hardware;
        let bad_shape = match Release::current() {
            Release::Hip5 | Release::Hip6 => Error::InvalidValue,
            Release::Hip7 => Error::InvalidConfiguration,
        };
        ensure(self.grid_size() > 0, bad_shape)?;
        ensure(self.block_size() > 0, Error::InvalidConfiguration)?;
        ensure(self.block_size() <= hardware.workgroup_size.into(), bad_shape)?;
        valid(self.dynamic_lds <= kernel.largest_dynamic_lds())?;
        if self.block_size() > kernel.largest_block().into() {
            let (name, bound, size) =
                (&kernel.metadata.name, kernel.largest_block(), self.block_size());
            log::warn!("kernel {name} was built for blocks of up to {bound} threads, not {size}");
            return Err(Error::LaunchFailure);
        }
        let shape = Self {
            block: std::array::from_fn(|axis| self.block[axis].min(self.grid[axis])),
            ..self
        };
        let [_, y, z] = shape.blocks();
        ensure(y.max(z) <= hardware.most_groups_in_y_or_z(), Error::InvalidConfiguration)?;
        let is_whole = (0..3).all(|axis| shape.grid[axis].is_multiple_of(shape.block[axis]));
        valid(is_whole || !kernel.metadata.uniform_workgroup_size).map(|()| shape)
    }
}

pub fn sides(dim3 { x, y, z }: dim3) -> [u32; 3] {
    [x, y, z]
}

fn volume(sides: [u32; 3]) -> u64 {
    sides.iter().fold(1, |volume, side| volume.saturating_mul((*side).into()))
}
