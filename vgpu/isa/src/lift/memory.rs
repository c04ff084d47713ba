//! Scalar, flat, global and scratch memory, and what all loads, stores and atomics share.
//!
//! These names are regular: `global_load_d16_hi_u8` says the space, the direction, where in the
//! register the data goes, and its type.

use super::step::Words;
use super::{Meaning, Step, hardware};
use crate::decode::{Op, Space as Encoding, Type};
use crate::ir::{Access, AtomicOp, Input, ScalarRegister, Space, Value};

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::s_memtime => |s| s.write_result_bits(hardware::shader_clock(s)),
        Op::s_memrealtime => |s| s.write_result_bits(s.input(Input::Clock)),
        Op::global_load_block | Op::global_store_block => transfer_block,
        Op::global_load_tr_b64 => |s| load_transposed(s, 1),
        Op::global_load_tr_b128 => |s| load_transposed(s, 2),
        _ if op.name().starts_with("s_scratch") => return None,
        _ if op.is_atomic() && atomic_op(op).is_none() => return None,
        _ if op.space() == Encoding::Smem && op.says("load") => load_scalar,
        _ if op.space() == Encoding::Smem => update_scalar,
        _ if op.is_atomic() => |s| atomic(s, access(s)),
        _ if op.says("load") => |s| finish_load(s, s.load(access(s), data_bytes(s))),
        _ if op.says("store") => |s| s.store(access(s), data_bytes(s), &stored_words(s)),
        _ => return None,
    })
}

/// How many bytes each lane loads or stores.
pub fn data_bytes(s: &Step) -> u8 {
    let (result, data) = (s.instruction.destination.operand, s.instruction.sources[0].operand);
    match result.registers().or(data.registers()).map_or(1, |registers| registers.count) {
        1 => s.op.source_type().bits() as u8 / 8,
        count => 4 * count,
    }
}

/// Extends what was loaded and puts it where the instruction says.
pub fn finish_load(s: &Step, mut words: Words) {
    let (ty, address) = (s.op.source_type(), &s.instruction.address);
    if ty.is_signed() {
        words[0] = s.field(words[0], 0, ty.bits(), true);
    }
    if address.to_lds {
        let place = s.add(s.field(s.m0(), 0, 18, false), s.shl(s.lane_id(), 2));
        s.store(Access::new(Space::Lds, place, address.offset), 4, &words[..1]);
    } else if s.op.says("d16") {
        s.write_result_bits(with_loaded_half(s, 0, words[0]));
    } else {
        write_result_words(s, &words);
    }
}

/// Word `index` of the result, once a `d16` load has filled one half of it. Registers that have
/// error correction can only be loaded whole, so there the other half is cleared.
pub fn with_loaded_half(s: &Step, index: u8, half: Value) -> Value {
    let other = match s.kernel.target().has_sram_ecc() {
        true => s.constant(0),
        false => s.word(s.instruction.destination.operand, index),
    };
    s.insert(other, half, if s.op.says("hi") { 16 } else { 0 }, 16)
}

pub fn write_result_words(s: &Step, words: &[Value]) {
    for (&word, index) in words.iter().zip(0..) {
        s.write_word(s.instruction.destination.operand, index, word);
    }
}

pub fn stored_words(s: &Step) -> Words {
    let mut words = s.words(s.instruction.sources[0].operand);
    if let Some(first) = words.first_mut().filter(|_| s.op.says("hi")) {
        *first = s.shr(*first, 16);
    }
    words
}

/// What an atomic or LDS instruction does to memory, from the verb and the type in its name.
pub fn atomic_op(op: Op) -> Option<AtomicOp> {
    use AtomicOp::*;
    let name = op.name();
    let action = name.strip_prefix("ds_").or_else(|| Some(name.split_once("atomic_")?.1))?;
    let ty = op.source_type();
    let by_type = |float, signed, unsigned| match ty {
        _ if ty.is_float() => float,
        _ if ty.is_signed() || op.says("int") => signed,
        _ => unsigned,
    };
    Some(match action.split('_').next()? {
        "swap" | "storexchg" => Swap,
        "cmpswap" | "cmpst" | "cmpstore" => by_type(CompareSwapFloat, CompareSwap, CompareSwap),
        "add" => by_type(AddFloat, Add, Add),
        "pk" if ty == Type::F16 => AddPackedF16,
        "pk" => AddPackedBf16,
        "sub" if op.says("clamp") => SaturatingSub,
        "sub" => Sub,
        "rsub" => ReverseSub,
        "cond" => ConditionalSub,
        "min" => by_type(MinFloat, MinSigned, MinUnsigned),
        "max" => by_type(MaxFloat, MaxSigned, MaxUnsigned),
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "mskor" => MaskedOr,
        "inc" => Increment,
        "dec" => Decrement,
        // Before gfx12, an image's atomics have the type in front of the verb.
        "fcmpswap" => CompareSwapFloat,
        "fmin" => MinFloat,
        "fmax" => MaxFloat,
        "smin" => MinSigned,
        "smax" => MaxSigned,
        "umin" => MinUnsigned,
        "umax" => MaxUnsigned,
        _ => return None,
    })
}

/// Runs an atomic whose data, and then whose comparand if any, are in the first source.
fn exchange(s: &Step, access: Access) -> Option<Value> {
    let words = s.words(s.instruction.sources[0].operand);
    let values: Words = match s.op.source_type().bits() {
        64 => words.as_chunks().0.iter().map(|&[low, high]| s.pack(low, high)).collect(),
        _ => words,
    };
    Some(s.atomic(access, atomic_op(s.op)?, *values.first()?, values.get(1).copied()))
}

pub fn atomic(s: &Step, access: Access) {
    if let Some(old) = exchange(s, access) {
        s.write_result_bits(old);
    }
}

/// Where a flat, global or scratch instruction points.
fn access(s: &Step) -> Access {
    let address = &s.instruction.address;
    let slot = || s.read_pair(ScalarRegister::FLAT_SCRATCH_LO);
    let (space, place) = match s.op.space() {
        Encoding::Flat => (Space::Flat(slot()), s.wide(address.vector)),
        Encoding::Scratch => {
            (Space::Scratch(slot()), s.add(s.word(address.vector, 0), s.word(address.base, 0)))
        }
        _ if s.op.says("addtid") => {
            (Space::GlobalFrom(s.wide(address.base)), s.shl(s.lane_id(), 2))
        }
        _ if address.base.is_none() => (Space::Global, s.wide(address.vector)),
        _ => (Space::GlobalFrom(s.wide(address.base)), s.word(address.vector, 0)),
    };
    Access { coherent: address.coherent, ..Access::new(space, place, address.offset) }
}

/// Transfers those of 32 registers whose bits are set in `M0`.
fn transfer_block(s: &Step) {
    let (result, data) = (s.instruction.destination.operand, s.instruction.sources[0].operand);
    let first = access(s);
    for index in 0..32u8 {
        let is_chosen = s.has_bit(s.m0(), index.into());
        let offset = first.offset + 4 * i32::from(index);
        let access = Access { offset, enabled: Some(is_chosen), ..first };
        if result.is_none() {
            s.store(access, 4, &[s.word(data, index)]);
        } else {
            let loaded = s.load(access, 4)[0];
            s.write_word(result, index, s.select(is_chosen, loaded, s.word(result, index)));
        }
    }
}

/// Each of the first 32 lanes points at a row of eight elements, and is given a column of eight
/// such rows. In a wave of 64, the second half of the column goes to the lane 32 further on.
fn load_transposed(s: &Step, bytes: u32) {
    let (rows, count) = (access(s), 8 * 32 / s.wave_size().lanes());
    let column = s.lane_table(|lane| lane % 8 * bytes);
    let column = if s.is_wide(rows.address) { s.pack(column, 0) } else { column };
    let element = |index: u32| {
        let owner = s.lane_table(|lane| match (bytes, index + lane / 32 * count) {
            (2, row) => lane & 24 | row,
            (_, row) => lane & 16 | lane >> 1 & 4 | (row / 4 * 8 + row % 4),
        });
        let start = match s.split(rows.address)[..] {
            [low, high] => s.pack(s.shuffle(low, owner), s.shuffle(high, owner)),
            _ => s.shuffle(rows.address, owner),
        };
        let loaded = s.load(Access { address: s.int_add(start, column), ..rows }, bytes as u8)[0];
        s.shl(loaded, 8 * bytes * index % 32)
    };
    let elements = Vec::from_iter((0..count).map(element));
    let join = |parts: &[Value]| parts.iter().fold(s.constant(0), |word, &part| s.or(word, part));
    write_result_words(s, &Words::from_iter(elements.chunks(4 / bytes as usize).map(join)));
}

/// The base address in a buffer descriptor, whose second word has other fields on top.
pub fn buffer_base(s: &Step) -> Value {
    let descriptor = s.instruction.address.base;
    s.pack(s.word(descriptor, 0), s.and(s.word(descriptor, 1), 0xffff))
}

fn scalar_address(s: &Step) -> Value {
    let address = &s.instruction.address;
    let base = if s.op.says("buffer") { buffer_base(s) } else { s.wide(address.base) };
    s.add64(base, s.pack(s.word(address.scalar_offset, 0), 0))
}

fn load_scalar(s: &Step) {
    let (address, bytes) = (&s.instruction.address, data_bytes(s));
    if address.coherent {
        s.fence();
    }
    if !s.op.says("buffer") {
        return finish_load(s, s.load_scalar(scalar_address(s), address.offset, bytes));
    }
    // A word beyond the buffer reads as zero. The load is made all the same, from the packet.
    let size =
        s.mul(s.word(address.base, 2), s.max_u(s.field(s.word(address.base, 1), 16, 14, false), 1));
    let words = (0..i32::from(bytes)).step_by(4).map(|at| {
        let offset = address.offset + at;
        let is_inside = s.lt_u(s.add(s.word(address.scalar_offset, 0), offset), size);
        let place = s.add64(scalar_address(s), i64::from(offset));
        let place = s.select64(is_inside, place, s.input(Input::PacketAddress));
        s.select(is_inside, s.load_scalar(place, 0, bytes.min(4))[0], 0)
    });
    finish_load(s, words.collect());
}

/// gfx9's scalar stores and atomics, done by the first active lane on the wave's behalf.
fn update_scalar(s: &Step) {
    if s.instruction.sources[0].operand.registers().is_none() {
        return s.refuse("its data must be in registers");
    }
    let lane = super::bits::first_from_bottom(s, s.active());
    let access = Access::new(Space::Global, scalar_address(s), s.instruction.address.offset);
    let access = Access { enabled: Some(s.eq(s.lane_id(), lane)), ..access };
    if !s.op.is_atomic() {
        s.store(access, data_bytes(s), &stored_words(s));
    } else if let Some(old) = exchange(s, access) {
        let words: Words = s.split(old).into_iter().map(|word| s.read_lane(word, lane)).collect();
        write_result_words(s, &words);
    }
}
