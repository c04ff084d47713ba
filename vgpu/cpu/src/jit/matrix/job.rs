//! Where a kernel finds each thing, worked out once so that it need know no matrix layout.

#![cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]

use wavehost_isa::ir::{Element, PackedProduct};
use wavehost_isa::routine::{Product, Rows, Sum};

use crate::file::{Area, Layout, Slot};

/// The lanes in a strip of a [`Panel`].
pub const STRIP: usize = 16;
/// The rows in a tile, whose sums a kernel keeps in registers. Each row fills two.
pub const TILE_ROWS: usize = 4;

/// The start of each [`Area`], as compiled code passes them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Areas {
    wave: *mut u32,
    pub shared: *mut u32,
}

impl Areas {
    #[inline(always)]
    pub fn pointer(self, slot: Slot) -> *mut u32 {
        let area = if slot.area == Area::Wave { self.wave } else { self.shared };
        area.wrapping_add(slot.offset as usize)
    }
}

/// The words that a sum takes, and so a widened element.
pub const fn words_in(sum: Sum) -> usize {
    if matches!(sum, Sum::F64) { 2 } else { 1 }
}

/// The word at which a lane's element starts, in a row of a strip. Doubles are in the order that
/// interleaving their words leaves them in: lanes 0, 1, 4, 5, and then 2, 3, 6, 7.
pub const fn word_of_lane(sum: Sum, lane: usize) -> usize {
    match sum {
        Sum::F64 => 2 * (lane & !6 | (lane & 2) << 1 | (lane & 4) >> 1),
        _ => lane,
    }
}

/// How one product's A, B or indices are held.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Factor {
    pub element: Element,
    /// Each word of its panel has two integers of 16 bits. Otherwise the upper one is zero.
    pub is_paired: bool,
    /// The rows of its panel that a lane has elements for.
    rows_in_lane: usize,
    product: Product,
}

impl Factor {
    /// A, B and, if the product is sparse, the indices.
    pub fn all_of(packed: PackedProduct) -> impl Iterator<Item = Self> {
        let (product, [a, b], [of_a, of_b]) = (packed.product, packed.elements, packed.held());
        let indices =
            packed.is_sparse.then_some((Element::Integer { bits: 2, signed: false }, of_a));
        let is_paired = product.sum == Sum::I32 && !packed.is_sparse;
        [(a, of_a), (b, of_b)].into_iter().chain(indices).map(move |(element, held)| Self {
            element,
            is_paired,
            rows_in_lane: held >> u32::from(is_paired),
            product,
        })
    }

    /// The runs that follow one another along K.
    fn groups(self) -> usize {
        (self.product.depth / self.product.elements).into()
    }

    fn strips(self) -> usize {
        usize::from(self.product.size * self.product.blocks) / STRIP
    }

    pub fn rows(self) -> usize {
        self.groups() * self.rows_in_lane
    }

    /// The words in a row of a strip.
    fn pitch(self) -> usize {
        STRIP * words_in(self.product.sum)
    }

    /// The words that it fills in a panel.
    pub fn words(self) -> usize {
        self.strips() * self.rows() * self.pitch()
    }
}

/// The factors of a chain of products, widened, in the shared area.
///
/// A row has one value of k, or two if integers are paired, for all the rows of A or the columns
/// of B, block after block. The rows are cut into strips, and each strip is stored whole.
#[derive(Clone, Copy)]
pub struct Panel {
    pub at: Slot,
    pub factor: Factor,
    /// The products in the chain.
    pub links: usize,
}

impl Panel {
    /// Where the element for a row of A, or a column of B, is in the shared area.
    fn offset(self, row: usize, lane: usize) -> u32 {
        let row = lane / STRIP * self.links * self.factor.rows() + row;
        let word = word_of_lane(self.factor.product.sum, lane % STRIP);
        self.at.offset + (row * self.factor.pitch() + word) as u32
    }
}

/// Fills a panel.
pub struct Widening {
    pub factor: Factor,
    /// The rows that each source gives.
    pub rows_in_source: usize,
    pub sources: Box<[Source]>,
    /// For every [`STRIP`] lanes that hold elements, where the first source's go.
    pub pieces: smallvec::SmallVec<[u32; 4]>,
}

/// A word of a factor, or the two words of a double.
pub struct Source {
    pub planes: [Slot; 2],
    /// How much further on its elements go than the first source's.
    pub distance: u32,
}

impl Widening {
    /// `planes` hold the words of each link's factor in turn.
    pub fn new(panel: Panel, planes: &[Slot]) -> Self {
        let factor = panel.factor;
        let sources = planes.chunks(words_in(factor.product.sum));
        let in_link = sources.len() / panel.links;
        let rows_in_source = factor.rows_in_lane / in_link;
        let source = |(n, planes): (usize, &[Slot])| {
            let row = n / in_link * factor.rows() + n % in_link * rows_in_source;
            let planes = [planes[0], planes[planes.len() - 1]];
            Source { planes, distance: (row * factor.pitch()) as u32 }
        };
        let piece = |n: usize| {
            panel.offset(n / factor.strips() * factor.rows_in_lane, n % factor.strips() * STRIP)
        };
        Self {
            factor,
            rows_in_source,
            sources: sources.enumerate().map(source).collect(),
            pieces: (0..factor.groups() * factor.strips()).map(piece).collect(),
        }
    }
}

/// Adds the product of two panels to C, and leaves that in D.
pub struct Multiplication {
    pub packed: PackedProduct,
    /// The rows of A's panel.
    pub depth: usize,
    /// From A's panel to that of its indices.
    pub to_indices: isize,
    pub bands: Box<[Band]>,
    pub tiles_in_band: usize,
}

/// The tiles that lie side by side in the same planes.
pub struct Band {
    /// Where each word of each row starts, in C and in D.
    pub words: [[Slot; 2]; 2 * TILE_ROWS],
    /// Where each tile's first row of A is in the shared area, and its first column of B.
    pub tiles: [[u32; 2]; 8],
}

impl Multiplication {
    /// The panels are those of [`Factor::all_of`]. A word of D may take the place of the same word
    /// of C, and of no other.
    pub fn new(
        packed: PackedProduct,
        panels: &[Panel],
        [c, d]: [&[Slot]; 2],
        layout: Layout,
    ) -> Self {
        let (product, words) = (packed.product, words_in(packed.product.sum));
        let (size, wave) = (usize::from(product.size), layout.lanes() as usize);
        let whole = c.iter().zip(d).map(|(&c, &d)| [c, d]);
        let (lanes, rows) = match product.rows {
            // The rows are not in planes of their own, but side by side.
            Rows::BlocksFirst => {
                let row = |first| whole.clone().map(move |it| it.map(|plane| plane.plus(first)));
                (STRIP, Vec::from_iter((0..layout.lanes()).step_by(STRIP).flat_map(row)))
            }
            _ => (wave, whole.collect()),
        };
        let band = |(band, rows): (usize, &[[Slot; 2]])| {
            let tile = |tile: usize| {
                let lane = tile * STRIP / words % lanes;
                let (block, row) = product.place(band * TILE_ROWS, lane / size, wave / size);
                [(0, row), (1, lane % size)].map(|(n, at)| panels[n].offset(0, block * size + at))
            };
            Band {
                words: std::array::from_fn(|n| rows[n % rows.len()]),
                tiles: std::array::from_fn(tile),
            }
        };
        let [a, last] = [panels[0], panels[panels.len() - 1]];
        Self {
            packed,
            depth: a.links * a.factor.rows(),
            to_indices: last.at.offset as isize - a.at.offset as isize,
            bands: rows.chunks(TILE_ROWS * words).enumerate().map(band).collect(),
            tiles_in_band: lanes * words / STRIP,
        }
    }
}
