//! The IR's primitives for values of either width, and idioms that many behaviours share.

use super::Step;
use crate::decode::Type;
use crate::ir::{self, Primitive as P, Value};

macro_rules! by_width {
    ($($name:ident($first:ident $(, $other:ident)*) = $narrow:ident | $wide:ident;)*) => {
        impl Step<'_> {$(
            pub fn $name(&self, $first: Value $(, $other: Value)*) -> Value {
                let primitive = if self.is_wide($first) { P::$wide } else { P::$narrow };
                self.apply(primitive, &[$first $(, $other)*])
            }
        )*}
    };
}

by_width! {
    int_add(a, b) = Add | Add64;
    int_sub(a, b) = Sub | Sub64;
    bit_and(a, b) = And | And64;
    bit_or(a, b) = Or | Or64;
    bit_xor(a, b) = Xor | Xor64;
    shift_left(a, count) = Shl | Shl64;
    shift_right(a, count) = Shr | Shr64;
    shift_right_signed(a, count) = Sar | Sar64;
    equal(a, b) = Eq | Eq64;
    unequal(a, b) = Ne | Ne64;
    below(a, b) = LtU | LtU64;
    not_above(a, b) = LeU | LeU64;
    less(a, b) = LtS | LtS64;
    not_greater(a, b) = LeS | LeS64;

    float_add(a, b) = AddF32 | AddF64;
    float_mul(a, b) = MulF32 | MulF64;
    float_div(a, b) = DivF32 | DivF64;
    float_fma(a, b, c) = FmaF32 | FmaF64;
    float_fma_error(a, b, c) = FmaErrorF32 | FmaErrorF64;
    float_sqrt(a) = SqrtF32 | SqrtF64;
    ldexp(a, exponent) = LdexpF32 | LdexpF64;
    float_min(a, b) = MinF32 | MinF64;
    float_max(a, b) = MaxF32 | MaxF64;
    floor(a) = FloorF32 | FloorF64;
    ceil(a) = CeilF32 | CeilF64;
    trunc(a) = TruncF32 | TruncF64;
    round(a) = RoundF32 | RoundF64;
    float_eq(a, b) = EqF32 | EqF64;
    float_lt(a, b) = LtF32 | LtF64;
    float_le(a, b) = LeF32 | LeF64;
    unordered(a, b) = UnorderedF32 | UnorderedF64;
}

/// The layout of `f32` or `f64`.
#[derive(Clone, Copy)]
pub struct Layout {
    pub mantissa_bits: u32,
    pub bias: i32,
}

impl Layout {
    /// The smallest normal number.
    pub fn least(self) -> f64 {
        power_of_two(1 - self.bias)
    }
}

/// Two to a power that a normal `f64` can hold.
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Step<'_> {
    pub fn is_wide(&self, value: Value) -> bool {
        self.type_of(value) == ir::Type::B64
    }

    pub fn width(&self, value: Value) -> u32 {
        if self.is_wide(value) { 64 } else { 32 }
    }

    /// A constant as wide as `model`.
    pub fn like(&self, model: Value, bits: u64) -> Value {
        if self.is_wide(model) { self.constant(bits) } else { self.constant(bits as u32) }
    }

    pub fn choose(&self, condition: Value, yes: Value, no: Value) -> Value {
        self.apply(if self.is_wide(yes) { P::Select64 } else { P::Select }, &[condition, yes, no])
    }

    pub fn bit_not(&self, a: Value) -> Value {
        self.bit_xor(a, self.like(a, u64::MAX))
    }

    pub fn is_nonzero(&self, a: Value) -> Value {
        self.unequal(a, self.like(a, 0))
    }

    /// Whether the top bit is set.
    pub fn is_negative(&self, a: Value) -> Value {
        self.lt_s(if self.is_wide(a) { self.high(a) } else { a }, 0)
    }

    pub fn has_bit(&self, word: Value, bit: u32) -> Value {
        self.ne(self.and(word, 1u32 << bit), 0)
    }

    /// `a - b`, or zero if that would be negative.
    pub fn sub_or_zero(&self, a: Value, b: Value) -> Value {
        self.sub(self.max_u(a, b), b)
    }

    // Floats.

    pub fn layout(&self, model: Value) -> Layout {
        match self.is_wide(model) {
            true => Layout { mantissa_bits: 52, bias: 1023 },
            false => Layout { mantissa_bits: 23, bias: 127 },
        }
    }

    /// A floating-point constant as wide as `model`.
    pub fn float(&self, model: Value, number: f64) -> Value {
        if self.is_wide(model) { self.constant(number) } else { self.constant(number as f32) }
    }

    pub fn sign_of(&self, a: Value) -> Value {
        self.bit_and(a, self.float(a, -0.0))
    }

    pub fn magnitude(&self, a: Value) -> Value {
        self.bit_and(a, self.bit_not(self.float(a, -0.0)))
    }

    pub fn negated(&self, a: Value) -> Value {
        self.bit_xor(a, self.float(a, -0.0))
    }

    pub fn float_sub(&self, a: Value, b: Value) -> Value {
        if self.is_wide(a) { self.add_f64(a, self.negated(b)) } else { self.sub_f32(a, b) }
    }

    pub fn scaled(&self, a: Value, factor: f64) -> Value {
        self.float_mul(a, self.float(a, factor))
    }

    pub fn is_nan(&self, a: Value) -> Value {
        self.unordered(a, a)
    }

    pub fn is_zero(&self, a: Value) -> Value {
        self.float_eq(a, self.float(a, 0.0))
    }

    pub fn is_infinite(&self, a: Value) -> Value {
        self.float_eq(self.magnitude(a), self.float(a, f64::INFINITY))
    }

    /// Whether `a` is a number whose magnitude is less than `limit`.
    pub fn is_smaller(&self, a: Value, limit: f64) -> Value {
        self.float_lt(self.magnitude(a), self.float(a, limit))
    }

    /// The exponent field.
    pub fn exponent(&self, a: Value) -> Value {
        match self.is_wide(a) {
            true => self.field(self.high(a), 20, 11, false),
            false => self.field(a, 23, 8, false),
        }
    }

    /// Turns what is denormal as a `ty` into zero.
    pub fn flush(&self, a: Value, ty: Type) -> Value {
        let least = match ty {
            Type::F16 => power_of_two(-14),
            Type::F64 => f64::MIN_POSITIVE,
            _ => return self.flush_f32(a),
        };
        self.choose(self.is_smaller(a, least), self.sign_of(a), a)
    }
}
