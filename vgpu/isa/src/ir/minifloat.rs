//! Eight-bit floats.

use super::Magnitudes;
use super::primitive::{Arithmetic, Lane};

/// One of the four formats: E4M3 or E5M2, as OCP has them or as gfx942 has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Minifloat {
    /// Five exponent bits, not four.
    pub wide_exponent: bool,
    /// gfx942's kind: the bias is one greater, and the only NaN takes the place of -0.
    pub unsigned_zero: bool,
}

const SIGN: u32 = 0x80;
const E5M2_INFINITY: u32 = 0x7c;

impl Minifloat {
    pub const E4M3: Self = Self { wide_exponent: false, unsigned_zero: false };

    fn magnitudes(self) -> Magnitudes {
        let usual = if self.wide_exponent { Magnitudes::new(5, 2) } else { Magnitudes::new(4, 3) };
        Magnitudes { bias: usual.bias + u32::from(self.unsigned_zero), ..usual }
    }

    /// The bits of the largest finite number. The next stand for what overflows.
    fn largest(self) -> u32 {
        match (self.unsigned_zero, self.wide_exponent) {
            (true, _) => 0x7f,
            (false, true) => E5M2_INFINITY - 1,
            (false, false) => 0x7e,
        }
    }

    fn has_infinity(self) -> bool {
        self.wide_exponent && !self.unsigned_zero
    }

    pub fn decode(self, bits: u8) -> f32 {
        f32::from_bits(self.widen(&Lane, bits.into()) as u32)
    }

    /// The `f32` for the low byte of `bits`.
    pub fn widen<A: Arithmetic>(self, b: &A, bits: A::Value) -> A::Value {
        let on_top = b.shl(bits, 24);
        let size = b.and(on_top, 0x7f << 24);
        let finite = self.magnitudes().value(b, size);
        let is_special = match self.unsigned_zero {
            true => b.eq(on_top, SIGN << 24),
            false => b.lt_s(self.largest() << 24, size),
        };
        let is_infinite = b.and_bool(b.eq(size, E5M2_INFINITY << 24), self.has_infinity());
        let special = b.select(is_infinite, f32::INFINITY, f32::NAN);
        b.or(b.select(is_special, special, finite), b.and(on_top, SIGN << 24))
    }

    /// Rounds to nearest even, or with `noise` as a fraction of the last place added, to zero.
    pub fn narrow<A: Arithmetic>(
        self,
        b: &A,
        value: A::Value,
        noise: Option<A::Value>,
        saturates: bool,
    ) -> A::Value {
        let magnitude = b.and(value, i32::MAX);
        let size = self.magnitudes().round(b, magnitude, noise);
        let stays_finite = b.and_bool(b.lt_s(magnitude, f32::INFINITY), saturates);
        let size = b.min_u(size, b.select(stays_finite, self.largest(), self.largest() + 1));
        let is_nan = b.and_bool(b.lt_s(f32::INFINITY, magnitude), self.has_infinity());
        let signed = b.or(b.select(is_nan, 0x7f, size), b.and(b.shr(value, 24), SIGN));
        b.select(b.and_bool(b.eq(size, 0), self.unsigned_zero), 0, signed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each format, with its least and largest numbers and its count of NaNs as specified.
    const FORMATS: [(Minifloat, f32, f32, usize); 4] = [
        (Minifloat { wide_exponent: false, unsigned_zero: false }, 1.0 / 512.0, 448.0, 2),
        (Minifloat { wide_exponent: true, unsigned_zero: false }, 1.0 / 65536.0, 57344.0, 6),
        (Minifloat { wide_exponent: false, unsigned_zero: true }, 1.0 / 1024.0, 240.0, 1),
        (Minifloat { wide_exponent: true, unsigned_zero: true }, 1.0 / 131072.0, 57344.0, 1),
    ];

    fn decode(format: Minifloat, bits: u32) -> f32 {
        format.decode(bits as u8)
    }

    fn encode(format: Minifloat, value: f32, noise: Option<u32>, saturates: bool) -> u32 {
        format.narrow(&Lane, value.to_bits().into(), noise.map(u64::from), saturates) as u32
    }

    #[test]
    fn ranges_are_those_of_the_specifications() {
        for (format, least, largest, nans) in FORMATS {
            let round = |value, saturates| decode(format, encode(format, value, None, saturates));
            assert_eq!((decode(format, 1), decode(format, format.largest())), (least, largest));
            assert_eq!((0..256).filter(|&bits| decode(format, bits).is_nan()).count(), nans);
            assert_eq!(round(-1e9, true), -largest);
            for overflowed in [round(1e9, false), round(f32::INFINITY, true)] {
                assert!(if format.has_infinity() {
                    overflowed > f32::MAX
                } else {
                    overflowed.is_nan()
                });
            }
            assert!(round(f32::NAN, true).is_nan());
            assert_eq!(round(-1e-9, false).is_sign_positive(), format.unsigned_zero);
        }
    }

    #[test]
    fn ties_go_to_even_and_noise_rounds_up() {
        for (format, ..) in FORMATS {
            for bits in (0..format.largest()).chain(SIGN + 1..SIGN + format.largest()) {
                let [nearer, further] = [bits, bits + 1].map(|bits| decode(format, bits));
                let tie = nearer.midpoint(further);
                let [short, past] = [-1, 1].map(|by| tie.to_bits().wrapping_add_signed(by));
                let values = [nearer, f32::from_bits(short), tie, f32::from_bits(past)];
                let rounded = values.map(|value| encode(format, value, None, false));
                assert_eq!(rounded, [bits, bits, bits + bits % 2, bits + 1]);
                let noises = [i32::MAX as u32, 1 << 31];
                let noisy = noises.map(|noise| encode(format, tie, Some(noise), false));
                assert_eq!(noisy, [bits, bits + 1]);
            }
        }
    }
}
