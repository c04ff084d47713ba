//! One end of a node's edges: a list in the order of their making, from which any is quickly taken.

use smallvec::SmallVec;

/// Larger for a later edge of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EdgeId(pub u64);

/// Where a node is kept in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u32);

#[derive(Default)]
pub struct Neighbours {
    /// Sorted. An edge that has been removed leaves a hole, until half are holes.
    entries: SmallVec<[(EdgeId, Option<Slot>); 1]>,
    count: usize,
}

impl Neighbours {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (EdgeId, Slot)> {
        self.entries.iter().filter_map(|(edge, node)| Some((*edge, (*node)?)))
    }

    pub fn edge_with(&self, node: Slot) -> Option<EdgeId> {
        self.iter().find(|(_, other)| *other == node).map(|(edge, _)| edge)
    }

    /// `edge` must be the graph's latest.
    pub fn push(&mut self, edge: EdgeId, node: Slot) {
        self.entries.push((edge, Some(node)));
        self.count += 1;
    }

    /// `edge` must be in the list.
    pub fn remove(&mut self, edge: EdgeId) {
        let position = self.entries.partition_point(|(other, _)| *other < edge);
        self.entries[position].1 = None;
        self.count -= 1;
        if self.entries.len() > 2 * self.count {
            self.entries.retain(|(_, node)| node.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_is_a_list_with_few_holes(changes in prop::collection::vec(any::<Option<Index>>(), 0..100)) {
            let (mut list, mut model) = (Neighbours::default(), Vec::new());
            for (number, change) in (0..).zip(changes) {
                match change.filter(|_| !model.is_empty()) {
                    Some(index) => {
                        let (edge, _) = model.remove(index.index(model.len()));
                        list.remove(edge);
                    }
                    None => {
                        model.push((EdgeId(number.into()), Slot(number)));
                        list.push(EdgeId(number.into()), Slot(number));
                    }
                }
                prop_assert_eq!(&list.iter().collect::<Vec<_>>(), &model);
                prop_assert!(list.len() == model.len() && list.entries.len() <= 2 * model.len());
            }
        }
    }
}
