//! Elementary functions, within the one ulp that the hardware promises.
//!
//! They need only single precision, and give the same bits on every engine. The polynomials were
//! fitted for the least greatest error.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

use super::{MANTISSA_BITS, SIGN};
use crate::ir::primitive::Arithmetic;

/// As on a Radeon, a NaN comes out with this bit set, and an invalid operand gives the default.
const QUIET: u32 = 1 << (MANTISSA_BITS - 1);
const DEFAULT_NAN: u32 = 0xffc0_0000;

/// Adding this leaves a small number's nearest integer in the low bits of the sum.
const ROUNDER: f32 = (3 << (MANTISSA_BITS - 1)) as f32;

#[inline(always)]
fn polynomial<A: Arithmetic, const N: usize>(b: &A, x: A::Value, terms: [f32; N]) -> A::Value {
    let mut sum = b.constant(terms[N - 1]);
    for degree in (0..N - 1).rev() {
        sum = b.fma_f32(x, sum, terms[degree]);
    }
    sum
}

#[inline(always)]
pub fn exp2<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    const SERIES: [f32; 7] = [
        1.0,
        LN_2 as f32,
        0.240_226_46,
        5.550_359_6e-2,
        9.618_653e-3,
        1.339_098_7e-3,
        1.529_163_7e-4,
    ];
    let limited = b.min_s(x, 128f32);
    let rounded = b.add_f32(limited, ROUNDER);
    let mantissa = polynomial(b, b.sub_f32(limited, b.sub_f32(rounded, ROUNDER)), SERIES);
    let scaled = b.add(mantissa, b.shl(rounded, MANTISSA_BITS));
    b.select(b.le_f32(-126f32, x), scaled, b.select(b.unordered_f32(x, x), b.or(x, QUIET), 0))
}

#[inline(always)]
pub fn log2<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    /// What `log2(1 + f) / f` has beyond `LOG2_E as f32`.
    const REST: [f32; 11] = [
        2.009_626_8e-8,
        -0.721_347_5,
        0.480_897_96,
        -0.360_674_5,
        0.288_572_58,
        -0.240_456_2,
        0.205_095_1,
        -0.179_067_52,
        0.171_869_23,
        -0.168_244_94,
        0.096_511_535,
    ];
    let exponent = b.sar(b.sub(x, FRAC_1_SQRT_2 as f32), MANTISSA_BITS);
    let f = b.sub_f32(b.sub(x, b.shl(exponent, MANTISSA_BITS)), 1f32);
    let fraction = b.fma_f32(f, LOG2_E as f32, b.mul_f32(f, polynomial(b, f, REST)));
    let finite = b.add_f32(b.i32_to_f32(exponent), fraction);

    let positive = b.select(b.lt_f32(x, f32::INFINITY), finite, x);
    let invalid = b.select(b.unordered_f32(x, x), b.or(x, QUIET), DEFAULT_NAN);
    let otherwise = b.select(b.lt_f32(-f32::MIN_POSITIVE, x), f32::NEG_INFINITY, invalid);
    b.select(b.le_f32(f32::MIN_POSITIVE, x), positive, otherwise)
}

/// The sine of `x` turns and some `quarters`.
#[inline(always)]
fn sine<A: Arithmetic>(b: &A, x: A::Value, quarters: u32) -> A::Value {
    /// What the sine over the turns has beyond `TAU as f32`. Both series are in the turns' square.
    const SINE_REST: [f32; 4] =
        [(TAU - TAU as f32 as f64) as f32, -41.341_675, 81.594_23, -75.465_74];
    const COSINE: [f32; 5] = [1.0, -19.739_208, 64.939_14, -85.423_12, 58.561_21];
    let fraction = b.sub_f32(x, b.round_f32(x));
    let rounded = b.fma_f32(fraction, 4f32, ROUNDER);
    let turns = b.fma_f32(b.sub_f32(rounded, ROUNDER), -0.25f32, fraction);
    let square = b.mul_f32(turns, turns);
    let sine = b.fma_f32(turns, TAU as f32, b.mul_f32(turns, polynomial(b, square, SINE_REST)));

    let quadrant = b.add(rounded, quarters);
    let size = b.select(b.eq(b.and(quadrant, 1), 0), sine, polynomial(b, square, COSINE));
    b.select(b.eq(b.and(quadrant, 2), 0), size, b.sub_f32(0f32, size))
}

#[inline(always)]
pub fn sin_turns<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    b.select(b.eq_f32(x, 0f32), x, sine(b, x, 0))
}

#[inline(always)]
pub fn cos_turns<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    sine(b, x, 1)
}

/// A root and a quotient round twice, which one step of Newton's method makes good.
#[inline(always)]
pub fn reciprocal_root<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    let root = b.sqrt_f32(x);
    let rough = b.div_f32(1f32, root);
    let beyond_root = b.fma_f32(x, rough, b.xor(root, SIGN));
    let excess = b.fma_f32(beyond_root, rough, b.fma_f32(root, rough, -1f32));
    let refined = b.fma_f32(excess, b.mul_f32(rough, -0.5f32), rough);
    b.select(b.unordered_f32(refined, refined), rough, refined)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Primitive as P;

    fn normal(x: f64) -> f64 {
        if (x as f32).is_subnormal() { 0.0 } else { x }
    }

    /// Holds a primitive to one ulp, on every `stride`th float and `stride` more between -2 and 2.
    fn check(primitive: P, exact: fn(f64) -> f64, stride: u32) {
        let special =
            [0.0, -0.0, 0.25, 0.5, 1.0, 128.0, 127.99, -126.0, f32::INFINITY, -f32::INFINITY];
        let sparse = (0..=u32::MAX).step_by(stride as usize).map(f32::from_bits);
        let dense = (0..stride).map(|n| n as f32 / stride as f32 * 4.0 - 2.0);
        for x in sparse.chain(dense).chain(special) {
            let got = f32::from_bits(primitive.evaluate([x.to_bits().into(), 0, 0]) as u32);
            let exact = exact(x.into());
            let nearest = exact as f32;
            let ulp = f64::from(nearest.abs().next_up() - nearest.abs());
            let close = got == nearest || (f64::from(got) - exact).abs() < ulp;
            assert!(
                close || got.is_nan() && exact.is_nan(),
                "{primitive:?} of {x:e} is {got:e}, not {exact:e}"
            );
        }
    }

    fn check_all(stride: u32) {
        // The host multiplies by an inexact 2π, and so must be kept from the zeros but the first.
        let sine = |x: f64| {
            let turns = x - x.round();
            (turns.abs().min(0.5 - turns.abs()) * TAU).sin().copysign(turns)
        };
        check(P::Exp2F32, |x| normal(x.exp2()), stride);
        check(P::Log2F32, |x| normal(x).log2(), stride);
        check(P::SinF32, sine, stride);
        check(P::CosF32, |x| ((0.25 - (x - x.round()).abs()) * TAU).sin(), stride);
        check(P::RsqrtF32, |x| 1.0 / x.sqrt(), stride);
    }

    #[test]
    fn agree_with_the_hosts_maths_library() {
        check_all(40_009);
    }
}
