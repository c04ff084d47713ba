//! Orders a block into phases that run once for the wave or once for each slice.
//!
//! Each operation goes in the earliest phase that its operands allow, and keeps its order within
//! the phase. A sliced phase ends where one lane needs what another has done: at an operation
//! across lanes, or between a store and another access to the same kind of memory.

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Compound, Op, Shape, Space, Value};

use super::speculate::{Guard, Plan};
use crate::file::{Layout, Slot};

/// How an operation is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Scalar,
    Sliced,
    /// By the interpreter's step, for the whole wave.
    Helper,
}

/// Even phases run once, and odd ones for each slice.
pub type Phases = Vec<Vec<Value>>;

/// Which values must be computed before the guards can be checked.
pub fn early_values(plan: &Plan) -> Vec<bool> {
    let mut early = vec![false; plan.block.insts.len()];
    let guarded = plan.guards.iter().flat_map(|guard| match *guard {
        Guard::Holds(value) | Guard::Steps { value, .. } => [value; 2],
        Guard::Matches { value, constant } => [value, constant],
    });
    let anchors = plan.regions.iter().flat_map(|region| region.anchors.iter().copied());
    guarded.chain(anchors).chain([plan.active]).for_each(|value| early[value.index()] = true);
    for (value, inst) in plan.block.values().rev() {
        if early[value.index()] {
            inst.op.for_each_operand(|operand| early[operand.index()] = true);
        }
    }
    early
}

/// The last phases in which one kind of memory was used.
#[derive(Clone, Copy, Default)]
struct Traffic {
    any: Option<usize>,
    store: Option<usize>,
}

/// Schedules the values that `wanted` picks. The others count as computed already.
pub fn phases(
    plan: &Plan,
    layout: Layout,
    manners: &[Manner],
    wanted: impl Fn(Value) -> bool,
) -> Phases {
    let block = &plan.block;
    let mut phases = Phases::new();
    let mut phase_of: Vec<Option<usize>> = vec![None; block.insts.len()];
    let mut touched = FxHashMap::<Slot, usize>::default();
    let (mut last_indexed, mut last_ordered) = (0, 0);
    let (mut lds, mut global) = (Traffic::default(), Traffic::default());

    for (value, inst) in block.values().filter(|&(value, _)| wanted(value)) {
        if let Op::Assume(_) = inst.op {
            continue;
        }
        let mut earliest = 0;
        inst.op.for_each_operand(|operand| {
            let needs_every_slice = block[operand].shape == Shape::Uniform
                || matches!(inst.op, Op::Shuffle { value, .. } if value == operand);
            let wait = usize::from(manners[operand.index()] == Manner::Sliced && needs_every_slice);
            earliest =
                phase_of[operand.index()].map_or(earliest, |phase| earliest.max(phase + wait));
        });

        let register = match inst.op {
            Op::ReadScalar(register) | Op::WriteScalar(register, _) => Some(Slot::scalar(register)),
            Op::ReadVector { register, .. }
            | Op::WriteVector { register, .. }
            | Op::WriteLane { register, .. } => Some(layout.vector(register)),
            _ => None,
        };
        if let Some(register) = register {
            earliest = earliest.max(last_indexed).max(touched.get(&register).copied().unwrap_or(0));
        }
        let indexed = matches!(
            inst.op,
            Op::ReadScalarAt { .. }
                | Op::WriteScalarAt { .. }
                | Op::ReadVectorAt { .. }
                | Op::WriteVectorAt { .. }
        );
        if indexed {
            earliest = earliest.max(phases.len().saturating_sub(1));
        }

        // Memory operations and the clock keep their order. A direct scalar load follows no store.
        // So do matrix products, which would otherwise want all their factors in the cache at once.
        let ordered = matches!(inst.op, Op::Compound(Compound::Product(_), _))
            || register.is_none() && !inst.op.is_pure() && manners[value.index()] != Manner::Scalar;
        let stores = matches!(inst.op, Op::Store { .. });
        let traffic = match inst.op {
            Op::Load { access, .. } | Op::Store { access, .. } => match access.space {
                Space::Lds => Some(&mut lds),
                Space::Scratch(_) => None,
                _ => Some(&mut global),
            },
            _ => None,
        };
        if ordered {
            earliest = earliest.max(last_ordered);
        }
        let sliced = manners[value.index()] == Manner::Sliced;
        if sliced && let Some(traffic) = &traffic {
            let conflict = if stores { traffic.any } else { traffic.store };
            earliest = conflict.map_or(earliest, |phase| earliest.max(phase + 1));
        }

        let phase = earliest + usize::from((earliest % 2 == 1) != sliced);
        phase_of[value.index()] = Some(phase);
        phases.resize_with(phases.len().max(phase + 1), Vec::new);
        phases[phase].push(value);

        touched.extend(register.map(|register| (register, phase)));
        last_indexed = if indexed { phase } else { last_indexed };
        last_ordered = if ordered { phase } else { last_ordered };
        if let Some(traffic) = traffic {
            *traffic =
                Traffic { any: Some(phase), store: stores.then_some(phase).or(traffic.store) };
        }
    }
    phases
}
