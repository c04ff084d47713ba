//! Matrix multiply-accumulate, over matrices that are spread across a wave's lanes.

use std::hint::black_box;

use super::{Call, Plane};
use crate::ir::Nan;

/// What the products are added up in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sum {
    I32,
    F32,
    /// Each element takes two planes, the low word first.
    F64,
}

/// Which row of the result a run of lanes holds in each of its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rows {
    /// Each run has so many consecutive rows, and then the next run takes over. Blocks follow
    /// one another in the same order.
    Interleaved(u8),
    /// Runs take the blocks in turn, and then the rows.
    BlocksFirst,
    /// gfx12 in wave64: runs 1 and 2 have changed places.
    Crossed,
}

/// `D = A × B + C` for `blocks` independent square results.
///
/// The inputs are the elements of A that a lane holds, one to a plane and already widened, then
/// those of B, then those of C. A *run* is `size` consecutive lanes: it holds a column of A, or
/// a row of B, C or D. The runs of A and B go through the blocks, and then on along K.
///
/// The products are added to C in order of k, each as by [`FmaF32`](crate::ir::Primitive::FmaF32)
/// or its like, which also says what becomes of NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub sum: Sum,
    /// M and N.
    pub size: u8,
    /// K.
    pub depth: u8,
    pub blocks: u8,
    /// How many consecutive values of k a lane holds.
    pub elements: u8,
    /// How many words of C, and of D, a lane holds.
    pub result_words: u8,
    pub rows: Rows,
}

trait Number: Copy {
    const PLANES: usize;

    fn read(planes: &[Plane], element: usize, lane: usize) -> Self;
    fn write(self, planes: &mut [Plane], element: usize, lane: usize);
    /// `a * b + self`. Which of several NaNs that gives is left to the compiler.
    fn add_product(self, a: Self, b: Self) -> Self;

    fn is_nan(self) -> bool {
        false
    }

    /// The same, and the first NaN among `a`, `b` and `self` wins.
    #[inline(always)]
    fn add_product_strictly(self, a: Self, b: Self) -> Self {
        self.add_product(a, b)
    }
}

macro_rules! in_one_plane {
    () => {
        const PLANES: usize = 1;

        #[inline(always)]
        fn read(planes: &[Plane], element: usize, lane: usize) -> Self {
            Self::from_ne_bytes(planes[element][lane].to_ne_bytes())
        }

        #[inline(always)]
        fn write(self, planes: &mut [Plane], element: usize, lane: usize) {
            planes[element][lane] = u32::from_ne_bytes(self.to_ne_bytes());
        }
    };
}

macro_rules! fused {
    () => {
        #[inline(always)]
        fn add_product(self, a: Self, b: Self) -> Self {
            a.mul_add(b, self)
        }

        #[inline(always)]
        fn is_nan(self) -> bool {
            self.is_nan()
        }

        #[inline(always)]
        fn add_product_strictly(self, a: Self, b: Self) -> Self {
            self.unless_nan(b.unless_nan(a)).add_product(a, b.unless_nan(a))
        }
    };
}

impl Number for i32 {
    in_one_plane!();

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.wrapping_mul(b).wrapping_add(self)
    }
}

impl Number for f32 {
    in_one_plane!();
    fused!();
}

impl Number for f64 {
    const PLANES: usize = 2;

    #[inline(always)]
    fn read(planes: &[Plane], element: usize, lane: usize) -> Self {
        let word = |half: usize| u64::from(planes[2 * element + half][lane]) << (32 * half);
        Self::from_bits(word(0) | word(1))
    }

    #[inline(always)]
    fn write(self, planes: &mut [Plane], element: usize, lane: usize) {
        planes[2 * element][lane] = self.to_bits() as u32;
        planes[2 * element + 1][lane] = (self.to_bits() >> 32) as u32;
    }

    fused!();
}

impl Product {
    #[inline(always)]
    pub(super) fn run(self, call: Call<'_>) {
        match self.sum {
            Sum::I32 => self.run_as::<i32>(call),
            Sum::F32 => self.run_as::<f32>(call),
            Sum::F64 => self.run_as::<f64>(call),
        }
    }

    #[inline(always)]
    fn run_as<T: Number>(self, call: Call<'_>) {
        match self.size {
            4 => self.multiply::<T, 4>(call),
            16 => self.multiply::<T, 16>(call),
            _ => self.multiply::<T, 32>(call),
        }
    }

    #[inline(always)]
    pub(super) fn run_sparse(self, call: Call<'_>) {
        match self.sum {
            Sum::I32 => self.multiply_sparse::<i32>(call),
            Sum::F32 => self.multiply_sparse::<f32>(call),
            Sum::F64 => self.multiply_sparse::<f64>(call),
        }
    }

    /// What A leaves out is not multiplied by zero, so an infinity there in B does no harm.
    #[inline(always)]
    fn multiply_sparse<T: Number>(self, call: Call<'_>) {
        let (size, elements) = (usize::from(self.size), usize::from(self.elements));
        let (indices, rest) = call.inputs.split_last().expect("a sparse product has indices");
        let (a, rest) = rest.split_at(elements / 2 * T::PLANES);
        let (b, c) = rest.split_at(elements * T::PLANES);
        let lanes = call.wave_size.lanes() as usize;
        for element in 0..c.len() / T::PLANES {
            for lane in 0..lanes {
                let (_, row) = self.place(element, lane / size, lanes / size);
                let mut sum = T::read(c, element, lane);
                for run in (0..lanes).step_by(size) {
                    for kept in 0..elements / 2 {
                        let k = kept / 2 * 4 + (indices[run + row] >> (2 * kept) & 3) as usize;
                        let factor = T::read(a, kept, run + row);
                        sum = sum.add_product_strictly(factor, T::read(b, k, run + lane % size));
                    }
                }
                sum.write(call.outputs, element, lane);
            }
        }
    }

    /// The block and the row that `run`, of `runs`, holds as its element `element`.
    #[inline(always)]
    pub fn place(self, element: usize, run: usize, runs: usize) -> (usize, usize) {
        let (size, blocks) = (usize::from(self.size), usize::from(self.blocks));
        match self.rows {
            Rows::Interleaved(height) => {
                let height = usize::from(height);
                let row = (element / height * runs + run) * height + element % height;
                (row / size, row % size)
            }
            Rows::BlocksFirst => (run % blocks, run / blocks),
            Rows::Crossed => (0, 4 * [0, 2, 1, 3][run] + element),
        }
    }

    /// The factors whose products a lane adds, in order, to its element `element` of a dense
    /// result: one of A and one of B, each as an element and the lane that holds it.
    pub fn terms(self, lanes: usize, element: usize, lane: usize) -> Vec<[(usize, usize); 2]> {
        let (size, elements) = (usize::from(self.size), usize::from(self.elements));
        let (block, row) = self.place(element, lane / size, lanes / size);
        let term = |k: usize| {
            let first_lane = self.first_lane(k / elements, block, size);
            [row, lane % size].map(|place| (k % elements, first_lane + place))
        };
        (0..self.depth.into()).map(term).collect()
    }

    /// Where the run starts that holds a block's `group`th share of the values of k.
    #[inline(always)]
    fn first_lane(self, group: usize, block: usize, size: usize) -> usize {
        // The remainder changes nothing, and spares the loops their bounds checks.
        (group * usize::from(self.blocks) + block) % (64 / size) * size
    }

    #[inline(always)]
    fn multiply<T: Number, const SIZE: usize>(self, call: Call<'_>) {
        let runs = call.wave_size.lanes() as usize / SIZE;
        for element in 0..usize::from(self.result_words) / T::PLANES {
            for run in 0..runs {
                let place = [element, run, runs];
                let mut sums = self.row::<T, SIZE, false>(call.inputs, place);
                if sums.iter().fold(false, |any, sum| any | sum.is_nan()) {
                    sums = self.row::<T, SIZE, true>(call.inputs, place);
                }
                for (column, sum) in sums.into_iter().enumerate() {
                    sum.write(call.outputs, element, run * SIZE % 64 + column);
                }
            }
        }
    }

    /// The row of D that `run`, of `runs`, holds as its element `element`.
    #[inline(always)]
    fn row<T: Number, const SIZE: usize, const STRICTLY: bool>(
        self,
        inputs: &[Plane],
        [element, run, runs]: [usize; 3],
    ) -> [T; SIZE] {
        let elements = usize::from(self.elements);
        let (a, rest) = inputs.split_at(elements * T::PLANES);
        let (b, c) = rest.split_at(elements * T::PLANES);
        let (block, row) = self.place(element, run, runs);
        let mut sums: [T; SIZE] = [T::read(c, element, 0); SIZE];
        for (column, sum) in sums.iter_mut().enumerate() {
            *sum = T::read(c, element, run * SIZE % 64 + column);
        }
        for group in 0..usize::from(self.depth) / elements {
            let first_lane = self.first_lane(group, block, SIZE);
            for k in 0..elements {
                // Integer sums can be reordered, and the compiler would vectorise along k.
                let factor = black_box(T::read(a, k, first_lane + row % SIZE));
                for (column, sum) in sums.iter_mut().enumerate() {
                    let other = T::read(b, k, first_lane + column);
                    *sum = match STRICTLY {
                        true => sum.add_product_strictly(factor, other),
                        false => sum.add_product(factor, other),
                    };
                }
            }
        }
        sums
    }
}
