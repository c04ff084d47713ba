//! A graph as it was at one moment.
//!
//! A child graph is kept as one, and shared between all its copies, until the program asks for its
//! handle. So putting a graph in another costs the same however many are nested in it.

use std::sync::Arc;

use super::order::{Dependencies, Edge};
use super::user_object::References;
use super::{Graph, NodeHandle, Operation, dismantle};
use crate::device::Device;
use crate::error::Result;

#[derive(Clone)]
pub struct Snapshot {
    pub device: &'static Device,
    /// Oldest first, as the edges are.
    pub steps: Vec<Step>,
    pub edges: Vec<Edge>,
    objects: References,
}

#[derive(Clone)]
pub struct Step {
    /// The node that it was taken from.
    pub node: NodeHandle,
    pub operation: Operation,
}

/// A snapshot that still lacks some of its children, each of which has its step's position.
struct Unfinished {
    snapshot: Snapshot,
    children: Vec<(usize, Arc<Graph>)>,
}

impl Unfinished {
    fn of(graph: &Graph) -> Self {
        let (objects, shape) = (graph.objects.lock().clone(), graph.shape.lock());
        let (nodes, edges) = shape.outline();
        let steps =
            nodes.iter().map(|it| Step { node: it.handle, operation: it.operation.clone() });
        let children = nodes.iter().enumerate().filter_map(|(position, node)| {
            Some((position, node.opened.as_ref()?.handle.get().ok()?))
        });
        Self {
            snapshot: Snapshot { device: graph.device, steps: steps.collect(), edges, objects },
            children: children.collect(),
        }
    }
}

impl Snapshot {
    pub fn of(graph: &Graph) -> Self {
        let (mut current, mut parents) = (Unfinished::of(graph), Vec::new());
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

    pub fn empty(device: &'static Device) -> Self {
        Self { device, steps: Vec::new(), edges: Vec::new(), objects: References::default() }
    }

    /// A new graph like the one that this was taken of.
    pub fn revive(&self, is_embedded: bool) -> Result<Arc<Graph>> {
        let graph = Graph::new(self.device, is_embedded);
        *graph.objects.lock() = self.objects.clone();
        let mut shape = graph.shape.lock();
        let slots = self.steps.iter().map(|step| shape.insert(step.operation.clone()));
        let slots: Vec<_> = slots.collect::<Result<_>>()?;
        self.edges.iter().for_each(|edge| shape.link(slots[edge.from], slots[edge.to]));
        let pairs = self.steps.iter().zip(slots);
        let copies = pairs.map(|(step, slot)| (step.node, shape[slot].handle)).collect();
        graph.copies.get_or_init(|| copies);
        drop(shape);
        Ok(graph)
    }

    pub fn dependencies(&self) -> Dependencies {
        Dependencies::new(self.steps.len(), &self.edges)
    }

    pub fn has_objects(&self) -> bool {
        !self.objects.is_empty()
    }

    pub fn has_memory_nodes(&self) -> bool {
        self.steps.iter().any(|step| step.operation.is_about_memory())
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        dismantle(self, |snapshot| {
            let children = snapshot.steps.drain(..).filter_map(|step| match step.operation {
                Operation::Child(child) => Some(child),
                _ => None,
            });
            children.collect()
        });
    }
}
