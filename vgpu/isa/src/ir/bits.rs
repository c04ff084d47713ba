//! What is known of a word's bits. Code on halves is for ever packing and unpacking them.

use super::Primitive as P;
use super::{Builder, Op, Value};

/// Bounds the work, since values share their operands.
const DEPTH: u32 = 3;

impl Builder {
    /// `width` bits of a word, from bit `at`, extended.
    pub fn field(&self, word: Value, at: u32, width: u32, signed: bool) -> Value {
        match (signed, at + width) {
            (true, end) => self.sar(self.shl(word, 32 - end), 32 - width),
            (false, 32) => self.shr(word, at),
            (false, _) => self.and(self.shr(word, at), (1u32 << width) - 1),
        }
    }

    /// The bits that may be set in a 32-bit value.
    pub fn possible_bits(&self, value: Value) -> u32 {
        self.possible_bits_within(value, DEPTH)
    }

    fn possible_bits_within(&self, value: Value, depth: u32) -> u32 {
        self.with_op(value, |op| match *op {
            Op::Constant(bits) => bits as u32,
            Op::Apply(P::F32ToF16, _) => 0xffff,
            Op::Apply(primitive, ref arguments) if depth > 0 => {
                let of = |n: usize| self.possible_bits_within(arguments[n], depth - 1);
                match (primitive, arguments.get(1).and_then(|&count| self.known(count))) {
                    (P::And, _) => of(0) & of(1),
                    (P::Or, _) => of(0) | of(1),
                    (P::Shl, Some(count)) => of(0).wrapping_shl(count as u32),
                    (P::Shr, Some(count)) => of(0).wrapping_shr(count as u32),
                    _ => u32::MAX,
                }
            }
            _ => u32::MAX,
        })
    }

    /// An operand of `value` that has the same `wanted` bits.
    fn source_of_bits(&self, value: Value, wanted: u32) -> Option<Value> {
        if let Some([x, mask]) = self.arguments_of(value, P::And) {
            return (self.known(mask)? as u32 & wanted == wanted).then_some(x);
        }
        let [x, y] = self.arguments_of(value, P::Or)?;
        let lacks_them = |other| self.possible_bits(other) & wanted == 0;
        [(x, y), (y, x)].into_iter().find_map(|(kept, other)| lacks_them(other).then_some(kept))
    }

    /// Simplifies an operation that looks at only some bits of its first argument.
    pub(super) fn simplify_bits(&self, primitive: P, arguments: &[Value]) -> Option<Value> {
        let (first, constant) = (arguments[0], || Some(self.known(arguments[1])? as u32));
        let wanted = match primitive {
            P::F16ToF32 => 0xffff,
            P::And => constant()?,
            P::Shl => u32::MAX.wrapping_shr(constant()?),
            P::Shr => u32::MAX.wrapping_shl(constant()?),
            _ => return None,
        };
        if primitive == P::And && self.possible_bits(first) & !wanted == 0 {
            return Some(first);
        }
        if primitive == P::Shr
            && let Some([x, count]) = self.arguments_of(first, P::Shl)
            && count == arguments[1]
        {
            return Some(self.and(x, u32::MAX.wrapping_shr(constant()?)));
        }
        let simpler = [self.source_of_bits(first, wanted)?, arguments[arguments.len() - 1]];
        Some(self.apply(primitive, &simpler[..arguments.len()]))
    }
}
