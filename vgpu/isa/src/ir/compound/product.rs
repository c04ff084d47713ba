//! Matrix products, on the words in which a wave's registers hold their operands.

use super::Results;
use crate::ir::{Builder, Minifloat, Value};
use crate::routine::{Product, Routine};

/// The type of a factor's elements. The first element of a word is in its lowest bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Integer {
        bits: u8,
        signed: bool,
    },
    Minifloat(Minifloat),
    /// Each word of minifloats is followed by an `f32`. Its four are multiplied by two to the power
    /// of `boost`, and then by that.
    Scaled {
        format: Minifloat,
        boost: u8,
    },
    F16,
    BF16,
    /// An `f32` whose low 13 bits count as zero.
    XF32,
    F32,
    /// It takes two words, the low one first.
    F64,
}

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Self::Integer { bits, .. } => bits.into(),
            Self::Minifloat(_) | Self::Scaled { .. } => 8,
            Self::F16 | Self::BF16 => 16,
            Self::XF32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    /// The words that hold so many elements.
    pub fn words(self, count: usize) -> usize {
        (count * self.bits()).div_ceil(32) << usize::from(matches!(self, Self::Scaled { .. }))
    }

    /// The first `count` elements of `words`, as `i32`, `f32` or the words of `f64`.
    pub fn widen(self, b: &Builder, words: &[Value], count: usize) -> Vec<Value> {
        let width = self.bits().min(32);
        let element = |bit: usize| {
            let (word, at) = (words[bit / 32], bit as u32 % 32);
            match self {
                Self::Integer { bits, signed } => b.field(word, at, bits.into(), signed),
                Self::Minifloat(format) => format.widen(b, b.shr(word, at)),
                Self::Scaled { format, boost } => {
                    let [word, scale] = [0, 1].map(|n| words[bit / 32 * 2 + n]);
                    let boosted = b.mul_f32(format.widen(b, b.shr(word, at)), (1 << boost) as f32);
                    b.mul_f32(boosted, scale)
                }
                Self::F16 => b.f16_to_f32(b.shr(word, at)),
                Self::BF16 => b.shl(b.shr(word, at), 16),
                Self::XF32 => b.and(word, !0x1fff),
                Self::F32 | Self::F64 => word,
            }
        };
        (0..count * self.bits()).step_by(width).map(element).collect()
    }
}

/// A [`Product`] whose factors are still packed. Its parts are the words of D.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackedProduct {
    pub product: Product,
    /// Of A and of B.
    pub elements: [Element; 2],
    /// As [`Routine::SparseProduct`] is.
    pub is_sparse: bool,
}

/// The operands of a [`PackedProduct`], in their order.
pub struct Matrices<'a> {
    pub a: &'a [Value],
    pub b: &'a [Value],
    pub c: &'a [Value],
    /// One word if the product is sparse, and else none.
    pub indices: &'a [Value],
}

impl PackedProduct {
    /// How many elements of A, and of B, a lane holds.
    pub fn held(self) -> [usize; 2] {
        let of_b = usize::from(self.product.elements);
        [if self.is_sparse { of_b / 2 } else { of_b }, of_b]
    }

    pub fn matrices(self, operands: &[Value]) -> Matrices<'_> {
        let [of_a, of_b] = [0, 1].map(|n| self.elements[n].words(self.held()[n]));
        let (a, rest) = operands.split_at(of_a);
        let (b, rest) = rest.split_at(of_b);
        let (c, indices) = rest.split_at(self.product.result_words.into());
        Matrices { a, b, c, indices }
    }

    pub(super) fn expand(self, builder: &Builder, operands: &[Value]) -> Results {
        let Matrices { a, b, c, indices } = self.matrices(operands);
        let [a, b] = [0, 1].map(|n| self.elements[n].widen(builder, [a, b][n], self.held()[n]));
        let routine = if self.is_sparse { Routine::SparseProduct } else { Routine::Product };
        builder.routine(routine(self.product), &[&a, &b, c, indices].concat(), c.len() as u8)
    }
}
