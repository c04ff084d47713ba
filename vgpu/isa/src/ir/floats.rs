//! Simplifies the derived primitives on floats, from what is known of their arguments.

use super::Primitive as P;
use super::{Builder, Op, Value, formula};

/// Bounds the work, since values share their operands.
const DEPTH: u32 = 2;

impl Builder {
    pub(super) fn simplify_floats(&self, primitive: P, arguments: &[Value]) -> Option<Value> {
        match (primitive, arguments) {
            (P::FlushF32, &[x]) => self.is_never_denormal(x, DEPTH).then_some(x),
            // Maths libraries scale by one of two constants, to keep clear of denormals.
            (P::LdexpF32, &[x, exponent]) if self.is_constant_within(exponent, 126) => {
                Some(self.mul_f32(x, formula::power_f32(self, exponent)))
            }
            (P::LdexpF64, &[x, exponent]) if self.is_constant_within(exponent, 1022) => {
                Some(self.mul_f64(x, formula::power_f64(self, exponent)))
            }
            _ => None,
        }
    }

    /// Whether a word is a constant of no greater magnitude than `limit`, or one of two such.
    fn is_constant_within(&self, word: Value, limit: u32) -> bool {
        let [_, yes, no] = self.arguments_of(word, P::Select).unwrap_or([word; 3]);
        let is_within = |bits| (bits as i32).unsigned_abs() <= limit;
        [yes, no].into_iter().all(|it| self.known(it).is_some_and(is_within))
    }

    fn is_never_denormal(&self, x: Value, depth: u32) -> bool {
        let neither = |values: &[Value]| {
            depth > 0 && values.iter().all(|&it| self.is_never_denormal(it, depth - 1))
        };
        let is = |mask: Value, bits: i32| self.known(mask) == Some(bits.cast_unsigned().into());
        self.with_op(x, |op| match *op {
            Op::Constant(bits) => !f32::from_bits(bits as u32).is_subnormal(),
            Op::Apply(primitive, ref arguments) => match (primitive, &arguments[..]) {
                (P::FlushF32 | P::SqrtF32 | P::RsqrtF32 | P::Exp2F32 | P::Log2F32, _) => true,
                (P::FloorF32 | P::CeilF32 | P::TruncF32 | P::RoundF32, _) => true,
                (P::I32ToF32 | P::U32ToF32 | P::F16ToF32, _) => true,
                (P::Select, [_, either @ ..]) | (P::MinF32 | P::MaxF32, either) => neither(either),
                (P::Xor, &[x, mask]) => is(mask, i32::MIN) && neither(&[x]),
                (P::And, &[x, mask]) => is(mask, i32::MAX) && neither(&[x]),
                _ => false,
            },
            _ => false,
        })
    }
}
