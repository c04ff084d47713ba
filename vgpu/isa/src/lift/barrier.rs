//! The barriers of a workgroup: its own, and on gfx1250 the named ones.

use super::{Meaning, Mode, Step};
use crate::decode::{Op, Operand};
use crate::ir::{Class, Exit, Input, Location, Value};
use crate::routine::{BarrierAction, Routine};

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        s_barrier => |s| s.leave(Exit::Barrier(s.next())),
        s_barrier_wait => wait,
        s_barrier_signal => |s| _ = signal(s),
        s_barrier_signal_isfirst => |s| s.write_scc(signal(s)),
        s_barrier_init => |s| _ = act(s, BarrierAction::Initialize, operand(s)),
        s_barrier_join => |s| _ = act(s, BarrierAction::Join, operand(s)),
        s_barrier_leave => |s| s.write_scc(s.ne(act(s, BarrierAction::Leave, s.constant(0)), 0)),
        s_get_barrier_state => |s| s.write_result_bits(act(s, BarrierAction::Describe, operand(s))),
        _ => return None,
    })
}

/// How those are counted that are not like other scalar instructions.
pub fn class(op: Op) -> Option<Class> {
    match op {
        Op::s_barrier | Op::s_barrier_wait | Op::s_barrier_signal_isfirst => Some(Class::Branch),
        Op::s_barrier_signal => Some(Class::NoOp),
        _ => None,
    }
}

/// A constant is a barrier's number alone, and `M0` has a count of members too.
fn operand(s: &Step) -> Value {
    match s.instruction.sources[0].operand {
        Operand::Integer(number) => s.constant(u32::from(number.max(0) as u8)),
        other => s.word(other, 0),
    }
}

fn act(s: &Step, action: BarrierAction, operand: Value) -> Value {
    let inputs = [s.input(Input::WaveInGroup), operand];
    s.read_lane(s.routine(Routine::Barrier(action), &inputs, 1)[0], 0)
}

/// Gives whether the wave is the first. At the workgroup's own barrier, it is safe to count a wave
/// as arrived only once it waits.
fn signal(s: &Step) -> Value {
    match s.instruction.sources[0].operand {
        Operand::Integer(..=0) => {}
        _ if s.is_gfx1250() => return s.ne(act(s, BarrierAction::Signal, operand(s)), 0),
        _ => {}
    }
    s.eq(s.input(Input::WaveInGroup), 0)
}

fn wait(s: &Step) {
    const WORKGROUP: i16 = -1;
    const TRAP_HANDLER: i16 = -2;
    match s.instruction.immediate as i16 {
        _ if !s.is_gfx1250() => s.leave(Exit::Barrier(s.next())),
        WORKGROUP | TRAP_HANDLER => s.leave(Exit::Barrier(s.next())),
        // The others below one are a cluster's, and no workgroup here is in a cluster.
        ..=0 => {}
        _ => s.leave(Exit::Branch {
            condition: s.ne(act(s, BarrierAction::Pass, s.constant(0)), 0),
            taken: s.next(),
            otherwise: Location { pc: s.pc, mode: s.mode.0 | Mode::HELD },
        }),
    }
}
