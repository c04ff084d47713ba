//! Orders a block into phases that run once for the wave or once for each slice.
//!
//! Each operation goes in the earliest phase that its operands allow, and keeps its order within
//! the phase. A sliced phase ends where one lane needs what another has done: at an operation
//! across lanes, or between a store and another access to the same kind of memory.

use rustc_hash::FxHashMap;
use wavehost_compiler::specialize::Plan;
use wavehost_isa::ir::{Block, Op, Shape, Space, Value};

use super::order;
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

/// Whether a shuffle is known to take each lane's word from its own slice.
fn stays_in_slices(block: &Block, sources: Value, slice: usize) -> bool {
    let Op::LaneTable(ref table) = block[sources].op else { return false };
    table.iter().enumerate().all(|(to, &from)| to / slice == from as usize % table.len() / slice)
}

/// Where the word that `value` takes from one lane is in the register file, if it is sure to be.
pub fn lane_in_file(plan: &Plan, layout: Layout, value: Value) -> Option<Slot> {
    let Op::ReadLane { value: source, lane } = plan.block[value].op else { return None };
    let Op::Constant(lane) = plan.block[lane].op else { return None };
    let plane = match plan.block[source].op {
        Op::ReadVector { register, .. } if plan.early[value.index()] => layout.vector(register),
        Op::Input(input) => layout.input(input)?,
        _ => return None,
    };
    Some(plane.plus(lane as u32 % layout.lanes()))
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
    slice: usize,
    manners: &[Manner],
    wanted: impl Fn(Value) -> bool,
) -> Phases {
    let block = &plan.block;
    let mut phases = Phases::new();
    let mut phase_of: Vec<Option<usize>> = vec![None; block.insts.len()];
    let mut touched = FxHashMap::<Slot, usize>::default();
    let (mut last_indexed, mut last_ordered) = (0, 0);
    let mut lds_and_global = [Traffic::default(); 2];

    for (value, inst) in block.values().filter(|&(value, _)| wanted(value)) {
        let mut earliest = 0;
        inst.op.for_each_operand(|operand| {
            if lane_in_file(plan, layout, value).is_some() {
                return;
            }
            let needs_every_slice = block[operand].shape == Shape::Uniform
                || matches!(inst.op, Op::Shuffle { value, lane } if value == operand && !stays_in_slices(block, lane, slice));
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
        let ordered = match inst.op {
            Op::LoadScalar { .. } => !plan.direct.contains_key(&value),
            Op::Assume(_) => false,
            _ => register.is_none() && !inst.op.is_pure(),
        };
        let stores = matches!(inst.op, Op::Store { .. } | Op::Atomic { .. });
        let traffic = &mut lds_and_global[match inst.op.access().map(|access| access.space) {
            Some(Space::Lds) => 0..1,
            Some(Space::Global | Space::GlobalFrom(_)) => 1..2,
            Some(Space::Flat(_)) => 0..2,
            Some(Space::Scratch(_)) | None => 0..0,
        }];
        if ordered {
            earliest = earliest.max(last_ordered);
        }
        let sliced = manners[value.index()] == Manner::Sliced;
        for traffic in traffic.iter().filter(|_| sliced) {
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
        for traffic in traffic {
            *traffic =
                Traffic { any: Some(phase), store: stores.then_some(phase).or(traffic.store) };
        }
    }
    phases.iter_mut().step_by(2).for_each(|phase| *phase = order::once(plan, phase));
    phases
}
