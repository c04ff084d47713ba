//! The AVX2 instructions for each primitive.

use iced_x86::Code::{self, *};
use wavehost_isa::ir::Primitive as P;

use super::vector::*;
use crate::jit::x86::Operand::{Immediate, Read};
use crate::jit::x86::View::Ymm;

pub type Recipe = fn(&mut Vectors, [Slice; 3]) -> Slice;

/// A recipe on 32-bit values.
macro_rules! narrow {
    (|$x:ident, $($argument:ident),+| $body:expr) => {
        |$x: &mut Vectors, [$([$argument, _],)+ ..]: [Slice; 3]| [$body; 2]
    };
}

/// A recipe on 64-bit values, done for each of the two joined registers.
macro_rules! wide {
    (|$x:ident, $($argument:ident),+| $body:expr) => {
        |$x: &mut Vectors, [$($argument,)+ ..]: [Slice; 3]| {
            $(let $argument = $x.join($argument);)+
            let joined = [0, 1].map(|n| {
                $(let $argument = $argument[n];)+
                $body
            });
            $x.split(joined)
        }
    };
}

/// A recipe whose 64-bit result is wanted as its low words alone: a comparison, mostly.
macro_rules! wide_to_narrow {
    ($($recipe:tt)+) => {
        |x: &mut Vectors, arguments: [Slice; 3]| [(wide!($($recipe)+))(x, arguments)[0]; 2]
    };
}

/// The instructions for a primitive, if it is not left to a helper.
pub fn recipe(primitive: P) -> Option<Recipe> {
    const GREATER: Code = VEX_Vpcmpgtq_ymm_ymm_ymmm256;
    const ROUND32: Code = VEX_Vroundps_ymm_ymmm256_imm8;
    const ROUND64: Code = VEX_Vroundpd_ymm_ymmm256_imm8;
    const TWO_TO_31: f32 = SIGN as f32;
    Some(match primitive {
        P::And | P::AndBool => narrow!(|x, a, b| x.and(a, b)),
        P::Or | P::OrBool => narrow!(|x, a, b| x.or(a, b)),
        P::Xor | P::XorBool => narrow!(|x, a, b| x.xor(a, b)),
        P::NotBool => narrow!(|x, a| x.not(a)),
        P::Select => narrow!(|x, condition, a, b| x.blend(condition, a, b)),
        P::Select64 => |x, [condition, a, b]| [0, 1].map(|n| x.blend(condition[0], a[n], b[n])),
        P::And64 => |x, [a, b, _]| x.bitwise(Vectors::and, a, b),
        P::Or64 => |x, [a, b, _]| x.bitwise(Vectors::or, a, b),
        P::Xor64 => |x, [a, b, _]| x.bitwise(Vectors::xor, a, b),
        P::Pack => |_, [low, high, _]| [low[0], high[0]],
        P::Low => |_, [a, ..]| [a[0]; 2],
        P::High => |_, [a, ..]| [a[1]; 2],

        P::Add => narrow!(|x, a, b| x.add(a, b)),
        P::Sub => narrow!(|x, a, b| x.sub(a, b)),
        P::AddCarry => narrow!(|x, a, b, carry| {
            let sum = x.add(a, b);
            x.sub(sum, carry)
        }),
        P::SubBorrow => narrow!(|x, a, b, borrow| {
            let difference = x.sub(a, b);
            x.add(difference, borrow)
        }),
        P::CarryOut => narrow!(|x, a, b, carry| {
            let room = x.not(b);
            x.below_or_tied(room, a, carry)
        }),
        P::BorrowOut => narrow!(|x, a, b, borrow| x.below_or_tied(a, b, borrow)),
        P::Mul => narrow!(|x, a, b| x.op(VEX_Vpmulld_ymm_ymm_ymmm256, a, b)),
        P::Shl => {
            narrow!(|x, a, n| x.shift(VEX_Vpsllvd_ymm_ymm_ymmm256, VEX_Vpslld_ymm_ymm_imm8, a, n))
        }
        P::Shr => {
            narrow!(|x, a, n| x.shift(VEX_Vpsrlvd_ymm_ymm_ymmm256, VEX_Vpsrld_ymm_ymm_imm8, a, n))
        }
        P::Sar => {
            narrow!(|x, a, n| x.shift(VEX_Vpsravd_ymm_ymm_ymmm256, VEX_Vpsrad_ymm_ymm_imm8, a, n))
        }
        P::MinU => narrow!(|x, a, b| x.op(VEX_Vpminud_ymm_ymm_ymmm256, a, b)),
        P::MaxU => narrow!(|x, a, b| x.op(VEX_Vpmaxud_ymm_ymm_ymmm256, a, b)),
        P::MinS => narrow!(|x, a, b| x.op(VEX_Vpminsd_ymm_ymm_ymmm256, a, b)),
        P::MaxS => narrow!(|x, a, b| x.op(VEX_Vpmaxsd_ymm_ymm_ymmm256, a, b)),
        P::Eq => narrow!(|x, a, b| x.equal(a, b)),
        P::Ne => narrow!(|x, a, b| x.negated(|x| x.equal(a, b))),
        P::LtU => narrow!(|x, a, b| x.negated(|x| x.at_most_unsigned(b, a))),
        P::LeU => narrow!(|x, a, b| x.at_most_unsigned(a, b)),
        P::LtS => narrow!(|x, a, b| x.op(VEX_Vpcmpgtd_ymm_ymm_ymmm256, b, a)),
        P::LeS => narrow!(|x, a, b| x.negated(|x| x.op(VEX_Vpcmpgtd_ymm_ymm_ymmm256, a, b))),

        P::MulWideU => wide!(|x, a, b| x.op(VEX_Vpmuludq_ymm_ymm_ymmm256, a, b)),
        P::MulWideS => wide!(|x, a, b| x.op(VEX_Vpmuldq_ymm_ymm_ymmm256, a, b)),
        P::Add64 => wide!(|x, a, b| x.op(VEX_Vpaddq_ymm_ymm_ymmm256, a, b)),
        P::Sub64 => wide!(|x, a, b| x.op(VEX_Vpsubq_ymm_ymm_ymmm256, a, b)),
        P::Shl64 => wide!(|x, a, n| x.shift64(VEX_Vpsllvq_ymm_ymm_ymmm256, a, n)),
        P::Shr64 => wide!(|x, a, n| x.shift64(VEX_Vpsrlvq_ymm_ymm_ymmm256, a, n)),
        P::Sar64 => wide!(|x, a, n| {
            // AVX2 lacks this: shift in zeros, then extend the sign from where it has landed.
            let sign = x.splat64(1 << 63);
            let [shifted, sign] = [a, sign].map(|it| x.shift64(VEX_Vpsrlvq_ymm_ymm_ymmm256, it, n));
            let flipped = x.xor(shifted, sign);
            x.op(VEX_Vpsubq_ymm_ymm_ymmm256, flipped, sign)
        }),
        P::Eq64 => |x, [a, b, _]| [x.equal64(a, b); 2],
        P::Ne64 => |x, [a, b, _]| [x.negated(|x| x.equal64(a, b)); 2],
        P::LtS64 => wide_to_narrow!(|x, a, b| x.op(GREATER, b, a)),
        P::LeS64 => wide_to_narrow!(|x, a, b| x.negated(|x| x.op(GREATER, a, b))),
        P::LtU64 => wide_to_narrow!(|x, a, b| x.above64(b, a)),
        P::LeU64 => wide_to_narrow!(|x, a, b| x.negated(|x| x.above64(a, b))),

        P::AddF32 => narrow!(|x, a, b| x.op(VEX_Vaddps_ymm_ymm_ymmm256, a, b)),
        P::SubF32 => narrow!(|x, a, b| x.op(VEX_Vsubps_ymm_ymm_ymmm256, a, b)),
        P::MulF32 => narrow!(|x, a, b| x.op(VEX_Vmulps_ymm_ymm_ymmm256, a, b)),
        P::DivF32 => narrow!(|x, a, b| x.op(VEX_Vdivps_ymm_ymm_ymmm256, a, b)),
        P::FmaF32 => narrow!(|x, a, b, c| x.fused(VEX_Vfmadd231ps_ymm_ymm_ymmm256, a, b, c)),
        P::SqrtF32 => narrow!(|x, a| x.unary(VEX_Vsqrtps_ymm_ymmm256, a)),
        P::MinF32 => narrow!(|x, a, b| x.min(&F32, a, b)),
        P::MaxF32 => narrow!(|x, a, b| x.max(&F32, a, b)),
        P::FloorF32 => narrow!(|x, a| x.with_immediate(ROUND32, a, DOWN)),
        P::CeilF32 => narrow!(|x, a| x.with_immediate(ROUND32, a, UP)),
        P::TruncF32 => narrow!(|x, a| x.with_immediate(ROUND32, a, TOWARDS_ZERO)),
        P::RoundF32 => narrow!(|x, a| x.with_immediate(ROUND32, a, NEAREST)),
        P::EqF32 => narrow!(|x, a, b| x.mix(F32.compare, a, b, EQUAL)),
        P::LtF32 => narrow!(|x, a, b| x.mix(F32.compare, a, b, LESS)),
        P::LeF32 => narrow!(|x, a, b| x.mix(F32.compare, a, b, AT_MOST)),
        P::UnorderedF32 => narrow!(|x, a, b| x.mix(F32.compare, a, b, UNORDERED)),

        P::AddF64 => wide!(|x, a, b| x.op(VEX_Vaddpd_ymm_ymm_ymmm256, a, b)),
        P::MulF64 => wide!(|x, a, b| x.op(VEX_Vmulpd_ymm_ymm_ymmm256, a, b)),
        P::DivF64 => wide!(|x, a, b| x.op(VEX_Vdivpd_ymm_ymm_ymmm256, a, b)),
        P::FmaF64 => wide!(|x, a, b, c| x.fused(VEX_Vfmadd231pd_ymm_ymm_ymmm256, a, b, c)),
        P::SqrtF64 => wide!(|x, a| x.unary(VEX_Vsqrtpd_ymm_ymmm256, a)),
        P::MinF64 => wide!(|x, a, b| x.min(&F64, a, b)),
        P::MaxF64 => wide!(|x, a, b| x.max(&F64, a, b)),
        P::FloorF64 => wide!(|x, a| x.with_immediate(ROUND64, a, DOWN)),
        P::CeilF64 => wide!(|x, a| x.with_immediate(ROUND64, a, UP)),
        P::TruncF64 => wide!(|x, a| x.with_immediate(ROUND64, a, TOWARDS_ZERO)),
        P::RoundF64 => wide!(|x, a| x.with_immediate(ROUND64, a, NEAREST)),
        P::EqF64 => wide_to_narrow!(|x, a, b| x.mix(F64.compare, a, b, EQUAL)),
        P::LtF64 => wide_to_narrow!(|x, a, b| x.mix(F64.compare, a, b, LESS)),
        P::LeF64 => wide_to_narrow!(|x, a, b| x.mix(F64.compare, a, b, AT_MOST)),
        P::UnorderedF64 => wide_to_narrow!(|x, a, b| x.mix(F64.compare, a, b, UNORDERED)),

        P::I32ToF32 => narrow!(|x, a| x.unary(VEX_Vcvtdq2ps_ymm_ymmm256, a)),
        P::U32ToF32 => narrow!(|x, a| {
            // Both halves convert exactly, so the sum is rounded once.
            let (low_bits, scale) = (x.splat(0xffff), x.splat(65536f32.to_bits()));
            let halves = [x.with_immediate(VEX_Vpsrld_ymm_ymm_imm8, a, 16), x.and(a, low_bits)];
            let [high, low] = halves.map(|half| x.unary(VEX_Vcvtdq2ps_ymm_ymmm256, half));
            x.fused(VEX_Vfmadd231ps_ymm_ymm_ymmm256, high, scale, low)
        }),
        P::F32ToI32 => narrow!(|x, a| {
            // Out of range, x86 gives the most negative number.
            let (truncated, limit) =
                (x.unary(VEX_Vcvttps2dq_ymm_ymmm256, a), x.splat(TWO_TO_31.to_bits()));
            let (too_large, number) =
                (x.mix(F32.compare, limit, a, AT_MOST), x.mix(F32.compare, a, a, ORDERED));
            let saturated = x.xor(truncated, too_large);
            x.and(saturated, number)
        }),
        P::F32ToU32 => narrow!(|x, a| {
            let [zero, half, limit] =
                [0.0, TWO_TO_31, 2.0 * TWO_TO_31].map(|it: f32| x.splat(it.to_bits()));
            let a = x.op(F32.max, a, zero);
            let less_half = x.op(VEX_Vsubps_ymm_ymm_ymmm256, a, half);
            let [small, large] = [a, less_half].map(|it| x.unary(VEX_Vcvttps2dq_ymm_ymmm256, it));
            // From 2³¹ up, `small` is just the sign bit.
            let large = x.or(large, small);
            let (number, too_large) =
                (x.blend(small, large, small), x.mix(F32.compare, limit, a, AT_MOST));
            x.or(number, too_large)
        }),
        P::I32ToF64 => |x, [a, ..]| x.widen(VEX_Vcvtdq2pd_ymm_xmmm128, a[0]),
        P::F32ToF64 => |x, [a, ..]| x.widen(VEX_Vcvtps2pd_ymm_xmmm128, a[0]),
        P::U32ToF64 => |x, [a, ..]| {
            let (high, bias) =
                (x.splat((TWO_TO_52.to_bits() >> 32) as u32), x.splat64(TWO_TO_52.to_bits()));
            let joined =
                x.join([a[0], high]).map(|biased| x.op(VEX_Vsubpd_ymm_ymm_ymmm256, biased, bias));
            x.split(joined)
        },
        P::F64ToF32 => |x, [a, ..]| {
            let quarters =
                x.join(a).map(|it| x.produce_half(VEX_Vcvtpd2ps_xmm_ymmm256, &[Read(it, Ymm)]));
            let both = x.mix(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, quarters[0], quarters[1], 0x20);
            [x.with_immediate(VEX_Vpermq_ymm_ymmm256_imm8, both, SWAP_MIDDLE); 2]
        },
        P::F64ToI32 => {
            wide_to_narrow!(|x, a| x.double_to_word(a, i32::MIN.into(), i32::MAX.into()))
        }
        P::F64ToU32 => wide_to_narrow!(|x, a| x.double_to_word(a, 0.0, u32::MAX.into())),
        P::F16ToF32 => narrow!(|x, a| {
            let packed = x.pack_halves(a);
            x.unary_narrow(VEX_Vcvtph2ps_ymm_xmmm128, packed)
        }),
        P::F32ToF16 => narrow!(|x, a| {
            let operands = [Read(a, Ymm), Immediate(NEAREST)];
            let packed = x.produce_half(VEX_Vcvtps2ph_xmmm128_ymm_imm8, &operands);
            x.spread_halves(packed)
        }),
        _ => return None,
    })
}
