//! What the program does through a node's handle.

use super::editable::{Graph, Graphs};
use super::kernel::{Attributes, KernelNode, LentArguments};
use super::neighbours::Slot;
use super::operation::Operation;
use super::topology::{Topology, Vertex};
use crate::prelude::*;

pub struct Node {
    pub(super) graph: Arc<Graph>,
    pub handle: NodeHandle,
}

impl Node {
    pub fn find(graphs: &Graphs, handle: NodeHandle) -> Option<Self> {
        Some(Self { graph: graphs.table.get(graphs.places.get(handle)?.graph)?, handle })
    }

    /// Runs `action` with the node's graph locked. What it returns is dropped with none locked.
    pub(super) fn with<T>(
        &self,
        action: impl FnOnce(&mut Topology, Slot) -> Result<T>,
    ) -> Result<T> {
        let mut topology = self.graph.topology.lock();
        let slot = topology.slot_of(self.handle)?;
        action(&mut topology, slot)
    }

    /// Its number among the nodes that its graph has had.
    pub fn local_id(&self) -> Result<u32> {
        self.with(|topology, slot| Ok(topology[slot].serial as u32))
    }

    /// Its number among all nodes.
    pub fn tools_id(&self) -> Result<u64> {
        Ok(u64::from(self.graph.id) << u32::BITS | u64::from(self.local_id()?))
    }

    pub fn operation(&self) -> Result<Operation> {
        self.with(|topology, slot| Ok(topology[slot].operation.clone()))
    }

    pub fn dependencies(&self) -> Result<Vec<NodeHandle>> {
        self.with(|topology, slot| Ok(topology.handles(&topology[slot].after)))
    }

    pub fn dependents(&self) -> Result<Vec<NodeHandle>> {
        self.with(|topology, slot| Ok(topology.handles(&topology[slot].before)))
    }

    /// Gives the node another operation of the same kind.
    pub fn set_operation(&self, operation: Operation) -> Result {
        let replaced = self.with(|topology, slot| {
            let node = &mut topology[slot];
            let operation = operation.in_place_of(&node.operation)?;
            Ok((std::mem::replace(&mut node.operation, operation), node.opened.take()))
        });
        replaced.map(|(_, child)| self.close(child))
    }

    pub fn with_kernel<T>(
        &self,
        action: impl FnOnce(&mut Arc<KernelNode>, &mut LentArguments) -> Result<T>,
    ) -> Result<T> {
        self.with(|topology, slot| match &mut topology[slot] {
            Vertex { operation: Operation::Kernel(kernel), lent, .. } => action(kernel, lent),
            _ => Err(Error::InvalidValue),
        })
    }

    pub fn attributes(&self) -> Result<Attributes> {
        self.with_kernel(|node, _| Ok(node.attributes))
    }

    pub fn change_attributes(&self, change: impl FnOnce(&mut Attributes) -> Result) -> Result {
        self.with_kernel(|node, _| change(&mut Arc::make_mut(node).attributes))
    }

    pub fn destroy(&self) -> Result {
        self.with(Topology::remove).map(|node| self.close(node.opened))
    }

    fn close(&self, child: Option<GraphHandle>) {
        child.and_then(|child| self.graph.graphs.table.remove(child));
    }
}
