//! Where a kernel finds each thing, worked out once so that it need know no matrix layout.

use std::sync::OnceLock;

use wavehost_isa::ir::{Element, Minifloat, PackedProduct};
use wavehost_isa::routine::Sum;

use super::panel::{Factor, LINE, Packing, Panel, word_of_double, words_in};
use crate::file::{Area, Layout, Slot};
use crate::host::Extensions;

/// The start of each [`Area`], as compiled code passes them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Areas {
    wave: *mut u32,
    shared: *mut u32,
}

impl Areas {
    #[inline(always)]
    pub fn pointer(self, Place(place): Place) -> *mut u32 {
        let shared = self.shared.wrapping_byte_sub(1);
        std::hint::select_unpredictable(place & 1 == 0, self.wave, shared)
            .wrapping_byte_add(place as usize)
    }

    #[inline(always)]
    pub fn shared(self, offset: u32) -> *mut u32 {
        self.shared.wrapping_add(offset as usize)
    }
}

/// A [`Slot`] in half the space: its offset in bytes, plus one in the shared area.
#[derive(Clone, Copy, Default)]
pub struct Place(u32);

impl Place {
    fn of(plane: Slot, lane: usize) -> Self {
        Self(4 * (plane.offset + lane as u32) + u32::from(plane.area == Area::Shared))
    }
}

/// The bits of each positive minifloat as a `bf16`: all the lower bytes, and then the upper ones.
#[repr(align(64))]
pub struct Table(pub [[u8; 128]; 2]);

impl Table {
    fn of(format: Minifloat) -> &'static Self {
        static TABLES: [[OnceLock<Table>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
        let byte = |n: usize, bits: usize| format.decode(bits as u8).to_le_bytes()[n];
        TABLES[usize::from(format.wide_exponent)][usize::from(format.unsigned_zero)]
            .get_or_init(|| Self([2, 3].map(|n| std::array::from_fn(|bits| byte(n, bits)))))
    }
}

/// Fills a panel.
pub struct Widening {
    pub factor: Factor,
    /// The rows that a word gives to.
    pub rows: usize,
    pub pieces: Box<[Piece]>,
    pub notes: u32,
    pub table: Option<&'static Table>,
}

/// A [`LINE`] of a word of a factor, or of both words of a double.
pub struct Piece {
    pub from: [Place; 2],
    /// In the shared area, in the first of its rows.
    pub to: u32,
}

impl Widening {
    /// `planes` hold the words of each link's factor in turn.
    pub fn new(panel: Panel, planes: &[Slot]) -> Self {
        let (factor, words) = (panel.factor, words_in(panel.factor.product.sum));
        let in_link = planes.len() / words / panel.links;
        let rows = factor.rows_in_lane / in_link;
        let mut pieces = Vec::new();
        for (n, planes) in planes.chunks(words).enumerate() {
            let first_row = n / in_link * factor.rows() + n % in_link * rows;
            pieces.extend((0..factor.lanes()).step_by(LINE).map(|lane| {
                let row = panel.row(first_row + lane / factor.width() * factor.rows_in_lane);
                let from = [planes[0], planes[words - 1]].map(|plane| Place::of(plane, lane));
                Piece { from, to: row + (lane % factor.width() * words) as u32 }
            }));
        }
        let table = match factor.element {
            Element::Minifloat(format) => Some(Table::of(format)),
            _ => None,
        };
        Self { factor, rows, pieces: pieces.into(), notes: panel.notes(), table }
    }
}

/// The shape of a *tile*, whose sums a kernel keeps in registers for all values of k. Eight are as
/// few as keep two multipliers busy, with a latency of four cycles. AVX-512 has room for sixteen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Low,
    Wide,
    Tall,
}

impl Shape {
    pub const MOST_VECTORS: usize = 16;

    /// The rows, and the vectors in each.
    #[inline(always)]
    pub const fn size(self) -> [usize; 2] {
        match self {
            Self::Low => [4, 2],
            Self::Wide => [8, 2],
            Self::Tall => [16, 1],
        }
    }
}

pub struct Tile {
    /// Where its first row of A is in the shared area, and its first column of B.
    pub factors: [u32; 2],
    /// Where each row starts in C and in D. A row of doubles has an entry for each of its words.
    pub sums: [[Place; 2]; Shape::MOST_VECTORS],
}

/// Fills the panels that are new, adds the product of A's and B's to C, and leaves that in D.
pub struct Job {
    pub extensions: Extensions,
    pub widenings: Box<[Widening]>,
    pub packed: PackedProduct,
    pub packing: Packing,
    pub shape: Shape,
    pub tiles: Box<[Tile]>,
    /// The rows of A's panel, and the words in each.
    pub depth: usize,
    pub pitch: usize,
    /// From A's panel to that of its indices.
    pub to_indices: isize,
    /// Where the notes on A's panel are, and those on B's.
    pub notes: [u32; 2],
}

impl Job {
    /// The panels are those of [`Factor::all_of`]. A word of D may take the place of the same word
    /// of C, or of any factor, and of no other.
    pub fn new(
        packed: PackedProduct,
        (panels, widenings): (&[Panel], Vec<Widening>),
        [c, d]: [&[Slot]; 2],
        (layout, extensions): (Layout, Extensions),
    ) -> Self {
        let (product, words) = (packed.product, words_in(packed.product.sum));
        let ([a, b, last], size) =
            ([0, 1, panels.len() - 1].map(|n| panels[n]), product.size.into());
        let (lanes, shape) = match (extensions, size * words) {
            (Extensions::Avx2(_), _) => (LINE / 2, Shape::Low),
            (Extensions::Avx512(_), ..LINE) => (LINE, Shape::Low),
            (Extensions::Avx512(_), LINE) => (LINE, Shape::Tall),
            (Extensions::Avx512(_), _) => (LINE, Shape::Wide),
        };

        // For each row of each block, the plane that has it and the lane at which it starts.
        let (mut holders, runs) = (vec![(0, 0); a.factor.width()], layout.lanes() as usize / size);
        for (element, run) in (0..c.len() / words * runs).map(|n| (n / runs, n % runs)) {
            let (block, row) = product.place(element, run, runs);
            holders[block * size + row] = (element * words, run * size);
        }
        let in_panel = |panel: Panel, lane| match product.sum {
            Sum::F64 => panel.row(0) + word_of_double(lane, lanes) as u32,
            _ => panel.row(0) + lane as u32,
        };
        // Rows and columns are counted on from one block to the next.
        let ([rows, vectors], mut tiles) = (shape.size(), Vec::new());
        for column in (0..a.factor.width()).step_by(vectors * lanes / words) {
            for row in (column / size * size..).take(size).step_by(rows) {
                let sums = std::array::from_fn(|n| {
                    let (plane, lane) = holders[row + n / words % rows];
                    [c, d].map(|planes| Place::of(planes[plane + n % words], lane + column % size))
                });
                tiles.push(Tile { factors: [in_panel(a, row), in_panel(b, column)], sums });
            }
        }
        Self {
            extensions,
            widenings: widenings.into(),
            packed,
            packing: a.factor.packing,
            shape,
            tiles: tiles.into(),
            depth: a.links * a.factor.rows(),
            pitch: a.factor.pitch(),
            to_indices: last.at.offset as isize - a.at.offset as isize,
            notes: [a.notes(), b.notes()],
        }
    }
}
