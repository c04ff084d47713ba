//! Integer arithmetic.

use super::{Meaning, Step};
use crate::decode::{Op, Type};
use crate::ir::{Halves, Primitive as P, Value};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        v_add_nc_u16 | v_add_nc_i16 | v_add_nc_u32 | v_add_nc_i32 | v_dual_add_nc_u32
        | v_add_nc_u64 | s_add_nc_u64 => |s| s.binary(add),
        v_sub_nc_u16 | v_sub_nc_i16 | v_sub_nc_u32 | v_sub_nc_i32 | v_dual_sub_nc_u32
        | v_sub_nc_u64 | s_sub_nc_u64 => |s| s.binary(sub),
        v_subrev_nc_u16 | v_subrev_nc_u32 => |s| s.reversed(sub),
        v_add_co_u32 | v_add_co_ci_u32 => |s| s.binary(add_with_carry),
        v_sub_co_u32 | v_sub_co_ci_u32 => |s| s.binary(sub_with_borrow),
        v_subrev_co_u32 | v_subrev_co_ci_u32 => |s| s.reversed(sub_with_borrow),
        v_add3_u32 => |s| s.ternary(|s, a, b, c| s.add(s.add(a, b), c)),
        v_xad_u32 => |s| s.ternary(|s, a, b, c| s.add(s.xor(a, b), c)),
        v_add_lshl_u32 => |s| s.ternary(|s, a, b, c| s.shl(s.add(a, b), c)),
        v_lshl_add_u32 => |s| s.ternary(|s, a, b, c| s.add(s.shl(a, b), c)),
        v_lshl_add_u64 => |s| s.ternary(|s, a, b, c| s.add64(s.shl64(a, s.and(b, 7)), c)),

        v_mul_lo_u16 | v_mul_lo_u32 | s_mul_i32 => |s| s.binary(|s, a, b| s.mul(a, b)),
        v_mul_u32_u24 | v_mul_i32_i24 => |s| s.binary(|s, a, b| mad(s, a, b, s.constant(0))),
        v_mul_hi_u32 | v_mul_hi_i32 | v_mul_hi_u32_u24 | v_mul_hi_i32_i24 | s_mul_hi_u32
        | s_mul_hi_i32 => |s| s.binary(|s, a, b| s.high(mul_wide(s, a, b))),
        v_mul_u64 | s_mul_u64 => |s| s.binary(mul64),
        v_mad_u16 | v_mad_i16 | v_mad_legacy_u16 | v_mad_legacy_i16 | v_pk_mad_u16 | v_pk_mad_i16
        | v_mad_u32_u16 | v_mad_i32_i16 | v_mad_u32_u24 | v_mad_i32_i24 | v_mad_u32
            => |s| s.ternary(mad),
        v_mad_u64_u32 | v_mad_i64_i32 | v_mad_nc_u64_u32 | v_mad_nc_i64_i32
            => |s| s.ternary(mad_wide),

        v_min_u16 | v_min_i16 | v_min_u32 | v_min_i32 | v_dual_min_i32 | v_min_u64 | v_min_i64
            => |s| s.binary(min),
        v_max_u16 | v_max_i16 | v_max_u32 | v_max_i32 | v_dual_max_i32 | v_max_u64 | v_max_i64
            => |s| s.binary(max),
        v_min3_u16 | v_min3_i16 | v_min3_u32 | v_min3_i32 | v_pk_min3_u16 | v_pk_min3_i16
            => |s| s.ternary(|s, a, b, c| min(s, min(s, a, b), c)),
        v_max3_u16 | v_max3_i16 | v_max3_u32 | v_max3_i32 | v_pk_max3_u16 | v_pk_max3_i16
            => |s| s.ternary(|s, a, b, c| max(s, max(s, a, b), c)),
        v_med3_u16 | v_med3_i16 | v_med3_u32 | v_med3_i32
            => |s| s.ternary(|s, a, b, c| max(s, min(s, a, b), min(s, max(s, a, b), c))),
        v_minmax_u32 | v_minmax_i32 => |s| s.ternary(|s, a, b, c| max(s, min(s, a, b), c)),
        v_maxmin_u32 | v_maxmin_i32 => |s| s.ternary(|s, a, b, c| min(s, max(s, a, b), c)),
        v_add_min_u32 | v_add_min_i32 | v_pk_add_min_u16 | v_pk_add_min_i16
            => |s| s.ternary(|s, a, b, c| min(s, saturating_add(s, a, b), c)),
        v_add_max_u32 | v_add_max_i32 | v_pk_add_max_u16 | v_pk_add_max_i16
            => |s| s.ternary(|s, a, b, c| max(s, saturating_add(s, a, b), c)),

        v_pk_add_u16 | v_pk_add_i16 => |s| packed(s, P::Add, [0, 1]),
        v_pk_sub_u16 | v_pk_sub_i16 => |s| packed(s, P::Sub, [0, 1]),
        v_pk_mul_lo_u16 => |s| packed(s, P::Mul, [0, 1]),
        v_pk_min_u16 => |s| packed(s, P::MinU, [0, 1]),
        v_pk_min_i16 => |s| packed(s, P::MinS, [0, 1]),
        v_pk_max_u16 => |s| packed(s, P::MaxU, [0, 1]),
        v_pk_max_i16 => |s| packed(s, P::MaxS, [0, 1]),
        v_pk_lshlrev_b16 => |s| packed(s, P::Shl, [1, 0]),
        v_pk_lshrrev_b16 => |s| packed(s, P::Shr, [1, 0]),
        v_pk_ashrrev_i16 => |s| packed(s, P::Sar, [1, 0]),

        v_sad_u8 | v_sad_u16 | v_sad_u32 | v_msad_u8 => |s| add_differences(s, 0),
        v_sad_hi_u8 => |s| add_differences(s, 16),
        v_qsad_pk_u16_u8 | v_mqsad_pk_u16_u8 | v_mqsad_u32_u8 => sliding_differences,
        v_lerp_u8 => average_bytes,
        _ => return None,
    })
}

fn is_signed(s: &Step) -> bool {
    s.op.source_type().is_signed()
}

fn packed(s: &Step, primitive: P, sources: [usize; 2]) {
    let saturates = s.clamps() && s.op.result_type() != Type::B16;
    let halves = Halves { primitive, signed: is_signed(s), saturates };
    s.write_result_bits(s.halves(halves, sources.map(|index| s.pair(index))));
}

/// Whether a 32-bit result saturates. A 16-bit one does so as it is narrowed.
fn saturates(s: &Step) -> bool {
    s.clamps() && s.op.result_type().bits() == 32
}

/// Whether `sum`, which is `a + b`, overflowed as a signed number.
pub fn sum_overflows(s: &Step, a: Value, b: Value, sum: Value) -> Value {
    s.is_negative(s.bit_and(s.bit_xor(a, sum), s.bit_xor(b, sum)))
}

/// `a + b`, saturated if the instruction clamps.
pub fn clamped_add(s: &Step, a: Value, b: Value, signed: bool) -> Value {
    if s.clamps() { add_within_range(s, a, b, signed) } else { s.int_add(a, b) }
}

fn add_within_range(s: &Step, a: Value, b: Value, signed: bool) -> Value {
    let sum = s.int_add(a, b);
    match signed {
        false => s.choose(s.below(sum, a), s.like(a, u64::MAX), sum),
        true => s.choose(sum_overflows(s, a, b, sum), extreme(s, a), sum),
    }
}

fn saturating_add(s: &Step, a: Value, b: Value) -> Value {
    match s.op.result_type().bits() {
        16 => s.saturate(s.add(a, b), 16, is_signed(s)),
        _ => add_within_range(s, a, b, is_signed(s)),
    }
}

/// The signed number of greatest magnitude that has the sign of `a`.
fn extreme(s: &Step, a: Value) -> Value {
    let sign = s.shift_right_signed(a, s.constant(s.width(a) - 1));
    s.bit_xor(sign, s.like(a, u64::MAX >> (65 - s.width(a))))
}

fn add(s: &Step, a: Value, b: Value) -> Value {
    clamped_add(s, a, b, is_signed(s))
}

fn sub(s: &Step, a: Value, b: Value) -> Value {
    let difference = s.int_sub(a, b);
    match (s.clamps(), is_signed(s)) {
        (false, _) => difference,
        (true, false) if s.is_wide(a) => s.select64(s.lt_u64(a, b), 0u64, difference),
        (true, false) => s.sub_or_zero(a, b),
        (true, true) => {
            s.choose(sum_overflows(s, a, s.bit_not(b), difference), extreme(s, a), difference)
        }
    }
}

fn carry_in(s: &Step) -> Value {
    if s.instruction.sources[2].operand.is_none() { s.constant(false) } else { s.read_lane_mask(2) }
}

fn add_with_carry(s: &Step, a: Value, b: Value) -> Value {
    let carry = carry_in(s);
    let (sum, carry) = (s.add_carry(a, b, carry), s.carry_out(a, b, carry));
    s.write_carry(carry);
    s.select(s.and_bool(carry, s.clamps()), u32::MAX, sum)
}

fn sub_with_borrow(s: &Step, a: Value, b: Value) -> Value {
    let borrow = carry_in(s);
    let (difference, borrow) = (s.sub_borrow(a, b, borrow), s.borrow_out(a, b, borrow));
    s.write_carry(borrow);
    s.select(s.and_bool(borrow, s.clamps()), 0, difference)
}

fn mul_wide(s: &Step, a: Value, b: Value) -> Value {
    if is_signed(s) { s.mul_wide_s(a, b) } else { s.mul_wide_u(a, b) }
}

fn mul64(s: &Step, a: Value, b: Value) -> Value {
    let cross = s.add(s.mul(s.low(a), s.high(b)), s.mul(s.high(a), s.low(b)));
    s.add64(s.mul_wide_u(s.low(a), s.low(b)), s.pack(0, cross))
}

fn mad(s: &Step, a: Value, b: Value, c: Value) -> Value {
    if !saturates(s) {
        return s.add(s.mul(a, b), c);
    }
    let upper = |low| if is_signed(s) { s.sar(low, 31) } else { s.constant(0) };
    let exact = s.add64(mul_wide(s, a, b), s.pack(c, upper(c)));
    let limit = if is_signed(s) { extreme(s, s.high(exact)) } else { s.constant(u32::MAX) };
    s.select(s.eq(s.high(exact), upper(s.low(exact))), s.low(exact), limit)
}

/// The carry is bit 64 of the exact result.
fn mad_wide(s: &Step, a: Value, b: Value, c: Value) -> Value {
    let product = mul_wide(s, a, b);
    let sum = s.add64(product, c);
    s.write_carry(match is_signed(s) {
        true => s.xor_bool(s.is_negative(sum), sum_overflows(s, product, c, sum)),
        false => s.lt_u64(sum, c),
    });
    clamped_add(s, product, c, is_signed(s))
}

pub fn min(s: &Step, a: Value, b: Value) -> Value {
    match (s.is_wide(a), is_signed(s)) {
        (true, _) => s.select64(is_less(s, a, b), a, b),
        (false, true) => s.min_s(a, b),
        (false, false) => s.min_u(a, b),
    }
}

pub fn max(s: &Step, a: Value, b: Value) -> Value {
    match (s.is_wide(a), is_signed(s)) {
        (true, _) => s.select64(is_less(s, a, b), b, a),
        (false, true) => s.max_s(a, b),
        (false, false) => s.max_u(a, b),
    }
}

fn is_less(s: &Step, a: Value, b: Value) -> Value {
    if is_signed(s) { s.less(a, b) } else { s.below(a, b) }
}

/// The sum of the absolute differences between the elements of two words. The masked
/// instructions skip elements whose reference is zero.
fn differences(s: &Step, data: Value, reference: Value) -> Value {
    let (width, is_masked) = (s.op.source_type().bits(), s.op.name().starts_with("v_m"));
    (0..32).step_by(width as usize).fold(s.constant(0), |sum, at| {
        let [a, b] = [data, reference].map(|word| s.field(word, at, width, false));
        let difference = s.sub(s.max_u(a, b), s.min_u(a, b));
        s.add(sum, s.select(s.and_bool(s.eq(b, 0), is_masked), 0, difference))
    })
}

fn add_differences(s: &Step, shift: u32) {
    let [a, b, c] = std::array::from_fn(|index| s.read(index, Type::U32));
    s.write_result_bits(clamped_add(s, s.shl(differences(s, a, b), shift), c, false));
}

/// Four sums of differences, with the first source moving on by a byte each time.
fn sliding_differences(s: &Step) {
    let (data, reference) = (s.read(0, Type::U64), s.read(1, Type::U32));
    let sum = |at: u8| differences(s, s.low(s.shr64(data, 8 * u32::from(at))), reference);
    let addend = |word| s.source_word(2, word, Type::U32);
    let result = s.instruction.destination.operand;
    if s.op.result_type() == Type::U32 {
        return (0..4).for_each(|at| s.write_word(result, at, s.add(sum(at), addend(at))));
    }
    for word in 0..2 {
        let lower = s.add(sum(2 * word), addend(word));
        let upper = s.add(sum(2 * word + 1), s.shr(addend(word), 16));
        s.write_word(result, word, s.join_halves(lower, upper));
    }
}

/// The low bit of each byte of the third source says whether to round up.
fn average_bytes(s: &Step) {
    let [a, b, c] = std::array::from_fn(|index| s.read(index, Type::U32));
    let half_difference = s.and(s.shr(s.xor(a, b), 1), 0x7f7f_7f7f);
    let rounding = s.and(s.and(s.xor(a, b), c), 0x0101_0101);
    s.write_result_bits(s.add(s.add(s.and(a, b), half_difference), rounding));
}
