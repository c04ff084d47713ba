//! The form in which a kernel wants its factors.

use wavehost_isa::ir::{Element, PackedProduct};
use wavehost_isa::routine::{Product, Sum};

use crate::file::Slot;
use crate::host::Extensions;

/// The words in a cache line, and so in the widest vector.
pub const LINE: usize = 16;

/// What a word of a panel holds: as many values of k as one instruction can multiply.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Packing {
    /// A float, half of a double, or an integer in the lower 16 bits.
    Single,
    Shorts,
    Bytes,
    /// Two, with the first in the upper half.
    BrainFloats,
}

impl Packing {
    fn of(packed: PackedProduct, extensions: Extensions) -> Self {
        let avx512 = match extensions {
            Extensions::Avx512(avx512) if packed.product.size > 4 => Some(avx512),
            _ => None,
        };
        match (packed.elements[0], avx512) {
            _ if packed.is_sparse => Self::Single,
            (Element::Integer { .. }, Some(_)) => Self::Bytes,
            (Element::Integer { .. }, None) => Self::Shorts,
            (Element::BF16 | Element::Minifloat(_), Some(it)) if it.has_fast_brain_floats() => {
                Self::BrainFloats
            }
            _ => Self::Single,
        }
    }

    fn elements(self) -> usize {
        match self {
            Self::Single => 1,
            Self::Shorts | Self::BrainFloats => 2,
            Self::Bytes => 4,
        }
    }
}

/// The words that a sum takes, and so a widened element.
pub const fn words_in(sum: Sum) -> usize {
    if matches!(sum, Sum::F64) { 2 } else { 1 }
}

/// The word at which a lane's double starts, in a row. Interleaving two vectors of so many `lanes`
/// puts the first two of every four doubles in one vector, and the others in the next.
pub const fn word_of_double(lane: usize, lanes: usize) -> usize {
    lane / lanes * 2 * lanes + lane % 4 / 2 * lanes + lane % lanes / 4 * 4 + lane % 2 * 2
}

/// How one product's A, B or indices are held.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Factor {
    pub element: Element,
    pub packing: Packing,
    /// The top bit of each byte is inverted. VNNI wants one factor signed, and the other not.
    pub is_flipped: bool,
    /// The rows of its panel that a lane has elements for.
    pub rows_in_lane: usize,
    pub product: Product,
}

impl Factor {
    /// A, B and, if the product is sparse, the indices.
    pub fn all_of(packed: PackedProduct, extensions: Extensions) -> impl Iterator<Item = Self> {
        let (product, [a, b], [of_a, of_b]) = (packed.product, packed.elements, packed.held());
        let packing = Packing::of(packed, extensions);
        let factor = |element, held: usize, is_flipped| {
            let rows_in_lane = held / packing.elements();
            Self { element, packing, is_flipped, rows_in_lane, product }
        };
        let index = Element::Integer { bits: 2, signed: false };
        [factor(a, of_a, packing == Packing::Bytes && a == b), factor(b, of_b, false)]
            .into_iter()
            .chain(packed.is_sparse.then(|| factor(index, of_a, false)))
    }

    /// The lanes that give to one row. The next so many follow them along K.
    pub fn width(self) -> usize {
        (self.product.size * self.product.blocks).into()
    }

    /// The first lanes of a plane, which are all that a product reads.
    pub fn lanes(self) -> usize {
        usize::from(self.product.depth / self.product.elements) * self.width()
    }

    pub fn rows(self) -> usize {
        self.lanes() / self.width() * self.rows_in_lane
    }

    /// The words in a row.
    pub fn pitch(self) -> usize {
        self.width() * words_in(self.product.sum)
    }

    /// The words in a panel for a chain of so many products.
    pub fn panel_size(self, links: usize) -> usize {
        links * self.rows() * self.pitch() + LINE
    }
}

/// The factors of a chain of products, widened, in the shared area.
///
/// A row has one word's values of k for all the rows of A or the columns of B, block after block.
/// After the last row comes a line for a kernel's own notes.
#[derive(Clone, Copy)]
pub struct Panel {
    pub at: Slot,
    pub factor: Factor,
    /// The products in the chain.
    pub links: usize,
}

impl Panel {
    /// Where a row starts in the shared area.
    pub fn row(self, row: usize) -> u32 {
        self.at.offset + (row * self.factor.pitch()) as u32
    }

    pub fn notes(self) -> u32 {
        self.row(self.links * self.factor.rows())
    }
}
