//! Dot products of the elements packed in two words, added to a third.

use super::{Meaning, Step, integer, microfloat};
use crate::decode::{Op, Type};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        v_dot2_f32_f16 | v_dot2_f32_bf16 | v_dot2_f16_f16 | v_dot2_bf16_bf16 | v_dot2acc_f32_f16
        | v_dual_dot2acc_f32_f16 | v_dual_dot2acc_f32_bf16 | v_dot2acc_f32_bf16 => dot_halves,
        v_dot2_i32_i16 | v_dot2_u32_u16 | v_dot2acc_i32_i16 => dot_shorts,
        v_dot4_i32_i8 | v_dot4_u32_u8 | v_dot4_i32_iu8 | v_dot4acc_i32_i8 | v_dot8_i32_i4
        | v_dot8_u32_u4 | v_dot8_i32_iu4 | v_dot8acc_i32_i4 => dot_small_integers,
        v_dot4_f32_fp8_fp8 => |s| dot_minifloats(s, [Type::FP8, Type::FP8]),
        v_dot4_f32_fp8_bf8 => |s| dot_minifloats(s, [Type::FP8, Type::BF8]),
        v_dot4_f32_bf8_fp8 => |s| dot_minifloats(s, [Type::BF8, Type::FP8]),
        v_dot4_f32_bf8_bf8 => |s| dot_minifloats(s, [Type::BF8, Type::BF8]),
        _ => return None,
    })
}

fn dot_halves(s: &Step) {
    let pairs = s.both_halves(|| s.sources());
    s.compute(|| pairs.into_iter().fold(s.source(2), |sum, [a, b]| s.fma_f32(a, b, sum)));
}

fn dot_shorts(s: &Step) {
    if !s.clamps() {
        let factors = [0, 1].map(|index| (s.pair(index), has_signed_elements(s, index)));
        return s.write_result_bits(s.dot(16, factors, s.source(2)));
    }
    let products = s.both_halves(|| s.mul(s.source(0), s.source(1)));
    let add = |sum, product| integer::clamped_add(s, sum, product, s.op.result_type().is_signed());
    s.compute(|| products.into_iter().fold(s.source(2), add));
}

/// Whether the elements of source `index` are signed. For `iu8` and `iu4`, its negation bit says.
pub fn has_signed_elements(s: &Step, index: usize) -> bool {
    match s.op.source_type() {
        Type::IU4 | Type::IU8 => s.instruction.sources[index].negate,
        ty => ty.is_signed(),
    }
}

fn dot_small_integers(s: &Step) {
    let factors = [0, 1].map(|index| (s.read(index, Type::U32), has_signed_elements(s, index)));
    let dot = |addend| s.dot(s.op.source_type().bits(), factors, addend);
    let (addend, is_signed) = (s.source(2), s.op.result_type().is_signed());
    s.write_result_bits(match s.clamps() {
        true => integer::clamped_add(s, dot(s.constant(0)), addend, is_signed),
        false => dot(addend),
    });
}

fn dot_minifloats(s: &Step, types: [Type; 2]) {
    let element = |index: usize, at: u32| {
        microfloat::widen(s, types[index], s.shr(s.read(index, Type::U32), at))
    };
    let add = |sum, at| s.fma_f32(element(0, at), element(1, at), sum);
    s.compute(|| [0, 8, 16, 24].into_iter().fold(s.source(2), add));
}
