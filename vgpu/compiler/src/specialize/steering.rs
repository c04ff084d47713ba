//! Picks out, before a trace is planned, the values that are worth replacing by constants.

use wavehost_isa::ir::{Block, Op, Primitive as P, Shape, Value};

/// Marks `roots`, and their operands as far as `follows` allows.
pub fn leading_to(
    block: &Block,
    roots: impl IntoIterator<Item = Value>,
    follows: impl Fn(Value) -> bool,
) -> Vec<bool> {
    let mut marked = vec![false; block.insts.len()];
    roots.into_iter().for_each(|value| marked[value.index()] = true);
    for (value, inst) in block.values().rev() {
        if marked[value.index()] {
            inst.op.for_each_operand(|operand| marked[operand.index()] |= follows(operand));
        }
    }
    marked
}

pub fn assumptions(block: &Block) -> impl Iterator<Item = Value> {
    block.values().filter(|(_, inst)| matches!(inst.op, Op::Assume(_))).map(|(value, _)| value)
}

/// By value: the ballots on which the trace's path rests, and the uniform values that shape its
/// addresses and seldom change. Those are a loop's step, and a bit field that chooses between
/// formulas, as a buffer descriptor's do.
pub fn worth_fixing(block: &Block) -> Vec<bool> {
    let is_uniform = |value: Value| block[value].shape == Shape::Uniform;
    let mut fixed = leading_to(block, assumptions(block), is_uniform);
    block
        .values()
        .for_each(|(value, inst)| fixed[value.index()] &= matches!(inst.op, Op::Ballot(_)));

    let places = block.insts.iter().flat_map(|inst| match (&inst.op, inst.op.access()) {
        (&Op::LoadScalar { address, .. }, _) => [Some(address), None, None],
        (_, Some(access)) => [Some(access.address), access.enabled, access.space.base()],
        _ => [None; 3],
    });
    let in_addresses = leading_to(block, places.flatten(), |_| true);
    let is_constant = |value: Value| matches!(block[value].op, Op::Constant(_));
    let operands = |value: Value, primitives: &[P]| match block[value].op {
        Op::Apply(primitive, ref operands) if primitives.contains(&primitive) => &operands[..],
        _ => &[],
    };
    for (value, _) in block.values().filter(|(value, _)| in_addresses[value.index()]) {
        const SUMS: &[P] = &[P::Add, P::Add64];
        if let &[x, y] = operands(value, SUMS) {
            let steps = [(x, y), (y, x)]
                .into_iter()
                .filter(|(sum, step)| operands(*sum, SUMS).contains(step));
            steps.for_each(|(_, step)| fixed[step.index()] |= is_uniform(step));
        }
        if let &[condition, ..] = operands(value, &[P::Select])
            && let &[field, constant] = operands(condition, &[P::Eq, P::Ne])
            && let &[_, bits] = operands(field, &[P::And, P::Shr])
        {
            fixed[field.index()] |= is_uniform(field) && is_constant(constant) && is_constant(bits);
        }
    }
    fixed
}
