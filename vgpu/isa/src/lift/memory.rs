//! Scalar, flat, global and scratch memory, and what all loads, stores and atomics share.
//!
//! These names are regular: `global_load_d16_hi_u8` says the space, the direction, where in the
//! register the data goes, and its type.

use super::descriptor::Descriptor;
use super::step::{FLAT_SCRATCH_BASE, Words};
use super::{Meaning, Step, hardware};
use crate::decode::{Instruction, Op, Operand, Space as Encoding, Type};
use crate::ir::{Access, AtomicOp, Input, SCRATCH_APERTURE, ScalarRegister, Space, Value};
use crate::routine::{Direction, Routine};

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::s_memtime => |s| s.write_result_bits(hardware::shader_clock(s)),
        Op::s_memrealtime => |s| s.write_result_bits(s.input(Input::Clock)),
        Op::global_load_block | Op::global_store_block => transfer_block,
        Op::tensor_load_to_lds => |s| copy_tensor(s, Direction::ToLds),
        Op::tensor_store_from_lds => |s| copy_tensor(s, Direction::FromLds),
        _ if op.says("async") => copy_with_lds,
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
    // What goes to or from LDS has no registers to show its size.
    match result.registers().or(data.registers()).map_or(1, |registers| registers.count) {
        1 if s.op.says("b96") => 12,
        1 if s.op.says("b128") => 16,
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
        // Three words take the room of four.
        let pitch = 4 * words.len().next_power_of_two() as u32;
        let place = s.add(s.field(s.m0(), 0, 18, false), s.shl(s.lane_id(), pitch.ilog2()));
        s.store(Access::new(Space::Lds, place, address.offset), 4 * words.len() as u8, &words);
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

/// The bytes by which a register's offset is multiplied.
fn offset_scale(s: &Step) -> u32 {
    match s.instruction.address.is_scaled {
        true if s.op.says("buffer") => 1,
        true if s.op.is_atomic() => s.op.source_type().bits() / 8,
        true => data_bytes(s).into(),
        false => 1,
    }
}

/// Where a flat, global or scratch instruction points.
pub fn access(s: &Step) -> Access {
    let address = &s.instruction.address;
    let slot = || s.read_pair(ScalarRegister::FLAT_SCRATCH_LO);
    let (space, place) = match s.op.space() {
        Encoding::Flat => (Space::Flat(slot()), in_scratch_aperture(s, wide_address(s))),
        Encoding::Scratch => {
            let offset = s.mul(s.word(address.vector, 0), offset_scale(s));
            (Space::Scratch(slot()), s.add(offset, s.word(address.base, 0)))
        }
        _ if s.op.says("addtid") => {
            (Space::GlobalFrom(s.wide(address.base)), s.shl(s.lane_id(), 2))
        }
        _ if address.base.is_none() || s.is_gfx1250() => (Space::Global, wide_address(s)),
        _ => (Space::GlobalFrom(s.wide(address.base)), s.word(address.vector, 0)),
    };
    Access { coherent: address.coherent, ..Access::new(space, place, address.offset) }
}

/// Each lane's own 64 bits, or on gfx1250 its signed distance from a base.
fn wide_address(s: &Step) -> Value {
    let address = &s.instruction.address;
    match address.base {
        Operand::None => s.wide(address.vector),
        base => s.add64(s.wide(base), s.mul_wide_s(s.word(address.vector, 0), offset_scale(s))),
    }
}

/// Restates gfx1250's flat addresses of scratch memory as the other GPUs have them.
fn in_scratch_aperture(s: &Step, address: Value) -> Value {
    if !(s.is_gfx1250() && s.kernel.uses_scratch()) {
        return address;
    }
    let (high, base) = (s.high(address), (FLAT_SCRATCH_BASE >> 32) as u32);
    let is_private = s.lt_u(s.xor(high, base), base);
    s.pack(s.low(address), s.select(is_private, (SCRATCH_APERTURE >> 32) as u32, high))
}

/// gfx1250's copies between each lane's global address and its LDS address, which share the offset.
fn copy_with_lds(s: &Step) {
    let (global, bytes, loads) = (access(s), data_bytes(s), s.op.says("load"));
    let Instruction { destination, sources: [data, ..], .. } = s.instruction;
    let place = s.word(if loads { destination.operand } else { data.operand }, 0);
    // Programs mask a lane by pointing it beyond LDS, and count on its leaving global memory alone.
    let enabled = Some(s.lt_u(s.add(place, global.offset), s.input(Input::LdsSize)));
    let lds = Access { enabled, ..Access::new(Space::Lds, place, global.offset) };
    let (from, to) = match (loads, Access { enabled, ..global }) {
        (true, global) => (global, lds),
        (false, global) => (lds, global),
    };
    s.store(to, bytes, &s.load(from, bytes));
}

fn copy_tensor(s: &Step, direction: Direction) {
    let [second, third, fourth] = s.instruction.sources.map(|source| source.operand);
    let groups = [(s.instruction.address.base, 4), (second, 8), (third, 4), (fourth, 4)];
    let words = groups.iter().flat_map(|&(group, count)| (0..count).map(move |n| s.word(group, n)));
    s.routine(Routine::Tensor(direction), &Vec::from_iter(words), 0);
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

fn scalar_address(s: &Step) -> Value {
    let address = &s.instruction.address;
    let base = if s.op.says("buffer") { Descriptor::of(s).base() } else { s.wide(address.base) };
    let offset = s.word(address.scalar_offset, 0);
    s.add64(
        base,
        if address.is_scaled { s.mul_wide_u(offset, offset_scale(s)) } else { s.pack(offset, 0) },
    )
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
    let descriptor = Descriptor::of(s);
    let size = s.mul(descriptor.records(), s.max_u(descriptor.stride(), 1));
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
