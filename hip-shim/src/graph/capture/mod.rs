//! Recording what is put in streams as a graph, in place of running it.
//!
//! A capture begins in one stream, and spreads to each stream that waits for an event recorded in
//! it. While no capture is under way, none of this costs more than one load.

mod rules;

use std::ffi::c_uint;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use wavehost_abi::hip::*;

pub use rules::*;

use super::{Graph, GraphHandle, NodeHandle, Operation};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::release::Release;
use crate::stream::{Command, Event, Kind, Stream, Work};
use crate::thread::{self, ThreadId};

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
static ANY: AtomicBool = AtomicBool::new(false);

/// Whose unsafe calls a capture forbids, or which captures a thread heeds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Mode {
    #[default]
    Global = hipStreamCaptureModeGlobal,
    ThreadLocal = hipStreamCaptureModeThreadLocal,
    Relaxed = hipStreamCaptureModeRelaxed,
}

impl Mode {
    pub fn new(number: hipStreamCaptureMode) -> Result<Self> {
        let mut modes = [Self::Global, Self::ThreadLocal, Self::Relaxed].into_iter();
        modes.find(|mode| *mode as u32 == number).ok_or(Error::InvalidValue)
    }
}

struct Capture {
    id: u64,
    mode: Mode,
    thread: ThreadId,
    handle: GraphHandle,
    graph: Arc<Graph>,
    /// Whether the capture made the graph, and so must destroy it if it fails.
    owns_graph: bool,
    is_valid: bool,
    /// The id of the stream in which it began.
    origin: u64,
    /// By their streams' ids.
    members: FxHashMap<u64, Member>,
    /// What each event recorded in the capture comes after, by the event's address.
    events: FxHashMap<Address, (Arc<Event>, Vec<NodeHandle>)>,
    /// The nodes that it has added, as against those that the program added by hand.
    captured: Vec<NodeHandle>,
    /// The nodes that the program has said that nothing needs to follow.
    loose_ends: FxHashSet<NodeHandle>,
}

struct Member {
    stream: Arc<Stream>,
    tail: Tail,
}

/// What a stream's next node will depend on.
#[derive(Default)]
struct Tail {
    nodes: Vec<NodeHandle>,
    /// The same, once any has had to be looked for.
    index: FxHashSet<NodeHandle>,
}

impl Tail {
    fn extend(&mut self, nodes: &[NodeHandle]) {
        self.index.extend(&self.nodes[self.index.len()..]);
        self.nodes.extend(nodes.iter().filter(|node| self.index.insert(**node)));
    }
}

/// The state of a stream's capture, as the program can ask for it.
pub struct Progress {
    pub status: hipStreamCaptureStatus,
    pub active: Option<Active>,
}

pub struct Active {
    pub id: u64,
    pub graph: GraphHandle,
    /// The list of the next node's dependencies, good until the stream's next command.
    pub tail: Address,
    pub tail_length: usize,
}

impl Capture {
    fn has(&self, stream: &Stream) -> bool {
        self.members.contains_key(&stream.id)
    }

    /// Makes the stream a member, if it is not one.
    fn tail(&mut self, stream: &Arc<Stream>) -> &mut Tail {
        let join = || {
            stream.set_capturing(true);
            Member { stream: stream.clone(), tail: Tail::default() }
        };
        &mut self.members.entry(stream.id).or_insert_with(join).tail
    }

    fn recorded(&self, event: &Event) -> Option<&Vec<NodeHandle>> {
        self.events.get(&Address::of(event)).map(|(_, tail)| tail)
    }

    fn invalidate<T>(&mut self, error: Error) -> Result<T> {
        self.is_valid = false;
        Err(error)
    }

    fn check_valid(&self) -> Result {
        ensure(self.is_valid, Error::StreamCaptureInvalidated)
    }

    fn has_blocking_stream(&self, device: Option<&Device>) -> bool {
        let mut streams = self.members.values().map(|member| &member.stream);
        streams.any(|stream| {
            stream.kind == Kind::Blocking && device.is_none_or(|it| stream.device == it)
        })
    }

    /// Whether all that was captured leads into the first stream. A program that has let go of one
    /// end is taken to mean any others.
    fn is_joined(&self) -> bool {
        let last = FxHashSet::from_iter(&self.members[&self.origin].tail.nodes);
        let shape = self.graph.shape.lock();
        let is_leaf = |node| shape.slot_of(node).is_ok_and(|slot| shape[slot].before.is_empty());
        let mut ends = self.captured.iter().filter(|node| !last.contains(node) && is_leaf(**node));
        ends.clone().next().is_none() || ends.any(|node| self.loose_ends.contains(node))
    }

    /// Hands the graph to the program, unless the capture has failed.
    fn finish(self, outcome: Result) -> Result<GraphHandle> {
        if outcome.is_err() && self.owns_graph {
            let _ = self.handle.destroy();
        }
        outcome.map(|()| self.handle)
    }
}

/// The captures under way. No lock is taken if there are none.
fn all() -> Option<MutexGuard<'static, Vec<Capture>>> {
    ANY.load(Ordering::Acquire).then(|| CAPTURES.lock())
}

fn of(stream: &Stream) -> Option<MappedMutexGuard<'static, Capture>> {
    let captures = stream.is_capturing().then(|| CAPTURES.lock())?;
    MutexGuard::try_map(captures, |all| all.iter_mut().find(|it| it.has(stream))).ok()
}

fn take(captures: &mut Vec<Capture>, index: usize) -> Capture {
    let capture = captures.swap_remove(index);
    capture.members.values().for_each(|member| member.stream.set_capturing(false));
    ANY.store(!captures.is_empty(), Ordering::Release);
    capture
}

/// Begins to capture into a new graph, or else after some nodes of an existing one.
pub fn begin(
    stream: &Arc<Stream>,
    mode: Mode,
    into: Option<(GraphHandle, &[NodeHandle])>,
) -> Result {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    ensure(stream.kind != Kind::Null, Error::StreamCaptureUnsupported)?;
    if of(stream).is_some_and(|capture| !capture.is_valid) {
        leave(stream);
    }
    let mut captures = CAPTURES.lock();
    ensure(!stream.is_capturing(), Error::IllegalState)?;
    let (handle, after) = into.map_or_else(|| Ok((Graph::create(stream.device)?, &[][..])), Ok)?;
    let graph = handle.get()?;
    graph.check_members(after)?;
    let (members, events, captured, loose_ends) = Default::default();
    let mut capture = Capture {
        id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        mode,
        thread: thread::with(|thread| thread.id),
        handle,
        graph,
        owns_graph: into.is_none(),
        is_valid: true,
        origin: stream.id,
        members,
        events,
        captured,
        loose_ends,
    };
    capture.tail(stream).extend(after);
    captures.push(capture);
    ANY.store(true, Ordering::Release);
    Ok(())
}

pub fn end(stream: &Stream) -> Result<GraphHandle> {
    let mut captures = CAPTURES.lock();
    let index = captures.iter().position(|capture| capture.has(stream));
    let index = index.ok_or(Error::IllegalState)?;
    let Capture { mode, thread: beginner, origin, .. } = captures[index];
    ensure(origin == stream.id, Error::StreamCaptureUnmatched)?;
    let is_beginner = thread::with(|thread| thread.id == beginner);
    ensure(mode == Mode::Relaxed || is_beginner, Error::StreamCaptureWrongThread)?;
    let capture = take(&mut captures, index);
    drop(captures);
    let outcome = capture.check_valid();
    let outcome = outcome.and(ensure(capture.is_joined(), Error::StreamCaptureUnjoined));
    capture.finish(outcome)
}

/// Takes a stream that is being destroyed out of its capture, which ends if it began there.
pub fn leave(stream: &Stream) {
    let Some(mut captures) = all() else { return };
    let Some(index) = captures.iter().position(|capture| capture.has(stream)) else { return };
    if captures[index].origin == stream.id {
        let capture = take(&mut captures, index);
        drop(captures);
        let _ = capture.finish(Err(Error::StreamCaptureInvalidated));
    } else {
        captures[index].members.remove(&stream.id);
        stream.set_capturing(false);
    }
}

/// Captures `command` if it belongs in a graph, and otherwise gives it back to be run.
#[inline]
pub fn intercept(stream: &Arc<Stream>, command: Command) -> Result<Option<Command>> {
    match command {
        // Before HIP 7 such a callback takes no notice of a capture.
        Command::Work(Work::Call(_)) if Release::current() < Release::Hip7 => Ok(Some(command)),
        Command::Work(Work::Call(_)) => forbid_callback(stream).map(|()| Some(command)),
        Command::Work(work) if stream.is_capturing() => {
            Operation::capturing(work, stream.device)?.map_or(Ok(()), |it| add(stream, it))?;
            Ok(None)
        }
        Command::Record(ref event) if record(stream, event) => Ok(None),
        Command::Wait(ref event) if wait(stream, event)? => Ok(None),
        _ => Ok(Some(command)),
    }
}

/// Whether the record was captured. One in a capture that has been invalidated happens at once.
fn record(stream: &Arc<Stream>, event: &Arc<Event>) -> bool {
    let Some(mut captures) = all() else { return false };
    let key = Address::of(&**event);
    captures.iter_mut().for_each(|capture| _ = capture.events.remove(&key));
    let own = captures.iter_mut().find(|capture| capture.is_valid && capture.has(stream));
    let Some(capture) = own else { return false };
    let tail = capture.tail(stream).nodes.clone();
    capture.events.insert(key, (event.clone(), tail));
    true
}

/// Whether the wait was captured. One for an event from outside any capture happens at once.
fn wait(stream: &Arc<Stream>, event: &Event) -> Result<bool> {
    let Some(mut captures) = all() else { return Ok(false) };
    let found = captures.iter_mut().find_map(|it| Some((it.recorded(event)?.clone(), it)));
    let Some((nodes, capture)) = found else { return Ok(false) };
    ensure(stream.kind != Kind::Null, Error::InvalidHandle)?;
    if capture.has(stream) || !stream.is_capturing() {
        capture.tail(stream).extend(&nodes);
    } else if !nodes.is_empty() {
        return capture.invalidate(Error::StreamCaptureMerge);
    }
    Ok(true)
}

/// Makes `operation` the next node of a capturing stream.
pub fn add(stream: &Arc<Stream>, operation: Operation) -> Result {
    add_with(stream, |graph, after| Ok((graph.add(after, operation)?, ())))
}

/// Has `insert` add the next node of a capturing stream, given the graph and its dependencies.
pub fn add_with<T>(
    stream: &Arc<Stream>,
    insert: impl FnOnce(&Graph, &[NodeHandle]) -> Result<(NodeHandle, T)>,
) -> Result<T> {
    let mut capture = of(stream).ok_or(Error::IllegalState)?;
    capture.check_valid()?;
    let graph = capture.graph.clone();
    let tail = capture.tail(stream);
    let (node, result) = insert(&graph, &tail.nodes)?;
    *tail = Tail { nodes: vec![node], index: FxHashSet::default() };
    capture.captured.push(node);
    Ok(result)
}

pub fn update_dependencies(stream: &Arc<Stream>, nodes: Vec<NodeHandle>, flags: c_uint) -> Result {
    let mut capture = of(stream).ok_or(Error::IllegalState)?;
    valid(flags <= hipStreamSetCaptureDependencies)?;
    capture.graph.check_members(&nodes)?;
    if flags == hipStreamSetCaptureDependencies {
        let dropped = std::mem::take(capture.tail(stream));
        capture.loose_ends.extend(dropped.nodes);
    }
    capture.tail(stream).extend(&nodes);
    Ok(())
}

pub fn progress(stream: &Arc<Stream>) -> Result<Progress> {
    if stream.kind == Kind::Null {
        ensure(!is_any_blocking(None), Error::StreamCaptureImplicit)?;
    }
    Ok(match of(stream) {
        None => Progress { status: hipStreamCaptureStatusNone, active: None },
        Some(capture) if !capture.is_valid => {
            Progress { status: hipStreamCaptureStatusInvalidated, active: None }
        }
        Some(mut capture) => {
            let (id, graph, tail) = (capture.id, capture.handle, &capture.tail(stream).nodes);
            let start = if tail.is_empty() { Address::NULL } else { Address::of(tail.as_ptr()) };
            let active = Active { id, graph, tail: start, tail_length: tail.len() };
            Progress { status: hipStreamCaptureStatusActive, active: Some(active) }
        }
    })
}

/// Whether a blocking stream is capturing, of `device` or else of any.
pub fn is_any_blocking(device: Option<&Device>) -> bool {
    all().is_some_and(|all| all.iter().any(|it| it.is_valid && it.has_blocking_stream(device)))
}
