//! Joins direct accesses that follow one another in every lane, as the words of a buffer
//! instruction do, and those of many LDS instructions.

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Block, Op, Shape, Value};

use super::regions::Direct;

const WIDEST: u8 = 16;

/// Whether each lane of `second` starts where its `bytes` of `first` end.
fn follows(first: &Direct, bytes: u8, second: &Direct) -> bool {
    let next = first
        .lanes
        .iter()
        .map(|lane| lane.map(|(region, offset)| (region, offset + i32::from(bytes))));
    first.pitch == 4 && bytes.is_multiple_of(4) && next.eq(second.lanes.iter().copied())
}

/// What is absorbed becomes a constant that nothing uses.
pub fn coalesce(block: &mut Block, direct: &mut FxHashMap<Value, Direct>) {
    // For each load that is absorbed, the one that does its work, and from which word.
    let mut moved = FxHashMap::<Value, (Value, u8)>::default();
    let mut previous: Option<Value> = None;
    for value in Vec::from_iter(block.values().map(|(value, _)| value)) {
        if let Op::Part(load, word) = &mut block.insts[value.index()].op
            && let Some(&(whole, first)) = moved.get(load)
        {
            (*load, *word) = (whole, first + *word);
        }
        let op = &block[value].op;
        if op.access().is_none()
            && !matches!(
                op,
                Op::LoadScalar { .. } | Op::Routine { .. } | Op::Fence | Op::Interrupt(_)
            )
        {
            continue;
        }
        let Some(earlier) = previous.replace(value) else { continue };
        let Some((first, second)) = direct.get(&earlier).zip(direct.get(&value)) else { continue };
        let Ok([a, b]) = block.insts.get_disjoint_mut([earlier.index(), value.index()]) else {
            continue;
        };
        let fits =
            |size: u8, more: u8| more >= 4 && size + more <= WIDEST && follows(first, size, second);
        match (&mut a.op, &mut b.op) {
            (Op::Load { access, bytes }, Op::Load { access: other, bytes: more })
                if access.enabled == other.enabled && fits(*bytes, *more) =>
            {
                moved.insert(value, (earlier, *bytes / 4));
                (*bytes, previous) = (*bytes + *more, Some(earlier));
                (b.op, b.shape) = (Op::Constant(0), Shape::Uniform);
                direct.remove(&value);
            }
            (
                Op::Store { access, bytes, words },
                Op::Store { access: other, bytes: more, words: others },
            ) if access.enabled.or(other.enabled).is_none()
                && fits(*bytes, *more)
                && first.is_apart(*bytes + *more) =>
            {
                others.insert_from_slice(0, words);
                *more += *bytes;
                a.op = Op::Constant(0);
                let start = direct.remove(&earlier);
                direct.extend(start.map(|start| (value, start)));
            }
            _ => {}
        }
    }
}
