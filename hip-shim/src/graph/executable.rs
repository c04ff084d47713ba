//! An instantiated graph.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavehost_abi::hip::*;

use super::compile::compile;
use super::program::Program;
use super::update::{self, Mismatch};
use super::{Graph, NodeHandle, Operation, Snapshot, capture};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::handle::{Handle, Table};
use crate::platform::current_device;
use crate::queue::Fence;
use crate::release::Release;
use crate::stream::{Stream, worker};

static EXECUTABLES: Table<Executable> = Table::new(b'X');

pub type ExecutableHandle = Handle<Executable>;

impl ExecutableHandle {
    pub fn get(self) -> Result<Arc<Executable>> {
        EXECUTABLES.get(self).ok_or(Error::InvalidValue)
    }

    /// Launches in flight go on: they hold all that they need.
    pub fn destroy(self) -> Result {
        EXECUTABLES.remove(self).map(drop).ok_or(Error::InvalidValue)
    }
}

pub struct Executable {
    pub flags: u64,
    state: Mutex<State>,
}

struct State {
    graph: Snapshot,
    /// The step that answers to each node of the graph that was instantiated.
    steps: FxHashMap<NodeHandle, usize>,
    is_enabled: Vec<bool>,
    /// Compiled when first needed, and again after a change that it could not be patched for.
    program: Option<Program>,
    /// The ends of the launches that may still be using user objects.
    launches: Vec<Fence>,
}

impl Executable {
    pub fn instantiate(source: &Graph, flags: u64) -> Result<ExecutableHandle> {
        let mut graph = Snapshot::of(source);
        // Two executables would allocate the same addresses.
        let is_alone = || source.instance.lock().get().is_err();
        ensure(!graph.has_memory_nodes() || is_alone(), Error::NotSupported)?;
        if Release::current() == Release::Hip7 {
            graph.device = current_device()?;
        }
        let device =
            graph.steps.iter().find_map(|it| it.operation.device()).unwrap_or(graph.device);
        let mut state = State {
            steps: graph.steps.iter().map(|step| step.node).zip(0..).collect(),
            is_enabled: vec![true; graph.steps.len()],
            graph,
            program: None,
            launches: Vec::new(),
        };
        state.program_for(device)?;
        let handle = EXECUTABLES.insert(Arc::new(Self { flags, state: Mutex::new(state) }))?;
        *source.instance.lock() = handle;
        Ok(handle)
    }

    /// Does beforehand what the first launch in `stream` would have to.
    pub fn upload(&self, stream: &Stream) -> Result {
        self.state.lock().program_for(stream.device).map(drop)
    }

    pub fn launch(&self, stream: &Arc<Stream>) -> Result {
        let mut state = self.state.lock();
        if stream.is_capturing() {
            let child = state.as_child();
            drop(state);
            return capture::add(stream, child);
        }
        let frees_first = self.flags & u64::from(hipGraphInstantiateFlagAutoFreeOnLaunch) != 0;
        let program = state.program_for(stream.device)?;
        let mut debts = program.run(stream, frees_first)?;
        if program.has_objects {
            state.launches.retain(|launch| !launch.is_complete());
            state.launches.extend(stream.fence()?);
        }
        drop(state);
        debts.settle()?;
        stream.finish_if_launches_block()
    }

    /// Takes on a graph with like nodes. The steps go on answering to the nodes that they did.
    pub fn update(&self, graph: &Graph) -> Result<(), Mismatch> {
        let mut graph = Snapshot::of(graph);
        let mut state = self.state.lock();
        let pairs = update::pair_steps(&state.graph, &graph)?;
        let (mut partners, was_enabled) = (vec![0; pairs.len()], state.is_enabled.clone());
        for (old, new) in pairs {
            (partners[old], state.is_enabled[new]) = (new, was_enabled[old]);
        }
        state.steps.values_mut().for_each(|step| *step = partners[*step]);
        std::mem::swap(&mut state.graph, &mut graph);
        state.program = None;
        let launches = state.launches.clone();
        drop(state);
        drop_after(launches, graph);
        Ok(())
    }

    pub fn operation(&self, node: NodeHandle) -> Result<Operation> {
        let state = self.state.lock();
        Ok(state.graph.steps[state.step(node)?].operation.clone())
    }

    /// Changes one node for later launches. The graph's own node stays as it is.
    pub fn set_operation(&self, node: NodeHandle, operation: Operation) -> Result {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let step = state.step(node)?;
        let current = &mut state.graph.steps[step].operation;
        if let (Operation::Child(old), Operation::Child(new)) = (&*current, &operation) {
            ensure(update::have_like_nodes(old, new), Error::Unknown)?;
        }
        let old = std::mem::replace(current, operation.in_place_of(current)?);
        state.program.take_if(|program| match current {
            Operation::Kernel(node) => !program.patch(step, &node.launch),
            _ => true,
        });
        if matches!(old, Operation::Child(_)) {
            let launches = state.launches.clone();
            drop(guard);
            drop_after(launches, old);
        }
        Ok(())
    }

    pub fn is_enabled(&self, node: NodeHandle) -> Result<bool> {
        let state = self.state.lock();
        Ok(state.is_enabled[state.optional_step(node)?])
    }

    pub fn set_enabled(&self, node: NodeHandle, is_enabled: bool) -> Result {
        let mut state = self.state.lock();
        let step = state.optional_step(node)?;
        if std::mem::replace(&mut state.is_enabled[step], is_enabled) != is_enabled {
            state.program = None;
        }
        Ok(())
    }
}

impl State {
    fn program_for(&mut self, device: &'static Device) -> Result<&Program> {
        self.program.take_if(|program| program.device != device);
        Ok(match &mut self.program {
            Some(program) => program,
            missing => missing.insert(compile(&self.graph, &self.is_enabled, device)?),
        })
    }

    fn step(&self, node: NodeHandle) -> Result<usize> {
        node.place()?;
        self.steps.get(&node).copied().ok_or(Error::InvalidValue)
    }

    /// A step that may be turned off.
    fn optional_step(&self, node: NodeHandle) -> Result<usize> {
        let step = self.step(node)?;
        valid(self.graph.steps[step].operation.device().is_some()).map(|()| step)
    }

    /// The graph as it stands, as the operation of a child graph node.
    fn as_child(&self) -> Operation {
        let mut graph = self.graph.clone();
        for (step, _) in graph.steps.iter_mut().zip(&self.is_enabled).filter(|(_, is)| !**is) {
            step.operation = Operation::Empty;
        }
        Operation::Child(Arc::new(graph))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let nothing = Snapshot::empty(self.graph.device);
        drop_after(std::mem::take(&mut self.launches), std::mem::replace(&mut self.graph, nothing));
    }
}

/// Drops `holder`, and so its user objects, once `launches` have finished.
fn drop_after(mut launches: Vec<Fence>, holder: impl Send + 'static) {
    let mut have_finished = move || {
        launches.retain(|launch| !launch.is_complete());
        launches.is_empty()
    };
    if !have_finished() {
        // If no thread can be had, a leak is better than a destructor that runs too early.
        let holder = ManuallyDrop::new(holder);
        _ = worker::run_when(
            move || Ok(have_finished()),
            |_| drop(ManuallyDrop::into_inner(holder)),
        );
    }
}
