//! The orders in which numbered nodes can be taken, each after those that it depends on.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
}

/// Edges, found by either end. A node's are in the order in which they were given.
pub struct Dependencies {
    later: Lists,
    earlier: Lists,
}

/// A list for each node, side by side.
struct Lists {
    /// Where each starts, and then where the last ends.
    starts: Vec<usize>,
    members: Vec<usize>,
}

impl Lists {
    /// Each entry is a list, and a member for it.
    fn new(count: usize, entries: impl DoubleEndedIterator<Item = (usize, usize)> + Clone) -> Self {
        let mut starts = vec![0; count + 1];
        entries.clone().for_each(|(list, _)| starts[list] += 1);
        (0..count).for_each(|list| starts[list + 1] += starts[list]);
        let mut members = vec![0; starts[count]];
        for (list, member) in entries.rev() {
            starts[list] -= 1;
            members[starts[list]] = member;
        }
        Self { starts, members }
    }

    fn get(&self, list: usize) -> &[usize] {
        &self.members[self.starts[list]..self.starts[list + 1]]
    }
}

impl Dependencies {
    pub fn new(count: usize, edges: &[Edge]) -> Self {
        Self {
            later: Lists::new(count, edges.iter().map(|edge| (edge.from, edge.to))),
            earlier: Lists::new(count, edges.iter().map(|edge| (edge.to, edge.from))),
        }
    }

    pub fn count(&self) -> usize {
        self.later.starts.len() - 1
    }

    pub fn successors(&self, node: usize) -> &[usize] {
        self.later.get(node)
    }

    pub fn predecessors(&self, node: usize) -> &[usize] {
        self.earlier.get(node)
    }

    /// The order in which HIP lists nodes, and pairs those of two graphs. None if there is a cycle.
    pub fn breadth_first(&self) -> Option<Vec<usize>> {
        self.sort(|ready, released| ready.extend(released))
    }

    /// One branch after another. A node that `is_patient` comes only when no other kind can.
    pub fn depth_first(&self, is_patient: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        self.sort(|ready, released| {
            ready.extend(released.iter().filter(|node| is_patient(**node)));
            let eager = released.iter().filter(|node| !is_patient(**node));
            eager.rev().for_each(|node| ready.push_front(*node));
        })
    }

    /// `admit` puts the nodes whose last dependency has just been taken among those that are ready.
    fn sort(&self, admit: impl Fn(&mut VecDeque<usize>, &[usize])) -> Option<Vec<usize>> {
        let nodes = 0..self.count();
        let mut unmet: Vec<_> = nodes.clone().map(|node| self.predecessors(node).len()).collect();
        let mut released: Vec<_> = nodes.filter(|node| unmet[*node] == 0).collect();
        let (mut ready, mut order) = (VecDeque::new(), Vec::with_capacity(self.count()));
        loop {
            admit(&mut ready, &released);
            released.clear();
            let Some(node) = ready.pop_front() else { break };
            order.push(node);
            for later in self.successors(node) {
                unmet[*later] -= 1;
                released.extend((unmet[*later] == 0).then_some(later));
            }
        }
        (order.len() == self.count()).then_some(order)
    }
}
