//! Shorthand for AVX2 on one slice. Truth is all ones or zero.
//!
//! A 64-bit value is passed around as its low words and its high words. Instructions on quads want
//! those *joined*, lanes 0, 1, 4, 5 in one register and 2, 3, 6, 7 in another. Joining what was just
//! split gives the original back, so a run of 64-bit arithmetic converts only at its ends.

use iced_x86::Code::{self, *};
use rustc_hash::FxHashMap;
use wavehost_isa::ir::Type;

use crate::jit::SLICE;
use crate::jit::x86::Operand::{self, Immediate, Read, ReadAnywhere};
use crate::jit::x86::View::{Xmm, Ymm};
use crate::jit::x86::{Class, Listing, Temp};

/// A value's low and high words. A narrow value gives its one vector twice.
pub type Slice = [Temp; 2];
type Joined = [Temp; 2];

pub const SIGN: u32 = 1 << 31;
// The predicates of `vcmpps`, and the modes of `vroundps`.
pub const EQUAL: i32 = 0;
pub const LESS: i32 = 1;
pub const AT_MOST: i32 = 2;
pub const UNORDERED: i32 = 3;
pub const ORDERED: i32 = 7;
pub const NEAREST: i32 = 0;
pub const DOWN: i32 = 1;
pub const UP: i32 = 2;
pub const TOWARDS_ZERO: i32 = 3;
/// The `vpermq` that swaps a vector's middle quads.
pub const SWAP_MIDDLE: i32 = 0b11_01_10_00;
/// Adding this to a whole number below 2³² leaves that number in the low word.
pub const TWO_TO_52: f64 = (1u64 << 52) as f64;

/// The instructions for one width of float.
pub struct Float {
    pub min: Code,
    pub max: Code,
    pub compare: Code,
}

pub const F32: Float = Float {
    min: VEX_Vminps_ymm_ymm_ymmm256,
    max: VEX_Vmaxps_ymm_ymm_ymmm256,
    compare: VEX_Vcmpps_ymm_ymm_ymmm256_imm8,
};
pub const F64: Float = Float {
    min: VEX_Vminpd_ymm_ymm_ymmm256,
    max: VEX_Vmaxpd_ymm_ymm_ymmm256,
    compare: VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
};

/// A listing, with shorthand for AVX2.
#[derive(Default)]
pub struct Vectors {
    pub listing: Listing,
    joined: FxHashMap<Slice, Joined>,
    /// For words that were made from eight packed halves, those.
    packed: FxHashMap<Temp, Temp>,
    /// For four vectors that were made by transposing, the four that they were made from.
    pub transposed: FxHashMap<[Temp; 4], [Temp; 4]>,
}

macro_rules! shorthand {
    ($($name:ident = $code:ident;)*) => {$(
        pub fn $name(&mut self, a: Temp, b: Temp) -> Temp {
            self.op($code, a, b)
        }
    )*};
}

impl Vectors {
    shorthand! {
        and = VEX_Vpand_ymm_ymm_ymmm256;
        or = VEX_Vpor_ymm_ymm_ymmm256;
        xor = VEX_Vpxor_ymm_ymm_ymmm256;
        add = VEX_Vpaddd_ymm_ymm_ymmm256;
        sub = VEX_Vpsubd_ymm_ymm_ymmm256;
        equal = VEX_Vpcmpeqd_ymm_ymm_ymmm256;
    }

    pub fn produce(&mut self, code: Code, operands: &[Operand]) -> Temp {
        self.listing.produce(code, Class::Vector, operands)
    }

    /// An instruction whose result fills only the low half of a vector.
    pub fn produce_half(&mut self, code: Code, operands: &[Operand]) -> Temp {
        self.listing.produce_as(code, Class::Vector, Xmm, operands)
    }

    pub fn table(&mut self, entry: impl FnMut(usize) -> u32) -> Temp {
        self.listing.table(std::array::from_fn(entry))
    }

    pub fn splat(&mut self, word: u32) -> Temp {
        self.listing.table([word; SLICE])
    }

    pub fn splat64(&mut self, quad: u64) -> Temp {
        self.table(|n| (quad >> (n % 2 * 32)) as u32)
    }

    pub fn op(&mut self, code: Code, a: Temp, b: Temp) -> Temp {
        self.produce(code, &[Read(a, Ymm), ReadAnywhere(b, Ymm)])
    }

    pub fn mix(&mut self, code: Code, a: Temp, b: Temp, how: i32) -> Temp {
        self.produce(code, &[Read(a, Ymm), ReadAnywhere(b, Ymm), Immediate(how)])
    }

    pub fn unary(&mut self, code: Code, a: Temp) -> Temp {
        self.produce(code, &[ReadAnywhere(a, Ymm)])
    }

    /// An instruction that reads only the low half of `a`.
    pub fn unary_narrow(&mut self, code: Code, a: Temp) -> Temp {
        self.produce(code, &[ReadAnywhere(a, Xmm)])
    }

    pub fn with_immediate(&mut self, code: Code, a: Temp, number: i32) -> Temp {
        self.produce(code, &[Read(a, Ymm), Immediate(number)])
    }

    pub fn fused(&mut self, code: Code, a: Temp, b: Temp, c: Temp) -> Temp {
        self.listing.update(code, Class::Vector, c, &[Read(a, Ymm), ReadAnywhere(b, Ymm)])
    }

    /// Chooses by the sign bits of `condition`.
    pub fn blend(&mut self, condition: Temp, yes: Temp, no: Temp) -> Temp {
        let operands = [Read(no, Ymm), ReadAnywhere(yes, Ymm), Read(condition, Ymm)];
        self.produce(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &operands)
    }

    /// Works on quads where they are to hand, as when a sign is changed between two sums.
    pub fn bitwise(&mut self, op: fn(&mut Self, Temp, Temp) -> Temp, a: Slice, b: Slice) -> Slice {
        if !self.joined.contains_key(&a) || b.iter().any(|&word| self.listing.known(word).is_none())
        {
            return [0, 1].map(|n| op(self, a[n], b[n]));
        }
        let (a, b) = (self.join(a), self.join(b));
        let joined = [0, 1].map(|n| op(self, a[n], b[n]));
        self.split(joined)
    }

    pub fn not(&mut self, a: Temp) -> Temp {
        let ones = self.splat(u32::MAX);
        self.xor(a, ones)
    }

    pub fn negated(&mut self, test: impl FnOnce(&mut Self) -> Temp) -> Temp {
        let truth = test(self);
        self.not(truth)
    }

    pub fn equal64(&mut self, a: Slice, b: Slice) -> Temp {
        let [low, high] = [0, 1].map(|n| self.equal(a[n], b[n]));
        self.and(low, high)
    }

    pub fn at_most_unsigned(&mut self, a: Temp, b: Temp) -> Temp {
        let smaller = self.op(VEX_Vpminud_ymm_ymm_ymmm256, a, b);
        self.equal(smaller, a)
    }

    /// Whether `a` is below `b`, or equal to it while `tie` is true.
    pub fn below_or_tied(&mut self, a: Temp, b: Temp, tie: Temp) -> Temp {
        let below = self.negated(|x| x.at_most_unsigned(b, a));
        if self.listing.known(tie) == Some(0) {
            return below;
        }
        let equal = self.equal(a, b);
        self.blend(equal, tie, below)
    }

    pub fn above64(&mut self, a: Temp, b: Temp) -> Temp {
        let sign = self.splat64(1 << 63);
        let [a, b] = [a, b].map(|it| self.xor(it, sign));
        self.op(VEX_Vpcmpgtq_ymm_ymm_ymmm256, a, b)
    }

    pub fn shift(&mut self, by_lane: Code, by_immediate: Code, a: Temp, count: Temp) -> Temp {
        if let Some(count) = self.listing.known(count) {
            return self.with_immediate(by_immediate, a, count as i32 & 31);
        }
        let modulus = self.splat(31);
        let count = self.and(count, modulus);
        self.op(by_lane, a, count)
    }

    /// `count` has the count in the low word of each quad.
    pub fn shift64(&mut self, code: Code, a: Temp, count: Temp) -> Temp {
        let count = match self.listing.known(count) {
            Some(count) => self.splat64(count & 63),
            None => {
                let modulus = self.splat64(63);
                self.and(count, modulus)
            }
        };
        self.op(code, a, count)
    }

    /// x86 gives `b` for a NaN or a tie. Gives the result for all but ties, and where they are.
    fn extreme(&mut self, code: Code, float: &Float, a: Temp, b: Temp) -> (Temp, Temp) {
        let (plain, b_is_nan) = (self.op(code, a, b), self.mix(float.compare, b, b, UNORDERED));
        (self.blend(b_is_nan, a, plain), self.mix(float.compare, a, b, EQUAL))
    }

    pub fn min(&mut self, float: &Float, a: Temp, b: Temp) -> Temp {
        let (smaller, tied) = self.extreme(float.min, float, a, b);
        let sign_of_a = self.and(tied, a);
        self.or(smaller, sign_of_a)
    }

    pub fn max(&mut self, float: &Float, a: Temp, b: Temp) -> Temp {
        let (larger, tied) = self.extreme(float.max, float, a, b);
        let missing_from_a = self.op(VEX_Vpandn_ymm_ymm_ymmm256, a, tied);
        self.op(VEX_Vpandn_ymm_ymm_ymmm256, missing_from_a, larger)
    }

    /// Truncates and saturates, leaving each integer in the low word of its quad.
    pub fn double_to_word(&mut self, a: Temp, lowest: f64, highest: f64) -> Temp {
        let [lowest, highest, bias] =
            [lowest, highest, 1.5 * TWO_TO_52].map(|it| self.splat64(it.to_bits()));
        let number = self.mix(F64.compare, a, a, ORDERED);
        let a = self.and(a, number);
        let a = self.op(F64.max, a, lowest);
        let a = self.op(F64.min, a, highest);
        let whole = self.with_immediate(VEX_Vroundpd_ymm_ymmm256_imm8, a, TOWARDS_ZERO);
        self.op(VEX_Vaddpd_ymm_ymm_ymmm256, whole, bias)
    }

    /// Converts words to doubles.
    pub fn widen(&mut self, code: Code, a: Temp) -> Slice {
        let ordered = self.with_immediate(VEX_Vpermq_ymm_ymmm256_imm8, a, SWAP_MIDDLE);
        let joined = [0, 1].map(|n| {
            let words = self.half(ordered, n);
            self.unary_narrow(code, words)
        });
        self.split(joined)
    }

    /// A register whose low half is that half of `a`.
    pub fn half(&mut self, a: Temp, half: usize) -> Temp {
        if half == 0 {
            return a;
        }
        self.produce_half(VEX_Vextracti128_xmmm128_ymm_imm8, &[Read(a, Ymm), Immediate(1)])
    }

    /// The first lane's value, in a general register.
    pub fn first_lane(&mut self, words: Slice, ty: Type) -> Temp {
        if ty == Type::B64 {
            let quads = [Read(self.join(words)[0], Xmm)];
            return self.listing.produce(VEX_Vmovq_rm64_xmm, Class::Quad, &quads);
        }
        let word = self.listing.produce(VEX_Vmovd_rm32_xmm, Class::Word, &[Read(words[0], Xmm)]);
        match ty {
            Type::Bool => self.listing.update(Neg_rm32, Class::Word, word, &[]),
            _ => word,
        }
    }

    /// The low halves of the words, side by side.
    pub fn pack_halves(&mut self, words: Temp) -> Temp {
        self.packed.get(&words).copied().unwrap_or_else(|| {
            let bytes = self.splat64(0x0d0c_0908_0504_0100);
            let picked = self.op(VEX_Vpshufb_ymm_ymm_ymmm256, words, bytes);
            self.with_immediate(VEX_Vpermq_ymm_ymmm256_imm8, picked, SWAP_MIDDLE)
        })
    }

    pub fn spread_halves(&mut self, packed: Temp) -> Temp {
        let words = self.unary_narrow(VEX_Vpmovzxwd_ymm_xmmm128, packed);
        self.packed.insert(words, packed);
        words
    }

    pub fn interleave(&mut self, [a, b]: Slice) -> Joined {
        [VEX_Vpunpckldq_ymm_ymm_ymmm256, VEX_Vpunpckhdq_ymm_ymm_ymmm256]
            .map(|code| self.op(code, a, b))
    }

    pub fn join(&mut self, words: Slice) -> Joined {
        if let [Some(low), Some(high)] = words.map(|word| self.listing.known(word)) {
            return [self.splat64(low | high << 32); 2];
        }
        let joined = self.joined.get(&words).copied().unwrap_or_else(|| self.interleave(words));
        *self.joined.entry(words).or_insert(joined)
    }

    pub fn split(&mut self, joined @ [a, b]: Joined) -> Slice {
        let even_and_odd = [0b10_00_10_00, 0b11_01_11_01];
        let words =
            even_and_odd.map(|picks| self.mix(VEX_Vshufps_ymm_ymm_ymmm256_imm8, a, b, picks));
        self.joined.insert(words, joined);
        words
    }
}
