//! Adds a finished block to one in the making, so that registers are forwarded and constants
//! folded across the seam.

use super::{Block, Builder, Exit, Inst, Op, Primitive, Type, Value};

impl Block {
    /// For each value, whether anything but [`Primitive::Low`] uses it.
    fn used_whole(&self) -> Vec<bool> {
        let mut used = vec![false; self.insts.len()];
        let mut mark = |value: Value| used[value.index()] = true;
        self.exit.for_each_operand(&mut mark);
        for inst in self.insts.iter().filter(|it| !matches!(it.op, Op::Apply(Primitive::Low, _))) {
            inst.op.for_each_operand(&mut mark);
        }
        used
    }
}

impl Builder {
    /// Does all that `block` does, and gives its exit. The block must be for this builder's active
    /// lanes.
    pub fn append(&self, block: &Block) -> Exit {
        self.append_with(block, |_| None)
    }

    /// As [`Self::append`], but `replace` may build something else in an operation's place.
    pub fn append_with(
        &self,
        block: &Block,
        mut replace: impl FnMut(&Op) -> Option<Value>,
    ) -> Exit {
        self.append_typed(block, |op, _| replace(op))
    }

    /// As [`Self::append_with`], and tells `replace` the type of each operation.
    pub fn append_typed(
        &self,
        block: &Block,
        mut replace: impl FnMut(&Op, Type) -> Option<Value>,
    ) -> Exit {
        self.simplify_exit(self.append_each(block, |value, op| replace(op, block[value].ty)))
    }

    /// As [`Self::append_with`], and tells `replace` each operation's name in `block`. The exit keeps
    /// its successors, even if it is now known which it takes.
    pub fn append_each(
        &self,
        block: &Block,
        mut replace: impl FnMut(Value, &Op) -> Option<Value>,
    ) -> Exit {
        let used_whole = block.used_whole();
        let mut renamed: Vec<Value> = Vec::with_capacity(block.insts.len());
        let mut begun = 0;
        for (value, inst) in block.values() {
            let due = block.instructions.len().min(inst.origin as usize + 1).max(begun);
            block.instructions[begun..due].iter().for_each(|&it| self.begin(it));
            begun = due;

            let mut op = inst.op.clone();
            op.for_each_operand_mut(|operand| *operand = renamed[operand.index()]);
            renamed.push(match op {
                // Compilers multiply and add 32-bit numbers this way, with rubbish in the high half.
                Op::Apply(Primitive::Add64, terms) if !used_whole[value.index()] => {
                    self.pack(self.add(self.low(terms[0]), self.low(terms[1])), 0)
                }
                op => replace(value, &op).unwrap_or_else(|| self.repeat(&op, inst)),
            });
        }
        block.instructions[begun..].iter().for_each(|&it| self.begin(it));
        let mut exit = block.exit.clone();
        exit.for_each_operand_mut(|operand| *operand = renamed[operand.index()]);
        exit
    }

    /// Makes `op`, which is otherwise like `inst`, through the method that knows its shortcuts.
    pub fn repeat(&self, op: &Op, inst: &Inst) -> Value {
        match *op {
            Op::Apply(primitive, ref arguments) => return self.apply(primitive, arguments),
            Op::ReadScalar(register) => return self.read_scalar(register),
            Op::ReadVector { register, whole } => return self.read_lanes(register, whole),
            Op::Ballot(condition) => return self.ballot(condition),
            Op::LaneBit(mask) => return self.lane_bit(mask),
            Op::ReadLane { value, lane } => return self.read_lane(value, lane),
            Op::Shuffle { value, lane } => return self.shuffle(value, lane),
            Op::Assume(condition) => self.assume(condition),
            Op::WriteScalar(register, value) => self.write_scalar(register, value),
            Op::WriteScalarAt { index, value } => self.write_scalar_at(index, value),
            Op::WriteVector { register, whole, value } => self.write_lanes(register, whole, value),
            Op::WriteVectorAt { index, value } => self.write_vector_at(index, value),
            Op::WriteLane { register, lane, value } => self.write_lane(register, lane, value),
            _ => return self.push(op.clone(), inst.ty, inst.shape),
        }
        // Nothing refers to a write, so any value can stand for it.
        self.active()
    }
}
