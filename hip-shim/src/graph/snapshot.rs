//! Taking a snapshot of a graph, and making a graph of one.
//!
//! A child graph is kept as a snapshot, and shared between all its copies, until the program asks for
//! its handle. So putting a graph in another costs the same however many are nested in it.

use super::editable::{Graph, Graphs};
use super::node::Node;
use super::operation::{Operation, Snapshot, Step};
use crate::prelude::*;

/// A snapshot that still lacks some of its children, each of which has its step's position.
struct Unfinished {
    snapshot: Snapshot,
    children: Vec<(usize, Arc<Graph>)>,
}

impl Unfinished {
    fn of(graph: &Graph) -> Self {
        let objects = graph.objects.lock().clone();
        let topology = graph.topology.lock();
        let (nodes, edges) = topology.outline();
        let steps =
            nodes.iter().map(|it| Step { node: it.handle, operation: it.operation.clone() });
        let children = nodes
            .iter()
            .enumerate()
            .filter_map(|(position, node)| Some((position, graph.graphs.table.get(node.opened?)?)));
        Self {
            snapshot: Snapshot { device: graph.device, steps: steps.collect(), edges, objects },
            children: children.collect(),
        }
    }
}

impl Graph {
    pub fn snapshot(&self) -> Snapshot {
        let (mut current, mut parents) = (Unfinished::of(self), Vec::new());
        loop {
            if let Some((position, child)) = current.children.pop() {
                parents.push((position, std::mem::replace(&mut current, Unfinished::of(&child))));
            } else if let Some((position, parent)) = parents.pop() {
                let child = std::mem::replace(&mut current, parent).snapshot;
                current.snapshot.steps[position].operation = Operation::Child(Arc::new(child));
            } else {
                return current.snapshot;
            }
        }
    }

    pub fn duplicate(&self) -> Result<GraphHandle> {
        let snapshot = self.snapshot();
        ensure(!snapshot.has_memory_nodes(), Error::NotSupported)?;
        revive(self.graphs, &snapshot, false)
    }
}

impl Node {
    /// Its child graph, which the program may edit.
    pub fn child_graph(&self) -> Result<GraphHandle> {
        self.with(|topology, slot| {
            let node = &mut topology[slot];
            let Operation::Child(child) = &mut node.operation else {
                return Err(Error::InvalidValue);
            };
            if let Some(opened) = node.opened {
                return Ok(opened);
            }
            let opened = revive(self.graph.graphs, child, true)?;
            (*child, node.opened) = (Arc::new(Snapshot::empty(child.device)), Some(opened));
            Ok(opened)
        })
    }
}

/// A new graph like the one that `snapshot` was taken of.
fn revive(graphs: &'static Graphs, snapshot: &Snapshot, is_embedded: bool) -> Result<GraphHandle> {
    let graph = graphs.create(snapshot.device, is_embedded)?;
    *graph.objects.lock() = snapshot.objects.clone();
    let mut topology = graph.topology.lock();
    let slots: Result<Vec<_>> =
        snapshot.steps.iter().map(|step| topology.insert(step.operation.clone())).collect();
    let slots = slots.inspect_err(|_| drop(graphs.table.remove(graph.handle)))?;
    snapshot.edges.iter().for_each(|edge| topology.link(slots[edge.from], slots[edge.to]));
    let pairs = snapshot.steps.iter().zip(slots);
    graph
        .copies
        .get_or_init(|| pairs.map(|(step, slot)| (step.node, topology[slot].handle)).collect());
    Ok(graph.handle)
}
