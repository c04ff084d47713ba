//! Conversions to and from microfloats that also scale by a power of two.
//!
//! The names are regular: `v_cvt_scalef32_sr_pk8_fp4_bf16` takes its scale from the exponent of an
//! `f32`, rounds stochastically, and makes eight `fp4` of eight `bf16`.

use super::{Meaning, Step, bits, microfloat};
use crate::decode::{Op, ScaleFormat, Type};
use crate::ir::Value;

pub fn meaning(op: Op) -> Option<Meaning> {
    let is_scaled = op.word(1) == "cvt" && op.word(2).starts_with("scale");
    is_scaled.then(|| if op.source_type().bits() <= 8 { widen as Meaning } else { narrow })
}

fn count(s: &Step) -> u32 {
    let counts = [("pk", 2), ("pk8", 8), ("pk16", 16), ("pk32", 32), ("2xpk16", 32)];
    counts.into_iter().find(|(word, _)| s.op.says(word)).map_or(1, |(_, count)| count)
}

/// All the words of a source. A constant stands for each.
fn source_words(s: &Step, index: usize, bits: u32) -> Vec<Value> {
    let is_constant = s.instruction.sources[index].operand.registers().is_none();
    let word = |word| s.source_word(index, if is_constant { 0 } else { word }, s.op.source_type());
    (0..bits.div_ceil(32) as u8).map(word).collect()
}

/// The exponent of the last source.
fn exponent_of_scale(s: &Step) -> Value {
    let last = s.instruction.sources.iter().rposition(|source| !source.operand.is_none());
    s.shr(s.source_word(last.unwrap_or(0), 0, Type::F32), 23)
}

/// gfx1250 finds the scale where a matrix product would: in one of 16 lanes, and in a byte that may
/// differ between the halves of the wave.
fn selected_scale(s: &Step) -> Value {
    let choice = u32::from(s.instruction.immediate);
    let bit = |at: u32| choice >> at & 1;
    let (first, step) = match s.op.source_type().bits() {
        8 => (choice >> 1 & 3, bit(3)),
        _ if bit(2) == 0 => (2 * bit(1), 1),
        _ => (bit(1), 2),
    };
    let holder = s.lane_table(|lane| lane % 16 + 16 * bit(0));
    let scales = s.shuffle(s.whole_word(s.instruction.sources[1].operand, 0, Type::U32), holder);
    s.shr(scales, s.lane_table(|lane| 8 * (first + step * (lane / 16))))
}

fn widen(s: &Step) {
    let (from, to, count) = (s.op.source_type(), s.op.result_type(), count(s));
    let exponent = if s.op.says("scale") { selected_scale(s) } else { exponent_of_scale(s) };
    let scale = microfloat::scale(s, ScaleFormat::E8M0, exponent);
    let (bits, [first, second, _]) = (count * from.bits(), s.instruction.sources);
    let mut words = source_words(s, 0, bits);
    if bits < 32 {
        let part = u32::from(first.high) + 2 * u32::from(second.high);
        words[0] = s.shr(words[0], part * bits % 32);
    }
    let elements = s.unpack_fields(&words, from.bits(), count).into_iter();
    let scaled = elements.map(|it| s.narrow(to, s.mul_f32(microfloat::widen(s, from, it), scale)));
    write(s, &Vec::from_iter(scaled));
}

fn narrow(s: &Step) {
    let exponent = s.and(exponent_of_scale(s), 0xff);
    let inverse = microfloat::scale(s, ScaleFormat::E8M0, s.sub(254, exponent));
    let mut noise = s.op.says("sr").then(|| s.read(1, Type::U32));
    let convert = |value| {
        let bits = microfloat::narrow(s, s.op.result_type(), s.mul_f32(value, inverse), noise);
        noise = noise.map(|noise| bits::next_random(s, noise));
        bits
    };
    write(s, &Vec::from_iter(wide_elements(s).into_iter().map(convert)));
}

/// The numbers to be narrowed, as `f32`.
fn wide_elements(s: &Step) -> Vec<Value> {
    let (ty, count) = (s.op.source_type(), count(s));
    let of_source = |index, count| {
        let elements =
            s.unpack_fields(&source_words(s, index, count * ty.bits()), ty.bits(), count);
        elements.into_iter().map(|bits| match ty {
            Type::F16 => s.f16_to_f32(bits),
            Type::BF16 => s.shl(bits, 16),
            _ => bits,
        })
    };
    match (count, ty) {
        (1, _) => vec![s.read(0, ty)],
        (2, Type::F32) if !s.op.says("sr") => vec![s.read(0, ty), s.read(1, ty)],
        _ if s.op.says("2xpk16") => {
            of_source(0, 16).zip(of_source(1, 16)).flat_map(<[Value; 2]>::from).collect()
        }
        _ => of_source(0, count).collect(),
    }
}

/// A result of less than a word goes where `op_sel` says, and leaves the rest alone.
fn write(s: &Step, elements: &[Value]) {
    let width = s.op.result_type().bits();
    let (words, destination) = (s.pack_fields(elements, width), s.instruction.destination);
    let half = 16 * u32::from(destination.high);
    match width * elements.len() as u32 {
        8 => s.write_result_field(words[0], half + 8 * u32::from(s.instruction.sources[2].high), 8),
        16 => s.write_result_field(words[0], half, 16),
        _ => super::memory::write_result_words(s, &words),
    }
}
