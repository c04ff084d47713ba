//! What all the narrow floating-point formats share.

use super::primitive::Arithmetic;

/// The sizes of a format's numbers, before any are set aside for infinities and NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Magnitudes {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: u32,
}

/// One, in the exponent of an `f32`.
const BINADE: u32 = 1 << 23;

impl Magnitudes {
    /// With the bias that IEEE 754 would give it.
    pub const fn new(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self { exponent_bits, mantissa_bits, bias: (1 << (exponent_bits - 1)) - 1 }
    }

    pub const fn bits(self) -> u32 {
        self.exponent_bits + self.mantissa_bits
    }

    /// The smallest normal number.
    fn least(self) -> f32 {
        f32::from_bits((128 - self.bias) * BINADE)
    }

    /// The `f32` for a size that lies just below the top bit of an otherwise empty word.
    pub fn value<A: Arithmetic>(self, b: &A, size: A::Value) -> A::Value {
        let if_normal = b.add(b.shr(size, 8 - self.exponent_bits), self.least() / 2.0);
        b.min_u(if_normal, b.fma_f32(if_normal, 2f32, -self.least()))
    }

    /// The size for a positive `f32`: the nearest, or with `noise` as a fraction of the last place
    /// added, the one below. What is too large, or is a NaN, gives more than the format has.
    pub fn round<A: Arithmetic>(
        self,
        b: &A,
        magnitude: A::Value,
        noise: Option<A::Value>,
    ) -> A::Value {
        const TOO_LARGE: f32 = 131_072.0;
        let (limited, dropped_bits) = (b.min_u(magnitude, TOO_LARGE), 23 - self.mantissa_bits);
        let binade = b.max_u(b.and(limited, f32::INFINITY), self.least());
        let places = if let Some(noise) = noise {
            let exact = b.mul_f32(limited, b.sub((254 + self.mantissa_bits) * BINADE, binade));
            let fraction = b.mul_f32(b.sub_f32(exact, b.floor_f32(exact)), (1u64 << 32) as f32);
            b.add_carry(b.f32_to_i32(exact), 0, b.carry_out(b.f32_to_u32(fraction), noise, false))
        } else {
            // Its last place is the format's.
            let rounder = b.add(binade, dropped_bits * BINADE);
            b.sub(b.add_f32(limited, rounder), rounder)
        };
        b.add(b.shr(b.sub(binade, self.least()), dropped_bits), places)
    }
}
