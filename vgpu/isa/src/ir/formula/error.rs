//! What a fused multiply-add loses by rounding to nearest. The other rounding modes are made of it.

use crate::ir::primitive::Arithmetic;

const SIGN: u64 = 1 << 63;

#[inline(always)]
fn minus<A: Arithmetic>(b: &A, x: A::Value, y: A::Value) -> A::Value {
    b.add_f64(x, b.xor64(y, SIGN))
}

/// The nearest sum, and exactly what it lacks.
#[inline(always)]
fn two_sum<A: Arithmetic>(b: &A, x: A::Value, y: A::Value) -> [A::Value; 2] {
    let sum = b.add_f64(x, y);
    let from_y = minus(b, sum, x);
    [sum, b.add_f64(minus(b, x, minus(b, sum, from_y)), minus(b, y, from_y))]
}

/// 0 for a NaN too.
#[inline(always)]
fn sign<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    b.select(b.lt_f64(x, 0f64), -1, b.select(b.lt_f64(0f64, x), 1, 0))
}

#[inline(always)]
pub fn fma_error_f32<A: Arithmetic>(b: &A, x: A::Value, y: A::Value, z: A::Value) -> A::Value {
    let product = b.mul_f64(b.f32_to_f64(x), b.f32_to_f64(y));
    let [sum, lost] = two_sum(b, product, b.f32_to_f64(z));
    sign(b, b.add_f64(minus(b, sum, b.f32_to_f64(b.fma_f32(x, y, z))), lost))
}

/// The power of two that brings `x` near to 1.
#[inline(always)]
fn normalizer<A: Arithmetic>(b: &A, x: A::Value) -> A::Value {
    b.sub(1023, b.and(b.shr(b.high(x), 20), 0x7ff))
}

#[inline(always)]
pub fn fma_error_f64<A: Arithmetic>(b: &A, x: A::Value, y: A::Value, z: A::Value) -> A::Value {
    let (nearest, x_scale, y_scale) = (b.fma_f64(x, y, z), normalizer(b, x), normalizer(b, y));
    // Scaled like this, nothing overflows unless `z` swallows the product, and only `z` can vanish.
    let (x, y, scale) = (b.ldexp_f64(x, x_scale), b.ldexp_f64(y, y_scale), b.add(x_scale, y_scale));
    let (addend, product) = (b.ldexp_f64(z, scale), b.mul_f64(x, y));
    let sum = b.fma_f64(x, y, addend);

    // Boldo and Muller's terms for the exact error of `sum`.
    let [small, least] = two_sum(b, addend, b.fma_f64(x, y, b.xor64(product, SIGN)));
    let [large, rest] = two_sum(b, product, small);
    let lost = b.add_f64(b.add_f64(minus(b, large, sum), rest), least);
    let error = b.add_f64(minus(b, sum, b.ldexp_f64(nearest, scale)), lost);

    let only_z_is_lost = b.and_bool(b.eq_f64(error, 0f64), b.eq_f64(addend, 0f64));
    let product_is_lost = b.eq_f64(minus(b, nearest, z), 0f64);
    sign(b, b.select64(product_is_lost, product, b.select64(only_z_is_lost, z, error)))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use crate::ir::Primitive as P;

    /// A finite number as `mantissa * 2^exponent`.
    fn decompose(number: f64) -> (i128, i32) {
        let biased = (number.abs().to_bits() >> 52) as i32;
        let mantissa =
            i128::from(number.to_bits() & ((1 << 52) - 1)) | i128::from(biased != 0) << 52;
        (if number < 0.0 { -mantissa } else { mantissa }, biased.max(1) - 1075)
    }

    /// The sign of `a * b + c - rounded`.
    fn in_integers([a, b, c, rounded]: [f64; 4]) -> i32 {
        /// Two terms together have fewer bits than this, and so cannot outweigh a sum that has more.
        const DECISIVE_BITS: i32 = 110;
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return 0;
        }
        if rounded.is_infinite() {
            return -rounded.signum() as i32;
        }
        let (a, b) = (decompose(a), decompose(b));
        let mut terms = [(a.0 * b.0, a.1 + b.1), decompose(c), decompose(-rounded)];
        terms.sort_by_key(|&(_, exponent)| -exponent);
        let (mut sum, mut scale) = terms[0];
        for &(mantissa, exponent) in &terms[1..] {
            if sum != 0 {
                if sum.abs().ilog2() as i32 + scale - exponent > DECISIVE_BITS {
                    break;
                }
                sum <<= scale - exponent;
            }
            (sum, scale) = (sum + mantissa, exponent);
        }
        sum.signum() as i32
    }

    /// The bits of a float with so many in its mantissa, often few of them set, and of any size.
    fn draw(rng: &mut Rng, width: u32, mantissa_bits: u32) -> u64 {
        let (ones, greatest) = ((1 << mantissa_bits) - 1, (1 << (width - 1 - mantissa_bits)) - 1);
        let mantissa = [0, ones, 1 << rng.u32(..mantissa_bits), rng.u64(..=ones)][rng.usize(..4)];
        let middling = greatest / 2 + rng.u64(..60) - 30;
        let exponents = [0, greatest - rng.u64(..3), middling, middling, rng.u64(..greatest)];
        rng.u64(..2) << (width - 1) | exponents[rng.usize(..5)] << mantissa_bits | mantissa
    }

    #[test]
    fn the_error_has_the_sign_that_integers_give() {
        let rng = &mut Rng::with_seed(1);
        for round in 0..40_000 {
            let [a, b, c] = [(); 3].map(|()| f64::from_bits(draw(rng, 64, 52)));
            // Half of the sums all but cancel.
            let c = if round % 2 == 0 { c } else { -(a * b) * (1.0 + c.fract() / 1e9) };
            let got = P::FmaErrorF64.evaluate([a, b, c].map(f64::to_bits)) as i32;
            assert_eq!(got, in_integers([a, b, c, a.mul_add(b, c)]), "{a:e} * {b:e} + {c:e}");

            let [a, b, c] = [(); 3].map(|()| f32::from_bits(draw(rng, 32, 23) as u32));
            let got = P::FmaErrorF32.evaluate([a, b, c].map(|it| it.to_bits().into())) as i32;
            let exact = in_integers([a, b, c, a.mul_add(b, c)].map(f64::from));
            assert_eq!(got, exact, "{a:e} * {b:e} + {c:e}");
        }
    }
}
