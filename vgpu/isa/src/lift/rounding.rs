//! Rounding modes and output modifiers, over an IR that only rounds to nearest.
//!
//! A directed result is the nearest one, moved by one place if it lies on the wrong side of the
//! exact value. In the default mode none of this emits anything.

use super::Step;
use super::mode::Rounding;
use crate::decode::{Generation, Type};
use crate::ir::{Primitive, Value};

/// Where the exact value lies from the nearest representable one.
struct Error {
    above: Value,
    below: Value,
}

const QUIET: u32 = 1 << 22;
const F16_MAX: f64 = 65504.0;

impl Step<'_> {
    /// The rounding mode for the instruction's result.
    pub fn rounding(&self) -> Rounding {
        self.mode.rounding(self.op.result_type())
    }

    /// Compares two floats of one width.
    fn error(&self, exact: Value, nearest: Value) -> Error {
        Error { above: self.float_lt(nearest, exact), below: self.float_lt(exact, nearest) }
    }

    /// Rounds as `rounding` says, given the nearest value's bits and a `signed` float that has its sign.
    fn redirect(
        &self,
        rounding: Rounding,
        nearest: Value,
        signed: Value,
        error: impl FnOnce() -> Error,
    ) -> Value {
        if rounding == Rounding::Nearest {
            return nearest;
        }
        let (negative, Error { above, below }) = (self.is_negative(signed), error());
        let positive = self.not_bool(negative);
        let moves = match rounding {
            Rounding::Up => above,
            Rounding::Down => below,
            _ => self.or_bool(self.and_bool(negative, above), self.and_bool(positive, below)),
        };
        let grows = self.xor_bool(above, negative);
        let step = self.choose(grows, self.like(nearest, 1), self.like(nearest, u64::MAX));
        self.choose(moves, self.int_add(nearest, step), nearest)
    }

    /// `a * b + c`, rounded once in the current mode.
    pub fn rounded_fma(&self, a: Value, b: Value, c: Value) -> Value {
        // With the factors in one order, the builder sees when two products are the same.
        let (a, b) = (a.min(b), a.max(b));
        let nearest = match self.rounding() {
            // Only when rounding down is an exact zero negative, as a negated sum's is.
            Rounding::Down => self.negated(self.float_fma(self.negated(a), b, self.negated(c))),
            _ => self.float_fma(a, b, c),
        };
        let error = || {
            let sign = self.float_fma_error(a, b, c);
            Error { above: self.lt_s(0, sign), below: self.lt_s(sign, 0) }
        };
        self.redirect(self.rounding(), nearest, nearest, error)
    }

    pub fn rounded_add(&self, a: Value, b: Value) -> Value {
        match self.rounding() {
            Rounding::Nearest => self.float_add(a, b),
            _ => self.rounded_fma(a, self.float(a, 1.0), b),
        }
    }

    pub fn rounded_mul(&self, a: Value, b: Value) -> Value {
        match self.rounding() {
            Rounding::Nearest => self.float_mul(a.min(b), a.max(b)),
            // The addend is the zero that leaves the sign of a zero product alone.
            Rounding::Down => self.rounded_fma(a, b, self.float(a, 0.0)),
            _ => self.rounded_fma(a, b, self.float(a, -0.0)),
        }
    }

    pub fn rounded_ldexp(&self, a: Value, exponent: Value) -> Value {
        let nearest = self.ldexp(a, exponent);
        let error = || self.error(a, self.ldexp(nearest, self.sub(0, exponent)));
        self.redirect(self.rounding(), nearest, nearest, error)
    }

    pub fn round_to_f32(&self, exact: Value, rounding: Rounding) -> Value {
        let nearest = self.f64_to_f32(exact);
        let error = || self.error(exact, self.f32_to_f64(nearest));
        self.redirect(rounding, nearest, nearest, error)
    }

    pub fn round_to_f16(&self, exact: Value, rounding: Rounding) -> Value {
        // Some instructions only pass a half on.
        if let (Type::F16, Some([half])) =
            (self.op.source_type(), self.arguments_of(exact, Primitive::F16ToF32))
        {
            return self.and(half, 0xffff);
        }
        let nearest = self.f32_to_f16(exact);
        let error = || self.error(exact, self.f16_to_f32(nearest));
        self.redirect(rounding, nearest, exact, error)
    }

    /// Applies `omod`, `clamp` and the denormal mode, and narrows to a `ty`.
    pub fn narrow_float(&self, ty: Type, value: Value) -> Value {
        self.narrow_rounding(ty, value, self.mode.rounding(ty))
    }

    pub fn narrow_rounding(&self, ty: Type, value: Value, rounding: Rounding) -> Value {
        let value = self.clamp_to_unit(self.apply_scale(ty, value));
        let flushes = self.mode.flushes_outputs(ty);
        match ty {
            Type::F16 => {
                let bits = self.round_to_f16(self.limit_f16(value), rounding);
                let is_denormal = || self.eq(self.and(bits, 0x7c00), 0);
                if flushes {
                    self.select(is_denormal(), self.and(bits, 0x8000), bits)
                } else {
                    bits
                }
            }
            Type::BF16 => {
                let rounded = self.add(self.add(value, 0x7fff), self.field(value, 16, 1, false));
                self.shr(self.select(self.is_nan(value), self.or(value, QUIET), rounded), 16)
            }
            _ if flushes => self.flush(value, ty),
            _ => value,
        }
    }

    fn apply_scale(&self, ty: Type, value: Value) -> Value {
        let is_honoured = match self.generation() {
            Generation::Gfx12 => true,
            Generation::Gfx11 => !self.mode.is_ieee(),
            _ => self.mode.flushes_outputs(ty) && !self.mode.is_ieee(),
        };
        match self.instruction.destination.scale {
            scale @ 1.. if is_honoured => {
                self.scaled(value, [2.0, 4.0, 0.5][usize::from(scale - 1)])
            }
            _ => value,
        }
    }

    fn clamp_to_unit(&self, value: Value) -> Value {
        if !self.clamps() {
            return value;
        }
        let (zero, one) = (self.float(value, 0.0), self.float(value, 1.0));
        let clamped = self.float_min(self.float_max(value, zero), one);
        match self.mode.clamps_nan_to_zero() || self.generation() == Generation::Gfx12 {
            true => clamped,
            false => self.choose(self.is_nan(value), value, clamped),
        }
    }

    /// Keeps a finite value finite in `f16`, if the mode asks for that.
    fn limit_f16(&self, value: Value) -> Value {
        if !self.mode.saturates_narrow_floats() {
            return value;
        }
        let limited = self.min_f32(self.max_f32(value, -F16_MAX as f32), F16_MAX as f32);
        self.select(self.is_smaller(value, f64::INFINITY), limited, value)
    }
}
