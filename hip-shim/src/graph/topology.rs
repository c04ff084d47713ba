//! The nodes and edges of a graph that the program can edit.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashSet;
use slab::Slab;

use super::kernel::LentArguments;
use super::neighbours::{EdgeId, Neighbours, Slot};
use super::operation::Operation;
use super::order::Edge;
use crate::prelude::*;

/// Where a node is.
pub struct Place {
    pub graph: GraphHandle,
    slot: Slot,
}

pub struct Vertex {
    pub handle: NodeHandle,
    pub operation: Operation,
    /// The nodes that this one runs after.
    pub after: Neighbours,
    /// The nodes that this one runs before.
    pub before: Neighbours,
    pub lent: LentArguments,
    /// A child graph that the program has asked for. It stands in place of the operation's.
    pub opened: Option<GraphHandle>,
    /// How many nodes the graph had been given before it.
    pub serial: u64,
}

pub struct Topology {
    owner: GraphHandle,
    places: &'static Table<NodeHandle, Place>,
    nodes: Slab<Vertex>,
    nodes_made: u64,
    edges_made: u64,
}

impl Index<Slot> for Topology {
    type Output = Vertex;

    fn index(&self, slot: Slot) -> &Vertex {
        &self.nodes[slot.0 as usize]
    }
}

impl IndexMut<Slot> for Topology {
    fn index_mut(&mut self, slot: Slot) -> &mut Vertex {
        &mut self.nodes[slot.0 as usize]
    }
}

impl Topology {
    pub fn new(owner: GraphHandle, places: &'static Table<NodeHandle, Place>) -> Self {
        Self { owner, places, nodes: Slab::new(), nodes_made: 0, edges_made: 0 }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The nodes, and the edges between their positions in that list. Both are oldest first.
    pub fn outline(&self) -> (Vec<&Vertex>, Vec<Edge>) {
        let mut slots: Vec<_> = self.nodes.iter().map(|(slot, node)| (node.serial, slot)).collect();
        slots.sort_unstable();
        let mut positions = vec![0; self.nodes.capacity()];
        let mut edges = Vec::new();
        for (position, (_, slot)) in slots.iter().enumerate() {
            positions[*slot] = position;
            edges.extend(self.nodes[*slot].after.iter().map(|(id, from)| (id, from, position)));
        }
        edges.sort_unstable_by_key(|(id, ..)| *id);
        let edge = |(_, from, to): (_, Slot, _)| Edge { from: positions[from.0 as usize], to };
        let nodes = slots.iter().map(|(_, slot)| &self.nodes[*slot]);
        (nodes.collect(), edges.into_iter().map(edge).collect())
    }

    pub fn handles(&self, neighbours: &Neighbours) -> Vec<NodeHandle> {
        neighbours.iter().map(|(_, slot)| self[slot].handle).collect()
    }

    pub fn slot_of(&self, handle: NodeHandle) -> Result<Slot> {
        let slot = self.places.get(handle).ok_or(Error::InvalidValue)?.slot;
        let node = self.nodes.get(slot.0 as usize);
        valid(node.is_some_and(|node| node.handle == handle)).map(|()| slot)
    }

    pub fn distinct_slots(&self, handles: &[NodeHandle]) -> Result<Vec<Slot>> {
        valid(handles.len() < 2 || FxHashSet::from_iter(handles).len() == handles.len())?;
        handles.iter().map(|handle| self.slot_of(*handle)).collect()
    }

    pub fn insert(&mut self, operation: Operation) -> Result<Slot> {
        let (slot, serial) = (Slot(self.nodes.vacant_key() as u32), self.nodes_made);
        let handle = self.places.insert(Arc::new(Place { graph: self.owner, slot }))?;
        let (after, before, lent, opened) = Default::default();
        self.nodes.insert(Vertex { handle, operation, after, before, lent, opened, serial });
        self.nodes_made += 1;
        Ok(slot)
    }

    pub fn remove(&mut self, slot: Slot) -> Result<Vertex> {
        ensure(!self[slot].operation.is_about_memory(), Error::NotSupported)?;
        let node = self.nodes.remove(slot.0 as usize);
        self.places.remove(node.handle);
        node.after.iter().for_each(|(edge, earlier)| self[earlier].before.remove(edge));
        node.before.iter().for_each(|(edge, later)| self[later].after.remove(edge));
        Ok(node)
    }

    /// There must be no such edge yet.
    pub fn link(&mut self, from: Slot, to: Slot) {
        self.edges_made += 1;
        let edge = EdgeId(self.edges_made);
        self[from].before.push(edge, to);
        self[to].after.push(edge, from);
    }

    /// Adds edges until it comes to one that is there already.
    pub fn connect(&mut self, from: &[NodeHandle], to: &[NodeHandle]) -> Result {
        let ends = |(from, to): (&NodeHandle, &NodeHandle)| {
            valid(from != to).and_then(|()| Ok((self.slot_of(*from)?, self.slot_of(*to)?)))
        };
        let edges: Vec<_> = from.iter().zip(to).map(ends).collect::<Result<_>>()?;
        edges.into_iter().try_for_each(|(from, to)| {
            valid(self.edge(from, to).is_none()).map(|()| self.link(from, to))
        })
    }

    /// Removes edges until it comes to one that is not there.
    pub fn disconnect(&mut self, from: &[NodeHandle], to: &[NodeHandle]) -> Result {
        from.iter().zip(to).try_for_each(|(from, to)| {
            let (from, to) = (self.slot_of(*from)?, self.slot_of(*to)?);
            let edge = self.edge(from, to).ok_or(Error::InvalidValue)?;
            self[from].before.remove(edge);
            self[to].after.remove(edge);
            Ok(())
        })
    }

    /// The child graphs that the program has asked for, which it now gives up.
    pub fn take_opened(&mut self) -> impl Iterator<Item = GraphHandle> {
        self.nodes.iter_mut().filter_map(|(_, node)| node.opened.take())
    }

    /// Looks from the end that has fewer edges, since the other may have very many.
    fn edge(&self, from: Slot, to: Slot) -> Option<EdgeId> {
        let (outgoing, incoming) = (&self[from].before, &self[to].after);
        if outgoing.len() < incoming.len() {
            outgoing.edge_with(to)
        } else {
            incoming.edge_with(from)
        }
    }
}

impl Drop for Topology {
    fn drop(&mut self) {
        self.nodes.iter().for_each(|(_, node)| _ = self.places.remove(node.handle));
    }
}
