//! Spells out what `EXEC` does: a write becomes a choice between the new value and the old, and an
//! access gains a condition. Blocks with different active lanes can then be joined.

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Access, Builder, Op, Primitive as P, ScalarRegister, Shape, Type};
use wavehost_isa::ir::{Value, VectorRegister};

/// A hook for [`Builder::append_typed`], on a builder in which every lane is active.
pub struct Predicate<'a> {
    b: &'a Builder,
    mask: Value,
    /// Each lane's bit of the mask.
    is_active: Value,
    /// What registers hold in the lanes that are active now, and the conditions that masks stand
    /// for there. Using these keeps the choices out of the arithmetic.
    registers: FxHashMap<VectorRegister, Value>,
    ballots: FxHashMap<Value, Value>,
}

impl<'a> Predicate<'a> {
    pub fn new(b: &'a Builder) -> Self {
        let (registers, ballots) = Default::default();
        Self { b, mask: b.active(), is_active: b.constant(true), registers, ballots }
    }

    /// Takes the active lanes from `EXEC`.
    pub fn begin_block(&mut self) {
        let mask = self.b.read_mask(ScalarRegister::EXEC_LO);
        let is_subset = |(new, old): (u64, u64)| new & !old == 0;
        if mask != self.mask
            && !self.b.known(mask).zip(self.b.known(self.mask)).is_some_and(is_subset)
        {
            self.registers.clear();
            self.ballots.clear();
        }
        (self.mask, self.is_active) = (mask, self.b.lane_bit(mask));
    }

    pub fn restrict(&self, access: Access) -> Access {
        let b = self.b;
        let enabled = access.enabled.map_or(self.is_active, |it| b.and_bool(it, self.is_active));
        Access { enabled: Some(enabled).filter(|&it| b.known(it) != Some(1)), ..access }
    }

    /// Looks past the writes that were for other lanes, or for all of these.
    fn in_active_lanes(&self, mut word: Value) -> Value {
        let b = self.b;
        while let Some([chooser, new, old]) = b.arguments_of(word, P::Select)
            && let Op::LaneBit(written) = b.op_of(chooser)
        {
            word = match b.known(written).zip(b.known(self.mask)) {
                Some((written, active)) if active & written == 0 => old,
                Some((written, active)) if active & !written == 0 => new,
                _ => break,
            };
        }
        word
    }

    /// What to build in the place of `op`, if it depends on the active lanes.
    pub fn apply(&mut self, op: &Op, ty: Type) -> Option<Value> {
        let (b, is_active) = (self.b, self.is_active);
        let mut op = op.clone();
        match op {
            Op::Routine { .. } => b.activate(self.mask),
            _ if self.mask == b.active() => {}
            Op::ReadVector { register, whole: false } => {
                let known = self.registers.get(&register).copied();
                return Some(known.unwrap_or_else(|| self.in_active_lanes(b.read_whole(register))));
            }
            Op::WriteVector { register, whole: false, value } => {
                let old = b.read_whole(register);
                let overwritten = b
                    .arguments_of::<3>(old, P::Select)
                    .filter(|[chooser, ..]| *chooser == is_active);
                b.write_whole(
                    register,
                    b.select(is_active, value, overwritten.map_or(old, |[.., older]| older)),
                );
                self.registers.insert(register, value);
                return Some(value);
            }
            Op::WriteVector { register, .. } | Op::WriteLane { register, .. } => {
                _ = self.registers.remove(&register)
            }
            Op::WriteVectorAt { index, value } => {
                self.registers.clear();
                b.write_vector_at(index, b.select(is_active, value, b.read_vector_at(index)));
                return Some(value);
            }
            Op::Ballot(condition) => {
                let ballot = b.ballot(b.and_bool(condition, is_active));
                self.ballots.insert(ballot, condition);
                return Some(ballot);
            }
            Op::LaneBit(mask) if mask == self.mask => return Some(b.constant(true)),
            Op::LaneBit(mask) => return self.ballots.get(&mask).copied(),
            Op::Load { ref mut access, .. }
            | Op::Store { ref mut access, .. }
            | Op::Atomic { ref mut access, .. } => {
                *access = self.restrict(*access);
                let shape =
                    if matches!(op, Op::Store { .. }) { Shape::Uniform } else { Shape::Lanes };
                return Some(b.push(op, ty, shape));
            }
            _ => {}
        }
        None
    }
}
