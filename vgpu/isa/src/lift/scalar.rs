//! What only the scalar ALU does: `SCC`, `EXEC` and 16-bit immediates.

use super::{Meaning, Step, bits, integer};
use crate::decode::{Op, Operand, Space, Type};
use crate::ir::{ScalarRegister, Value};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        s_add_u32 => |s| s.binary(|s, a, b| add_with_carry(s, a, b, s.constant(false))),
        s_addc_u32 => |s| s.binary(|s, a, b| add_with_carry(s, a, b, s.read_scc())),
        s_sub_u32 => |s| s.binary(|s, a, b| sub_with_borrow(s, a, b, s.constant(false))),
        s_subb_u32 => |s| s.binary(|s, a, b| sub_with_borrow(s, a, b, s.read_scc())),
        s_add_i32 => |s| s.binary(add_signed),
        s_sub_i32 => |s| s.binary(sub_signed),
        s_lshl1_add_u32 => |s| shift_and_add(s, 1),
        s_lshl2_add_u32 => |s| shift_and_add(s, 2),
        s_lshl3_add_u32 => |s| shift_and_add(s, 3),
        s_lshl4_add_u32 => |s| shift_and_add(s, 4),
        s_min_i32 | s_min_u32 => |s| s.binary(min),
        s_max_i32 | s_max_u32 => |s| s.binary(max),
        s_abs_i32 => |s| write_tested(s, magnitude(s, s.source(0))),
        s_absdiff_i32 => |s| tested(s, |s, a, b| magnitude(s, s.sub(a, b))),

        s_movk_i32 => |s| s.compute(|| immediate(s)),
        s_cmovk_i32 => |s| s.compute(|| s.select(s.read_scc(), immediate(s), old(s))),
        s_addk_i32 => |s| s.compute(|| add_signed(s, old(s), immediate(s))),
        s_mulk_i32 => |s| s.compute(|| s.mul(old(s), immediate(s))),
        s_cselect_b32 | s_cselect_b64 => |s| s.binary(|s, a, b| s.choose(s.read_scc(), a, b)),
        s_cmov_b32 | s_cmov_b64 => |s| s.unary(|s, a| s.choose(s.read_scc(), a, old(s))),
        s_movrels_b32 | s_movrels_b64 | s_movreld_b32 | s_movreld_b64 | s_movrelsd_2_b32
            => move_relative,
        s_sext_i32_i8 | s_sext_i32_i16 => |s| s.unary(|_, a| a),
        s_pack_ll_b32_b16 => |s| pack(s, [0, 0]),
        s_pack_lh_b32_b16 => |s| pack(s, [0, 16]),
        s_pack_hl_b32_b16 => |s| pack(s, [16, 0]),
        s_pack_hh_b32_b16 => |s| pack(s, [16, 16]),

        s_not_b32 | s_not_b64 => |s| write_tested(s, s.bit_not(s.source(0))),
        s_lshl_b32 | s_lshl_b64 => |s| tested(s, bits::shift_left),
        s_lshr_b32 | s_lshr_b64 | s_ashr_i32 | s_ashr_i64 => |s| tested(s, bits::shift_right),
        s_bfe_u32 | s_bfe_i32 | s_bfe_u64 | s_bfe_i64 => |s| tested(s, extract),
        s_bcnt1_i32_b32 | s_bcnt1_i32_b64 => |s| write_tested(s, count_ones(s, s.source(0))),
        s_bcnt0_i32_b32 | s_bcnt0_i32_b64
            => |s| write_tested(s, count_ones(s, s.bit_not(s.source(0)))),
        s_bitset0_b32 | s_bitset0_b64
            => |s| s.unary(|s, at| s.bit_and(old(s), s.bit_not(bit(s, old(s), at)))),
        s_bitset1_b32 | s_bitset1_b64 => |s| s.unary(|s, at| s.bit_or(old(s), bit(s, old(s), at))),
        s_bitcmp0_b32 | s_bitcmp0_b64 => |s| s.write_scc(s.not_bool(tests_bit(s))),
        s_bitcmp1_b32 | s_bitcmp1_b64 => |s| s.write_scc(tests_bit(s)),
        s_wqm_b32 | s_wqm_b64 => |s| write_tested(s, by_quad(s, |quad| 0xf << (4 * quad))),
        s_quadmask_b32 | s_quadmask_b64 => |s| write_tested(s, by_quad(s, |quad| 1 << quad)),
        s_bitreplicate_b64_b32 => |s| s.unary(double_each_bit),

        _ if !matches!(op.space(), Space::Sop1 | Space::Sop2) => return None,
        _ if !matches!(op.word(1), "and" | "or" | "xor" | "nand" | "nor" | "xnor") => return None,
        _ if op.says("saveexec") || op.says("wrexec") => update_exec,
        _ => |s| tested(s, logic),
    })
}

/// What the result's register holds.
pub fn old(s: &Step) -> Value {
    s.read(2, s.op.result_type())
}

/// The 16-bit immediate, extended as the instruction's type says.
pub fn immediate(s: &Step) -> Value {
    s.field(s.constant(u32::from(s.instruction.immediate)), 0, 16, s.op.source_type().is_signed())
}

/// Writes a result, and sets `SCC` if it is not zero.
fn write_tested(s: &Step, result: Value) {
    s.write_result_bits(result);
    s.write_scc(s.is_nonzero(result));
}

fn tested(s: &Step, behaviour: fn(&Step, Value, Value) -> Value) {
    write_tested(s, behaviour(s, s.source(0), s.source(1)));
}

fn add_with_carry(s: &Step, a: Value, b: Value, carry: Value) -> Value {
    s.write_scc(s.carry_out(a, b, carry));
    s.add_carry(a, b, carry)
}

fn sub_with_borrow(s: &Step, a: Value, b: Value, borrow: Value) -> Value {
    s.write_scc(s.borrow_out(a, b, borrow));
    s.sub_borrow(a, b, borrow)
}

fn add_signed(s: &Step, a: Value, b: Value) -> Value {
    s.write_scc(integer::sum_overflows(s, a, b, s.add(a, b)));
    s.add(a, b)
}

fn sub_signed(s: &Step, a: Value, b: Value) -> Value {
    s.write_scc(integer::sum_overflows(s, a, s.bit_not(b), s.sub(a, b)));
    s.sub(a, b)
}

fn shift_and_add(s: &Step, by: u32) {
    let [a, b] = s.sources();
    let loses_bits = s.ne(s.shr(a, 32 - by), 0);
    s.write_result_bits(s.add(s.shl(a, by), b));
    s.write_scc(s.or_bool(loses_bits, s.carry_out(s.shl(a, by), b, false)));
}

fn min(s: &Step, a: Value, b: Value) -> Value {
    s.write_scc(s.ne(integer::min(s, a, b), b));
    integer::min(s, a, b)
}

fn max(s: &Step, a: Value, b: Value) -> Value {
    s.write_scc(s.eq(integer::max(s, a, b), a));
    integer::max(s, a, b)
}

fn magnitude(s: &Step, a: Value) -> Value {
    s.max_s(a, s.sub(0, a))
}

/// Moves between registers whose numbers `M0` adds to.
fn move_relative(s: &Step) {
    let (source, result) = (s.instruction.sources[0].operand, s.instruction.destination.operand);
    let (from, to) = s.relative_offsets();
    let index = |operand: Operand, offset: Option<Value>, word: u8| {
        Some(s.add(offset?, u32::from(operand.registers()?.first + u16::from(word))))
    };
    for (direct, word) in s.split(s.source(0)).into_iter().zip(0..) {
        let value = index(source, from, word).map_or(direct, |from| s.read_scalar_at(from));
        match index(result, to, word) {
            Some(to) => s.write_scalar_at(to, value),
            None => s.write_word(result, word, value),
        }
    }
}

fn pack(s: &Step, shifts: [u32; 2]) {
    let [lower, upper] = [0, 1].map(|index| s.shr(s.read(index, Type::B32), shifts[index]));
    s.write_result_bits(s.join_halves(lower, upper));
}

/// These names are regular: `s_and_not1_b32` is the AND of source 0 and the complement of source 1.
fn logic(s: &Step, a: Value, b: Value) -> Value {
    let (a, b) = match s.op.word(2) {
        "not0" => (b, s.bit_not(a)),
        "not1" => (a, s.bit_not(b)),
        _ => (a, b),
    };
    let result = match s.op.word(1) {
        "and" | "nand" => s.bit_and(a, b),
        "or" | "nor" => s.bit_or(a, b),
        _ => s.bit_xor(a, b),
    };
    if matches!(s.op.word(1), "nand" | "nor" | "xnor") { s.bit_not(result) } else { result }
}

/// Combines the source with `EXEC`. `saveexec` gives the old mask, and `wrexec` the new.
fn update_exec(s: &Step) {
    let (source, exec) = (s.source(0), ScalarRegister::EXEC_LO);
    let old = if s.is_wide(source) { s.read_pair(exec) } else { s.read_scalar(exec) };
    let new = logic(s, source, old);
    s.write_result_bits(if s.op.says("wrexec") { new } else { old });
    for (word, index) in s.split(new).into_iter().zip(0..) {
        s.write_scalar(exec.plus(index), word);
    }
    s.write_scc(s.is_nonzero(new));
}

/// `place` holds the field's first bit in its lower half, and its width in the upper.
fn extract(s: &Step, a: Value, place: Value) -> Value {
    let width = s.field(place, 16, 7, false);
    let to_the_top = bits::shift_right(s, a, place);
    s.choose(s.lt_u(width, s.width(a)), bits::extract(s, a, place, width), to_the_top)
}

fn count_ones(s: &Step, a: Value) -> Value {
    s.split(a).into_iter().fold(s.constant(0), |sum, word| s.add(sum, s.count_ones(word)))
}

/// Bit `at` alone, as wide as `model`.
fn bit(s: &Step, model: Value, at: Value) -> Value {
    s.shift_left(s.like(model, 1), at)
}

fn tests_bit(s: &Step) -> Value {
    let [a, at] = s.sources();
    s.is_nonzero(s.bit_and(a, bit(s, a, at)))
}

/// The union of `bits(quad)` over the groups of four bits of the source in which any is set.
fn by_quad(s: &Step, bits: fn(u32) -> u64) -> Value {
    let a = s.source(0);
    let none = s.like(a, 0);
    (0..s.width(a) / 4).fold(none, |union, quad| {
        let is_live = s.is_nonzero(s.bit_and(a, s.like(a, 0xf << (4 * quad))));
        s.bit_or(union, s.choose(is_live, s.like(a, bits(quad)), none))
    })
}

fn double_each_bit(s: &Step, a: Value) -> Value {
    let spread = [16, 8, 4, 2, 1].into_iter().fold(s.pack(a, 0), |bits, gap: u32| {
        s.and64(s.or64(bits, s.shl64(bits, gap)), u64::MAX / ((1 << gap) + 1))
    });
    s.or64(spread, s.shl64(spread, 1))
}
