//! How the masks in a block stand to `EXEC` on its entry.

use wavehost_isa::ir::{Block, Op, Primitive as P, RegisterSet, ScalarRegister, Value};

/// How a mask may differ from the active lanes.
#[derive(Clone, Copy)]
pub struct Difference {
    pub may_lack: bool,
    pub may_add: bool,
}

pub struct Masks {
    values: Vec<Difference>,
    /// That of `EXEC` after the block.
    pub exec: Difference,
}

impl Masks {
    /// `covering` holds the registers that have every active lane's bit, such as one in which a
    /// branch has saved `EXEC`. It is brought up to date.
    pub fn of(block: &Block, covering: &mut RegisterSet) -> Self {
        let mut exec = Difference { may_lack: false, may_add: false };
        let mut values = Vec::<Difference>::with_capacity(block.insts.len());
        for inst in &block.insts {
            let (may_lack, may_add) = match inst.op {
                Op::ReadScalar(ScalarRegister::EXEC_LO) => (false, false),
                Op::ReadScalar(register) => (!covering.contains(register), true),
                Op::Ballot(_) | Op::Constant(0) => (true, false),
                Op::Apply(primitive @ (P::And | P::Or | P::Xor), ref operands) => {
                    let [a, b] = [0, 1].map(|n| values[operands[n].index()]);
                    match primitive {
                        P::And => (a.may_lack || b.may_lack, a.may_add && b.may_add),
                        P::Or => (a.may_lack && b.may_lack, a.may_add || b.may_add),
                        _ => (true, a.may_add || b.may_add),
                    }
                }
                _ => (true, true),
            };
            values.push(Difference { may_lack, may_add });
            match inst.op {
                Op::WriteScalar(ScalarRegister::EXEC_LO, mask) => exec = values[mask.index()],
                Op::WriteScalar(register, mask) if !values[mask.index()].may_lack => {
                    covering.insert(register)
                }
                Op::WriteScalar(register, _) => covering.remove(register),
                Op::WriteScalarAt { .. } => *covering = RegisterSet::NONE,
                _ => {}
            }
        }
        if exec.may_add {
            *covering = RegisterSet::NONE;
        }
        Self { values, exec }
    }

    /// Whether `outer` has every bit of `inner`.
    pub fn includes(&self, outer: Value, inner: Value) -> bool {
        !self.values[outer.index()].may_lack && !self.values[inner.index()].may_add
    }
}
