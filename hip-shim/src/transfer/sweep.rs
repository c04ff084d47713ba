//! Launches of the built-in kernels, which sweep over a box.

use bytemuck::NoUninit;

use super::geometry::{Extent, Layout};
use crate::code::{BuiltinKernels, Builtins, Kernel};
use crate::launch::{Launch, Shape};
use crate::prelude::*;
use crate::queue::Timeline;
use crate::stream::Submission;

const BLOCK_SIZE: usize = 256;
/// Enough to fill any GPU. Each work-item then strides over its share.
const MOST_BLOCKS: usize = 4096;

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Sweep {
    extent: [usize; 3],
    block: [u32; 3],
    grid: [u32; 3],
    element_size: usize,
}

/// Copies in elements of `element_size` bytes, to which everything must be aligned.
pub fn copy(
    kernels: &BuiltinKernels,
    to: Layout,
    from: Layout,
    extent: Extent,
    element_size: usize,
) -> Result<Launch> {
    sweep(&kernels.copy, to, bytemuck::bytes_of(&words(from)), extent, element_size)
}

/// `pattern` is an element's value, repeated or cut to eight bytes.
pub fn fill(
    kernels: &BuiltinKernels,
    to: Layout,
    pattern: u64,
    extent: Extent,
    element_size: usize,
) -> Result<Launch> {
    sweep(&kernels.fill, to, &pattern.to_le_bytes(), extent, element_size)
}

fn words(layout: Layout) -> [usize; 3] {
    [layout.start.0, layout.row_pitch, layout.slice_pitch]
}

fn sweep(
    kernel: &Arc<Kernel>,
    to: Layout,
    source: &[u8],
    extent: Extent,
    element_size: usize,
) -> Result<Launch> {
    let extent = [extent.width / element_size, extent.height, extent.depth];
    let columns = extent[0].min(BLOCK_SIZE).next_power_of_two();
    let block = [columns, (BLOCK_SIZE / columns).min(extent[1]), 1];
    let mut spare_blocks = MOST_BLOCKS;
    let grid = std::array::from_fn(|axis| {
        let blocks = extent[axis].div_ceil(block[axis]).min(spare_blocks);
        spare_blocks /= blocks;
        (blocks * block[axis]) as u32
    });
    let sweep = Sweep { extent, block: block.map(|size| size as u32), grid, element_size };
    let rows = sweep.block[1];
    let (grid, block) = ([grid[0] * rows, grid[1] / rows, grid[2]], [sweep.block[0] * rows, 1, 1]);
    let shape = Shape { grid, block, dynamic_lds: 0 };
    Launch::internal(
        kernel.clone(),
        shape,
        &[bytemuck::bytes_of(&sweep), bytemuck::bytes_of(&words(to)), source],
    )
}

/// Writes the launches that `each_launch` hands over.
pub fn submit(
    builtins: &Builtins,
    timeline: &mut Timeline,
    each_launch: impl FnOnce(&mut dyn FnMut(Launch) -> Result) -> Result,
) -> Result<Submission> {
    // Loading them is not something to do with a queue locked.
    builtins.on(timeline.device)?;
    let mut writer = timeline.writer()?;
    each_launch(&mut |launch| launch.write(&mut writer)).map(|()| Submission::Submitted)
}

#[cfg(test)]
mod tests {
    use wavehost_loader::{CodeObject, Fit, Image, Processor, TargetId};

    use super::*;
    use crate::code::BUNDLE;

    #[test]
    fn every_chip_has_kernels_that_take_our_structures() {
        let image = Image::parse(BUNDLE).unwrap();
        // No compiler supports these two prototypes of gfx942 any longer.
        let is_driven = |chip: &Processor| {
            chip.version()
                .is_some_and(|version| version.0 >= 9 && !matches!(version, (9, 4, 0 | 1)))
        };
        for chip in Processor::all().filter(is_driven) {
            let (entry, fit) = image.choose(&TargetId::new(chip)).unwrap();
            assert_eq!(fit, Fit::Exact, "{chip}");
            let metadata =
                CodeObject::parse(&image.code(entry).unwrap()).unwrap().metadata().unwrap();
            let copy =
                metadata.kernels.iter().find(|kernel| kernel.name == "wavehost_copy").unwrap();
            let sizes: Vec<_> =
                copy.explicit_arguments().map(|argument| argument.size as usize).collect();
            assert_eq!(
                sizes,
                [size_of::<Sweep>(), size_of::<Layout>(), size_of::<Layout>()],
                "{chip}"
            );
        }
    }
}
