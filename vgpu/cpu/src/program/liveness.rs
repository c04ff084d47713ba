//! Finds the registers that later blocks may read, so that a block need not write the others.

use rustc_hash::FxHashMap;
use wavehost_engine::Gpu;
use wavehost_isa::ir::{Exit, Lanes, RegisterSet};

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

    fn live_on_exit(&self, lifted: &Lifted, found: &FxHashMap<Key, RegisterSet>) -> RegisterSet {
        if matches!(lifted.block.exit, Exit::JumpTo { .. }) {
            return RegisterSet::ALL;
        }
        self.successors(lifted).fold(RegisterSet::NONE, |live, key @ (node, lanes)| {
            let known = found.get(&key).or_else(|| self.version(node, lanes).live.get());
            live.union(known.copied().unwrap_or(RegisterSet::ALL))
        })
    }

    /// Answers are kept, and later searches stop at them, so all of them together take linear time.
    pub(super) fn live_after(&self, gpu: &dyn Gpu, start: &Lifted) -> RegisterSet {
        let mut found = FxHashMap::<Key, RegisterSet>::default();
        let mut blocks: Vec<(Key, &Lifted)> = Vec::new();
        let mut queue: std::collections::VecDeque<Key> = self.successors(start).collect();
        let mut instructions = 0;
        while let Some(key @ (node, lanes)) = queue.pop_front().filter(|_| instructions < HORIZON) {
            if !found.contains_key(&key)
                && self.version(node, lanes).live.get().is_none()
                && let Ok(lifted) = self.lifted(gpu, node, lanes)
            {
                found.insert(key, RegisterSet::NONE);
                blocks.push((key, lifted));
                queue.extend(self.successors(lifted));
                instructions += lifted.block.instructions.len();
            }
        }

        let mut last_seen = vec![None; blocks.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (&(key, lifted), last_seen) in blocks.iter().zip(&mut last_seen).rev() {
                let live = self.live_on_exit(lifted, &found);
                if last_seen.replace(live) != Some(live) {
                    found.insert(key, lifted.block.live_on_entry(live));
                    changed = true;
                }
            }
        }
        for (&(node, lanes), &live) in &found {
            self.version(node, lanes).live.get_or_init(|| live);
        }
        self.live_on_exit(start, &found)
    }
}
