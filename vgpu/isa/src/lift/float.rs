//! Floating-point arithmetic.

use super::generic::power_of_two;
use super::mode::Rounding;
use super::{Meaning, Step, root};
use crate::decode::{Op, Type};
use crate::ir::{Compound, Value};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        v_add_f16 | v_add_f32 | v_add_f64 | v_dual_add_f32 | v_pk_add_f16 | v_pk_add_f32
        | v_dual_add_f64 | v_pk_add_bf16 | s_add_f16 | s_add_f32 => |s| s.binary(|s, a, b| s.rounded_add(a, b)),
        v_sub_f16 | v_sub_f32 | v_dual_sub_f32 | s_sub_f16 | s_sub_f32 => |s| s.binary(sub),
        v_subrev_f16 | v_subrev_f32 | v_dual_subrev_f32 => |s| s.reversed(sub),
        v_mul_f16 | v_mul_f32 | v_mul_f64 | v_dual_mul_f32 | v_pk_mul_f16 | v_pk_mul_f32
        | v_dual_mul_f64 | v_pk_mul_bf16 | s_mul_f16 | s_mul_f32 => |s| s.binary(|s, a, b| s.rounded_mul(a, b)),
        v_mul_dx9_zero_f32 | v_dual_mul_dx9_zero_f32 => |s| s.binary(mul_where_zero_wins),
        v_mullit_f32 => |s| s.ternary(mul_for_lighting),

        v_fma_f16 | v_fma_f32 | v_fma_f64 | v_fma_legacy_f16 | v_pk_fma_f16 | v_pk_fma_f32
        | v_fmac_f16 | v_fmac_f32 | v_fmac_f64 | v_dual_fmac_f32 | v_pk_fmac_f16
        | v_fmaak_f16 | v_fmaak_f32 | v_dual_fmaak_f32 | v_fmamk_f16 | v_fmamk_f32
        | v_dual_fmamk_f32 | s_fmac_f16 | s_fmac_f32 | s_fmaak_f32 | s_fmamk_f32
        | v_dual_fma_f32 | v_dual_fma_f64 | v_fmaak_f64 | v_fmamk_f64 | v_pk_fma_bf16
            => |s| s.ternary(fma),
        v_fma_dx9_zero_f32 | v_fmac_dx9_zero_f32 => |s| s.ternary(fma_where_zero_wins),
        v_mad_f16 | v_mad_f32 | v_mad_legacy_f16 | v_mac_f16 | v_mac_f32 | v_madak_f16
        | v_madak_f32 | v_madmk_f16 | v_madmk_f32 | v_mad_legacy_f32 => |s| s.ternary(unfused_mad),
        v_fma_mix_f32 | v_fma_mix_f32_bf16 => |s| s.write(Type::F32, mixed_fma(s)),
        v_fma_mixlo_f16 | v_fma_mixlo_bf16 => |s| mixed_fma_to_half(s, 0),
        v_fma_mixhi_f16 | v_fma_mixhi_bf16 => |s| mixed_fma_to_half(s, 16),

        v_min_f16 | v_min_f32 | v_min_f64 | v_dual_min_f32 | v_pk_min_f16 | s_min_f16 | s_min_f32
        | v_dual_min_f64 | v_pk_min_bf16 => |s| s.binary(min),
        v_max_f16 | v_max_f32 | v_max_f64 | v_dual_max_f32 | v_pk_max_f16 | s_max_f16 | s_max_f32
        | v_dual_max_f64 | v_pk_max_bf16 => |s| s.binary(max),
        v_min3_f16 | v_min3_f32 | v_pk_min3_f16
            => |s| s.ternary(|s, a, b, c| min(s, min(s, a, b), c)),
        v_max3_f16 | v_max3_f32 | v_pk_max3_f16
            => |s| s.ternary(|s, a, b, c| max(s, max(s, a, b), c)),
        v_minmax_f16 | v_minmax_f32 => |s| s.ternary(|s, a, b, c| max(s, min(s, a, b), c)),
        v_maxmin_f16 | v_maxmin_f32 => |s| s.ternary(|s, a, b, c| min(s, max(s, a, b), c)),
        v_med3_f16 | v_med3_f32 => |s| s.ternary(median),
        v_minimum_f16 | v_minimum_f32 | v_minimum_f64 | v_pk_minimum_f16 | s_minimum_f16
        | s_minimum_f32 => |s| s.binary(minimum),
        v_maximum_f16 | v_maximum_f32 | v_maximum_f64 | v_pk_maximum_f16 | s_maximum_f16
        | s_maximum_f32 => |s| s.binary(maximum),
        v_minimum3_f16 | v_minimum3_f32 | v_pk_minimum3_f16
            => |s| s.ternary(|s, a, b, c| minimum(s, minimum(s, a, b), c)),
        v_maximum3_f16 | v_maximum3_f32 | v_pk_maximum3_f16
            => |s| s.ternary(|s, a, b, c| maximum(s, maximum(s, a, b), c)),
        v_minimummaximum_f16 | v_minimummaximum_f32
            => |s| s.ternary(|s, a, b, c| maximum(s, minimum(s, a, b), c)),
        v_maximumminimum_f16 | v_maximumminimum_f32
            => |s| s.ternary(|s, a, b, c| minimum(s, maximum(s, a, b), c)),

        v_floor_f16 | v_floor_f32 | v_floor_f64 | s_floor_f16 | s_floor_f32
            => |s| s.unary(|s, a| s.floor(a)),
        v_ceil_f16 | v_ceil_f32 | v_ceil_f64 | s_ceil_f16 | s_ceil_f32
            => |s| s.unary(|s, a| s.ceil(a)),
        v_trunc_f16 | v_trunc_f32 | v_trunc_f64 | s_trunc_f16 | s_trunc_f32
            => |s| s.unary(|s, a| s.trunc(a)),
        v_rndne_f16 | v_rndne_f32 | v_rndne_f64 | s_rndne_f16 | s_rndne_f32
            => |s| s.unary(|s, a| s.round(a)),
        v_fract_f16 | v_fract_f32 | v_fract_f64 => |s| s.unary(fraction),
        v_frexp_mant_f16 | v_frexp_mant_f32 | v_frexp_mant_f64 => |s| s.unary(|s, a| frexp(s, a).0),
        v_frexp_exp_i16_f16 | v_frexp_exp_i32_f32 | v_frexp_exp_i32_f64
            => |s| s.unary(|s, a| frexp(s, a).1),
        v_ldexp_f16 => |s| s.compute(|| ldexp_f16(s, s.source(0), s.read(1, Type::I16))),
        v_ldexp_f32 => |s| s.compute(|| s.rounded_ldexp(s.source(0), s.read(1, Type::I32))),
        v_ldexp_f64 => |s| s.binary(|s, a, b| s.rounded_ldexp(a, b)),
        v_trig_preop_f64 => |s| s.binary(two_over_pi_segment),

        v_cubeid_f32 => |s| s.ternary(|s, x, y, z| cube(s, [x, y, z])[0]),
        v_cubesc_f32 => |s| s.ternary(|s, x, y, z| cube(s, [x, y, z])[1]),
        v_cubetc_f32 => |s| s.ternary(|s, x, y, z| cube(s, [x, y, z])[2]),
        v_cubema_f32 => |s| s.ternary(|s, x, y, z| cube(s, [x, y, z])[3]),
        _ => return transcendental(op),
    })
}

#[rustfmt::skip]
fn transcendental(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        v_rcp_f16 | v_rcp_f32 | v_rcp_f64 | v_rcp_iflag_f32 | v_s_rcp_f16 | v_s_rcp_f32 | v_rcp_bf16
            => |s| s.unary(reciprocal),
        v_sqrt_f16 | v_sqrt_f32 | v_sqrt_f64 | v_s_sqrt_f16 | v_s_sqrt_f32 | v_sqrt_bf16
            => |s| s.unary(|s, a| s.float_sqrt(normal(s, a))),
        v_rsq_f16 | v_rsq_f32 | v_rsq_f64 | v_s_rsq_f16 | v_s_rsq_f32 | v_rsq_bf16
            => |s| s.unary(reciprocal_root),
        v_exp_f16 | v_exp_f32 | v_exp_legacy_f32 | v_s_exp_f16 | v_s_exp_f32 | v_exp_bf16
            => |s| s.unary(|s, a| s.exp2_f32(a)),
        v_log_f16 | v_log_f32 | v_log_legacy_f32 | v_s_log_f16 | v_s_log_f32 | v_log_bf16
            => |s| s.unary(|s, a| s.log2_f32(a)),
        v_sin_f16 | v_sin_f32 | v_sin_bf16 => |s| s.unary(|s, a| s.sin_f32(a)),
        v_cos_f16 | v_cos_f32 | v_cos_bf16 => |s| s.unary(|s, a| s.cos_f32(a)),
        v_tanh_f16 | v_tanh_f32 | v_tanh_bf16 => |s| s.unary(tanh),
        _ => return None,
    })
}

pub fn is_transcendental(op: Op) -> bool {
    transcendental(op).is_some()
}

/// In any mode, the `f32` transcendental unit takes and gives no denormals.
fn normal(s: &Step, a: Value) -> Value {
    if s.op.result_type() == Type::F32 { s.flush(a, Type::F32) } else { a }
}

pub fn reciprocal(s: &Step, a: Value) -> Value {
    normal(s, s.float_div(s.float(a, 1.0), normal(s, a)))
}

pub fn reciprocal_root(s: &Step, a: Value) -> Value {
    match s.op.result_type() {
        Type::F32 => s.rsqrt_f32(normal(s, a)),
        _ => s.float_div(s.float(a, 1.0), s.float_sqrt(a)),
    }
}

/// Near zero the exponential would cancel, so there a series is used.
fn tanh(s: &Step, a: Value) -> Value {
    const SERIES: [f32; 7] = [
        -929_569.0 / 638_512_875.0,
        21844.0 / 6_081_075.0,
        -1382.0 / 155_925.0,
        62.0 / 2835.0,
        -17.0 / 315.0,
        2.0 / 15.0,
        -1.0 / 3.0,
    ];
    let (size, square) = (s.magnitude(a), s.mul_f32(a, a));
    let tail = SERIES.into_iter().fold(s.constant(0f32), |sum, term| s.fma_f32(sum, square, term));
    let near = s.fma_f32(s.mul_f32(tail, square), size, size);
    let growth = s.exp2_f32(s.mul_f32(size, 2.0 * std::f32::consts::LOG2_E));
    let far = s.sub_f32(1f32, s.div_f32(2f32, s.add_f32(growth, 1f32)));
    s.or(s.select(s.lt_f32(size, 0.55f32), near, far), s.sign_of(a))
}

fn sub(s: &Step, a: Value, b: Value) -> Value {
    match s.rounding() {
        Rounding::Nearest => s.float_sub(a, b),
        _ => s.rounded_add(a, s.negated(b)),
    }
}

fn fma(s: &Step, a: Value, b: Value, c: Value) -> Value {
    match (s.op.result_type(), s.rounding()) {
        (Type::F16 | Type::BF16, Rounding::Nearest) => {
            s.compound(Compound::FmaOfHalves, &[a, b, c])[0]
        }
        (Type::F64, Rounding::Nearest) => root::recognized(s, s.rounded_fma(a, b, c)),
        _ => s.rounded_fma(a, b, c),
    }
}

fn either_is_zero(s: &Step, a: Value, b: Value) -> Value {
    s.or_bool(s.is_zero(a), s.is_zero(b))
}

fn mul_where_zero_wins(s: &Step, a: Value, b: Value) -> Value {
    s.select(either_is_zero(s, a, b), 0, s.rounded_mul(a, b))
}

fn fma_where_zero_wins(s: &Step, a: Value, b: Value, c: Value) -> Value {
    s.select(either_is_zero(s, a, b), c, s.rounded_fma(a, b, c))
}

fn mul_for_lighting(s: &Step, a: Value, b: Value, c: Value) -> Value {
    let is_lit = s.and_bool(s.lt_f32(f32::MIN, b), s.lt_f32(0f32, c));
    s.select(is_lit, mul_where_zero_wins(s, a, b), f32::MIN)
}

/// Rounds the product, and in any mode flushes denormals.
fn unfused_mad(s: &Step, a: Value, b: Value, c: Value) -> Value {
    let ty = s.op.result_type();
    let [a, b, c] = [a, b, c].map(|source| s.flush(source, ty));
    let product = match (s.op, ty) {
        (Op::v_mad_legacy_f32, _) => mul_where_zero_wins(s, a, b),
        (_, Type::F16) => s.f16_to_f32(s.round_to_f16(s.mul_f32(a, b), s.rounding())),
        _ => s.rounded_mul(a, b),
    };
    s.flush(s.rounded_add(s.flush(product, ty), c), ty)
}

fn half_type(s: &Step) -> Type {
    if s.op.says("bf16") { Type::BF16 } else { Type::F16 }
}

fn mixed_fma_to_half(s: &Step, at: u32) {
    s.write_result_field(s.narrow(half_type(s), mixed_fma(s)), at, 16);
}

/// Here `op_sel_hi` makes a source a half, and `neg_hi` is its `abs`.
fn mixed_fma(s: &Step) -> Value {
    let [a, b, c] = std::array::from_fn(|index| {
        let source = s.instruction.sources[index];
        let value = s.read(index, if source.upper_high { half_type(s) } else { Type::F32 });
        match (source.upper_negate, source.negate) {
            (false, _) => value,
            (true, false) => s.magnitude(value),
            (true, true) => s.negated(s.magnitude(value)),
        }
    });
    s.rounded_fma(a, b, c)
}

fn min(s: &Step, a: Value, b: Value) -> Value {
    if a == b { a } else { s.float_min(a, b) }
}

/// Compilers canonicalise a value by taking the maximum of it and itself.
fn max(s: &Step, a: Value, b: Value) -> Value {
    if a == b { a } else { s.float_max(a, b) }
}

fn minimum(s: &Step, a: Value, b: Value) -> Value {
    s.choose(s.unordered(a, b), s.float_add(a, b), min(s, a, b))
}

fn maximum(s: &Step, a: Value, b: Value) -> Value {
    s.choose(s.unordered(a, b), s.float_add(a, b), max(s, a, b))
}

fn median(s: &Step, a: Value, b: Value, c: Value) -> Value {
    let (smaller, larger) = (min(s, a, b), max(s, a, b));
    let has_nan = s.or_bool(s.unordered(a, b), s.is_nan(c));
    s.choose(has_nan, min(s, smaller, c), max(s, smaller, min(s, larger, c)))
}

/// Never reaches 1, even where the subtraction rounds to it.
fn fraction(s: &Step, a: Value) -> Value {
    let precision = match s.op.result_type() {
        Type::F16 => 11,
        _ => s.layout(a).mantissa_bits as i32 + 1,
    };
    let most = s.float(a, 1.0 - power_of_two(-precision));
    let difference = s.float_sub(a, s.floor(a));
    s.choose(s.float_lt(most, difference), most, difference)
}

/// The mantissa in [½, 1) and the exponent. Zeros, infinities and NaNs are kept, with exponent 0.
fn frexp(s: &Step, a: Value) -> (Value, Value) {
    const BOOST: i32 = 64;
    let layout = s.layout(a);
    let is_denormal = s.is_smaller(a, layout.least());
    let normal = s.choose(is_denormal, s.scaled(a, power_of_two(BOOST)), a);
    let bias = s.select(is_denormal, layout.bias - 1 + BOOST, layout.bias - 1);
    let without_exponent = s.bit_and(normal, s.bit_not(s.float(a, f64::INFINITY)));
    let mantissa = s.bit_or(without_exponent, s.float(a, 0.5));
    let is_ordinary = s.and_bool(s.is_smaller(a, f64::INFINITY), s.not_bool(s.is_zero(a)));
    (s.choose(is_ordinary, mantissa, a), s.select(is_ordinary, s.sub(s.exponent(normal), bias), 0))
}

fn ldexp_f16(s: &Step, a: Value, exponent: Value) -> Value {
    s.ldexp(a, s.clamp_signed(exponent, -64, 64))
}

/// The 53 bits of 2/π that reducing `a` needs next, scaled as the hardware does.
fn two_over_pi_segment(s: &Step, a: Value, segment: Value) -> Value {
    const FIRST_LARGE: u32 = 1077;
    const FIRST_HUGE: u32 = 1968;
    let exponent = s.exponent(a);
    let skipped = s.sub_or_zero(exponent, s.constant(FIRST_LARGE));
    let shift = s.add(s.mul(s.and(segment, 31), 53), skipped);
    let scale = s.sub(s.select(s.lt_u(exponent, FIRST_HUGE), -53, 128 - 53), shift);
    s.rounded_ldexp(s.two_over_pi(shift), scale)
}

/// The face that a direction points at, the two coordinates on it, and twice the major axis.
fn cube(s: &Step, [x, y, z]: [Value; 3]) -> [Value; 4] {
    let covers = |a, b| s.le_f32(s.magnitude(b), s.magnitude(a));
    let flipped_if = |axis, value| s.select(s.lt_f32(axis, 0f32), s.negated(value), value);
    let face = |axis, first: f32| s.select(s.lt_f32(axis, 0f32), first + 1.0, first);
    let on_x = [face(x, 0.0), flipped_if(x, s.negated(z)), s.negated(y), s.scaled(x, 2.0)];
    let on_y = [face(y, 2.0), x, flipped_if(y, z), s.scaled(y, 2.0)];
    let on_z = [face(z, 4.0), flipped_if(z, x), s.negated(y), s.scaled(z, 2.0)];
    let z_is_major = s.and_bool(covers(z, x), covers(z, y));
    std::array::from_fn(|i| s.select(z_is_major, on_z[i], s.select(covers(y, x), on_y[i], on_x[i])))
}
