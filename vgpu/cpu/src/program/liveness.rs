//! Finds the registers that later blocks may read, so that a block need not write the others.

use rustc_hash::FxHashMap;
use wavehost_compiler::{Masks, liveness};
use wavehost_engine::Gpu;
use wavehost_isa::ir::{Exit, Lanes, Live, RegisterSet};

use super::graph::{Lifted, Program};
use crate::wave::NodeId;

/// How far one search looks ahead, in machine instructions. Beyond, every register counts as live.
const HORIZON: usize = 2048;

type Key = (NodeId, Lanes);

impl Program {
    /// The versions that can follow a block. That for any lanes needs all that the other does.
    fn successors(&self, lifted: &Lifted) -> impl Iterator<Item = Key> + use<> {
        let lanes = lifted.block.lanes_on_exit(self.layout.wave_size).unwrap_or(Lanes::Any);
        let count = lifted.block.exit.successors().count();
        lifted.next.into_iter().take(count).map(move |node| (node, lanes))
    }

    fn live_on_exit(&self, lifted: &Lifted, found: &FxHashMap<Key, Live>) -> Live {
        if matches!(lifted.block.exit, Exit::JumpTo { .. }) {
            return RegisterSet::ALL.into();
        }
        let after = self.successors(lifted).map(|key @ (node, lanes)| {
            let known = found.get(&key).or_else(|| self.version(node, lanes).live.get());
            known.copied().unwrap_or(RegisterSet::ALL.into())
        });
        let change = Masks::of(&lifted.block, &mut { RegisterSet::NONE }).exec;
        change.live_before(after.fold(RegisterSet::NONE.into(), Live::union))
    }

    /// Answers are kept, and later searches stop at them, so all of them together take linear time.
    pub(super) fn live_after(&self, gpu: &dyn Gpu, start: &Lifted) -> Live {
        let (mut blocks, mut in_order) = (FxHashMap::<Key, &Lifted>::default(), Vec::new());
        let mut queue: std::collections::VecDeque<Key> = self.successors(start).collect();
        let mut instructions = 0;
        while let Some(key @ (node, lanes)) = queue.pop_front().filter(|_| instructions < HORIZON) {
            if !blocks.contains_key(&key)
                && self.version(node, lanes).live.get().is_none()
                && let Ok(lifted) = self.lifted(gpu, node, lanes)
            {
                blocks.insert(key, lifted);
                in_order.push((key, self.successors(lifted)));
                queue.extend(self.successors(lifted));
                instructions += lifted.block.instructions.len();
            }
        }
        let found = liveness(in_order, RegisterSet::NONE.into(), |key, found| {
            blocks[&key].block.live_on_entry(self.live_on_exit(blocks[&key], found))
        });
        for (&(node, lanes), &live) in &found {
            self.version(node, lanes).live.get_or_init(|| live);
        }
        self.live_on_exit(start, &found)
    }
}
