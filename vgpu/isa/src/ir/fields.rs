//! Fields of words. Code on halves and bytes is for ever packing and unpacking them, and most of
//! that need not be done.

use super::Primitive as P;
use super::{Builder, Value};

/// How many masks and insertions a field is followed back through.
const DEPTH: usize = 6;

impl Builder {
    /// `width` bits of a word, from bit `at`, extended.
    pub fn field(&self, word: Value, at: u32, width: u32, signed: bool) -> Value {
        match (signed, at + width) {
            (true, end) => self.sar(self.shl(word, 32 - end), 32 - width),
            (false, 32) => self.shr(word, at),
            (false, _) => self.and(self.shr(word, at), (1u32 << width) - 1),
        }
    }

    /// `word`, with `width` bits from bit `at` replaced by the low bits of `bits`.
    pub fn insert(&self, word: Value, bits: Value, at: u32, width: u32) -> Value {
        let mask = u32::MAX >> (32 - width) << at;
        self.or(self.and(word, !mask), self.and(self.shl(bits, at), mask))
    }

    /// The first `count` elements of `width` bits that `words` are packed with. Each is at the bottom
    /// of a word whose other bits are unspecified.
    pub fn unpack_fields(&self, words: &[Value], width: u32, count: u32) -> Vec<Value> {
        let element = |bit: u32| {
            let (word, at) = (bit as usize / 32, bit % 32);
            match at + width {
                ..=32 => self.shr(words[word], at),
                _ => self.or(self.shr(words[word], at), self.shl(words[word + 1], 32 - at)),
            }
        };
        (0..count).map(|index| element(index * width)).collect()
    }

    /// Packs the low `width` bits of each element into words.
    pub fn pack_fields(&self, elements: &[Value], width: u32) -> Vec<Value> {
        let mut words = vec![self.constant(0); (elements.len() * width as usize).div_ceil(32)];
        for (&element, bit) in elements.iter().zip((0..).step_by(width as usize)) {
            let (bits, word, at) =
                (self.field(element, 0, width, false), bit as usize / 32, bit % 32);
            words[word] = self.or(words[word], self.shl(bits, at));
            if at + width > 32 {
                words[word + 1] = self.shr(bits, 32 - at);
            }
        }
        words
    }

    pub fn join_halves(&self, lower: Value, upper: Value) -> Value {
        if upper == self.shr(lower, 16) { lower } else { self.insert(lower, upper, 16, 16) }
    }

    /// The nearest number to `value` that fits in `width` bits.
    pub fn saturate(&self, value: Value, width: u32, signed: bool) -> Value {
        match signed {
            true => self.clamp_signed(value, -1 << (width - 1), (1 << (width - 1)) - 1),
            false => self.min_u(value, (1u32 << width) - 1),
        }
    }

    pub fn clamp_signed(&self, value: Value, least: i32, most: i32) -> Value {
        self.min_s(self.max_s(value, least), most)
    }

    /// The bits that may be set in a word.
    pub fn possible_bits(&self, word: Value) -> u32 {
        self.bits(word).greatest() as u32
    }

    /// The earliest word that is known to have the same `wanted` bits.
    pub fn source_of_bits(&self, word: Value, wanted: u32) -> Value {
        let earlier = |&word: &Value| {
            if let Some([x, mask]) = self.arguments_of(word, P::And) {
                return (self.known(mask)? as u32 & wanted == wanted).then_some(x);
            }
            let [x, y] = self.arguments_of(word, P::Or)?;
            let lacks_them = |other| self.possible_bits(other) & wanted == 0;
            [(x, y), (y, x)].into_iter().find_map(|(kept, other)| lacks_them(other).then_some(kept))
        };
        std::iter::successors(Some(word), earlier).take(DEPTH).last().unwrap_or(word)
    }

    /// Simplifies an operation that looks at only some bits of its first argument.
    pub(super) fn simplify_bits(&self, primitive: P, arguments: &[Value]) -> Option<Value> {
        let (first, last) = (arguments[0], arguments[arguments.len() - 1]);
        let constant = || Some(self.known(last)? as u32);
        let wanted = match primitive {
            P::F16ToF32 => 0xffff,
            P::And => constant()?,
            P::Shl => u32::MAX.wrapping_shr(constant()?),
            P::Shr | P::Sar => u32::MAX.wrapping_shl(constant()?),
            _ => return None,
        };
        let possible = self.possible_bits(first);
        let shifted_by = |shift| self.arguments_of(first, shift).filter(|&[_, by]| by == last);
        match primitive {
            _ if possible & wanted == 0 => Some(self.constant(0)),
            P::And if possible & !wanted == 0 => Some(first),
            P::Sar if possible >> 31 == 0 => Some(self.shr(first, last)),
            P::Shr if let Some([x, _]) = shifted_by(P::Shl) => {
                Some(self.and(x, u32::MAX.wrapping_shr(constant()?)))
            }
            P::Shl if let Some([x, _]) = shifted_by(P::Shr) => {
                Some(self.and(x, u32::MAX.wrapping_shl(constant()?)))
            }
            _ => {
                let source = self.source_of_bits(first, wanted);
                (source != first).then(|| self.apply(primitive, &[source, last][..arguments.len()]))
            }
        }
    }
}
