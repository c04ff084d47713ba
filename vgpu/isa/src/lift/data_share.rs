//! The local data share, and the global wave sync unit that shares its encoding.

use super::memory::{atomic_op, data_bytes, finish_load, stored_words, write_result_words};
use super::step::Words;
use super::{Meaning, Step, bits};
use crate::decode::Op;
use crate::ir::{Access, AtomicOp, Exit, Space, Value};

pub fn meaning(op: Op) -> Option<Meaning> {
    Some(match op {
        Op::ds_gws_init => |s| s.init_global_barrier(resource(s), wave_count(s)),
        Op::ds_gws_barrier => global_barrier,
        Op::ds_append => |s| count_lanes(s, AtomicOp::Add),
        Op::ds_consume => |s| count_lanes(s, AtomicOp::Sub),
        Op::ds_atomic_barrier_arrive_rtn_b64 => |s| update(s, access(s), AtomicOp::Arrive),
        // What it would wait for is done already.
        Op::ds_atomic_async_barrier_arrive_b64 => {
            |s| _ = s.atomic(access(s), AtomicOp::Arrive, s.constant(1u64), None)
        }
        _ if op.says("src2") => return None,
        _ if op.says("load") || op.says("store") || atomic_op(op).is_some() => transfer,
        _ => return None,
    })
}

const NO_GDS: &str = "the virtual GPU has no global data share";

pub fn access(s: &Step) -> Access {
    let address = &s.instruction.address;
    let place = match s.op.says("addtid") {
        true => s.add(s.and(s.m0(), 0xffff), s.shl(s.lane_id(), 2)),
        false => s.word(address.vector, 0),
    };
    Access::new(Space::Lds, place, address.offset)
}

fn transfer(s: &Step) {
    let access = access(s);
    match atomic_op(s.op) {
        _ if s.instruction.address.gds => s.refuse(NO_GDS),
        _ if s.op.says("2addr") => transfer_two(s, access),
        Some(op) => update(s, access, op),
        None if s.op.says("load") => finish_load(s, s.load(access, data_bytes(s))),
        None => s.store(access, data_bytes(s), &stored_words(s)),
    }
}

/// Source `index`, of 32 or 64 bits, if the instruction has it.
fn data(s: &Step, index: usize) -> Option<Value> {
    let operand = s.instruction.sources[index].operand;
    Some(if operand.registers()?.count == 2 { s.wide(operand) } else { s.word(operand, 0) })
}

/// Two accesses, whose offsets count elements or rows of 64 elements.
fn transfer_two(s: &Step, access: Access) {
    let bytes = s.op.source_type().bits() as u8 / 8;
    let unit = i32::from(bytes) * if s.op.says("stride64") { 64 } else { 1 };
    let mut results = Words::new();
    for (index, offset) in [access.offset & 0xff, access.offset >> 8].into_iter().enumerate() {
        let access = Access { offset: offset * unit, ..access };
        match data(s, index) {
            None => results.extend(s.load(access, bytes)),
            Some(data) if s.op.says("store") => s.store(access, bytes, &s.split(data)),
            Some(data) => results.extend(s.split(s.atomic(access, AtomicOp::Swap, data, None))),
        }
    }
    write_result_words(s, &results);
}

fn update(s: &Step, access: Access, op: AtomicOp) {
    // `cmpstore` has the comparand second; its forerunner `cmpst`, like `mskor`, has it first.
    let (data, compare) = match s.op.says("cmpst") || op == AtomicOp::MaskedOr {
        true => (data(s, 1), data(s, 0)),
        false => (data(s, 0), data(s, 1)),
    };
    if let Some(data) = data {
        s.write_result_bits(s.atomic(access, op, data, compare));
    }
}

/// Adds or subtracts the number of active lanes, and gives all of them the old count.
fn count_lanes(s: &Step, op: AtomicOp) {
    if s.instruction.address.gds {
        return s.refuse(NO_GDS);
    }
    let access = Access::new(Space::Lds, s.and(s.m0(), 0xffff), s.instruction.address.offset);
    let old = s.atomic(access, op, s.constant(1), None);
    s.write_result_bits(s.read_lane(old, bits::first_from_bottom(s, s.active())));
}

fn resource(s: &Step) -> Value {
    s.and(s.add(s.shr(s.m0(), 16), s.instruction.address.offset), 63)
}

/// One less than the number of waves that meet, from the first active lane.
fn wave_count(s: &Step) -> Value {
    s.read_lane(s.word(s.instruction.address.vector, 0), bits::first_from_bottom(s, s.active()))
}

fn global_barrier(s: &Step) {
    s.leave(Exit::GlobalBarrier { resource: resource(s), count: wave_count(s), next: s.next() });
}
