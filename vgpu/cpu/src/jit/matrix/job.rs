//! Where a kernel finds each thing, worked out once so that it need know no matrix layout.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use wavehost_isa::ir::{Element, Minifloat, PackedProduct};

use super::panel::{Factor, LINE, Packing, Panel, words_in};
use super::place::Place;
use super::tile::{self, Operands, Tile};
use crate::file::{Layout, Slot};
use crate::host::Extensions;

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

/// A [`LINE`] of a word of a factor, with the second word of a double or the scale if there is one.
pub struct Piece {
    pub from: [Place; 2],
    /// In the shared area, in the first of its rows.
    pub to: u32,
}

impl Widening {
    /// `planes` hold the words of each link's factor in turn.
    pub fn new(panel: Panel, planes: &[Slot]) -> Self {
        let (factor, words) = (panel.factor, panel.factor.element.words(1));
        let in_link = planes.len() / words / panel.links;
        let rows = factor.rows_in_lane / in_link;
        let mut pieces = Vec::new();
        for (n, planes) in planes.chunks(words).enumerate() {
            let first_row = n / in_link * factor.rows() + n % in_link * rows;
            pieces.extend((0..factor.lanes()).step_by(LINE).map(|lane| {
                let row = panel.row(first_row + lane / factor.width() * factor.rows_in_lane);
                let from = [planes[0], planes[words - 1]].map(|plane| Place::of(plane, lane));
                Piece {
                    from,
                    to: row + (lane % factor.width() * words_in(factor.product.sum)) as u32,
                }
            }));
        }
        let table = match factor.element {
            Element::Minifloat(format) | Element::Scaled { format, .. } => Some(Table::of(format)),
            _ => None,
        };
        Self { factor, rows, pieces: pieces.into(), notes: panel.notes(), table }
    }
}

/// Fills the panels that are new, and then does several products that are alike and independent.
pub struct Job {
    pub extensions: Extensions,
    pub widenings: Box<[Widening]>,
    pub packed: PackedProduct,
    pub packing: Packing,
    pub tiles: Box<[Tile]>,
    /// The rows of a panel of A, and the words in each.
    pub depth: usize,
    pub pitch: usize,
    /// Where the notes on each panel are.
    pub notes: Box<[u32]>,
}

impl Job {
    pub fn new(
        packed: PackedProduct,
        widenings: Vec<Widening>,
        products: &[Operands],
        layout: Layout,
        extensions: Extensions,
    ) -> Self {
        let Panel { factor, links, .. } = products[0].panels[0];
        let notes = products.iter().flat_map(|it| it.panels).map(|panel| panel.notes());
        Self {
            extensions,
            widenings: widenings.into(),
            packed,
            packing: factor.packing,
            tiles: tile::cover(products, layout, extensions).into(),
            depth: links * factor.rows(),
            pitch: factor.pitch(),
            notes: BTreeSet::from_iter(notes).into_iter().collect(),
        }
    }
}
