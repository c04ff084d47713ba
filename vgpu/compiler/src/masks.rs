//! How the masks in a block stand to `EXEC` on its entry.

use wavehost_isa::ir::{Block, Live, Op, Primitive as P, RegisterSet, ScalarRegister, Value};

/// How a mask may differ from the active lanes.
#[derive(Clone, Copy)]
pub struct Difference {
    pub may_lack: bool,
    pub may_add: bool,
}

impl Difference {
    const NONE: Self = Self { may_lack: false, may_add: false };
    const ANY: Self = Self { may_lack: true, may_add: true };

    /// What is live just before `EXEC` changes by this much.
    pub fn live_before(self, after: Live) -> Live {
        let crossing =
            |may, set: RegisterSet| if may { set.only_vectors() } else { RegisterSet::NONE };
        after.union(Live {
            active: crossing(self.may_lack, after.inactive),
            inactive: crossing(self.may_add, after.active),
        })
    }

    fn combine(primitive: P, a: Self, b: Self) -> Self {
        let (may_lack, may_add) = match primitive {
            P::And | P::And64 => (a.may_lack || b.may_lack, a.may_add && b.may_add),
            P::Or | P::Or64 => (a.may_lack && b.may_lack, a.may_add || b.may_add),
            P::Xor | P::Xor64 => (true, a.may_add || b.may_add),
            _ => (true, true),
        };
        Self { may_lack, may_add }
    }
}

/// Of a mask's low word and its high one. A single word is judged as either.
type Words = [Difference; 2];

pub struct Masks {
    values: Vec<Words>,
    /// That of `EXEC` after the block.
    pub exec: Difference,
}

impl Masks {
    /// `covering` holds the registers that have the bit of every active lane below 32, such as one
    /// in which a branch has saved `EXEC`. It is brought up to date.
    pub fn of(block: &Block, covering: &mut RegisterSet) -> Self {
        let [none, any] = [Difference::NONE, Difference::ANY];
        let (mut exec, mut values) = ([none; 2], Vec::<Words>::with_capacity(block.insts.len()));
        for inst in &block.insts {
            let of = |value: Value| values[value.index()];
            match inst.op {
                Op::WriteScalar(ScalarRegister::EXEC_LO, mask) => exec[0] = of(mask)[0],
                Op::WriteScalar(ScalarRegister::EXEC_HI, mask) => exec[1] = of(mask)[1],
                Op::WriteScalar(register, mask) if !of(mask)[0].may_lack => {
                    covering.insert(register)
                }
                Op::WriteScalar(register, _) => covering.remove(register),
                Op::WriteScalarAt { .. } => *covering = RegisterSet::NONE,
                _ => {}
            }
            values.push(match inst.op {
                Op::ReadScalar(ScalarRegister::EXEC_LO) => [none, any],
                Op::ReadScalar(ScalarRegister::EXEC_HI) => [any, none],
                Op::ReadScalar(register) => {
                    [Difference { may_lack: !covering.contains(register), ..any }, any]
                }
                Op::Constant(0) => [Difference { may_add: false, ..any }; 2],
                Op::Ballot(_) => [
                    Difference { may_add: false, ..any },
                    Difference { may_add: inst.ty.words() < 2, ..any },
                ],
                Op::Apply(primitive, ref operands) => match (primitive, &operands[..]) {
                    (P::Pack, &[low, high]) => [of(low)[0], of(high)[1]],
                    (P::Low, &[whole]) => [of(whole)[0], any],
                    (P::High, &[whole]) => [any, of(whole)[1]],
                    (_, &[a, b]) => {
                        [0, 1].map(|n| Difference::combine(primitive, of(a)[n], of(b)[n]))
                    }
                    _ => [any; 2],
                },
                _ => [any; 2],
            });
        }
        let exec = Difference {
            may_lack: exec.iter().any(|word| word.may_lack),
            may_add: exec.iter().any(|word| word.may_add),
        };
        if exec.may_add {
            *covering = RegisterSet::NONE;
        }
        Self { values, exec }
    }

    /// Whether the word `outer` has every bit of the word `inner`, in a wave of 32.
    pub fn includes(&self, outer: Value, inner: Value) -> bool {
        !self.values[outer.index()][0].may_lack && !self.values[inner.index()][0].may_add
    }
}

#[cfg(test)]
mod tests {
    use wavehost_isa::WaveSize;
    use wavehost_isa::ir::{Builder, Exit, Lanes, VectorRegister};

    use super::*;

    const EXEC: ScalarRegister = ScalarRegister::EXEC_LO;

    /// Whether a wave of 64 may lose lanes and gain them, given `EXEC`, a ballot and a saved mask.
    fn change(new: fn(&Builder, [Value; 3]) -> Value) -> [bool; 2] {
        let b = Builder::new(WaveSize::Wave64, Lanes::Any);
        let ballot = b.ballot(b.ne(b.read_vector(VectorRegister(0)), 0));
        b.write_mask(EXEC, new(&b, [b.active(), ballot, b.read_mask(ScalarRegister(0))]));
        let exec = Masks::of(&b.finish(Exit::End), &mut { RegisterSet::NONE }).exec;
        [exec.may_lack, exec.may_add]
    }

    #[test]
    fn a_branch_only_loses_lanes_and_a_join_only_gains_them() {
        assert_eq!(change(|_, [exec, ..]| exec), [false, false]);
        assert_eq!(change(|_, [_, ballot, _]| ballot), [true, false]);
        assert_eq!(change(|b, [exec, _, saved]| b.and64(exec, saved)), [true, false]);
        assert_eq!(change(|b, [exec, _, saved]| b.or64(exec, saved)), [false, true]);
        assert_eq!(change(|b, [exec, _, saved]| b.xor64(exec, saved)), [true, true]);
    }

    #[test]
    fn a_word_in_the_wrong_half_says_nothing() {
        assert_eq!(change(|b, [exec, ..]| b.pack(b.high(exec), b.high(exec))), [true, true]);
        assert_eq!(change(|b, [_, ballot, _]| b.pack(b.low(ballot), b.low(ballot))), [true, true]);
    }
}
