//! Removes the work of a block that nothing will look at.

use super::{Block, Exit, Lanes, Op, RegisterSet, ScalarRegister, Value};

/// The registers whose contents matter at some point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    /// Scalar registers, and vector registers in the lanes that are active.
    pub active: RegisterSet,
    /// Vector registers in the other lanes.
    pub inactive: RegisterSet,
}

impl From<RegisterSet> for Live {
    fn from(registers: RegisterSet) -> Self {
        Self { active: registers, inactive: registers.only_vectors() }
    }
}

impl Live {
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            active: self.active.union(other.active),
            inactive: self.inactive.union(other.inactive),
        }
    }

    /// Steps back over `op`, and says whether it must stay. `used` is whether its result is.
    fn keeps(&mut self, op: &Op, used: bool) -> bool {
        match *op {
            Op::WriteScalar(register, _) => {
                let wanted = self.active.contains(register);
                self.active.remove(register);
                return wanted;
            }
            Op::WriteVector { register, whole, .. } => {
                let wanted =
                    self.active.contains(register) || whole && self.inactive.contains(register);
                self.active.remove(register);
                if whole {
                    self.inactive.remove(register);
                }
                return wanted;
            }
            Op::WriteLane { register, .. } => {
                return self.active.contains(register) || self.inactive.contains(register);
            }
            Op::ReadScalar(register) if used => self.active.insert(register),
            Op::ReadVector { register, whole } if used => {
                self.active.insert(register);
                if whole {
                    self.inactive.insert(register);
                }
            }
            Op::ReadScalarAt { .. } if used => self.active.insert_all_scalars(),
            Op::ReadVectorAt { .. } if used => self.active.insert_all_vectors(),
            // An unused load stays too: it may fault.
            Op::Assume(_)
            | Op::Activate(_)
            | Op::WriteScalarAt { .. }
            | Op::WriteVectorAt { .. }
            | Op::LoadScalar { .. }
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Atomic { .. }
            | Op::Routine { .. }
            | Op::Fence
            | Op::Interrupt(_)
            | Op::InitGlobalBarrier { .. } => return true,
            _ => {}
        }
        used
    }
}

impl Block {
    /// Which operations must stay if only `live` is read afterwards, and which registers those
    /// operations read or leave untouched.
    fn demand(&self, live: Live, wanted: &[Value]) -> (Vec<bool>, Live) {
        let mut demand = live;
        // Engines read EXEC between blocks.
        if self.exit != Exit::End {
            demand.active.insert(ScalarRegister::EXEC_LO);
            demand.active.insert(ScalarRegister::EXEC_HI);
        }
        let mut kept = vec![false; self.insts.len()];
        wanted.iter().for_each(|value| kept[value.index()] = true);
        self.exit.for_each_operand(|value| kept[value.index()] = true);
        for (value, inst) in self.values().rev() {
            kept[value.index()] = demand.keeps(&inst.op, kept[value.index()]);
            if kept[value.index()] {
                inst.op.for_each_operand(|operand| kept[operand.index()] = true);
            }
        }
        let inactive = if self.lanes == Lanes::Any { demand.inactive } else { RegisterSet::NONE };
        (kept, Live { inactive, ..demand })
    }

    /// What is live on entry, given what is at the end. Both go by the block's own active lanes.
    pub fn live_on_entry(&self, live: Live) -> Live {
        self.demand(live, &[]).1
    }

    /// Removes all that affects neither memory, the exit nor a register in `live`.
    pub fn prune(&mut self, live: impl Into<Live>) {
        self.prune_keeping(live, &[]);
    }

    /// As [`Self::prune`], but `wanted` stay too. Gives the new name of each value that stays.
    pub fn prune_keeping(&mut self, live: impl Into<Live>, wanted: &[Value]) -> Vec<Value> {
        let (kept, _) = self.demand(live.into(), wanted);
        let mut renamed = Vec::with_capacity(kept.len());
        let mut count = 0;
        self.insts.retain_mut(|inst| {
            let keep = kept[renamed.len()];
            renamed.push(Value(count));
            count += u32::from(keep);
            inst.op.for_each_operand_mut(|operand| *operand = renamed[operand.index()]);
            keep
        });
        self.exit.for_each_operand_mut(|operand| *operand = renamed[operand.index()]);
        renamed
    }
}
