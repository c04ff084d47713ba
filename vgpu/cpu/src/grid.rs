//! How a dispatch's work-items fall into workgroups and waves. Everywhere, x varies fastest.

use wavehost_engine::Dispatch;
use wavehost_isa::ir::Input;

use crate::file::{File, Layout, ROW_LANES};

#[derive(Clone, Copy)]
pub struct Grid {
    /// Workgroups in each dimension.
    pub counts: [u32; 3],
    /// The size of a workgroup, and of the last one in each dimension.
    whole: [u32; 3],
    last: [u32; 3],
}

impl Grid {
    #[inline]
    pub fn of(dispatch: &Dispatch) -> Self {
        let (counts, whole) = (dispatch.workgroups(), dispatch.workgroup);
        let last = |axis: usize| dispatch.grid[axis] - counts[axis].saturating_sub(1) * whole[axis];
        Self { counts, whole, last: [last(0), last(1), last(2)] }
    }

    pub fn workgroups(&self) -> u64 {
        let [x, y, z] = self.counts;
        (u64::from(x) * u64::from(y)).saturating_mul(z.into())
    }

    pub fn id_of(&self, number: u64) -> [u32; 3] {
        let (width, height) = (u64::from(self.counts[0]), u64::from(self.counts[1]));
        if number < width {
            return [number as u32, 0, 0];
        }
        let row = number / width;
        [(number % width) as u32, (row % height) as u32, (row / height) as u32]
    }

    #[inline]
    pub fn id_after(&self, id: [u32; 3]) -> [u32; 3] {
        step(id, 1, self.counts)
    }

    #[inline]
    pub fn size_at(&self, id: [u32; 3]) -> [u32; 3] {
        let side = |axis: usize| match id[axis] + 1 == self.counts[axis] {
            true => self.last[axis],
            false => self.whole[axis],
        };
        [side(0), side(1), side(2)]
    }
}

/// The place `distance` further on in a box of `size`, or else the start of its next row.
#[inline]
fn step([x, y, z]: [u32; 3], distance: u32, size: [u32; 3]) -> [u32; 3] {
    if x + distance < size[0] {
        [x + distance, y, z]
    } else if y + 1 < size[1] {
        [0, y + 1, z]
    } else if z + 1 < size[2] {
        [0, 0, z + 1]
    } else {
        [0; 3]
    }
}

#[inline]
pub fn waves_in([x, y, z]: [u32; 3], layout: Layout) -> u32 {
    (x * y * z).div_ceil(layout.lanes())
}

/// Gives each lane its place in a workgroup of `size`, and each wave its first `EXEC`.
pub fn number_work_items(file: &mut File, size: [u32; 3]) {
    let (layout, items) = (file.layout, size.iter().product::<u32>());
    let planes = [0, 1, 2].map(|axis| layout.input(Input::WorkItemId(axis)));
    let mut id = [0; 3];
    for wave in 0..waves_in(size, layout) {
        file.select_wave(wave as usize);
        let lanes = layout.lanes().min(items - wave * layout.lanes());
        file.set_input(Input::InitialExec, u64::MAX >> (64 - lanes));
        file.set_input(Input::WaveInGroup, wave.into());
        for row in 0..layout.rows_per_plane() {
            let (mut ids, mut lane) = ([[0; ROW_LANES]; 3], 0);
            while lane < ROW_LANES {
                let run = ((size[0] - id[0]) as usize).min(ROW_LANES - lane);
                for (lane, x) in (lane..lane + run).zip(id[0]..) {
                    (ids[0][lane], ids[1][lane], ids[2][lane]) = (x, id[1], id[2]);
                }
                (id, lane) = (step(id, run as u32, size), lane + run);
            }
            for (&plane, ids) in planes.iter().flatten().zip(ids) {
                *file.row_mut(plane, row) = ids;
            }
        }
    }
}
