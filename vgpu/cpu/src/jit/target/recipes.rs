//! The instructions for each primitive, where a target has no way of its own.

use wavehost_isa::ir::Primitive as P;

use super::vectors::{Logic, Recipe, Slice, Vectors};
use crate::jit::x86::Operand::{Immediate, Read};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Temp, View};

pub const SIGN: u32 = 1 << 31;
pub const TWO_TO_31: f32 = SIGN as f32;
/// Adding this to a whole number below 2³² leaves that number in the low word.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
// The predicates of `vcmpps`, and the modes of `vroundps`.
pub const EQUAL: i32 = 0;
pub const LESS: i32 = 1;
pub const AT_MOST: i32 = 2;
pub const UNORDERED: i32 = 3;
pub const UNEQUAL: i32 = 4;
pub const ORDERED: i32 = 7;
const NEAREST: i32 = 0;
const DOWN: i32 = 1;
const UP: i32 = 2;
const TOWARDS_ZERO: i32 = 3;

/// A recipe on 32-bit values and truths.
macro_rules! narrow {
    (|$x:ident, $($argument:ident),+| $body:expr) => {
        |$x: &mut Vectors, [$([$argument, _],)+ ..]: [Slice; 3]| [$body; 2]
    };
}

/// A recipe on 64-bit values, done for each of the two rows.
macro_rules! wide {
    (|$x:ident, $($argument:ident),+| $body:expr) => {
        |$x: &mut Vectors, [$($argument,)+ ..]: [Slice; 3]| {
            $(let $argument = $x.join($argument);)+
            let rows = [0, 1].map(|n| {
                $(let $argument = $argument[n];)+
                $body
            });
            $x.split(rows)
        }
    };
}

/// A recipe whose 64-bit result is wanted as its low words alone.
macro_rules! wide_to_narrow {
    ($($recipe:tt)+) => {
        |x: &mut Vectors, arguments: [Slice; 3]| [(wide!($($recipe)+))(x, arguments)[0]; 2]
    };
}

pub(super) use {narrow, wide, wide_to_narrow};

fn shared(primitive: P) -> Option<Recipe> {
    Some(match primitive {
        P::AndBool => narrow!(|x, a, b| x.combine(Logic::And, a, b)),
        P::OrBool => narrow!(|x, a, b| x.combine(Logic::Or, a, b)),
        P::XorBool => narrow!(|x, a, b| x.combine(Logic::Xor, a, b)),
        P::NotBool => narrow!(|x, a| x.not(a)),
        P::Select => narrow!(|x, condition, a, b| x.select(condition, a, b)),
        P::Select64 => |x, [condition, a, b]| x.select64(condition[0], a, b),
        P::And => narrow!(|x, a, b| x.and(a, b)),
        P::Or => narrow!(|x, a, b| x.or(a, b)),
        P::Xor => narrow!(|x, a, b| x.xor(a, b)),
        P::And64 => |x, [a, b, _]| x.bitwise(VPAND, a, b),
        P::Or64 => |x, [a, b, _]| x.bitwise(VPOR, a, b),
        P::Xor64 => |x, [a, b, _]| x.bitwise(VPXOR, a, b),
        P::Pack => |_, [low, high, _]| [low[0], high[0]],
        P::Low => |_, [a, ..]| [a[0]; 2],
        P::High => |_, [a, ..]| [a[1]; 2],

        P::Add => narrow!(|x, a, b| x.add(a, b)),
        P::Sub => narrow!(|x, a, b| x.sub(a, b)),
        P::AddCarry => narrow!(|x, a, b, carry| {
            let (sum, minus_carry) = (x.add(a, b), x.target.words_of_truth(x, carry));
            x.sub(sum, minus_carry)
        }),
        P::SubBorrow => narrow!(|x, a, b, borrow| {
            let (difference, minus_borrow) = (x.sub(a, b), x.target.words_of_truth(x, borrow));
            x.add(difference, minus_borrow)
        }),
        P::CarryOut => narrow!(|x, a, b, carry| {
            let ones = x.splat(u32::MAX);
            let room = x.xor(b, ones);
            x.below_or_tied(room, a, carry)
        }),
        P::BorrowOut => narrow!(|x, a, b, borrow| x.below_or_tied(a, b, borrow)),
        P::Mul => narrow!(|x, a, b| x.op(VPMULLD, a, b)),
        P::Shl => narrow!(|x, a, n| x.shift(VPSLLVD, VPSLLD, a, n)),
        P::Shr => narrow!(|x, a, n| x.shift(VPSRLVD, VPSRLD, a, n)),
        P::Sar => narrow!(|x, a, n| x.shift(VPSRAVD, VPSRAD, a, n)),
        P::MinU => narrow!(|x, a, b| x.op(VPMINUD, a, b)),
        P::MaxU => narrow!(|x, a, b| x.op(VPMAXUD, a, b)),
        P::MinS => narrow!(|x, a, b| x.op(VPMINSD, a, b)),
        P::MaxS => narrow!(|x, a, b| x.op(VPMAXSD, a, b)),
        P::TrailingZeros => narrow!(|x, a| {
            let ones = x.splat(u32::MAX);
            let [less_one, inverse] = [VPADDD, VPXOR].map(|code| x.op(code, a, ones));
            let below_lowest = x.and(less_one, inverse);
            x.apply_narrow(P::CountOnes, &[below_lowest])
        }),
        P::ReverseBits => narrow!(|x, a| {
            let order = x.table(|n| 0x0001_0203 + 0x0404_0404 * (n % 4) as u32);
            let swapped = x.op(VPSHUFB, a, order);
            let [low, high] =
                x.look_up_nibbles(swapped, [u8::reverse_bits, |it| it.reverse_bits() >> 4]);
            x.or(low, high)
        }),
        P::Permute => narrow!(|x, upper, lower, picks| x.permute_bytes(upper, lower, picks)),

        P::MulWideU => wide!(|x, a, b| x.op(VPMULUDQ, a, b)),
        P::MulWideS => wide!(|x, a, b| x.op(VPMULDQ, a, b)),
        P::Add64 => wide!(|x, a, b| x.op(VPADDQ, a, b)),
        P::Sub64 => wide!(|x, a, b| x.op(VPSUBQ, a, b)),
        P::Shl64 => wide!(|x, a, n| x.shift64(VPSLLVQ, a, n)),
        P::Shr64 => wide!(|x, a, n| x.shift64(VPSRLVQ, a, n)),
        P::Eq64 => |x, [a, b, _]| [x.each_word(P::Eq, Logic::And, a, b); 2],
        P::Ne64 => |x, [a, b, _]| [x.each_word(P::Ne, Logic::Or, a, b); 2],

        P::AddF32 => narrow!(|x, a, b| x.op(VADDPS, a, b)),
        P::SubF32 => narrow!(|x, a, b| x.op(VSUBPS, a, b)),
        P::MulF32 => narrow!(|x, a, b| x.op(VMULPS, a, b)),
        P::DivF32 => narrow!(|x, a, b| x.op(VDIVPS, a, b)),
        P::FmaF32 => narrow!(|x, a, b, c| x.fused(VFMADD231PS, a, b, c)),
        P::SqrtF32 => narrow!(|x, a| x.unary(VSQRTPS, a)),
        P::FloorF32 => narrow!(|x, a| x.with_immediate(VROUNDPS, a, DOWN)),
        P::CeilF32 => narrow!(|x, a| x.with_immediate(VROUNDPS, a, UP)),
        P::TruncF32 => narrow!(|x, a| x.with_immediate(VROUNDPS, a, TOWARDS_ZERO)),
        P::RoundF32 => narrow!(|x, a| x.with_immediate(VROUNDPS, a, NEAREST)),

        P::AddF64 => wide!(|x, a, b| x.op(VADDPD, a, b)),
        P::MulF64 => wide!(|x, a, b| x.op(VMULPD, a, b)),
        P::DivF64 => wide!(|x, a, b| x.op(VDIVPD, a, b)),
        P::FmaF64 => wide!(|x, a, b, c| x.fused(VFMADD231PD, a, b, c)),
        P::SqrtF64 => wide!(|x, a| x.unary(VSQRTPD, a)),
        P::FloorF64 => wide!(|x, a| x.with_immediate(VROUNDPD, a, DOWN)),
        P::CeilF64 => wide!(|x, a| x.with_immediate(VROUNDPD, a, UP)),
        P::TruncF64 => wide!(|x, a| x.with_immediate(VROUNDPD, a, TOWARDS_ZERO)),
        P::RoundF64 => wide!(|x, a| x.with_immediate(VROUNDPD, a, NEAREST)),

        P::I32ToF32 => narrow!(|x, a| x.unary(VCVTDQ2PS, a)),
        P::F32ToI32 => narrow!(|x, a| {
            // Out of range, x86 gives the most negative number.
            let [limit, greatest, zero] = [TWO_TO_31.to_bits(), SIGN - 1, 0].map(|it| x.splat(it));
            let (truncated, too_large) =
                (x.unary(VCVTTPS2DQ, a), x.apply_narrow(P::LeF32, &[limit, a]));
            let (saturated, is_number) =
                (x.select(too_large, greatest, truncated), x.apply_narrow(P::EqF32, &[a, a]));
            x.select(is_number, saturated, zero)
        }),
        P::I32ToF64 => |x, [a, ..]| x.convert_to_doubles(VCVTDQ2PD, a[0]),
        P::F32ToF64 => |x, [a, ..]| x.convert_to_doubles(VCVTPS2PD, a[0]),
        P::U32ToF64 => |x, [a, ..]| {
            let (high, bias) =
                (x.splat((TWO_TO_52.to_bits() >> 32) as u32), x.splat64(TWO_TO_52.to_bits()));
            let rows = x.join([a[0], high]).map(|biased| x.op(VSUBPD, biased, bias));
            x.split(rows)
        },
        P::F64ToF32 => |x, [a, ..]| {
            let halves = x
                .join(a)
                .map(|row| x.produce_as(VCVTPD2PS, View::Half, &[Read(row, View::Vector)]));
            let (lanes, places) = (x.lanes(), x.places_in_rows(2));
            [x.pick_words(&halves, |lane| Some(places[lane].0 * lanes + places[lane].1)); 2]
        },
        P::F64ToI32 => |x, [a, ..]| {
            let (words, is_number) =
                (x.saturate(a, i32::MIN.into(), i32::MAX.into()), x.apply(P::EqF64, [a; 3])[0]);
            [x.zero_unless(is_number, words); 2]
        },
        P::F64ToU32 => |x, [a, ..]| [x.saturate(a, 0.0, u32::MAX.into()); 2],
        P::F16ToF32 => narrow!(|x, a| {
            let packed = x.narrow(a, 2);
            x.widen(VCVTPH2PS, packed)
        }),
        P::F32ToF16 => narrow!(|x, a| x.round_to_halves(a, NEAREST)),
        P::TruncToF16 => narrow!(|x, a| x.round_to_halves(a, TOWARDS_ZERO)),
        _ => return None,
    })
}

impl Vectors {
    /// `None` if the primitive is left to a helper.
    pub fn recipe(&self, primitive: P) -> Option<Recipe> {
        self.target.recipe(primitive).or_else(|| shared(primitive))
    }

    /// Arguments that the primitive lacks are not looked at.
    pub fn apply(&mut self, primitive: P, arguments: [Slice; 3]) -> Slice {
        let recipe = self.recipe(primitive).expect("others are helpers");
        self.bounded(primitive, arguments).unwrap_or_else(|| recipe(self, arguments))
    }

    pub fn apply_narrow(&mut self, primitive: P, arguments: &[Temp]) -> Temp {
        self.apply(primitive, [0, 1, 2].map(|n| [arguments[n.min(arguments.len() - 1)]; 2]))[0]
    }

    /// For each lane, its row and its piece of that, if each has so many `words`.
    pub fn places_in_rows(&self, words: usize) -> [(usize, usize); 16] {
        let (mut places, pieces) = ([(0, 0); 16], self.lanes() / words);
        for (row, piece) in (0..self.lanes()).map(|n| (n / pieces, n % pieces)) {
            places[self.lane_in_row(words, row, piece)] = (row, piece);
        }
        places
    }

    /// Works on rows where they are to hand, as when a sign is changed between two sums.
    fn bitwise(&mut self, code: Opcode, a: Slice, b: Slice) -> Slice {
        if !(self.has_rows(a) && self.has_rows(b)) {
            return [0, 1].map(|n| self.op(code, a[n], b[n]));
        }
        let (a, b) = (self.join(a), self.join(b));
        let rows = [0, 1].map(|n| self.op(code, a[n], b[n]));
        self.split(rows)
    }

    fn each_word(&mut self, comparison: P, logic: Logic, a: Slice, b: Slice) -> Temp {
        let [low, high] = [0, 1].map(|n| self.apply_narrow(comparison, &[a[n], b[n]]));
        self.combine(logic, low, high)
    }

    /// Whether `a` is below `b`, or equal to it while `tie` holds.
    fn below_or_tied(&mut self, a: Temp, b: Temp, tie: Temp) -> Temp {
        let [below, equal] = [P::LtU, P::Eq].map(|it| self.apply_narrow(it, &[a, b]));
        let tied = self.combine(Logic::And, equal, tie);
        self.combine(Logic::Or, below, tied)
    }

    fn shift(&mut self, by_lane: Opcode, by_immediate: Opcode, a: Temp, count: Temp) -> Temp {
        if let Some(count) = self.listing.known(count) {
            return self.with_immediate(by_immediate, a, count as i32 & 31);
        }
        let modulus = self.splat(31);
        let count = self.and(count, modulus);
        self.op(by_lane, a, count)
    }

    /// `count` has the count in the low word of each quad.
    pub(super) fn shift64(&mut self, code: impl Into<Opcode>, a: Temp, count: Temp) -> Temp {
        let count = match self.listing.known(count) {
            Some(count) => self.splat64(count & 63),
            None => {
                let modulus = self.splat64(63);
                self.and(count, modulus)
            }
        };
        self.op(code, a, count)
    }

    /// What two functions make of each byte's low nibble, and of its high one.
    pub(super) fn look_up_nibbles(
        &mut self,
        bytes: Temp,
        functions: [fn(u8) -> u8; 2],
    ) -> [Temp; 2] {
        let (mask, high) = (self.splat(0x0f0f_0f0f), self.with_immediate(VPSRLW, bytes, 4));
        [(bytes, functions[0]), (high, functions[1])].map(|(nibbles, function)| {
            let nibbles = self.and(nibbles, mask);
            self.look_up(nibbles, function)
        })
    }

    /// What a function makes of each byte. None is above 15.
    pub(super) fn look_up(&mut self, bytes: Temp, function: impl Fn(u8) -> u8) -> Temp {
        let entries = |n: usize| [0, 1, 2, 3].map(|byte| function((n % 4 * 4 + byte) as u8));
        let table = self.table(|n| u32::from_le_bytes(entries(n)));
        self.op(VPSHUFB, table, bytes)
    }

    fn round_to_halves(&mut self, floats: Temp, mode: i32) -> Temp {
        let operands = [Read(floats, View::Vector), Immediate(mode)];
        let packed = self.produce_as(VCVTPS2PH, View::Half, &operands);
        self.spread_halves(packed)
    }

    /// x86's minimum and maximum give their second operand for a NaN or a tie. That is right if it
    /// is a constant number, unless it is the zero that loses to the other.
    fn bounded(&mut self, primitive: P, [[a, _], [b, _], _]: [Slice; 3]) -> Option<Slice> {
        let (code, loser) = match primitive {
            P::MinF32 => (VMINPS, 0),
            P::MaxF32 => (VMAXPS, SIGN),
            _ => return None,
        };
        let is_bound = |bits: u64| bits as u32 != loser && !f32::from_bits(bits as u32).is_nan();
        let (other, bound) = [(a, b), (b, a)]
            .into_iter()
            .find(|it| self.listing.known(it.1).is_some_and(is_bound))?;
        Some([self.op(code, other, bound); 2])
    }

    fn convert_to_doubles(&mut self, code: Opcode, words: Temp) -> Slice {
        let rows = [0, 1].map(|row| {
            let lanes =
                Vec::from_iter((0..self.lanes() / 2).map(|piece| self.lane_in_row(2, row, piece)));
            let half = self.pick_words(&[words], |piece| lanes.get(piece).copied());
            self.widen(code, half)
        });
        self.split(rows)
    }

    /// Truncates doubles to words. A NaN gives the lowest.
    fn saturate(&mut self, doubles: Slice, lowest: f64, highest: f64) -> Temp {
        let [lowest, highest, bias] =
            [lowest, highest, 1.5 * TWO_TO_52].map(|it| self.splat64(it.to_bits()));
        let rows = self.join(doubles).map(|row| {
            let row = self.op(VMAXPD, row, lowest);
            let row = self.op(VMINPD, row, highest);
            let whole = self.with_immediate(VROUNDPD, row, TOWARDS_ZERO);
            self.op(VADDPD, whole, bias)
        });
        self.split(rows)[0]
    }
}
