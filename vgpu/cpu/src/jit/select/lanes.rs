//! Operations across lanes.

use iced_x86::Code::*;
use wavehost_isa::ir::{Lanes, Op, Primitive, Type, Value};

use super::{Selector, class_of, scalar, slice_of};
use crate::file::Slot;
use crate::jit::SLICE;
use crate::jit::x86::Operand::{Immediate, Read};
use crate::jit::x86::{Class, Temp, View};

const SLICES_IN_A_WORD: usize = 32 / SLICE;

impl Selector<'_> {
    /// All ones in the lanes of a slice whose bit is set in a uniform mask.
    pub(super) fn lane_mask(&mut self, mask: Value, slice: usize) -> Temp {
        if let Some(&made) = self.lane_masks.get(&(mask, slice)) {
            return made;
        }
        let word = self.broadcast(mask)[slice / SLICES_IN_A_WORD];
        let bits = self.x.table(|lane| 1 << (slice % SLICES_IN_A_WORD * SLICE + lane));
        let own = self.x.and(word, bits);
        let made = self.x.equal(own, bits);
        self.lane_masks.insert((mask, slice), made);
        made
    }

    /// Adds a slice's bits to those gathered so far.
    pub(super) fn ballot(&mut self, ballot: Value, condition: Value, slice: usize) {
        let class = class_of(self.block[ballot].ty);
        let (truth, x) = (self.word(condition, slice), &mut self.x.listing);
        let mut mask =
            x.produce_as(VEX_Vmovmskps_r32_ymm, class, View::Word, &[Read(truth, View::Ymm)]);
        if let Some(earlier) = self.scalars[ballot.index()] {
            let placed = scalar::shift_left(x, class, mask, (slice * SLICE) as i32);
            mask = scalar::arithmetic(x, Primitive::Or, class, placed, earlier);
        }
        if slice == self.slices - 1 && self.block.lanes == Lanes::Any {
            let active = self.scalar(self.plan.active);
            mask = scalar::arithmetic(&mut self.x.listing, Primitive::And, class, mask, active);
        }
        self.scalars[ballot.index()] = Some(mask);
    }

    /// The words of `value` that the lane numbers in `lanes` pick.
    pub(super) fn shuffle(&mut self, value: Value, lanes: Temp) -> Temp {
        let mut candidates: Vec<Temp> = (0..self.slices)
            .map(|slice| {
                let words = self.word(value, slice);
                self.x.op(VEX_Vpermd_ymm_ymm_ymmm256, lanes, words)
            })
            .collect();
        // Each higher bit of the lane number halves the field.
        for bit in SLICE.ilog2()..self.layout.lanes().ilog2() {
            let upper = self.x.with_immediate(VEX_Vpslld_ymm_ymm_imm8, lanes, 31 - bit as i32);
            candidates =
                candidates.chunks(2).map(|pair| self.x.blend(upper, pair[1], pair[0])).collect();
        }
        candidates[0]
    }

    /// The words of `value` in these eight lanes. Only the slices that hold them are looked at.
    pub(super) fn fixed_shuffle(&mut self, value: Value, lanes: &[usize]) -> Temp {
        let mut result = None;
        for slice in 0..self.slices {
            let takers = || (0..SLICE).filter(|&to| lanes[to] / SLICE == slice);
            let mask = takers().fold(0, |mask, to| mask | 1 << to);
            if mask == 0 {
                continue;
            }
            let mut words = self.word(value, slice);
            if takers().any(|to| lanes[to] % SLICE != to) {
                let picks = self.x.table(|to| (lanes[to] % SLICE) as u32);
                // Staying within each half of the register is quicker.
                words = match takers().all(|to| lanes[to] % SLICE / 4 == to / 4) {
                    true => self.x.op(VEX_Vpermilps_ymm_ymm_ymmm256, words, picks),
                    false => self.x.op(VEX_Vpermd_ymm_ymm_ymmm256, picks, words),
                };
            }
            let blend = |others| self.x.mix(VEX_Vpblendd_ymm_ymm_ymmm256_imm8, others, words, mask);
            result = Some(result.map_or(words, blend));
        }
        result.expect("every lane is in some slice")
    }

    fn constant_lane(&self, lane: Value) -> Option<usize> {
        let Op::Constant(lane) = self.block[lane].op else { return None };
        Some(lane as usize % self.layout.lanes() as usize)
    }

    pub(super) fn read_lane(&mut self, value: Value, lane: Value) -> Temp {
        let Some(lane) = self.constant_lane(lane) else {
            let lanes = self.word(lane, 0);
            let picked = self.shuffle(value, lanes);
            return self.x.first_lane([picked; 2], Type::B32);
        };
        let words = self.word(value, lane / SLICE);
        let half = self.x.half(words, lane % SLICE / 4);
        match lane % 4 {
            0 => self.x.first_lane([half; 2], Type::B32),
            place => {
                let operands = [Read(half, View::Xmm), Immediate(place as i32)];
                self.x.listing.produce(VEX_Vpextrd_rm32_xmm_imm8, Class::Word, &operands)
            }
        }
    }

    pub(super) fn write_lane(&mut self, plane: Slot, lane: Value, value: Value, slice: usize) {
        let (old, new) = (self.get(plane, slice), self.word(value, slice));
        let merged = match self.constant_lane(lane) {
            Some(lane) if lane / SLICE != slice => return,
            Some(lane) => {
                self.x.mix(VEX_Vpblendd_ymm_ymm_ymmm256_imm8, old, new, 1 << (lane % SLICE))
            }
            None => {
                let (lane, last) = (self.word(lane, slice), self.x.splat(self.layout.lanes() - 1));
                let (lane, own) =
                    (self.x.and(lane, last), self.x.table(|lane| (slice * SLICE + lane) as u32));
                let chosen = self.x.equal(lane, own);
                self.x.blend(chosen, new, old)
            }
        };
        self.x.listing.put(merged, slice_of(plane, slice));
    }
}
