//! Replaces the higher operations that a back end does not claim by their expansions.

use std::borrow::Cow;

use wavehost_isa::WaveSize;
use wavehost_isa::ir::{Block, Builder, Op, RegisterSet, Results, Type};

/// `block`, with no [higher](Op::is_higher) operation but those that `claims` is true of. A block
/// that is so already is not copied. The exit keeps its successors, which the caller may have
/// linked, even if an expansion shows which it takes.
pub fn legalize(
    block: &Block,
    wave_size: WaveSize,
    claims: impl Fn(&Op) -> bool,
) -> Cow<'_, Block> {
    let is_illegal = |op: &Op| op.is_higher() && !claims(op);
    let mut block = Cow::Borrowed(block);
    // Expansions nest only as deeply as they are written.
    while block.insts.iter().any(|inst| is_illegal(&inst.op)) {
        block = Cow::Owned(expand(&block, wave_size, is_illegal));
    }
    block
}

fn expand(block: &Block, wave_size: WaveSize, is_illegal: impl Fn(&Op) -> bool) -> Block {
    let builder = Builder::new(wave_size, block.lanes);
    // What stands for an operation with parts is a constant of no type: its place in this list.
    let mut parts: Vec<Results> = Vec::new();
    let exit = builder.append_each(block, |value, op| match *op {
        Op::Part(whole, part) => Some(parts[builder.known(whole)? as usize][usize::from(part)]),
        _ if !is_illegal(op) => None,
        _ if block[value].ty != Type::None => Some(builder.expand(op)[0]),
        _ => {
            parts.push(builder.expand(op));
            Some(builder.constant_of(Type::None, parts.len() as u64 - 1))
        }
    });
    let mut expanded = builder.close(exit);
    expanded.prune(RegisterSet::ALL);
    expanded
}
