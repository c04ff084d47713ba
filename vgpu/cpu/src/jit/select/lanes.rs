//! Operations across lanes.

use wavehost_isa::ir::{Op, Primitive, Type, Value};

use super::scalar;
use super::state::{Selector, class_of};
use crate::file::Slot;
use crate::jit::x86::Temp;

impl Selector<'_> {
    /// The truth that has a slice's bits of a uniform mask.
    pub(super) fn lane_bits(&mut self, mask: Value, slice: usize) -> Temp {
        let (first, whole) = (slice * self.x.lanes(), self.scalar(mask));
        let word = match (&self.block[mask].op, self.block[mask].ty) {
            (Op::Apply(Primitive::Pack, halves), _) => self.scalar(halves[first / 32]),
            (_, Type::B64) => [scalar::low, scalar::high][first / 32](&mut self.x.listing, whole),
            _ => whole,
        };
        self.x.truth_of_bits(word, first % 32)
    }

    /// Adds a slice's bits to those gathered so far.
    pub(super) fn ballot(&mut self, ballot: Value, condition: Value, slice: usize) {
        let (class, truth) = (class_of(self.block[ballot].ty), self.word(condition, slice));
        let (mut mask, first) = (self.x.bits(truth, class), slice * self.x.lanes());
        if let Some(earlier) = self.scalars[ballot.index()] {
            let placed = scalar::shift_left(&mut self.x.listing, class, mask, first as i32);
            mask = scalar::arithmetic(&mut self.x.listing, Primitive::Or, class, placed, earlier);
        }
        self.scalars[ballot.index()] = Some(mask);
    }

    /// The words of `value` that `lanes` pick. If those are constant, only their slices are read.
    pub(super) fn shuffle(&mut self, value: Value, lanes: Value, slice: usize) -> Temp {
        let (width, wave) = (self.x.lanes(), self.layout.lanes() as usize);
        let Op::LaneTable(ref table) = self.block[lanes].op else {
            let sources = Vec::from_iter((0..self.slices).map(|slice| self.word(value, slice)));
            let lanes = self.word(lanes, slice);
            return self.x.target.shuffle(&mut self.x, &sources, lanes);
        };
        let source = |to: usize| table[slice * width + to] as usize % wave;
        let mut slices = Vec::from_iter((0..width).map(|to| source(to) / width));
        slices.sort_unstable();
        slices.dedup();
        let sources = Vec::from_iter(slices.iter().map(|&slice| self.word(value, slice)));
        self.x.pick_words(&sources, |to| {
            Some(slices.binary_search(&(source(to) / width)).ok()? * width + source(to) % width)
        })
    }

    fn constant_lane(&self, lane: Value) -> Option<usize> {
        let Op::Constant(lane) = self.block[lane].op else { return None };
        Some(lane as usize % self.layout.lanes() as usize)
    }

    pub(super) fn read_lane(&mut self, value: Value, lane: Value) -> Temp {
        let Some(lane) = self.constant_lane(lane) else {
            let picked = self.shuffle(value, lane, 0);
            return self.x.read_lane(picked, 0);
        };
        let words = self.word(value, lane / self.x.lanes());
        self.x.read_lane(words, lane % self.x.lanes())
    }

    pub(super) fn write_lane(&mut self, plane: Slot, lane: Value, value: Value, slice: usize) {
        let (first, width) = (slice * self.x.lanes(), self.x.lanes());
        let chosen = match self.constant_lane(lane) {
            Some(lane) if lane / width != slice => return,
            Some(lane) => self.x.truth(1 << (lane - first)),
            None => {
                let (lane, last) = (self.word(lane, slice), self.x.splat(self.layout.lanes() - 1));
                let (lane, own) =
                    (self.x.and(lane, last), self.x.table(|lane| (first + lane) as u32));
                self.x.apply_narrow(Primitive::Eq, &[lane, own])
            }
        };
        let (old, new) = (self.get(plane, slice), self.word(value, slice));
        let merged = self.x.select(chosen, new, old);
        self.x.listing.put(merged, self.slice_of(plane, slice));
    }
}
