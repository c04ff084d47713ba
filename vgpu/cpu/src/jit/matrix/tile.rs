//! Cuts results into *tiles*, whose sums a kernel keeps in registers for all values of k.

use wavehost_isa::routine::Sum;

use super::panel::{LINE, Panel, word_of_double, words_in};
use super::place::Place;
use crate::file::{Layout, Slot};
use crate::host::Extensions;

/// Eight vectors of sums only just keep two multipliers busy, with a latency of four cycles. AVX2 has
/// room for twelve, and AVX-512 for sixteen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Low,
    Middling,
    High,
    /// It loads as often as it multiplies, and so is a little slower.
    Narrow,
}

impl Shape {
    pub const MOST_VECTORS: usize = 16;

    /// The rows, and the vectors in each.
    #[inline(always)]
    pub const fn size(self) -> [usize; 2] {
        match self {
            Self::Low => [4, 2],
            Self::Middling => [6, 2],
            Self::High => [8, 2],
            Self::Narrow => [16, 1],
        }
    }

    /// Those that lie one below another in a result of `size` rows.
    fn stack(sum: Sum, size: usize, extensions: Extensions) -> Vec<Self> {
        match (extensions, sum) {
            _ if size == 4 => vec![Self::Low],
            (Extensions::Avx2(_), Sum::F64) => vec![Self::Low; size / 4],
            (Extensions::Avx2(_), _) => {
                [Self::Middling, Self::Middling, Self::Low].repeat(size / 16)
            }
            (Extensions::Avx512(_), Sum::I32 | Sum::F32) if size == LINE => vec![Self::Narrow],
            (Extensions::Avx512(_), _) => vec![Self::High; size / 8],
        }
    }
}

/// Where one product's matrices are. A word of D may take the place of the same word of C, or of a
/// factor, and of no other.
pub struct Operands<'a> {
    /// One for each of [`Factor::all_of`](super::Factor::all_of).
    pub panels: &'a [Panel],
    pub c: &'a [Slot],
    pub d: &'a [Slot],
}

#[derive(Clone, Copy)]
pub struct Tile {
    pub shape: Shape,
    /// Where its first row of A is in the shared area, and how much further on the indices are.
    pub a: u32,
    pub to_indices: i32,
    /// Where the columns of B are, for each vector in a row.
    pub b: [u32; 2],
    /// Where each vector is in C and in D, row after row. A row of doubles has a vector of low words
    /// and one of high.
    pub sums: [[Place; 2]; Shape::MOST_VECTORS],
}

impl Tile {
    fn pairs_with(&self, other: &Self) -> bool {
        self.shape == Shape::Narrow && (self.a, self.to_indices) == (other.a, other.to_indices)
    }

    /// The same work as two narrow tiles that have the same A.
    fn pair(left: Self, right: Self) -> [Self; 2] {
        [0, Shape::High.size()[0]].map(|row| Self {
            shape: Shape::High,
            a: left.a + row as u32,
            b: [left.b[0], right.b[0]],
            sums: std::array::from_fn(|n| [&left, &right][n % 2].sums[row + n / 2]),
            ..left
        })
    }
}

pub fn cover(products: &[Operands], layout: Layout, extensions: Extensions) -> Vec<Tile> {
    let mut tiles = Vec::<Tile>::new();
    for tile in products.iter().flat_map(|operands| cover_one(operands, layout, extensions)) {
        match tiles.iter().position(|earlier| earlier.pairs_with(&tile)) {
            Some(at) => drop(tiles.splice(at..=at, Tile::pair(tiles[at], tile))),
            None => tiles.push(tile),
        }
    }
    tiles
}

fn cover_one(operands: &Operands, layout: Layout, extensions: Extensions) -> Vec<Tile> {
    let Operands { panels, c, d } = *operands;
    let (a, b, indices) = (panels[0], panels[1], panels.get(2));
    let (product, words) = (a.factor.product, words_in(a.factor.product.sum));
    let lanes = if let Extensions::Avx512(_) = extensions { LINE } else { LINE / 2 };
    let size = usize::from(product.size);

    // Rows and columns are counted on from one block to the next. For each row, this is the plane
    // that has it and the lane at which it starts.
    let (mut holders, runs) = (vec![(0, 0); a.factor.width()], layout.lanes() as usize / size);
    for (element, run) in (0..c.len() / words * runs).map(|n| (n / runs, n % runs)) {
        let (block, row) = product.place(element, run, runs);
        holders[block * size + row] = (element * words, run * size);
    }
    let in_panel = |panel: Panel, lane| match product.sum {
        Sum::F64 => panel.row(0) + word_of_double(lane, lanes) as u32,
        _ => panel.row(0) + lane as u32,
    };
    let tile = |shape: Shape, first_row: usize, column: usize| {
        let [rows, width] = shape.size();
        let sums = std::array::from_fn(|n| {
            let ((plane, lane), vector) = (holders[first_row + n / width % rows], n % width);
            let lane = lane + column % size + vector / words * lanes;
            [c, d].map(|planes| Place::of(planes[plane + vector % words], lane))
        });
        Tile {
            shape,
            a: in_panel(a, first_row),
            to_indices: indices.map_or(0, |it| it.row(0) as i32 - a.row(0) as i32),
            b: [0, lanes as u32].map(|it| in_panel(b, column) + it),
            sums,
        }
    };
    let (stack, mut tiles) = (Shape::stack(product.sum, size, extensions), Vec::new());
    for column in (0..a.factor.width()).step_by(stack[0].size()[1] * lanes / words) {
        let mut row = column / size * size;
        for &shape in &stack {
            tiles.push(tile(shape, row, column));
            row += shape.size()[0];
        }
    }
    tiles
}
