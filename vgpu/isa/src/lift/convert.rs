//! Conversions between number formats.

use super::mode::Rounding;
use super::{Meaning, Step};
use crate::decode::{Generation, Op, Part, Type};
use crate::ir::{Minifloat, Value};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        // Widening the source and narrowing the result is all that these do.
        v_cvt_f16_f32 | v_cvt_f32_f16 | s_cvt_f16_f32 | s_cvt_f32_f16 | v_cvt_i32_i16
        | v_cvt_u32_u16 => |s| s.unary(|_, a| a),
        s_cvt_hi_f32_f16 => |s| s.write(Type::F32, s.both_halves(|| s.source(0))[1]),
        v_cvt_f64_f32 => |s| s.unary(|s, a| s.f32_to_f64(a)),
        v_cvt_f32_f64 => |s| s.unary(|s, a| s.round_to_f32(a, s.mode.rounding(Type::F64))),

        v_cvt_f16_i16 | v_cvt_f16_u16 => |s| s.unary(|s, a| s.i32_to_f32(a)),
        v_cvt_f32_i32 | v_cvt_f32_u32 | s_cvt_f32_i32 | s_cvt_f32_u32 => |s| s.unary(to_f32),
        v_cvt_f64_i32 | v_cvt_f64_u32 => |s| s.unary(to_f64),
        v_cvt_f32_ubyte0 => |s| byte_to_f32(s, 0),
        v_cvt_f32_ubyte1 => |s| byte_to_f32(s, 1),
        v_cvt_f32_ubyte2 => |s| byte_to_f32(s, 2),
        v_cvt_f32_ubyte3 => |s| byte_to_f32(s, 3),
        v_cvt_off_f32_i4 => |s| s.unary(|s, a| s.mul_f32(s.i32_to_f32(a), 1f32 / 16.0)),

        v_cvt_i32_f32 | v_cvt_u32_f32 | v_cvt_i32_f64 | v_cvt_u32_f64 | v_cvt_i16_f16
        | v_cvt_u16_f16 | s_cvt_i32_f32 | s_cvt_u32_f32 => |s| s.unary(to_integer),
        v_cvt_floor_i32_f32 => |s| s.unary(|s, a| s.f32_to_i32(s.floor(a))),
        v_cvt_nearest_i32_f32 => |s| s.unary(|s, a| s.f32_to_i32(s.floor(s.add_f32(a, 0.5f32)))),
        v_cvt_norm_i16_f16 | v_cvt_norm_u16_f16 => |s| s.unary(to_normalized),

        v_pack_b32_f16 => |s| pair(s, |s, a| s.round_to_f16(a, Rounding::Nearest)),
        v_cvt_pk_rtz_f16_f32 | s_cvt_pk_rtz_f16_f32 => |s| pair(s, |s, a| s.trunc_to_f16(a)),
        v_cvt_pk_i16_f32 | v_cvt_pk_u16_f32 => |s| pair(s, to_integer),
        v_cvt_pk_i16_i32 | v_cvt_pk_u16_u32 => |s| pair(s, saturate),
        v_cvt_pk_norm_i16_f16 | v_cvt_pk_norm_u16_f16 | v_cvt_pk_norm_i16_f32
        | v_cvt_pk_norm_u16_f32 => |s| pair(s, to_normalized),
        v_cvt_pk_u8_f32 | v_cvt_pkaccum_u8_f32 => insert_byte,
        v_sat_pk_u8_i16 => saturate_to_bytes,

        v_cvt_f32_fp8 | v_cvt_f32_bf8 => from_minifloat,
        v_cvt_pk_f32_fp8 | v_cvt_pk_f32_bf8 => from_minifloat_pair,
        v_cvt_pk_fp8_f32 | v_cvt_pk_bf8_f32 => to_minifloat_pair,
        v_cvt_sr_fp8_f32 | v_cvt_sr_bf8_f32 => to_minifloat_stochastically,
        _ => return None,
    })
}

fn to_f64(s: &Step, a: Value) -> Value {
    if s.op.source_type().is_signed() { s.i32_to_f64(a) } else { s.u32_to_f64(a) }
}

fn to_f32(s: &Step, a: Value) -> Value {
    match s.rounding() {
        Rounding::Nearest if s.op.source_type().is_signed() => s.i32_to_f32(a),
        Rounding::Nearest => s.u32_to_f32(a),
        directed => s.round_to_f32(to_f64(s, a), directed),
    }
}

fn byte_to_f32(s: &Step, byte: u32) {
    s.compute(|| s.i32_to_f32(s.field(s.read(0, Type::U32), 8 * byte, 8, false)));
}

/// Fits a 32-bit integer into the result's type.
fn saturate(s: &Step, a: Value) -> Value {
    let ty = s.op.result_type();
    if ty.bits() < 32 { s.saturate(a, ty.bits(), ty.is_signed()) } else { a }
}

fn to_integer(s: &Step, a: Value) -> Value {
    let integer = match (s.is_wide(a), s.op.result_type().is_signed()) {
        (false, true) => s.f32_to_i32(a),
        (false, false) => s.f32_to_u32(a),
        (true, true) => s.f64_to_i32(a),
        (true, false) => s.f64_to_u32(a),
    };
    saturate(s, integer)
}

/// Maps [-1, 1] or [0, 1] onto a 16-bit integer.
fn to_normalized(s: &Step, a: Value) -> Value {
    let (least, most) = if s.op.result_type().is_signed() { (-32767, 32767) } else { (0, 65535) };
    let scaled = s.mul_f64(s.f32_to_f64(a), f64::from(most));
    s.clamp_signed(s.f64_to_i32(s.round(scaled)), least, most)
}

/// Converts each of two sources to 16 bits.
fn pair(s: &Step, convert: fn(&Step, Value) -> Value) {
    let [lower, upper] = s.sources().map(|source| convert(s, source));
    s.write_result_bits(s.join_halves(lower, upper));
}

/// Rounds the first source to a byte, and puts that where the second says in the third.
fn insert_byte(s: &Step) {
    let byte = to_integer(s, s.round(s.source(0)));
    let at = s.shl(s.read(1, Type::U32), 3);
    let kept = s.and(s.read(2, Type::U32), s.bit_not(s.shl(0xff, at)));
    s.write_result_bits(s.or(kept, s.shl(byte, at)));
}

fn saturate_to_bytes(s: &Step) {
    let [lower, upper] = s.both_halves(|| s.clamp_signed(s.source(0), 0, 0xff));
    s.write(Type::B16, s.or(lower, s.shl(upper, 8)));
}

pub fn minifloat(s: &Step, ty: Type) -> Minifloat {
    Minifloat { wide_exponent: ty == Type::BF8, unsigned_zero: s.generation() == Generation::Gfx9 }
}

/// The `f32` for the low byte of `bits`.
pub fn widen_minifloat(s: &Step, ty: Type, bits: Value) -> Value {
    minifloat(s, ty).widen(&**s, bits)
}

fn from_minifloat(s: &Step) {
    // gfx12 keeps the byte's number in the first two `op_sel` bits, upper bit first.
    let [first, second, _] = s.instruction.sources;
    let byte = 2 * u32::from(first.high) + u32::from(second.high);
    let bits = s.shr(s.read(0, Type::U32), 8 * byte);
    s.write(Type::F32, widen_minifloat(s, s.op.source_type(), bits));
}

fn from_minifloat_pair(s: &Step) {
    let bits = match s.instruction.sources[0].part {
        Part::Byte(_) => return s.refuse("its source must be a word"),
        _ => s.read(0, Type::U16),
    };
    let [lower, upper] = [0, 8].map(|at| widen_minifloat(s, s.op.source_type(), s.shr(bits, at)));
    s.write_bits(s.instruction.destination.operand, s.pack(lower, upper));
}

/// Rounds to nearest, or else adds `noise` below the last place that is kept and truncates.
fn narrow_to_minifloat(s: &Step, value: Value, noise: Option<Value>) -> Value {
    minifloat(s, s.op.result_type()).narrow(&**s, value, noise, s.mode.saturates_narrow_floats())
}

fn to_minifloat_pair(s: &Step) {
    let [lower, upper] = s.sources().map(|source| narrow_to_minifloat(s, source, None));
    s.write(Type::B16, s.or(lower, s.shl(upper, 8)));
}

fn to_minifloat_stochastically(s: &Step) {
    let bits = narrow_to_minifloat(s, s.source(0), Some(s.read(1, Type::U32)));
    let (upper, odd) = (s.instruction.destination.high, s.instruction.sources[2].high);
    s.write_result_field(bits, 16 * u32::from(upper) + 8 * u32::from(odd), 8);
}
