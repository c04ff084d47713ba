//! The three helpers around the Newton–Raphson steps of a correctly rounded division.
//!
//! `div_scale` moves the operands away from the ends of the range, `div_fmas` makes the last
//! correction and undoes the scaling in one rounding, and `div_fixup` deals with special cases.
//! Where one block holds the whole sequence, its result is stated as a single division, and the
//! steps remain only if something else reads them.

use super::generic::power_of_two;
use super::mode::Rounding;
use super::{Meaning, Step, float};
use crate::decode::{Op, Type};
use crate::ir::{ScalarRegister, Value};

pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        v_div_scale_f32 | v_div_scale_f64 => |s| s.ternary(scale_and_flag),
        v_div_fmas_f32 | v_div_fmas_f64 => |s| {
            let is_scaled = s.lane_bit(s.read_mask(ScalarRegister::VCC_LO));
            s.compute(|| fma_and_unscale(s, s.sources(), is_scaled));
        },
        v_div_fixup_f16 | v_div_fixup_legacy_f16 | v_div_fixup_f32 | v_div_fixup_f64 => {
            |s| s.ternary(fix_up)
        }
        _ => return None,
    })
}

/// The power of two by which operands as wide as `model` are scaled.
fn scale_exponent(s: &Step, model: Value) -> i32 {
    2 * s.width(model) as i32
}

fn scale_and_flag(s: &Step, value: Value, denominator: Value, numerator: Value) -> Value {
    let (scaled, is_quotient_scaled) = scale(s, value, denominator, numerator);
    s.write_carry(is_quotient_scaled);
    scaled
}

/// Scales `value`, which is the denominator or the numerator. Also says whether those two are
/// scaled differently, so that the quotient is scaled too.
fn scale(s: &Step, value: Value, denominator: Value, numerator: Value) -> (Value, Value) {
    let layout = s.layout(value);
    let least = layout.least();
    let exponent = scale_exponent(s, value);
    let [down, one, up] = [-exponent, 0, exponent].map(|n| s.float(value, power_of_two(n)));

    let gap = s.sub(s.exponent(numerator), s.exponent(denominator));
    let huge_quotient = s.le_s((layout.bias + 1) * 3 / 4, gap);
    let boosted = s.scaled(s.magnitude(numerator), 1.0 / least);
    // Cards go by the exponents, and so also scale some quotients that are just normal.
    let may_be_tiny = s.lt_s(gap, 2 - layout.bias);
    let tiny_quotient = s.or_bool(may_be_tiny, s.float_lt(boosted, s.magnitude(denominator)));
    let tiny_denominator = s.is_smaller(denominator, least);
    let huge_denominator = s.float_lt(s.float(value, 1.0 / least), s.magnitude(denominator));
    let tiny_numerator = s.le_u(s.exponent(numerator), if s.is_wide(value) { 53 } else { 23 });

    // The first case that applies gives the factors of the denominator and the numerator.
    let cases = [
        (huge_quotient, [up, one]),
        (tiny_denominator, [up, up]),
        (s.and_bool(huge_denominator, tiny_quotient), [down, one]),
        (huge_denominator, [down, down]),
        (tiny_quotient, [one, up]),
        (tiny_numerator, [up, up]),
    ];
    let has_zero = s.or_bool(s.is_zero(numerator), s.is_zero(denominator));
    let factor = |which: usize| {
        cases.iter().rev().fold(one, |rest, (case, factors)| s.choose(*case, factors[which], rest))
    };
    // Equal operands have equal factors, so it is enough to know which one the value is.
    let factor = match value {
        _ if value == denominator => factor(0),
        _ if value == numerator => factor(1),
        _ => s.choose(s.float_eq(value, denominator), factor(0), factor(1)),
    };
    let scaled = s.choose(has_zero, s.float(value, f64::NAN), s.float_mul(value, factor));
    // The manuals have a zero operand clear the flag, but cards set it.
    (scaled, s.or_bool(huge_quotient, tiny_quotient))
}

/// `a * b + quotient`, scaled back if need be: up if the quotient is large, else down.
fn fma_and_unscale(s: &Step, [a, b, quotient]: [Value; 3], is_scaled: Value) -> Value {
    let (layout, exponent) = (s.layout(a), scale_exponent(s, a));
    let (up, down) = (power_of_two(exponent), power_of_two(-exponent));
    let is_small = s.is_smaller(quotient, 2.0);
    let factor = s.choose(is_small, s.float(a, down), s.float(a, up));
    let factor = s.choose(is_scaled, factor, s.float(a, 1.0));
    let sum = s.rounded_fma(a, b, quotient);
    let result = s.rounded_mul(sum, factor);

    // A denormal result has been rounded twice. That matters only if the first rounding made a
    // tie, and then what it dropped says which way the tie really goes.
    let half_place = power_of_two(exponent - layout.bias - layout.mantissa_bits as i32);
    let half_place = s.float(a, half_place);
    let is_tie = s.float_eq(s.magnitude(s.float_fma(result, s.float(a, -up), sum)), half_place);
    let dropped = s.float_fma(a, b, s.float_sub(quotient, sum));
    let untied = s.float_mul(s.float_add(sum, s.bit_or(half_place, s.sign_of(dropped))), factor);
    let is_false_tie = s.and_bool(s.and_bool(is_scaled, is_tie), s.not_bool(s.is_zero(dropped)));
    s.choose(is_false_tie, untied, result)
}

/// The quotient as compilers refine it. The builder gives equal computations one value, so this
/// is the very value that the code has made if the code did the same.
fn usual_steps(s: &Step, denominator: Value, numerator: Value) -> Value {
    let (divisor, _) = scale(s, denominator, denominator, numerator);
    let (dividend, is_scaled) = scale(s, numerator, denominator, numerator);
    // Where denormals are flushed, compilers turn that off for the steps in the middle.
    let ty = s.op.result_type();
    let flushed = |it| if s.mode.flushes_inputs(ty) { s.flush(it, ty) } else { it };
    let [divisor, dividend] = [divisor, dividend].map(flushed);
    let remainder = |of, quotient| s.rounded_fma(s.negated(divisor), quotient, of);
    let refine = |of, quotient, inverse| s.rounded_fma(remainder(of, quotient), inverse, quotient);
    let one = s.float(divisor, 1.0);
    let rough = float::reciprocal(s, divisor);
    let mut inverse = refine(one, rough, rough);
    let quotient = if s.is_wide(divisor) {
        inverse = refine(one, inverse, inverse);
        s.rounded_mul(dividend, inverse)
    } else {
        refine(dividend, s.rounded_mul(dividend, inverse), inverse)
    };
    let terms = [remainder(dividend, quotient), inverse, quotient].map(flushed);
    flushed(fma_and_unscale(s, terms, is_scaled))
}

fn fix_up(s: &Step, quotient: Value, denominator: Value, numerator: Value) -> Value {
    let is_ieee = s.op.result_type() != Type::F16 && s.rounding() == Rounding::Nearest;
    if is_ieee && quotient == usual_steps(s, denominator, numerator) {
        return s.float_div(numerator, denominator);
    }
    let layout = s.layout(quotient);
    let [zero, infinity] = [0.0, f64::INFINITY].map(|number| s.float(quotient, number));
    let gap = s.sub(s.exponent(numerator), s.exponent(denominator));
    let underflows = s.lt_s(gap, -layout.bias - layout.mantissa_bits as i32);
    let is_infinite = s.or_bool(s.is_zero(denominator), s.is_infinite(numerator));
    let is_zero = s.or_bool(s.is_infinite(denominator), s.is_zero(numerator));

    // With finite operands, the steps give a NaN only by overflowing.
    let size =
        s.choose(s.or_bool(is_infinite, s.is_nan(quotient)), infinity, s.magnitude(quotient));
    let size = s.choose(s.or_bool(is_zero, underflows), zero, size);
    let signed = s.bit_or(size, s.sign_of(s.bit_xor(denominator, numerator)));
    let signed = s.choose(s.and_bool(is_zero, is_infinite), s.float(quotient, -f64::NAN), signed);
    s.choose(s.unordered(numerator, denominator), s.float_add(numerator, denominator), signed)
}
