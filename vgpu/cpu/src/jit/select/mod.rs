//! Chooses x86 instructions for a planned block.

mod scattered;
mod direct;
mod windows;
mod helpers;
mod lanes;
mod scalar;
mod state;
mod families;
mod chains;
mod planes;

use std::mem::offset_of;

use iced_x86::Code;
use wavehost_compiler::Table;
use wavehost_compiler::specialize::Plan;
use wavehost_isa::ir::{Exit, Input, Inst, Op, Primitive, Shape, Value};

use super::order::{self, Sliced};
use super::runtime::{Context, Pinned};
use super::schedule::{self, Manner, Phases};
use super::target::{Slice, Vectors};
use super::x86::{Class, Condition, Home, Listing, Operand};
use crate::file::{Layout, Slot};
use crate::host::Extensions;
use crate::memory::Sites;
use state::{Selector, class_of};

/// Vector registers that are left for constants, and for the insides of recipes.
const SPARE_REGISTERS: usize = 4;

pub struct Selected {
    pub listing: Listing,
    /// For a branch, the condition on which it is taken.
    pub exit: Option<Condition>,
    pub helpers: Vec<Pinned>,
}

pub fn select(
    plan: &Plan,
    layout: Layout,
    sites: &Sites,
    x: Vectors,
    extensions: Extensions,
) -> Selected {
    let manners = plan.block.values().map(|(value, inst)| manner(plan, &x, value, inst)).collect();
    let mut selector = Selector::new(plan, layout, sites, x, extensions, manners);
    let mut phases = [true, false].map(|early| {
        let (slice, manners) = (selector.x.lanes(), &selector.manners);
        schedule::phases(plan, layout, slice, manners, |value| plan.early[value.index()] == early)
    });
    selector.plan_calls(&mut phases);
    let [early, late] = phases;
    selector.run(early);
    (0..plan.regions.len()).for_each(|region| _ = selector.region(region));
    selector.may_decline = false;
    selector.run(late);
    let exit = selector.exit();
    Selected { listing: selector.x.listing, exit, helpers: selector.helpers }
}

fn manner(plan: &Plan, x: &Vectors, value: Value, inst: &Inst) -> Manner {
    let by_shape = if inst.shape == Shape::Lanes { Manner::Sliced } else { Manner::Scalar };
    let is_uniform = inst.shape == Shape::Uniform;
    match inst.op {
        Op::Apply(primitive, _) if is_uniform && scalar::handles(primitive) => by_shape,
        Op::Apply(primitive, _) if x.recipe(primitive).is_some() => by_shape,
        Op::Compound(compound, _) if compound.parts().is_none() => by_shape,
        Op::Input(input) if input != Input::Clock => by_shape,
        Op::Constant(_) | Op::LaneId | Op::LaneTable(_) | Op::Assume(_) | Op::Activate(_) => {
            by_shape
        }
        Op::ReadScalar(_) | Op::WriteScalar(..) | Op::ReadVector { .. } | Op::LoadScalar { .. } => {
            by_shape
        }
        Op::LaneBit(_) | Op::ReadLane { .. } | Op::Shuffle { .. } | Op::Part(..) => by_shape,
        Op::WriteVector { .. } | Op::WriteLane { .. } | Op::Ballot(_) => Manner::Sliced,
        _ if plan.direct.contains_key(&value) || scattered::handles(plan, value) => Manner::Sliced,
        _ => Manner::Helper,
    }
}

impl Selector<'_> {
    fn run(&mut self, phases: Phases) {
        for (phase, values) in phases.into_iter().enumerate() {
            if phase % 2 == 0 {
                values.iter().for_each(|&value| self.once(value));
                self.copy_scalars();
                continue;
            }
            let room = self.x.listing.width.registers() - SPARE_REGISTERS;
            let Sliced { parts, abreast } = order::sliced(self.block, values, self.slices, room);
            for first in (0..self.slices).step_by(abreast) {
                for part in &parts {
                    self.broadcasts.clear();
                    self.reloads.clear();
                    for (&value, slice) in
                        part.iter().flat_map(|it| std::iter::repeat(it).zip(first..first + abreast))
                    {
                        self.sliced[value.index() * self.slices + slice] =
                            self.in_slice(value, slice);
                        self.export(value, slice);
                    }
                }
            }
            self.flat_loads.clear();
        }
    }

    /// Emits an operation that is done once for the wave.
    fn once(&mut self, value: Value) {
        if self.manners[value.index()] == Manner::Helper {
            self.copy_scalars();
            return self.call_helper(value);
        }
        let inst = &self.block[value];
        let class = class_of(inst.ty);
        let is_in_memory =
            matches!(inst.op, Op::WriteScalar(_, word) if self.in_memory(word).is_some());
        let x = &mut self.x.listing;
        let temp = match inst.op {
            Op::Constant(bits) => x.define(class, Home::Immediate(bits)),
            Op::Input(input) => {
                let slot = self.layout.input(input).expect("only the clock has no slot");
                x.define(class, Home::File(slot))
            }
            Op::ReadScalar(register) => x.define(class, Home::File(Slot::scalar(register))),
            Op::WriteScalar(register, word) if is_in_memory => {
                return self.copies.push((register, word));
            }
            Op::WriteScalar(register, word) => {
                let word = self.scalar(word);
                return self.x.listing.put(word, Slot::scalar(register));
            }
            Op::Assume(condition) => {
                let holds = self.test(condition);
                return self.x.listing.decline_if(!holds);
            }
            Op::Activate(mask) => return self.activated = Some(self.scalar(mask)),
            Op::Apply(primitive, ref arguments) if scalar::handles(primitive) => {
                self.apply_scalar(primitive, arguments)
            }
            Op::Apply(primitive, ref arguments) => {
                let words = self.apply_vector(primitive, arguments, 0);
                self.x.first_lane(words, inst.ty)
            }
            _ if let Some(slot) = schedule::lane_in_file(self.plan, self.layout, value) => {
                x.produce(Code::Mov_r32_rm32, class, &[Operand::Slot(slot)])
            }
            Op::ReadLane { value, lane } => self.read_lane(value, lane),
            Op::LoadScalar { .. } => return self.load_scalar(value),
            Op::Part(load, word) => self.scalar_part(load, word.into()),
            ref op => unreachable!("{op:?} is not scalar"),
        };
        self.scalars[value.index()] = Some(temp);
    }

    fn apply_vector(&mut self, primitive: Primitive, arguments: &[Value], slice: usize) -> Slice {
        let arguments = [0, 1, 2].map(|n| self.slice(arguments[n.min(arguments.len() - 1)], slice));
        self.x.apply(primitive, arguments)
    }

    /// Emits one slice of an operation.
    fn in_slice(&mut self, value: Value, slice: usize) -> Option<Slice> {
        let first_lane = slice * self.x.lanes();
        let word = match self.block[value].op {
            Op::Apply(Primitive::Select, _)
                if let Some(table) = Table::behind(self.block, value, self.x.lanes()) =>
            {
                let [index, otherwise] =
                    [table.index, table.otherwise].map(|it| self.word(it, slice));
                self.x.entry(&table.entries, index, otherwise)
            }
            Op::Apply(primitive, ref arguments) => {
                return Some(self.apply_vector(primitive, arguments, slice));
            }
            Op::Compound(compound, ref operands) => {
                let operands = Vec::from_iter(operands.iter().map(|&it| self.word(it, slice)));
                self.x.compound(compound, &operands)
            }
            Op::LaneId => self.x.table(|lane| (first_lane + lane) as u32),
            Op::LaneTable(ref table) => self.x.table(|lane| table[first_lane + lane]),
            Op::Input(input) => self.get(self.layout.input(input)?, slice),
            Op::ReadVector { register, .. } => self.get(self.layout.vector(register), slice),
            Op::LaneBit(mask) => self.lane_bits(mask, slice),
            Op::Shuffle { value, lane } => self.shuffle(value, lane, slice),
            Op::Part(load, word) => self.loaded[&(load, slice)][usize::from(word)],
            Op::Atomic { .. } => self.update_scattered(value, slice),
            ref op => {
                self.effect_in_slice(value, op, slice);
                return None;
            }
        };
        Some([word; 2])
    }

    fn effect_in_slice(&mut self, effect: Value, op: &Op, slice: usize) {
        let is_direct = self.plan.direct.contains_key(&effect);
        match *op {
            Op::WriteVector { register, value, .. } => {
                let word = self.word(value, slice);
                self.x.listing.put(word, self.slice_of(self.layout.vector(register), slice));
            }
            Op::WriteLane { register, lane, value } => {
                self.write_lane(self.layout.vector(register), lane, value, slice);
            }
            Op::Ballot(condition) => self.ballot(effect, condition, slice),
            Op::Load { access, bytes } => {
                let load = if is_direct { Self::load_direct } else { Self::load_scattered };
                let words = load(self, effect, access, bytes.into(), slice);
                self.loaded.insert((effect, slice), words);
            }
            Op::Store { access, bytes, ref words } => {
                let words = Vec::from_iter(words.iter().map(|&word| self.word(word, slice)));
                let store = if is_direct { Self::store_direct } else { Self::store_scattered };
                store(self, effect, access, bytes.into(), &words, slice);
                self.may_have_stored |= access.space.may_be_shared();
            }
            _ => unreachable!("{op:?} is not sliced"),
        }
    }

    fn exit(&mut self) -> Option<Condition> {
        match self.block.exit {
            Exit::Branch { condition, .. } => return Some(self.test(condition)),
            Exit::JumpTo { pc, mode } => {
                self.set_field(offset_of!(Context, target_pc), Class::Quad, self.scalar(pc));
                self.set_field(offset_of!(Context, target_mode), Class::Word, self.scalar(mode));
            }
            _ => {}
        }
        None
    }
}
