//! Calls to the interpreter's steps, which take their operands from the register file.

use std::mem::offset_of;

use iced_x86::Code;
use wavehost_isa::ir::{Op, Primitive, RegisterSet, Shape, Type, Value};

use super::vector::Slice;
use super::{Selector, class_of, slice_of};
use crate::file::Slot;
use crate::interpreter::{Clobber, Kind, operands};
use crate::jit::runtime::{Context, Helper};
use crate::jit::schedule::Manner;
use crate::jit::x86::{Class, Home};
use crate::machine::Destination;

impl Selector<'_> {
    /// The value, and the word of it, that a word of `value` really is.
    fn source(&self, value: Value, word: usize) -> (Value, usize) {
        match self.block[value].op {
            Op::Apply(Primitive::Pack, ref halves) => self.source(halves[word], 0),
            Op::Part(whole, part) if self.manners[whole.index()] == Manner::Helper => {
                (whole, part.into())
            }
            _ => (value, word),
        }
    }

    /// Finds a plane for each per-lane word that a helper reads, so that it can be stored there as
    /// soon as it is made. A register that the block never changes serves as it is.
    pub(super) fn plan_exports(&mut self) {
        let mut changed = RegisterSet::NONE;
        self.block.insts.iter().for_each(|inst| inst.op.note_writes(&mut changed));
        let helpers =
            self.block.values().filter(|(value, _)| self.manners[value.index()] == Manner::Helper);
        let reads: Vec<_> = helpers.flat_map(|(_, inst)| operands(inst)).collect();
        for (operand, _) in reads {
            for word in 0..self.block[operand].ty.words() {
                let key @ (source, _) = self.source(operand, word);
                let (inst, manner) = (&self.block[source], self.manners[source.index()]);
                if inst.shape == Shape::Uniform
                    || manner == Manner::Helper
                    || self.planes.contains_key(&key)
                {
                    continue;
                }
                let plane = match inst.op {
                    Op::ReadVector { register, .. } if !changed.contains(register) => {
                        self.layout.vector(register)
                    }
                    _ => {
                        let plane = self.x.listing.reserve(self.layout.lanes());
                        *self.exports.entry(key).or_insert(plane)
                    }
                };
                self.planes.insert(key, plane);
            }
        }
    }

    pub(super) fn export(&mut self, value: Value, slice: usize) {
        for word in 0..2 {
            if let Some(&plane) = self.exports.get(&(value, word)) {
                let temp = self.slice(value, slice)[word];
                self.x.listing.put(temp, slice_of(plane, slice));
            }
        }
    }

    /// A slice of a helper's result.
    pub(super) fn import(&mut self, value: Value, slice: usize) -> Slice {
        let ty = self.block[value].ty;
        let words = [0, ty.words() - 1].map(|word| self.get(self.planes[&(value, word)], slice));
        if ty != Type::Bool {
            return words;
        }
        // The interpreter's truth is 1, and ours is all ones.
        let zero = self.x.splat(0);
        [self.x.op(Code::VEX_Vpsubd_ymm_ymm_ymmm256, zero, words[0]); 2]
    }

    /// A slot that holds one word of an operand in the shape wanted.
    fn argument(&mut self, operand: Value, word: usize, shape: Shape) -> Slot {
        let key @ (source, word) = self.source(operand, word);
        if self.block[source].shape == shape
            && let Some(&slot) = self.planes.get(&key)
        {
            return slot;
        }
        if shape == Shape::Uniform {
            let slot = self.x.listing.reserve(2);
            self.x.listing.put(self.scalar(source), slot);
            return slot.plus(word as u32);
        }
        let filled = match self.scalars[source.index()] {
            Some(_) => self.broadcast(source)[word],
            None => {
                let part = self.x.listing.define(Class::Word, Home::File(self.planes[&key]));
                self.x.listing.broadcast(part)
            }
        };
        let plane = self.x.listing.reserve(self.layout.lanes());
        (0..self.slices).for_each(|slice| self.x.listing.put(filled, slice_of(plane, slice)));
        plane
    }

    pub(super) fn call_helper(&mut self, value: Value) {
        let inst = &self.block[value];
        let kind = Kind::of(self.block, value, self.layout);
        let mut from = Vec::new();
        for (operand, shape) in operands(inst) {
            let words = 0..self.block[operand].ty.words();
            from.extend(words.map(|word| self.argument(operand, word, shape)));
        }
        let size = if inst.shape == Shape::Lanes { self.layout.lanes() } else { 1 };
        let mut to = Vec::new();
        for word in 0..kind.extra_outputs() + inst.ty.words() {
            let slot = self.x.listing.reserve(size);
            self.planes.insert((value, word), slot);
            to.push(Destination { slot, masked: false });
        }

        self.set_field(offset_of!(Context, active), Class::Quad, self.scalar(self.plan.active));
        let indexed = matches!(kind.clobber(), Clobber::AnyRegister);
        let instruction = self.block.instructions.get(inst.origin as usize).copied();
        let helper = Box::pin(Helper { step: kind.step(&from, &to, self.simd), instruction });
        self.x.listing.call(std::ptr::from_ref::<Helper>(&helper).expose_provenance(), indexed);
        self.helpers.push(helper);

        if inst.shape == Shape::Uniform && inst.ty != Type::None {
            let result = self.x.listing.define(class_of(inst.ty), Home::File(to[0].slot));
            self.scalars[value.index()] = Some(result);
        }
    }
}
