//! Arithmetic on the two 16-bit integers in each of two words.

use super::Compound;
use crate::ir::{Builder, Primitive as P, Value};

/// A primitive of two words, done for their lower halves and for their upper ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Halves {
    /// A shift takes its count modulo 16.
    pub primitive: P,
    pub signed: bool,
    pub saturates: bool,
}

impl Halves {
    pub(super) fn expand(self, b: &Builder, x: Value, y: Value) -> Value {
        let y_width = if matches!(self.primitive, P::Shl | P::Shr | P::Sar) { 4 } else { 16 };
        let [lower, upper] = [0, 16].map(|at| {
            let y = b.field(y, at, y_width, self.signed && y_width == 16);
            let exact = b.apply(self.primitive, &[b.field(x, at, 16, self.signed), y]);
            match self {
                Self { saturates: false, .. } => exact,
                Self { primitive: P::Sub, signed: false, .. } => b.max_s(exact, 0),
                _ => b.saturate(exact, 16, self.signed),
            }
        });
        b.join_halves(lower, upper)
    }
}

impl Builder {
    pub fn halves(&self, halves: Halves, words: [Value; 2]) -> Value {
        self.compound(Compound::Halves(halves), &words)[0]
    }
}
