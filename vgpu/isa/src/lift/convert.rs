//! Conversions between number formats.

use super::mode::Rounding;
use super::{Meaning, Step, bits, microfloat};
use crate::decode::{Op, Part, Type};
use crate::ir::{Magnitudes, Value};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        // Widening the source and narrowing the result is all that these do.
        v_cvt_f16_f32 | v_cvt_f32_f16 | s_cvt_f16_f32 | s_cvt_f32_f16 | v_cvt_i32_i16
        | v_cvt_u32_u16 | v_cvt_f32_bf16 => |s| s.unary(|_, a| a),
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
        v_cvt_pk_f16_f32 | v_cvt_pk_bf16_f32 => to_nearest_halves,
        v_cvt_sr_f16_f32 | v_cvt_sr_bf16_f32 => to_half_stochastically,
        v_cvt_sr_pk_f16_f32 | v_cvt_sr_pk_bf16_f32 => to_halves_stochastically,
        v_cvt_pk_i16_f32 | v_cvt_pk_u16_f32 => |s| pair(s, to_integer),
        v_cvt_pk_i16_i32 | v_cvt_pk_u16_u32 => |s| pair(s, saturate),
        v_cvt_pk_norm_i16_f16 | v_cvt_pk_norm_u16_f16 | v_cvt_pk_norm_i16_f32
        | v_cvt_pk_norm_u16_f32 => |s| pair(s, to_normalized),
        v_cvt_pk_u8_f32 | v_cvt_pkaccum_u8_f32 => insert_byte,
        v_sat_pk_u8_i16 => saturate_to_bytes,
        v_ashr_pk_i8_i32 | v_ashr_pk_u8_i32 => shift_to_bytes,
        v_sat_pk4_i4_i8 | v_sat_pk4_u4_u8 => saturate_to_nibbles,

        v_cvt_f32_fp8 | v_cvt_f32_bf8 | v_cvt_f16_fp8 | v_cvt_f16_bf8 => from_minifloat,
        v_cvt_pk_f32_fp8 | v_cvt_pk_f32_bf8 | v_cvt_pk_f16_fp8 | v_cvt_pk_f16_bf8
            => from_minifloat_pair,
        v_cvt_pk_fp8_f32 | v_cvt_pk_bf8_f32 => |s| to_minifloat_pair(s, s.sources()),
        v_cvt_pk_fp8_f16 | v_cvt_pk_bf8_f16
            => |s| to_minifloat_pair(s, s.both_halves(|| s.source(0))),
        v_cvt_sr_fp8_f32 | v_cvt_sr_bf8_f32 | v_cvt_sr_fp8_f16 | v_cvt_sr_bf8_f16
            => to_minifloat_stochastically,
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

fn shift_to_bytes(s: &Step) {
    let [lower, upper] = s.sources().map(|a| saturate(s, s.sar(a, s.read(2, Type::U32))));
    s.write(Type::B16, s.insert(lower, upper, 8, 8));
}

fn saturate_to_nibbles(s: &Step) {
    let (bytes, is_signed) = (s.read(0, Type::U32), s.op.source_type().is_signed());
    let nibbles = [0, 8, 16, 24].map(|at| saturate(s, s.field(bytes, at, 8, is_signed)));
    s.write(Type::B16, s.pack_fields(&nibbles, 4)[0]);
}

/// In any rounding mode.
fn to_nearest_halves(s: &Step) {
    let ty = s.op.result_type();
    let [lower, upper] = s.sources().map(|a| s.narrow_rounding(ty, a, Rounding::Nearest));
    s.write_result_bits(s.join_halves(lower, upper));
}

/// Adds `noise` below the last place that is kept, and truncates.
fn round_with_noise(s: &Step, a: Value, noise: Value) -> Value {
    let ty = s.op.result_type();
    let noisy = match ty {
        Type::BF16 => s.shr(s.add(a, s.shr(noise, 16)), 16),
        _ => {
            let size = Magnitudes::new(5, 10).round(&**s, s.magnitude(a), Some(noise));
            s.or(s.min_u(size, 0x7c00), s.shr(s.sign_of(a), 16))
        }
    };
    s.select(s.is_smaller(a, f64::INFINITY), noisy, s.narrow(ty, a))
}

fn to_half_stochastically(s: &Step) {
    s.write(Type::B16, round_with_noise(s, s.source(0), s.read(1, Type::U32)));
}

fn to_halves_stochastically(s: &Step) {
    let ([lower, upper], noise) = (s.sources(), s.read(2, Type::U32));
    let upper = round_with_noise(s, upper, bits::next_random(s, noise));
    s.write_result_bits(s.join_halves(round_with_noise(s, lower, noise), upper));
}

/// Widens the low byte of `bits` to the result's type. `clamp` is no modifier of these.
fn widen_minifloat(s: &Step, bits: Value) -> Value {
    let number = microfloat::widen(s, s.op.source_type(), bits);
    if s.op.result_type() == Type::F16 { s.f32_to_f16(number) } else { number }
}

fn from_minifloat(s: &Step) {
    // gfx12 keeps the byte's number in the first two `op_sel` bits, upper bit first.
    let [first, second, _] = s.instruction.sources;
    let byte = 2 * u32::from(first.high) + u32::from(second.high);
    let bits = widen_minifloat(s, s.shr(s.read(0, Type::U32), 8 * byte));
    s.write(if s.op.result_type() == Type::F16 { Type::B16 } else { Type::B32 }, bits);
}

fn from_minifloat_pair(s: &Step) {
    let bits = match s.instruction.sources[0].part {
        Part::Byte(_) => return s.refuse("its source must be a word"),
        _ => s.read(0, Type::U16),
    };
    let [lower, upper] = [0, 8].map(|at| widen_minifloat(s, s.shr(bits, at)));
    match s.op.result_type() {
        Type::F16 => s.write_result_bits(s.join_halves(lower, upper)),
        _ => s.write_bits(s.instruction.destination.operand, s.pack(lower, upper)),
    }
}

fn to_minifloat_pair(s: &Step, pair: [Value; 2]) {
    let [lower, upper] = pair.map(|number| microfloat::narrow(s, s.op.result_type(), number, None));
    s.write(Type::B16, s.or(lower, s.shl(upper, 8)));
}

fn to_minifloat_stochastically(s: &Step) {
    let bits = microfloat::narrow(s, s.op.result_type(), s.source(0), Some(s.read(1, Type::U32)));
    let (upper, odd) = (s.instruction.destination.high, s.instruction.sources[2].high);
    s.write_result_field(bits, 16 * u32::from(upper) + 8 * u32::from(odd), 8);
}
