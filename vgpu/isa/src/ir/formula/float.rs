//! Scaling floats, and rounding them in other ways than to nearest.

use super::{MANTISSA_BITS, SIGN};
use crate::ir::primitive::Arithmetic;

#[inline(always)]
pub fn flush<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    b.select(b.eq(b.and(x, f32::INFINITY), 0), b.and(x, SIGN), x)
}

#[inline(always)]
pub fn make_odd<A: Arithmetic>(b: &A, sum: A::Value, x: A::Value, y: A::Value) -> A::Value {
    // Taking away the larger term is exact. The other difference errs the same way, if at all.
    let lost = b.add_f32(b.sub_f32(x, b.sub_f32(sum, y)), b.sub_f32(y, b.sub_f32(sum, x)));
    let truncated = b.sub(sum, b.shr(b.xor(sum, lost), 31));
    b.select(b.lt_f32(0f32, b.and(lost, !SIGN)), b.or(truncated, 1), sum)
}

#[inline(always)]
pub fn truncate_to_f16<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    let nearest = b.f32_to_f16(x);
    b.sub_borrow(nearest, 0, b.lt_f32(b.and(x, !SIGN), b.and(b.f16_to_f32(nearest), !SIGN)))
}

/// Two to a power that a normal `f32` can hold.
#[inline(always)]
pub fn power_f32<A: Arithmetic>(b: &A, exponent: A::Value) -> A::Value {
    b.shl(b.add(exponent, 127), MANTISSA_BITS)
}

#[inline(always)]
pub fn power_f64<A: Arithmetic>(b: &A, exponent: A::Value) -> A::Value {
    b.pack(0, b.shl(b.add(exponent, 1023), 20))
}

/// An exponent as three within `limit`. The largest is last, so that only the last product rounds.
#[inline(always)]
fn thirds<A: Arithmetic>(b: &A, exponent: A::Value, limit: i32) -> [A::Value; 3] {
    let last = b.min_s(b.max_s(exponent, -limit), limit);
    let rest = b.min_s(b.max_s(b.sub(exponent, last), -2 * limit), 2 * limit);
    let first = b.sar(rest, 1);
    [first, b.sub(rest, first), last]
}

#[inline(always)]
pub fn ldexp_f32<A: Arithmetic>(b: &A, mut x: A::Value, exponent: A::Value) -> A::Value {
    for third in thirds(b, exponent, 126) {
        x = b.mul_f32(x, power_f32(b, third));
    }
    x
}

#[inline(always)]
pub fn ldexp_f64<A: Arithmetic>(b: &A, mut x: A::Value, exponent: A::Value) -> A::Value {
    for third in thirds(b, exponent, 1022) {
        x = b.mul_f64(x, power_f64(b, third));
    }
    x
}
