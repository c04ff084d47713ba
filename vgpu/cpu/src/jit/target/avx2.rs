//! AVX2: eight lanes. A truth is a vector whose words are all ones or zero.

use iced_x86::Code::{self, *};
use wavehost_isa::ir::{Compound, Dot, Elements, Primitive as P};

use super::recipes::*;
use super::vectors::{CompoundRecipe, Logic, Recipe, Rows, Slice, Target, Vectors};
use crate::jit::x86::Operand::{self, Read, ReadAnywhere};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Class, Condition, Flags, Temp, View};

const LANES: usize = 8;
const EQUAL_WORDS: Code = VEX_Vpcmpeqd_ymm_ymm_ymmm256;
const GREATER_WORDS: Code = VEX_Vpcmpgtd_ymm_ymm_ymmm256;
const GREATER_QUADS: Code = VEX_Vpcmpgtq_ymm_ymm_ymmm256;
const COMPARE_F32: Code = VEX_Vcmpps_ymm_ymm_ymmm256_imm8;
const COMPARE_F64: Code = VEX_Vcmppd_ymm_ymm_ymmm256_imm8;
const BLEND: Code = VEX_Vpblendd_ymm_ymm_ymmm256_imm8;

pub struct Avx2;

impl Target for Avx2 {
    fn width(&self) -> Width {
        Width::Ymm
    }

    fn recipe(&self, primitive: P) -> Option<Recipe> {
        Some(match primitive {
            P::Eq => narrow!(|x, a, b| x.op(EQUAL_WORDS, a, b)),
            P::Ne => narrow!(|x, a, b| negated(x, |x| x.op(EQUAL_WORDS, a, b))),
            P::LtU => narrow!(|x, a, b| negated(x, |x| x.apply_narrow(P::LeU, &[b, a]))),
            P::LeU => narrow!(|x, a, b| {
                let smaller = x.op(VPMINUD, a, b);
                x.op(EQUAL_WORDS, smaller, a)
            }),
            P::LtS => narrow!(|x, a, b| x.op(GREATER_WORDS, b, a)),
            P::LeS => narrow!(|x, a, b| negated(x, |x| x.op(GREATER_WORDS, a, b))),
            P::LtS64 => wide_to_narrow!(|x, a, b| x.op(GREATER_QUADS, b, a)),
            P::LeS64 => wide_to_narrow!(|x, a, b| negated(x, |x| x.op(GREATER_QUADS, a, b))),
            P::LtU64 => wide_to_narrow!(|x, a, b| above64(x, b, a)),
            P::LeU64 => wide_to_narrow!(|x, a, b| negated(x, |x| above64(x, a, b))),
            P::EqF32 => narrow!(|x, a, b| x.mix(COMPARE_F32, a, b, EQUAL)),
            P::LtF32 => narrow!(|x, a, b| x.mix(COMPARE_F32, a, b, LESS)),
            P::LeF32 => narrow!(|x, a, b| x.mix(COMPARE_F32, a, b, AT_MOST)),
            P::UnorderedF32 => narrow!(|x, a, b| x.mix(COMPARE_F32, a, b, UNORDERED)),
            P::EqF64 => wide_to_narrow!(|x, a, b| x.mix(COMPARE_F64, a, b, EQUAL)),
            P::LtF64 => wide_to_narrow!(|x, a, b| x.mix(COMPARE_F64, a, b, LESS)),
            P::LeF64 => wide_to_narrow!(|x, a, b| x.mix(COMPARE_F64, a, b, AT_MOST)),
            P::UnorderedF64 => wide_to_narrow!(|x, a, b| x.mix(COMPARE_F64, a, b, UNORDERED)),
            P::MinF32 => narrow!(|x, a, b| minimum(x, VMINPS, COMPARE_F32, a, b)),
            P::MaxF32 => narrow!(|x, a, b| maximum(x, VMAXPS, COMPARE_F32, a, b)),
            P::MinF64 => wide!(|x, a, b| minimum(x, VMINPD, COMPARE_F64, a, b)),
            P::MaxF64 => wide!(|x, a, b| maximum(x, VMAXPD, COMPARE_F64, a, b)),

            P::Sar64 => wide!(|x, a, n| {
                // Shift in zeros, then extend the sign from where it has landed.
                let sign = x.splat64(1 << 63);
                let [shifted, sign] = [a, sign].map(|it| x.shift64(VPSRLVQ, it, n));
                let flipped = x.xor(shifted, sign);
                x.op(VPSUBQ, flipped, sign)
            }),
            P::CountOnes => narrow!(|x, a| {
                let [low, high] = x.look_up_nibbles(a, [|it| it.count_ones() as u8; 2]);
                let (bytes, ones) =
                    (x.op(VPADDB, low, high), [0x0101_0101, 0x0001_0001].map(|it| x.splat(it)));
                let halves = x.op(VPMADDUBSW, bytes, ones[0]);
                x.op(VPMADDWD, halves, ones[1])
            }),
            P::LeadingZeros => narrow!(|x, a| {
                // A float's exponent tells, once no run of ones can round up. The sign makes it huge.
                let lower = x.with_immediate(VPSRLD, a, 8);
                let sparse = x.op(VPANDN, lower, a);
                let float = x.unary(VCVTDQ2PS, sparse);
                let (exponent, top, most) =
                    (x.with_immediate(VPSRLD, float, 23), x.splat(127 + 31), x.splat(32));
                let zeros = x.op(VPSUBUSW, top, exponent);
                x.op(VPMINUD, zeros, most)
            }),
            P::U32ToF32 => narrow!(|x, a| {
                // Both halves convert exactly, so the sum is rounded once.
                let halves = [x.with_immediate(VPSRLD, a, 16), x.truncate(a, 2)];
                let ([high, low], scale) =
                    (halves.map(|half| x.unary(VCVTDQ2PS, half)), x.splat(65536f32.to_bits()));
                x.fused(VFMADD231PS, high, scale, low)
            }),
            P::F32ToU32 => narrow!(|x, a| {
                let [zero, half, limit] =
                    [0.0, TWO_TO_31, 2.0 * TWO_TO_31].map(|it: f32| x.splat(it.to_bits()));
                let a = x.op(VMAXPS, a, zero);
                let less_half = x.op(VSUBPS, a, half);
                let [small, large] = [a, less_half].map(|it| x.unary(VCVTTPS2DQ, it));
                // From 2³¹ up, `small` is just the sign bit.
                let large = x.or(large, small);
                let (number, too_large) =
                    (by_sign(x, small, large, small), x.mix(COMPARE_F32, limit, a, AT_MOST));
                x.or(number, too_large)
            }),
            _ => return None,
        })
    }

    fn compound(&self, _: Compound) -> Option<CompoundRecipe> {
        None
    }

    fn dot(&self, x: &mut Vectors, dot: Dot, [a, b]: [Temp; 2], addend: Temp) -> Temp {
        use Elements::{Signed, Small};
        let ones = x.splat(0x0001_0001);
        let halves = match dot.elements {
            _ if dot.width == 16 => vec![[a, b]],
            // Two such products cannot saturate.
            [Small, Signed | Small] => vec![[x.op(VPMADDUBSW, a, b), ones]],
            [Signed, Small] => vec![[x.op(VPMADDUBSW, b, a), ones]],
            [of_a, of_b] => {
                let (a, b) = (widen_bytes(x, a, of_a), widen_bytes(x, b, of_b));
                vec![[a[0], b[0]], [a[1], b[1]]]
            }
        };
        halves.into_iter().fold(addend, |sum, [a, b]| {
            let products = x.op(VPMADDWD, a, b);
            if x.listing.known(sum) == Some(0) { products } else { x.add(sum, products) }
        })
    }

    fn constant_truth(&self, x: &mut Vectors, bits: u32) -> Temp {
        x.table(|lane| (bits >> lane & 1).wrapping_neg())
    }

    fn truth_of_bits(&self, x: &mut Vectors, word: Temp, first: usize) -> Temp {
        let (words, bits) = (x.listing.broadcast(word), x.table(|lane| 1 << (first + lane)));
        let own = x.and(words, bits);
        x.op(EQUAL_WORDS, own, bits)
    }

    fn bits(&self, x: &mut Vectors, truth: Temp, class: Class) -> Temp {
        x.listing.produce_as(VEX_Vmovmskps_r32_ymm, class, View::Word, &[Read(truth, View::Vector)])
    }

    fn words_of_truth(&self, _: &mut Vectors, truth: Temp) -> Temp {
        truth
    }

    fn combine(&self, x: &mut Vectors, logic: Logic, a: Temp, b: Temp) -> Temp {
        x.op([VPAND, VPOR, VPXOR][logic as usize], a, b)
    }

    fn any(&self, x: &mut Vectors, truth: Temp) -> Condition {
        x.listing.compare(VEX_Vtestps_ymm_ymmm256, &[Read(truth, View::Vector); 2]);
        Condition::NotEqual
    }

    fn select(&self, x: &mut Vectors, truth: Temp, yes: Temp, no: Temp) -> Temp {
        match (x.known_truth(truth), x.listing.known(yes), x.listing.known(no)) {
            (Some(bits), ..) => x.mix(BLEND, no, yes, bits as i32),
            (_, _, Some(0)) => x.and(truth, yes),
            (_, Some(0), _) => x.op(VPANDN, truth, no),
            _ => by_sign(x, truth, yes, no),
        }
    }

    fn select_rows(&self, x: &mut Vectors, truth: Temp, yes: Rows, no: Rows) -> Rows {
        let truths = x.join([truth; 2]);
        [0, 1].map(|n| by_sign(x, truths[n], yes[n], no[n]))
    }

    fn group(&self) -> usize {
        4
    }

    fn interleave(&self, x: &mut Vectors, [a, b]: [Temp; 2], unit: usize) -> Rows {
        let codes = match unit {
            1 => [VPUNPCKLDQ, VPUNPCKHDQ],
            _ => [VPUNPCKLQDQ, VPUNPCKHQDQ],
        };
        codes.map(|code| x.op(code, a, b))
    }

    fn deinterleave(&self, x: &mut Vectors, rows @ [a, b]: Rows, unit: usize) -> [Temp; 2] {
        let even_and_odd = [0b10_00_10_00, 0b11_01_11_01];
        match unit {
            1 => even_and_odd.map(|picks| x.mix(VEX_Vshufps_ymm_ymm_ymmm256_imm8, a, b, picks)),
            _ => self.interleave(x, rows, unit),
        }
    }

    fn can_pick(&self, byte: usize, size: usize) -> bool {
        byte % 4 + size <= 4
    }

    fn permute(&self, x: &mut Vectors, sources: &[Temp], picks: &[Option<usize>]) -> Temp {
        let mut result = None;
        for (number, &(mut words)) in sources.iter().enumerate() {
            let from = |to: usize| {
                picks[to].filter(|byte| byte / 4 / LANES == number).map(|byte| byte / 4 % LANES)
            };
            let moves = || (0..LANES).filter_map(|to| Some((to, from(to)?)));
            if moves().any(|(to, from)| to != from) {
                let table = x.table(|to| picks[to].unwrap_or(0) as u32 / 4 % LANES as u32);
                // Staying within each half of the register is quicker.
                words = match moves().all(|(to, from)| to / 4 == from / 4) {
                    true => x.op(VPERMILPS, words, table),
                    false => x.op(VPERMD, table, words),
                };
            }
            let mask = moves().fold(0, |mask, (to, _)| mask | 1 << to);
            if mask != 0 {
                result = Some(result.map_or(words, |others| x.mix(BLEND, others, words, mask)));
            }
        }
        let words = result.unwrap_or(sources[0]);
        if picks.iter().flatten().all(|byte| byte % 4 == 0) {
            return words;
        }
        let shifts = x.table(|to| picks[to].unwrap_or(0) as u32 % 4 * 8);
        x.op(VPSRLVD, words, shifts)
    }

    fn shuffle(&self, x: &mut Vectors, sources: &[Temp], lanes: Temp) -> Temp {
        if let [words] = *sources {
            return x.op(VPERMD, lanes, words);
        }
        let (lower, upper) = sources.split_at(sources.len() / 2);
        let is_upper = x.with_immediate(VPSLLD, lanes, 31 - (lower.len() * LANES).ilog2() as i32);
        let [lower, upper] = [lower, upper].map(|half| self.shuffle(x, half, lanes));
        by_sign(x, is_upper, upper, lower)
    }

    fn narrow(&self, x: &mut Vectors, words: Temp, size: usize) -> Temp {
        let bytes = x.splat64(if size == 2 { 0x0d0c_0908_0504_0100 } else { 0x0c08_0400 });
        let in_halves = x.op(VPSHUFB, words, bytes);
        match size {
            2 => x.with_immediate(VEX_Vpermq_ymm_ymmm256_imm8, in_halves, 0b10_00),
            _ => x.pick_words(&[in_halves], |word| (word < 2).then_some(4 * word)),
        }
    }

    fn store_where(&self, x: &mut Vectors, truth: Temp, to: Operand, words: Temp) {
        let operands = [to, Read(truth, View::Vector), Read(words, View::Vector)];
        x.listing.emit(VEX_Vpmaskmovd_m256_ymm_ymm, &operands, Flags::Ignored);
    }

    fn stores_masks_quickly(&self) -> bool {
        false
    }
}

/// The even bytes and the odd ones, in 16 bits each.
fn widen_bytes(x: &mut Vectors, word: Temp, elements: Elements) -> [Temp; 2] {
    if elements == Elements::Signed {
        let ones = x.splat(0x0001_0001);
        return [x.op(VPMADDUBSW, ones, word), x.with_immediate(VPSRAW, word, 8)];
    }
    let low_bytes = x.splat(0x00ff_00ff);
    [x.and(word, low_bytes), x.with_immediate(VPSRLW, word, 8)]
}

fn by_sign(x: &mut Vectors, signs: Temp, negative: Temp, positive: Temp) -> Temp {
    let operands = [
        Read(positive, View::Vector),
        ReadAnywhere(negative, View::Vector),
        Read(signs, View::Vector),
    ];
    x.produce(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &operands)
}

fn negated(x: &mut Vectors, test: impl FnOnce(&mut Vectors) -> Temp) -> Temp {
    let truth = test(x);
    x.not(truth)
}

fn above64(x: &mut Vectors, a: Temp, b: Temp) -> Temp {
    let sign = x.splat64(1 << 63);
    let [a, b] = [a, b].map(|it| x.xor(it, sign));
    x.op(GREATER_QUADS, a, b)
}

/// x86 gives `b` for a NaN or a tie. Gives the result for all but ties, and where they are.
fn extreme(x: &mut Vectors, code: Opcode, compare: Code, a: Temp, b: Temp) -> (Temp, Temp) {
    let (plain, b_is_nan) = (x.op(code, a, b), x.mix(compare, b, b, UNORDERED));
    (by_sign(x, b_is_nan, a, plain), x.mix(compare, a, b, EQUAL))
}

fn minimum(x: &mut Vectors, code: Opcode, compare: Code, a: Temp, b: Temp) -> Temp {
    let (smaller, tied) = extreme(x, code, compare, a, b);
    let sign_of_a = x.and(tied, a);
    x.or(smaller, sign_of_a)
}

fn maximum(x: &mut Vectors, code: Opcode, compare: Code, a: Temp, b: Temp) -> Temp {
    let (larger, tied) = extreme(x, code, compare, a, b);
    let missing_from_a = x.op(VPANDN, a, tied);
    x.op(VPANDN, missing_from_a, larger)
}
