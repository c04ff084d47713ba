//! Chooses x86 instructions for a planned block.

mod direct;
mod guards;
mod helpers;
mod lanes;
mod scalar;
mod state;
mod chains;
mod planes;
mod compounds;
mod recipes;
mod vector;

use std::mem::offset_of;
use std::sync::atomic::AtomicU32;

use iced_x86::Code;
use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Exit, Input, Inst, Lanes, Op, Primitive, Shape, Type, Value};

use super::SLICE;
use super::runtime::{Context, Pinned};
use super::schedule::{self, Manner, Phases};
use super::speculate::Plan;
use super::x86::{Class, Condition, Flags, Home, Listing, Operand, Temp};
use crate::file::{Layout, Slot};
use crate::host::Avx2;
use crate::interpreter::Simd;
pub use compounds::claims;
use state::{Selector, class_of, slice_of};
use vector::{Slice, Vectors};

pub struct Selected {
    pub listing: Listing,
    /// For a branch, the condition on which it is taken.
    pub exit: Option<Condition>,
    pub helpers: Vec<Pinned>,
}

pub fn select(plan: &Plan, layout: Layout, sites: &AtomicU32, avx2: Avx2) -> Selected {
    let block = &plan.block;
    let slices = layout.lanes() as usize / SLICE;
    let mut selector = Selector {
        plan,
        block,
        layout,
        slices,
        simd: Simd { avx2: Some(avx2), wave_size: layout.wave_size },
        manners: block.values().map(|(value, inst)| manner(plan, value, inst)).collect(),
        x: Vectors::default(),
        scalars: vec![None; block.insts.len()],
        sliced: vec![None; block.insts.len() * slices],
        broadcasts: FxHashMap::default(),
        lane_masks: FxHashMap::default(),
        loaded: FxHashMap::default(),
        pointers: FxHashMap::default(),
        next_site: guards::claim_sites(plan, sites),
        planes: Default::default(),
        chains: FxHashMap::default(),
        helpers: Vec::new(),
    };
    let is_early = schedule::early_values(plan);
    let mut phases = [true, false].map(|early| {
        schedule::phases(plan, layout, &selector.manners, |value| is_early[value.index()] == early)
    });
    selector.plan_calls(&mut phases);
    let [early, late] = phases;
    selector.run(early);
    selector.check_guards();
    selector.run(late);
    let exit = selector.exit();
    Selected { listing: selector.x.listing, exit, helpers: selector.helpers }
}

fn manner(plan: &Plan, value: Value, inst: &Inst) -> Manner {
    let by_shape = if inst.shape == Shape::Lanes { Manner::Sliced } else { Manner::Scalar };
    let is_uniform = inst.shape == Shape::Uniform;
    match inst.op {
        Op::Apply(primitive, _) if is_uniform && scalar::handles(primitive) => by_shape,
        Op::Apply(primitive, _) if recipes::recipe(primitive).is_some() => by_shape,
        Op::Compound(compound, _) if compound.parts().is_none() => by_shape,
        Op::Input(input) if input != Input::Clock => by_shape,
        Op::Constant(_) | Op::LaneId | Op::LaneTable(_) | Op::Assume(_) => by_shape,
        Op::ReadScalar(_) | Op::WriteScalar(..) | Op::ReadVector { .. } => by_shape,
        Op::LaneBit(_) | Op::ReadLane { .. } | Op::Shuffle { .. } | Op::Part(..) => by_shape,
        Op::WriteVector { .. } | Op::WriteLane { .. } | Op::Ballot(_) => Manner::Sliced,
        Op::LoadScalar { .. } if plan.direct.contains_key(&value) => Manner::Scalar,
        Op::Load { .. } | Op::Store { .. } if plan.direct.contains_key(&value) => Manner::Sliced,
        _ => Manner::Helper,
    }
}

impl Selector<'_> {
    fn run(&mut self, phases: Phases) {
        for (phase, values) in phases.iter().enumerate() {
            if phase % 2 == 0 {
                values.iter().for_each(|&value| self.once(value));
                continue;
            }
            for slice in 0..self.slices {
                for &value in values {
                    self.sliced[value.index() * self.slices + slice] = self.in_slice(value, slice);
                    self.export(value, slice);
                }
            }
        }
    }

    fn scalar(&self, value: Value) -> Temp {
        self.scalars[value.index()].expect("a value is scheduled before its uses")
    }

    /// One slice of any value.
    fn slice(&mut self, value: Value, slice: usize) -> Slice {
        if self.block[value].shape == Shape::Uniform {
            return self.broadcast(value);
        }
        self.sliced[value.index() * self.slices + slice].expect("scheduled")
    }

    fn word(&mut self, value: Value, slice: usize) -> Temp {
        self.slice(value, slice)[0]
    }

    fn broadcast(&mut self, value: Value) -> Slice {
        if let Some(&made) = self.broadcasts.get(&value) {
            return made;
        }
        let (x, scalar) = (&mut self.x.listing, self.scalars[value.index()].expect("scheduled"));
        let words = match (&self.block[value].op, self.block[value].ty) {
            (Op::Apply(Primitive::Pack, halves), _) => [0, 1].map(|n| self.broadcast(halves[n])[0]),
            (_, Type::B64) => {
                [scalar::low(x, scalar), scalar::high(x, scalar)].map(|it| x.broadcast(it))
            }
            (_, Type::Bool) => {
                let mask = x.update(Code::Neg_rm32, Class::Word, scalar, &[]);
                [x.broadcast(mask); 2]
            }
            _ => [x.broadcast(scalar); 2],
        };
        self.broadcasts.insert(value, words);
        words
    }

    /// Emits an operation that is done once for the wave.
    fn once(&mut self, value: Value) {
        if self.manners[value.index()] == Manner::Helper {
            return self.call_helper(value);
        }
        let inst = &self.block[value];
        let class = class_of(inst.ty);
        let x = &mut self.x.listing;
        let temp = match inst.op {
            Op::Constant(bits) => x.define(class, Home::Immediate(bits)),
            Op::Input(input) => {
                let slot = self.layout.input(input).expect("only the clock has no slot");
                x.define(class, Home::File(slot))
            }
            Op::ReadScalar(register) => x.define(class, Home::File(Slot::scalar(register))),
            Op::WriteScalar(register, word) => {
                let word = self.scalar(word);
                return self.x.listing.put(word, Slot::scalar(register));
            }
            Op::Apply(primitive, ref arguments) if scalar::handles(primitive) => {
                self.apply_scalar(primitive, arguments)
            }
            Op::Apply(primitive, ref arguments) => {
                let words = self.apply_vector(primitive, arguments, 0);
                self.x.first_lane(words, inst.ty)
            }
            Op::ReadLane { value, lane } => self.read_lane(value, lane),
            Op::LoadScalar { bytes, .. } => return self.load_scalar(value, bytes),
            Op::Part(load, word) => self.loaded[&(load, 0)][usize::from(word)],
            ref op => unreachable!("{op:?} is not scalar"),
        };
        self.scalars[value.index()] = Some(temp);
    }

    fn apply_vector(&mut self, primitive: Primitive, arguments: &[Value], slice: usize) -> Slice {
        let arguments = [0, 1, 2].map(|n| self.slice(arguments[n.min(arguments.len() - 1)], slice));
        recipes::recipe(primitive).expect("others are helpers")(&mut self.x, arguments)
    }

    /// Emits one slice of an operation.
    fn in_slice(&mut self, value: Value, slice: usize) -> Option<Slice> {
        let first_lane = slice * SLICE;
        let word = match self.block[value].op {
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
            Op::LaneBit(mask) => self.lane_mask(mask, slice),
            Op::Shuffle { value: source, .. }
                if let Some(lanes) = self.plan.shuffles.get(&value) =>
            {
                self.fixed_shuffle(source, &lanes[first_lane..][..SLICE])
            }
            Op::Shuffle { value, lane } => {
                let lanes = self.word(lane, slice);
                self.shuffle(value, lanes)
            }
            Op::Part(load, word) => self.loaded[&(load, slice)][usize::from(word)],
            ref op => {
                self.effect_in_slice(value, op, slice);
                return None;
            }
        };
        Some([word; 2])
    }

    fn effect_in_slice(&mut self, effect: Value, op: &Op, slice: usize) {
        match *op {
            Op::WriteVector { register, whole, value } => {
                let (plane, mut word) = (self.layout.vector(register), self.word(value, slice));
                if !whole {
                    word = self.keep_inactive(word, slice, |this| this.get(plane, slice));
                }
                self.x.listing.put(word, slice_of(plane, slice));
            }
            Op::WriteLane { register, lane, value } => {
                self.write_lane(self.layout.vector(register), lane, value, slice);
            }
            Op::Ballot(condition) => self.ballot(effect, condition, slice),
            Op::Load { bytes, .. } => self.load(effect, bytes, slice),
            Op::Store { bytes, ref words, .. } => self.store(effect, bytes, words, slice),
            _ => unreachable!("{op:?} is not sliced"),
        }
    }

    fn get(&mut self, plane: Slot, slice: usize) -> Temp {
        self.x.listing.define(Class::Vector, Home::File(slice_of(plane, slice)))
    }

    /// `new` in the active lanes, and what `old` gives in the others.
    fn keep_inactive(
        &mut self,
        new: Temp,
        slice: usize,
        old: impl FnOnce(&mut Self) -> Temp,
    ) -> Temp {
        if self.block.lanes == Lanes::All {
            return new;
        }
        let (active, old) = (self.lane_mask(self.plan.active, slice), old(self));
        self.x.blend(active, new, old)
    }

    fn set_field(&mut self, offset: usize, class: Class, temp: Temp) {
        let code = if class == Class::Quad { Code::Mov_rm64_r64 } else { Code::Mov_rm32_r32 };
        let operands = [Operand::Field(offset), Operand::Read(temp, class.view())];
        self.x.listing.emit(code, &operands, Flags::Ignored);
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
