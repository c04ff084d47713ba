//! What AVX-512 has of its own for arithmetic.

use iced_x86::Code::{self, *};
use iced_x86::RoundingControl::{RoundDown, RoundUp};
use wavehost_isa::ir::{Compound, Dot, Elements, Halves, Primitive as P};

use crate::jit::target::recipes::*;
use crate::jit::target::vectors::{CompoundRecipe, Recipe, Slice, Vectors};
use crate::jit::x86::Operand::{Immediate, Read, ReadAnywhere, Rounding, Where};
use crate::jit::x86::View::{Mask, Vector};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Class, Temp};

// The comparisons.
const U32: Code = EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8;
const I32: Code = EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8;
const F32: Code = EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae;
const U64: Code = EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8;
const I64: Code = EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8;
const F64: Code = EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae;

pub fn recipe(primitive: P) -> Option<Recipe> {
    Some(match primitive {
        P::Eq => narrow!(|x, a, b| compare(x, U32, a, b, EQUAL)),
        P::Ne => narrow!(|x, a, b| compare(x, U32, a, b, UNEQUAL)),
        P::LtU => narrow!(|x, a, b| compare(x, U32, a, b, LESS)),
        P::LeU => narrow!(|x, a, b| compare(x, U32, a, b, AT_MOST)),
        P::LtS => narrow!(|x, a, b| compare(x, I32, a, b, LESS)),
        P::LeS => narrow!(|x, a, b| compare(x, I32, a, b, AT_MOST)),
        P::EqF32 => narrow!(|x, a, b| compare(x, F32, a, b, EQUAL)),
        P::LtF32 => narrow!(|x, a, b| compare(x, F32, a, b, LESS)),
        P::LeF32 => narrow!(|x, a, b| compare(x, F32, a, b, AT_MOST)),
        P::UnorderedF32 => narrow!(|x, a, b| compare(x, F32, a, b, UNORDERED)),
        P::LtU64 => |x, operands| compare_rows(x, U64, operands, LESS),
        P::LeU64 => |x, operands| compare_rows(x, U64, operands, AT_MOST),
        P::LtS64 => |x, operands| compare_rows(x, I64, operands, LESS),
        P::LeS64 => |x, operands| compare_rows(x, I64, operands, AT_MOST),
        P::EqF64 => |x, operands| compare_rows(x, F64, operands, EQUAL),
        P::LtF64 => |x, operands| compare_rows(x, F64, operands, LESS),
        P::LeF64 => |x, operands| compare_rows(x, F64, operands, AT_MOST),
        P::UnorderedF64 => |x, operands| compare_rows(x, F64, operands, UNORDERED),
        P::MinF32 => narrow!(|x, a, b| extreme(x, F32, [VMINPS, VPOR], a, b)),
        P::MaxF32 => narrow!(|x, a, b| extreme(x, F32, [VMAXPS, VPAND], a, b)),
        P::MinF64 => wide!(|x, a, b| extreme(
            x,
            F64,
            [VMINPD, EVEX_Vporq_zmm_k1z_zmm_zmmm512b64.into()],
            a,
            b
        )),
        P::MaxF64 => wide!(|x, a, b| extreme(
            x,
            F64,
            [VMAXPD, EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64.into()],
            a,
            b
        )),

        P::Sar64 => wide!(|x, a, n| x.shift64(EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64, a, n)),
        P::CountOnes => narrow!(|x, a| x.unary(EVEX_Vpopcntd_zmm_k1z_zmmm512b32, a)),
        P::LeadingZeros => narrow!(|x, a| x.unary(EVEX_Vplzcntd_zmm_k1z_zmmm512b32, a)),
        P::U32ToF32 => narrow!(|x, a| x.unary(EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er, a)),
        P::F32ToU32 => narrow!(|x, a| {
            let zero = x.splat(0);
            let a = x.op(VMAXPS, a, zero);
            x.unary(EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae, a)
        }),

        P::Permute => narrow!(|x, upper, lower, picks| permute_bytes(x, upper, lower, picks)),
        P::FlushF32 => narrow!(|x, a| {
            let [exponent, sign] = [f32::INFINITY.to_bits(), SIGN].map(|it| x.splat(it));
            let is_tiny = has_none(x, a, exponent);
            let operands = [Read(a, Vector), ReadAnywhere(sign, Vector), Where(is_tiny)];
            x.listing.update(VPAND, Class::Vector, a, &operands)
        }),
        P::LdexpF32 => narrow!(|x, a, exponent| {
            let exponent = x.unary(VCVTDQ2PS, exponent);
            x.op(EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er, a, exponent)
        }),
        P::LdexpF64 => |x, [a, exponent, _]| {
            let exponent = x.apply(P::I32ToF64, [exponent; 3]);
            let scale = wide!(|x, a, by| x.op(EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er, a, by));
            scale(x, [a, exponent, a])
        },
        _ => return None,
    })
}

pub fn compound(compound: Compound) -> Option<CompoundRecipe> {
    Some(match compound {
        Compound::FmaOfHalves => fma_to_odd,
        Compound::Halves(Halves { primitive, signed, saturates: false }) => {
            match (primitive, signed) {
                (P::Shl, _) => |x, it| shift_halves(x, EVEX_Vpsllvw_zmm_k1z_zmm_zmmm512, it),
                (P::Shr, false) => |x, it| shift_halves(x, EVEX_Vpsrlvw_zmm_k1z_zmm_zmmm512, it),
                (P::Sar, true) => |x, it| shift_halves(x, EVEX_Vpsravw_zmm_k1z_zmm_zmmm512, it),
                _ => return None,
            }
        }
        _ => return None,
    })
}

pub fn dot(x: &mut Vectors, dot: Dot, [a, b]: [Temp; 2], addend: Temp) -> Temp {
    use Elements::{Signed, Small, Unsigned};
    const UNSIGNED_BY_SIGNED: Code = EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32;
    let [tops, zero] = [0x8080_8080, 0].map(|it| x.splat(it));
    // With its top bit flipped a byte has the other reading, 128 away. That much is taken back.
    let ([a, b], excess) = match dot.elements {
        _ if dot.width == 16 => return x.fused(EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32, a, b, addend),
        [Unsigned | Small, Signed | Small] => ([a, b], None),
        [Signed | Small, Unsigned | Small] => ([b, a], None),
        [Signed, Signed] => ([x.xor(a, tops), b], Some([tops, b])),
        [Unsigned, Unsigned] => ([a, x.xor(b, tops)], Some([a, tops])),
    };
    let sum = x.fused(UNSIGNED_BY_SIGNED, a, b, addend);
    let excess = excess.map(|[a, b]| x.fused(UNSIGNED_BY_SIGNED, a, b, zero));
    excess.map_or(sum, |excess| x.sub(sum, excess))
}

fn compare(x: &mut Vectors, code: Code, a: Temp, b: Temp, predicate: i32) -> Temp {
    x.listing.produce(
        code,
        Class::Mask,
        &[Read(a, Vector), ReadAnywhere(b, Vector), Immediate(predicate)],
    )
}

fn compare_rows(x: &mut Vectors, code: Code, [a, b, _]: [Slice; 3], predicate: i32) -> Slice {
    let (a, b) = (x.join(a), x.join(b));
    let halves = [1, 0].map(|n| Read(compare(x, code, a[n], b[n], predicate), Mask));
    [x.listing.produce(VEX_Kunpckbw_kr_kr_kr, Class::Mask, &halves); 2]
}

fn has_none(x: &mut Vectors, words: Temp, bits: Temp) -> Temp {
    let code = EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32;
    x.listing.produce(code, Class::Mask, &[Read(words, Vector), ReadAnywhere(bits, Vector)])
}

/// x86 gives `b` for a NaN or a tie. Here a NaN loses, and `merge` settles the sign of a zero.
fn extreme(x: &mut Vectors, float: Code, [choose, merge]: [Opcode; 2], a: Temp, b: Temp) -> Temp {
    let masks = [compare(x, float, b, b, ORDERED), compare(x, float, a, b, EQUAL)];
    [choose, merge].into_iter().zip(masks).fold(a, |so_far, (code, mask)| {
        x.listing.update(
            code,
            Class::Vector,
            so_far,
            &[Read(a, Vector), Read(b, Vector), Where(mask)],
        )
    })
}

/// The sums rounded down and up are the same, or neighbours of which one is odd.
fn fma_to_odd(x: &mut Vectors, operands: &[Temp]) -> Temp {
    let [down, up] = [RoundDown, RoundUp].map(|direction| {
        let factors = [Read(operands[0], Vector), Read(operands[1], Vector), Rounding(direction)];
        x.listing.update(VFMADD231PS, Class::Vector, operands[2], &factors)
    });
    let one = x.splat(1);
    let is_even = has_none(x, down, one);
    x.select(is_even, up, down)
}

fn shift_halves(x: &mut Vectors, code: Code, operands: &[Temp]) -> Temp {
    let modulus = x.splat(0x000f_000f);
    let counts = x.and(operands[1], modulus);
    x.op(code, operands[0], counts)
}

fn permute_bytes(x: &mut Vectors, upper: Temp, lower: Temp, picks: Temp) -> Temp {
    const EACH: u32 = 0x0101_0101;
    let Some(picks) = x.listing.known(picks).map(|it| it as u32).filter(|it| it & !(7 * EACH) == 0)
    else {
        return x.permute_bytes(upper, lower, picks);
    };
    // The upper vector's bytes are numbered from 64.
    let in_first_word = (picks & (4 * EACH)) << 4 | picks & (3 * EACH);
    let table = x.table(|n| in_first_word + 4 * EACH * n as u32);
    x.fused(EVEX_Vpermi2b_zmm_k1z_zmm_zmmm512, lower, upper, table)
}
