//! The graphs that the program edits.

use std::sync::atomic::AtomicU32;

use rustc_hash::FxHashMap;

use super::operation::{Operation, dismantle};
use super::order::Dependencies;
use super::topology::{Place, Topology};
use super::user_object::References;
use crate::device::Device;
use crate::prelude::*;

pub struct Graphs {
    pub table: Table<GraphHandle, Graph>,
    pub(super) places: Table<NodeHandle, Place>,
}

pub struct Graph {
    pub(super) graphs: &'static Graphs,
    pub handle: GraphHandle,
    pub id: u32,
    /// The device that was current when it was made.
    pub(super) device: &'static Device,
    pub(super) topology: Mutex<Topology, rank::Graph>,
    /// The user objects that the graph keeps alive.
    pub objects: Mutex<References>,
    /// If it is a copy, what became of each node of the original.
    pub(super) copies: OnceLock<FxHashMap<NodeHandle, NodeHandle>>,
    /// The executable last made from it.
    pub instance: Mutex<ExecutableHandle>,
    /// Whether it is the child of a node, with which it lives and dies.
    is_embedded: bool,
}

/// A number that no other graph or executable has.
pub(super) fn fresh_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Graphs {
    pub const fn new() -> Self {
        Self { table: Table::new(), places: Table::new() }
    }

    pub fn create(&'static self, device: &'static Device, is_embedded: bool) -> Result<Arc<Graph>> {
        let (objects, copies, instance) = Default::default();
        let make = |handle| {
            let topology = Mutex::new(Topology::new(handle, &self.places));
            Arc::new(Graph {
                graphs: self,
                handle,
                id: fresh_id(),
                device,
                topology,
                objects,
                copies,
                instance,
                is_embedded,
            })
        };
        self.table.insert_with(make)
    }

    pub fn destroy(&self, graph: GraphHandle) -> Result {
        valid(!graph.is_null())?;
        valid(!self.table.get(graph).ok_or(Error::IllegalState)?.is_embedded)?;
        self.table.remove(graph).map(drop).ok_or(Error::IllegalState)
    }
}

impl Graph {
    pub fn add(&self, after: &[NodeHandle], operation: Operation) -> Result<NodeHandle> {
        let mut topology = self.topology.lock();
        let after = topology.distinct_slots(after)?;
        let node = topology.insert(operation)?;
        after.into_iter().for_each(|earlier| topology.link(earlier, node));
        Ok(topology[node].handle)
    }

    /// Fails unless the graph has these nodes, and at least so many.
    pub fn check_members(&self, nodes: &[NodeHandle]) -> Result {
        let topology = self.topology.lock();
        valid(nodes.len() <= topology.len())?;
        nodes.iter().try_for_each(|node| topology.slot_of(*node).map(drop))
    }

    pub fn connect(&self, from: &[NodeHandle], to: &[NodeHandle]) -> Result {
        self.topology.lock().connect(from, to)
    }

    pub fn disconnect(&self, from: &[NodeHandle], to: &[NodeHandle]) -> Result {
        self.topology.lock().disconnect(from, to)
    }

    /// Each node comes after those that it depends on, so there must be no cycle.
    pub fn nodes(&self) -> Result<Vec<NodeHandle>> {
        let topology = self.topology.lock();
        let (nodes, edges) = topology.outline();
        let order = Dependencies::new(nodes.len(), &edges).breadth_first();
        Ok(order.ok_or(Error::InvalidValue)?.into_iter().map(|it| nodes[it].handle).collect())
    }

    pub fn roots(&self) -> Vec<NodeHandle> {
        let topology = self.topology.lock();
        let roots = topology.outline().0.into_iter().filter(|node| node.after.is_empty());
        roots.map(|node| node.handle).collect()
    }

    /// Where each edge starts, and where it ends.
    pub fn edges(&self) -> (Vec<NodeHandle>, Vec<NodeHandle>) {
        let topology = self.topology.lock();
        let (nodes, mut edges) = topology.outline();
        edges.sort_by_key(|edge| edge.from);
        edges.iter().map(|edge| (nodes[edge.from].handle, nodes[edge.to].handle)).unzip()
    }

    /// This graph's copy of a node of the graph that it was copied from.
    pub fn counterpart(&self, original: NodeHandle) -> Result<NodeHandle> {
        let copy = self.copies.get().and_then(|copies| copies.get(&original));
        let copy = *copy.ok_or(Error::InvalidValue)?;
        valid([original, copy].iter().all(|it| self.graphs.places.get(*it).is_some()))
            .map(|()| copy)
    }

    /// Those of `nodes` that it has, and that no other follows.
    pub fn leaves_among(&self, nodes: &[NodeHandle]) -> Vec<NodeHandle> {
        let topology = self.topology.lock();
        let is_leaf = |node: &NodeHandle| {
            topology.slot_of(*node).is_ok_and(|slot| topology[slot].before.is_empty())
        };
        nodes.iter().copied().filter(is_leaf).collect()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        dismantle(self, |graph| {
            graph
                .topology
                .get_mut()
                .take_opened()
                .filter_map(|child| graph.graphs.table.remove(child))
                .collect()
        });
    }
}
