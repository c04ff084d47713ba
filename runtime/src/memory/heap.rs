//! Serves small allocations from large blocks, which spares each of them three system calls and a
//! page-table update.

use std::collections::{BTreeMap, BTreeSet};

/// One huge page, so that a block costs the GPU one TLB entry.
pub(crate) const BLOCK_SIZE: u64 = 2 << 20;

/// A best-fit allocator over blocks of [`BLOCK_SIZE`], each kept alive by a `B`.
pub(super) struct Heap<B> {
    blocks: BTreeMap<u64, B>,
    /// Free ranges as start to size. Those within one block are never adjacent.
    by_start: BTreeMap<u64, u64>,
    /// The same ranges as size and start.
    by_size: BTreeSet<(u64, u64)>,
}

impl<B: Clone> Heap<B> {
    pub fn new() -> Self {
        Self { blocks: BTreeMap::new(), by_start: BTreeMap::new(), by_size: BTreeSet::new() }
    }

    pub fn add_block(&mut self, start: u64, block: B) {
        self.blocks.insert(start, block);
        self.insert(start, BLOCK_SIZE);
    }

    pub fn take(&mut self, size: u64) -> Option<(u64, B)> {
        let &(found, start) = self.by_size.range((size, 0)..).next()?;
        self.remove(start);
        if found > size {
            self.insert(start + size, found - size);
        }
        Some((start, self.blocks[&self.block_of(start)].clone()))
    }

    /// Returns a block that is no longer worth keeping: all but one of those that are empty.
    pub fn give_back(&mut self, mut start: u64, mut size: u64) -> Option<B> {
        let block = self.block_of(start);
        if start + size < block + BLOCK_SIZE {
            size += self.remove(start + size).unwrap_or(0);
        }
        if let Some((&before, &gap)) = self.by_start.range(block..start).next_back()
            && before + gap == start
        {
            self.remove(before);
            (start, size) = (before, gap + size);
        }
        let spare = if size == BLOCK_SIZE { self.take_empty_block() } else { None };
        self.insert(start, size);
        spare
    }

    pub fn take_empty_block(&mut self) -> Option<B> {
        let start = self.empty_block()?;
        self.remove(start);
        self.blocks.remove(&start)
    }

    pub fn empty_block(&self) -> Option<u64> {
        self.by_size.range((BLOCK_SIZE, 0)..).next().map(|&(_, start)| start)
    }

    fn block_of(&self, address: u64) -> u64 {
        *self.blocks.range(..=address).next_back().expect("a fragment lies in a block").0
    }

    fn insert(&mut self, start: u64, size: u64) {
        self.by_start.insert(start, size);
        self.by_size.insert((size, start));
    }

    fn remove(&mut self, start: u64) -> Option<u64> {
        self.by_start.remove(&start).inspect(|&size| _ = self.by_size.remove(&(size, start)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(64)
        })]

        #[test]
        fn fragments_never_overlap_and_all_blocks_but_one_come_back(
            steps in prop::collection::vec((1..=256u64, any::<Option<usize>>()), 1..300),
        ) {
            let (mut heap, mut live) = (Heap::new(), Vec::<(u64, u64)>::new());
            let (mut added, mut returned) = (0, 0);
            for (pages, victim) in steps {
                let size = pages * 4096;
                let (start, block) = heap.take(size).unwrap_or_else(|| {
                    // Adjacent blocks, so that a merge across their border would show.
                    heap.add_block(added * BLOCK_SIZE, added * BLOCK_SIZE);
                    added += 1;
                    heap.take(size).unwrap()
                });
                prop_assert!(block <= start && start + size <= block + BLOCK_SIZE);
                prop_assert!(live.iter().all(|&(at, n)| at + n <= start || start + size <= at));
                live.push((start, size));
                if let Some(victim) = victim {
                    let (start, size) = live.swap_remove(victim % live.len());
                    returned += u64::from(heap.give_back(start, size).is_some());
                }
            }
            for (start, size) in live {
                returned += u64::from(heap.give_back(start, size).is_some());
            }
            prop_assert_eq!(returned, added - 1);
            prop_assert!(heap.take_empty_block().is_some() && heap.by_start.is_empty());
        }
    }
}
