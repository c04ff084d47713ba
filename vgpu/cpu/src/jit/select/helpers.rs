//! Calls to the interpreter's steps and to the matrix kernels, which work on the register file.

use std::mem::offset_of;

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Compound, Op, Primitive, Shape, Type, Value};

use super::chains::{self, Batch};
use super::planes::{self, Needs, Overlap, Planes, Word, source};
use super::state::{Selector, Words, class_of};
use crate::file::Slot;
use crate::interpreter::{Clobber, Kind, operands};
use crate::jit::runtime::Context;
use crate::jit::schedule::{Manner, Phases};
use crate::jit::target::Slice;
use crate::jit::x86::{Class, Home};
use crate::machine::Destination;

impl Selector<'_> {
    /// Finds planes for all that the calls read and make, given the phases before the guards and
    /// those after. Takes out of them what another call will see to.
    pub(super) fn plan_calls(&mut self, schedule: &mut [Phases; 2]) {
        if !self.manners.contains(&Manner::Helper) {
            return;
        }
        let block = self.block;
        let phases = schedule.iter().flatten();
        self.batches = chains::plan(block, phases, self.extensions, &mut self.x.listing);
        // For the end of each chain, the call that makes it and how many chains come before it there.
        let ends = FxHashMap::from_iter(self.batches.iter().flat_map(|(&call, batch)| {
            batch.chains.iter().enumerate().map(move |(n, chain)| (chain.end, (call, n)))
        }));
        let words_of = |value: Value| match block[value].op {
            Op::Compound(product @ Compound::Product(_), _) => product.parts().map(usize::from),
            _ => None,
        };
        for values in schedule.iter_mut().flatten() {
            values.retain(|&value| match block[value].op {
                Op::Part(whole, _) => words_of(whole).is_none() || ends.contains_key(&whole),
                _ => words_of(value).is_none() || self.batches.contains_key(&value),
            });
        }

        let mut needs = FxHashMap::default();
        for &value in schedule.iter().flatten().flatten() {
            if self.manners[value.index()] == Manner::Helper {
                needs.insert(value, self.needs(value));
            } else if let Op::Part(whole, part) = block[value].op
                && block[value].shape == Shape::Lanes
                && let (call, before) = ends.get(&whole).copied().unwrap_or((whole, 0))
                && let Some(Needs { results, .. }) = needs.get_mut(&call)
            {
                let first = before * words_of(whole).unwrap_or(0);
                results[first + usize::from(part)] = Some((value, 0));
            }
        }
        self.planes = planes::assign(block, self.layout, schedule, &needs, &mut self.x.listing);
    }

    /// The words that a step reads, each with the shape that it wants.
    fn arguments(&self, call: Value) -> Vec<(Word, Shape)> {
        let block = self.block;
        let words = |(operand, shape): (Value, Shape)| {
            (0..block[operand].ty.words()).map(move |word| (source(block, operand, word), shape))
        };
        operands(&block[call]).into_iter().flat_map(words).collect()
    }

    /// Parts are left for the caller to name.
    fn needs(&self, call: Value) -> Needs {
        if let Some(batch) = self.batches.get(&call) {
            return batch.needs(self.block);
        }
        let (inst, kind) = (&self.block[call], Kind::of(self.block, call, self.layout));
        let per_lane = |(word, shape)| (shape == Shape::Lanes).then_some(word);
        let parts = std::iter::repeat_n(None, kind.extra_outputs());
        let results = parts.chain((0..inst.ty.words()).map(|word| Some((call, word))));
        Needs {
            reads: self.arguments(call).into_iter().filter_map(per_lane).collect(),
            results: results.filter(|_| inst.shape == Shape::Lanes).collect(),
            overlap: if kind.crosses_lanes() { Overlap::None } else { Overlap::Any },
            lanes_of_factors: 0,
        }
    }

    /// One slice of a value, as a call reads it.
    fn in_words(&mut self, value: Value, slice: usize) -> Slice {
        let words = self.slice(value, slice);
        match self.block[value].ty {
            Type::Bool => [self.x.target.words_of_truth(&mut self.x, words[0]); 2],
            _ => words,
        }
    }

    /// Copies a slice of a value that has just been made to where calls will read it.
    pub(super) fn export(&mut self, value: Value, slice: usize) {
        for word in 0..2 {
            if let Some(&(plane, lanes)) = self.planes.exports.get(&(value, word))
                && slice * self.x.lanes() < lanes
            {
                let temp = self.in_words(value, slice)[word];
                self.x.listing.put(temp, self.slice_of(plane, slice));
            }
        }
    }

    pub(super) fn call_helper(&mut self, call: Value) {
        let planes = self.planes.calls.remove(&call).expect("every call is planned");
        for &((value, word), plane) in &planes.fills {
            let filled = self.in_words(value, 0)[word];
            (0..self.slices)
                .for_each(|slice| self.x.listing.put(filled, self.slice_of(plane, slice)));
        }
        for &plane in &planes.results {
            (0..self.slices)
                .for_each(|slice| self.x.listing.overwrite(self.slice_of(plane, slice)));
        }
        match self.batches.remove(&call) {
            Some(batch) => self.multiply(&batch, &planes),
            None => self.call_step(call, &planes),
        }
    }

    fn multiply(&mut self, batch: &Batch, planes: &Planes) {
        let job = Box::pin(batch.job(planes, self.layout, self.extensions));
        self.x.listing.call_kernel(job.kernel(), std::ptr::from_ref(&*job).expose_provenance());
        self.helpers.push(job);
        let results = planes.results.chunks(planes.results.len() / batch.chains.len());
        for (chain, planes) in batch.chains.iter().zip(results) {
            (0..self.slices).for_each(|slice| self.take_results(chain.end, planes, slice));
        }
    }

    fn call_step(&mut self, call: Value, planes: &Planes) {
        let (inst, kind) = (&self.block[call], Kind::of(self.block, call, self.layout));
        let (arguments, mut reads) = (self.arguments(call), planes.reads.iter());
        let from = Vec::from_iter(arguments.into_iter().map(|((value, word), shape)| {
            if shape == Shape::Lanes {
                return *reads.next().expect("a plane for each per-lane word");
            }
            let slot = self.x.listing.reserve(2);
            self.x.listing.put(self.scalar(value), slot);
            slot.plus(word as u32)
        }));
        let words = 0..kind.extra_outputs() + inst.ty.words();
        let slots = match inst.shape {
            Shape::Lanes => planes.results.clone(),
            Shape::Uniform => words.map(|_| self.x.listing.reserve(1)).collect(),
        };
        let to = Vec::from_iter(slots.iter().map(|&slot| Destination { slot, masked: false }));

        let all =
            self.x.listing.define(Class::Quad, Home::Immediate(self.layout.wave_size.all_lanes()));
        let active = if let Op::Routine { .. } = inst.op {
            self.activated.expect("a trace activates each routine")
        } else {
            all
        };
        self.set_field(offset_of!(Context, active), Class::Quad, active);
        let indexed = matches!(kind.clobber(), Clobber::AnyRegister);
        let helper = self.pin_helper(kind.step(&from, &to, self.simd), Some(call));
        self.x.listing.call(helper, indexed);
        self.may_have_stored |= !inst.op.is_pure();

        let mut define = |&slot: &Slot| self.x.listing.define(class_of(inst.ty), Home::File(slot));
        match (inst.shape, inst.ty) {
            (Shape::Lanes, _) => {
                (0..self.slices).for_each(|slice| self.take_results(call, &slots, slice));
            }
            (_, Type::None) => {
                drop(self.loaded.insert((call, 0), slots.iter().map(define).collect()))
            }
            _ => self.scalars[call.index()] = Some(define(&slots[0])),
        }
    }

    /// Names a slice of each plane that a call has just written.
    fn take_results(&mut self, call: Value, planes: &[Slot], slice: usize) {
        let mut words: Words = planes.iter().map(|&plane| self.get(plane, slice)).collect();
        match self.block[call].ty {
            Type::None => return drop(self.loaded.insert((call, slice), words)),
            Type::Bool => {
                let zero = self.x.splat(0);
                words[0] = self.x.apply_narrow(Primitive::Ne, &[words[0], zero]);
            }
            Type::B32 | Type::B64 => {}
        }
        self.sliced[call.index() * self.slices + slice] = Some([words[0], words[words.len() - 1]]);
        self.export(call, slice);
    }
}
