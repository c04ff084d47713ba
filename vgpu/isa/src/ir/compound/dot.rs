//! Dot products of the small integers in two words.

use super::Compound;
use crate::ir::{Builder, Value};

/// How the elements of a word are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elements {
    Signed,
    Unsigned,
    /// Their top bits are known to be clear, so that either reading is right.
    Small,
}

/// The sum of the products of two words' elements and a third word, modulo 2³².
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dot {
    /// The bits in an element: 4, 8 or 16.
    pub width: u32,
    pub elements: [Elements; 2],
}

impl Dot {
    pub(super) fn expand(self, b: &Builder, x: Value, y: Value, addend: Value) -> Value {
        let [x_is_signed, y_is_signed] = self.elements.map(|it| it == Elements::Signed);
        let product = |at| {
            b.mul(b.field(x, at, self.width, x_is_signed), b.field(y, at, self.width, y_is_signed))
        };
        let products = (0..32).step_by(self.width as usize).map(product);
        products.fold(addend, |sum, product| b.add(sum, product))
    }
}

impl Builder {
    /// The [`Dot`] of two words, each with whether its elements are signed.
    pub fn dot(&self, width: u32, factors: [(Value, bool); 2], addend: Value) -> Value {
        let top_bits = (u32::MAX / (u32::MAX >> (32 - width))) << (width - 1);
        let elements = factors.map(|(word, is_signed)| match is_signed {
            _ if self.possible_bits(word) & top_bits == 0 => Elements::Small,
            true => Elements::Signed,
            false => Elements::Unsigned,
        });
        self.compound(Compound::Dot(Dot { width, elements }), &[factors[0].0, factors[1].0, addend])
            [0]
    }
}
