//! Floats of four, six and eight bits, and the bytes that scale them.

use super::Step;
use crate::Family;
use crate::decode::{ScaleFormat, Type};
use crate::ir::{Magnitudes, Minifloat, Value};

/// Has no sign, and no infinity. Its greatest byte is a NaN.
const E5M3: Magnitudes = Magnitudes::new(5, 3);

/// The formats below a byte, all of whose values are numbers.
pub fn magnitudes(ty: Type) -> Option<Magnitudes> {
    match ty {
        Type::FP4 => Some(Magnitudes::new(2, 1)),
        Type::FP6 => Some(Magnitudes::new(2, 3)),
        Type::BF6 => Some(Magnitudes::new(3, 2)),
        _ => None,
    }
}

pub fn minifloat(s: &Step, ty: Type) -> Minifloat {
    let unsigned_zero = s.kernel.target().family() == Family::Cdna3;
    Minifloat { wide_exponent: ty == Type::BF8, unsigned_zero }
}

/// gfx1250 takes `clamp`, on a conversion between `fp8` and `f32`, to mean E5M3.
fn means_e5m3(s: &Step, ty: Type) -> bool {
    ty == Type::FP8 && s.is_gfx1250() && s.clamps()
}

/// The `f32` for the low bits of `bits`.
pub fn widen(s: &Step, ty: Type, bits: Value) -> Value {
    let Some(format) = magnitudes(ty) else {
        return match means_e5m3(s, ty) {
            true => scale(s, ScaleFormat::E5M3, bits),
            false => minifloat(s, ty).widen(&**s, bits),
        };
    };
    let on_top = s.shl(bits, 32 - ty.bits());
    let size = s.and(on_top, !(u32::MAX >> format.bits()) >> 1);
    s.or(format.value(&**s, size), s.sign_of(on_top))
}

/// Rounds to nearest, or else adds `noise` below the last place that is kept and truncates.
pub fn narrow(s: &Step, ty: Type, value: Value, noise: Option<Value>) -> Value {
    let saturates = s.mode.saturates_narrow_floats();
    if let Some(format) = magnitudes(ty) {
        let size =
            s.min_u(format.round(&**s, s.magnitude(value), noise), (1u32 << format.bits()) - 1);
        s.or(size, s.shl(s.shr(value, 31), format.bits()))
    } else if means_e5m3(s, ty) {
        let stays_finite = s.and_bool(s.is_smaller(value, f64::INFINITY), saturates);
        s.min_u(E5M3.round(&**s, s.magnitude(value), noise), s.select(stays_finite, 0xfe, 0xff))
    } else {
        minifloat(s, ty).narrow(&**s, value, noise, saturates)
    }
}

/// The `f32` for a scale in the low byte of `bits`.
pub fn scale(s: &Step, format: ScaleFormat, bits: Value) -> Value {
    let byte = s.and(bits, 0xff);
    let number = match format {
        ScaleFormat::E4M3 => return Minifloat::E4M3.widen(&**s, bits),
        ScaleFormat::E5M3 => E5M3.value(&**s, s.shl(byte, 23)),
        // The least, 2 to the -127, is denormal.
        ScaleFormat::E8M0 => s.max_u(s.shl(byte, 23), 1u32 << 22),
    };
    s.select(s.eq(byte, 0xff), f32::NAN, number)
}
