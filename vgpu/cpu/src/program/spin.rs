//! What a block's code says about whether a wave that repeats it is waiting.

use rustc_hash::FxHashSet;
use wavehost_isa::ir::{Block, Exit, Location, Op, Space};

/// Whether it may change memory in a way that the wave's listener does not notice.
pub fn writes_unheard(block: &Block) -> bool {
    block.values().any(|(value, inst)| match inst.op {
        Op::Store { .. } | Op::Routine { .. } => true,
        Op::Atomic { access, .. } => access.space == Space::Lds || !block.uses(value),
        _ => false,
    })
}

/// What a value depends on, in one pass through a loop.
#[derive(Clone, Copy, Default)]
struct Sources {
    last_pass: bool,
    memory: bool,
}

/// Whether the block at `start` writes no memory, and repeats until the same addresses read differently.
/// Loops that poll LDS are like this, and no step hears them.
pub fn is_spin(block: &Block, start: Location) -> bool {
    let Exit::Branch { condition, .. } = block.exit else { return false };
    if block.exit.successors().all(|next| next != start) {
        return false;
    }
    let (mut scalars, mut vectors) = (FxHashSet::default(), FxHashSet::default());
    for inst in &block.insts {
        match inst.op {
            Op::WriteScalar(register, _) => _ = scalars.insert(register),
            Op::WriteVector { register, .. } | Op::WriteLane { register, .. } => {
                vectors.insert(register);
            }
            Op::Load { access, .. } if access.coherent => return false,
            Op::Store { .. } | Op::Atomic { .. } | Op::Routine { .. } | Op::Fence => return false,
            Op::WriteScalarAt { .. } | Op::WriteVectorAt { .. } => return false,
            _ => {}
        }
    }
    let mut sources = Vec::<Sources>::with_capacity(block.insts.len());
    for inst in &block.insts {
        let mut of = Sources::default();
        inst.op.for_each_operand(|operand| {
            of.last_pass |= sources[operand.index()].last_pass;
            of.memory |= sources[operand.index()].memory;
        });
        match inst.op {
            Op::ReadScalar(register) => of.last_pass = scalars.contains(&register),
            Op::ReadVector { register, .. } => of.last_pass = vectors.contains(&register),
            Op::ReadScalarAt { .. } | Op::ReadVectorAt { .. } => of.last_pass = true,
            Op::Load { .. } | Op::LoadScalar { .. } if of.last_pass => return false,
            Op::Load { .. } | Op::LoadScalar { .. } => of.memory = true,
            _ => {}
        }
        sources.push(of);
    }
    sources[condition.index()].memory
}
