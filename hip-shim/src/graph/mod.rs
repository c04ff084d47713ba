//! Graphs: work described once, and run many times.
//!
//! A [`Graph`] is what the program edits, or what [`capture`] records from streams. An
//! [`Executable`] keeps a [`Snapshot`] of one. That is [compiled](compile) into a [`program`], most
//! of it prebuilt packets, whose branches a [`schedule`] has dealt into streams of their own.
//!
//! Nothing here recurses on a graph's length or depth.

pub mod capture;
mod compile;
pub mod copies;
mod dot;
mod executable;
mod kernel;
mod neighbours;
mod operation;
mod order;
pub mod parameters;
mod program;
mod schedule;
mod shape;
mod snapshot;
mod update;
pub mod user_object;

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use executable::{Executable, ExecutableHandle};
pub use kernel::KernelNode;
use neighbours::Slot;
pub use operation::{EventNode, Operation};
use order::Dependencies;
use shape::Shape;
use snapshot::Snapshot;
use user_object::References;

use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::handle::{Handle, Table};

static GRAPHS: Table<Graph> = Table::new(b'G');
static NODES: Table<Place> = Table::new(b'N');

pub type GraphHandle = Handle<Graph>;
pub type NodeHandle = Handle<Place>;

pub struct Graph {
    /// The device that was current when it was made.
    device: &'static Device,
    shape: Mutex<Shape>,
    /// The user objects that the graph keeps alive.
    objects: Mutex<References>,
    /// If it is a copy, what became of each node of the original.
    copies: OnceLock<FxHashMap<NodeHandle, NodeHandle>>,
    /// The executable last made from it.
    instance: Mutex<ExecutableHandle>,
    /// Whether it is the child of a node, with which it lives and dies.
    is_embedded: bool,
}

/// Where a node is.
pub struct Place {
    graph: Weak<Graph>,
    slot: Slot,
}

/// A graph whose handle lasts as long as this does.
struct Embedded {
    handle: GraphHandle,
}

impl GraphHandle {
    pub fn get(self) -> Result<Arc<Graph>> {
        GRAPHS.get(self).ok_or(Error::InvalidValue)
    }

    pub fn destroy(self) -> Result {
        valid(!self.is_null())?;
        valid(!GRAPHS.get(self).ok_or(Error::IllegalState)?.is_embedded)?;
        GRAPHS.remove(self).map(drop).ok_or(Error::IllegalState)
    }
}

impl Graph {
    pub fn create(device: &'static Device) -> Result<GraphHandle> {
        GRAPHS.insert(Self::new(device, false))
    }

    fn new(device: &'static Device, is_embedded: bool) -> Arc<Self> {
        Arc::new_cyclic(|graph| Self {
            device,
            shape: Mutex::new(Shape::new(graph.clone())),
            objects: Mutex::default(),
            copies: OnceLock::new(),
            instance: Mutex::new(ExecutableHandle::NULL),
            is_embedded,
        })
    }

    pub fn duplicate(&self) -> Result<GraphHandle> {
        let snapshot = Snapshot::of(self);
        ensure(!snapshot.has_memory_nodes(), Error::NotSupported)?;
        GRAPHS.insert(snapshot.revive(false)?)
    }

    pub fn add(&self, after: &[NodeHandle], operation: Operation) -> Result<NodeHandle> {
        let mut shape = self.shape.lock();
        let after = shape.distinct_slots(after)?;
        let node = shape.insert(operation)?;
        after.into_iter().for_each(|earlier| shape.link(earlier, node));
        Ok(shape[node].handle)
    }

    /// Fails unless the graph has these nodes, and at least so many.
    fn check_members(&self, nodes: &[NodeHandle]) -> Result {
        let shape = self.shape.lock();
        valid(nodes.len() <= shape.len())?;
        nodes.iter().try_for_each(|node| shape.slot_of(*node).map(drop))
    }

    pub fn connect(&self, from: &[NodeHandle], to: &[NodeHandle]) -> Result {
        self.shape.lock().connect(from, to)
    }

    pub fn disconnect(&self, from: &[NodeHandle], to: &[NodeHandle]) -> Result {
        self.shape.lock().disconnect(from, to)
    }

    /// Each node comes after those that it depends on, so there must be no cycle.
    pub fn nodes(&self) -> Result<Vec<NodeHandle>> {
        let shape = self.shape.lock();
        let (nodes, edges) = shape.outline();
        let order = Dependencies::new(nodes.len(), &edges).breadth_first();
        Ok(order.ok_or(Error::InvalidValue)?.into_iter().map(|it| nodes[it].handle).collect())
    }

    pub fn roots(&self) -> Vec<NodeHandle> {
        let shape = self.shape.lock();
        let roots = shape.outline().0.into_iter().filter(|node| node.after.is_empty());
        roots.map(|node| node.handle).collect()
    }

    /// Where each edge starts, and where it ends.
    pub fn edges(&self) -> (Vec<NodeHandle>, Vec<NodeHandle>) {
        let shape = self.shape.lock();
        let (nodes, mut edges) = shape.outline();
        edges.sort_by_key(|edge| edge.from);
        edges.iter().map(|edge| (nodes[edge.from].handle, nodes[edge.to].handle)).unzip()
    }

    /// This graph's copy of a node of the graph that it was copied from.
    pub fn counterpart(&self, original: NodeHandle) -> Result<NodeHandle> {
        let copy = self.copies.get().and_then(|copies| copies.get(&original));
        let copy = *copy.ok_or(Error::InvalidValue)?;
        original.place().and(copy.place()).map(|_| copy)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        dismantle(self, |graph| graph.shape.get_mut().close_children());
    }
}

impl NodeHandle {
    fn place(self) -> Result<Arc<Place>> {
        NODES.get(self).ok_or(Error::InvalidValue)
    }

    /// Runs `action` with the node's graph locked. What it returns is dropped with none locked.
    fn with<T>(self, action: impl FnOnce(&mut Shape, Slot) -> Result<T>) -> Result<T> {
        let graph = self.place()?.graph.upgrade().ok_or(Error::InvalidValue)?;
        let mut shape = graph.shape.lock();
        let slot = shape.slot_of(self)?;
        action(&mut shape, slot)
    }

    pub fn operation(self) -> Result<Operation> {
        self.with(|shape, slot| Ok(shape[slot].operation.clone()))
    }

    /// Gives the node another operation of the same kind.
    pub fn set_operation(self, operation: Operation) -> Result {
        self.with(|shape, slot| {
            let node = &mut shape[slot];
            let operation = operation.in_place_of(&node.operation)?;
            Ok((std::mem::replace(&mut node.operation, operation), node.opened.take()))
        })
        .map(drop)
    }

    /// The node's child graph, which the program may edit.
    pub fn child_graph(self) -> Result<GraphHandle> {
        self.with(|shape, slot| {
            let node = &mut shape[slot];
            let Operation::Child(child) = &mut node.operation else {
                return Err(Error::InvalidValue);
            };
            if let Some(opened) = &node.opened {
                return Ok(opened.handle);
            }
            let handle = GRAPHS.insert(child.revive(true)?)?;
            (*child, node.opened) =
                (Arc::new(Snapshot::empty(child.device)), Some(Embedded { handle }));
            Ok(handle)
        })
    }

    pub fn dependencies(self) -> Result<Vec<Self>> {
        self.with(|shape, slot| Ok(shape.handles(&shape[slot].after)))
    }

    pub fn dependents(self) -> Result<Vec<Self>> {
        self.with(|shape, slot| Ok(shape.handles(&shape[slot].before)))
    }

    pub fn destroy(self) -> Result {
        self.with(Shape::remove).map(drop)
    }
}

impl Embedded {
    fn close(&self) -> Option<Arc<Graph>> {
        GRAPHS.remove(self.handle)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.close();
    }
}

/// Drops all that is nested in `root`, with no recursion. `detach` takes the children out of one.
fn dismantle<T>(root: &mut T, detach: impl Fn(&mut T) -> Vec<Arc<T>>) {
    let mut pending = detach(root);
    while let Some(child) = pending.pop() {
        if let Some(mut child) = Arc::into_inner(child) {
            pending.extend(detach(&mut child));
        }
    }
}
