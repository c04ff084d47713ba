//! The captures that are under way. While there is none, asking costs one load.

use rustc_hash::{FxHashMap, FxHashSet};

use super::editable::{Graph, Graphs};
use crate::device::Device;
use crate::prelude::*;
use crate::stream::{Event, Stream, StreamKind};
use crate::thread::{self, ThreadId};

type All<'a> = MutexGuard<'a, Vec<Capture>, rank::Captures>;

pub struct Captures {
    graphs: &'static Graphs,
    all: Mutex<Vec<Capture>, rank::Captures>,
    is_any: AtomicBool,
    next_id: AtomicU64,
}

impl Captures {
    pub const fn new(graphs: &'static Graphs) -> Self {
        Self {
            graphs,
            all: Mutex::new(Vec::new()),
            is_any: AtomicBool::new(false),
            next_id: AtomicU64::new(1),
        }
    }

    /// None if there are none.
    #[inline]
    pub fn all(&self) -> Option<All<'_>> {
        self.is_any.load(Ordering::Acquire).then(|| self.all.lock())
    }

    /// Shows `action` the capture that `stream` is in, if any.
    pub fn with<T>(&self, stream: &Stream, action: impl FnOnce(&mut Capture) -> T) -> Option<T> {
        let mut all = stream.is_capturing().then(|| self.all.lock())?;
        all.iter_mut().find(|capture| capture.has(stream)).map(action)
    }

    /// Begins to capture into a new graph, or else after some nodes of an existing one.
    pub fn begin(
        &self,
        stream: &Arc<Stream>,
        mode: Mode,
        into: Option<(GraphHandle, &[NodeHandle])>,
    ) -> Result {
        ensure(stream.kind != StreamKind::Null, Error::StreamCaptureUnsupported)?;
        if self.with(stream, |capture| capture.is_valid) == Some(false) {
            self.leave(stream);
        }
        let mut all = self.all.lock();
        ensure(!stream.is_capturing(), Error::IllegalState)?;
        let (graph, after) = match into {
            Some((graph, after)) => {
                (self.graphs.table.get(graph).ok_or(Error::InvalidValue)?, after)
            }
            None => (self.graphs.create(stream.device, false)?, &[][..]),
        };
        graph.check_members(after)?;
        let (id, origin) = (self.next_id.fetch_add(1, Ordering::Relaxed), stream.id);
        let (members, events, captured, loose_ends) = Default::default();
        let mut capture = Capture {
            id,
            mode,
            thread: thread::with(|thread| thread.id),
            graph,
            owns_graph: into.is_none(),
            is_valid: true,
            origin,
            members,
            events,
            captured,
            loose_ends,
        };
        capture.tail(stream).extend(after);
        all.push(capture);
        self.is_any.store(true, Ordering::Release);
        Ok(())
    }

    pub fn end(&self, stream: &Stream) -> Result<GraphHandle> {
        let all = self.all().ok_or(Error::IllegalState)?;
        let index = all.iter().position(|it| it.has(stream)).ok_or(Error::IllegalState)?;
        let Capture { mode, thread: beginner, origin, .. } = all[index];
        ensure(origin == stream.id, Error::StreamCaptureUnmatched)?;
        let is_beginner = thread::with(|thread| thread.id == beginner);
        ensure(mode == Mode::Relaxed || is_beginner, Error::StreamCaptureWrongThread)?;
        let capture = self.take(all, index);
        let outcome =
            capture.check_valid().and(ensure(capture.is_joined(), Error::StreamCaptureUnjoined));
        outcome.map(|()| capture.graph.handle).inspect_err(|_| self.discard(capture))
    }

    /// Takes a stream that is being destroyed out of its capture, which ends if it began there.
    pub fn leave(&self, stream: &Stream) {
        let Some(mut all) = self.all() else { return };
        let Some(index) = all.iter().position(|capture| capture.has(stream)) else { return };
        if all[index].origin == stream.id {
            return self.discard(self.take(all, index));
        }
        all[index].members.remove(&stream.id);
        stream.set_capturing(false);
    }

    pub fn leave_all(&self, device: &Device) {
        let streams = |all: All<'_>| all.iter().flat_map(Capture::streams).cloned().collect();
        let streams: Vec<_> = self.all().map(streams).unwrap_or_default();
        streams.iter().filter(|it| it.device == device).for_each(|it| self.leave(it));
    }

    fn take(&self, mut all: All<'_>, index: usize) -> Capture {
        let capture = all.swap_remove(index);
        capture.streams().for_each(|stream| stream.set_capturing(false));
        self.is_any.store(!all.is_empty(), Ordering::Release);
        capture
    }

    fn discard(&self, capture: Capture) {
        if capture.owns_graph {
            _ = self.graphs.destroy(capture.graph.handle);
        }
    }
}

/// Whose unsafe calls a capture forbids, or which captures a thread heeds.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Mode {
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

pub struct Capture {
    pub id: u64,
    pub mode: Mode,
    pub thread: ThreadId,
    pub graph: Arc<Graph>,
    /// Whether the capture made the graph, and so must destroy it if it fails.
    owns_graph: bool,
    pub is_valid: bool,
    /// The id of the stream in which it began.
    origin: u64,
    /// By their streams' ids.
    members: FxHashMap<u64, Member>,
    /// What each event recorded in the capture comes after, by the event's address.
    pub events: FxHashMap<Address, (Arc<Event>, Vec<NodeHandle>)>,
    /// The nodes that it has added, as against those that the program added by hand.
    pub captured: Vec<NodeHandle>,
    /// The nodes that the program has said that nothing needs to follow.
    pub loose_ends: FxHashSet<NodeHandle>,
}

struct Member {
    stream: Arc<Stream>,
    tail: Tail,
}

/// What a stream's next node will depend on.
#[derive(Default)]
pub struct Tail {
    pub nodes: Vec<NodeHandle>,
    /// The same, once any has had to be looked for.
    index: FxHashSet<NodeHandle>,
}

impl Tail {
    pub fn of(node: NodeHandle) -> Self {
        Self { nodes: vec![node], index: FxHashSet::default() }
    }

    pub fn extend(&mut self, nodes: &[NodeHandle]) {
        self.index.extend(&self.nodes[self.index.len()..]);
        self.nodes.extend(nodes.iter().filter(|node| self.index.insert(**node)));
    }
}

impl Capture {
    pub fn has(&self, stream: &Stream) -> bool {
        self.members.contains_key(&stream.id)
    }

    /// Makes the stream a member, if it is not one.
    pub fn tail(&mut self, stream: &Arc<Stream>) -> &mut Tail {
        let join = || {
            stream.set_capturing(true);
            Member { stream: stream.clone(), tail: Tail::default() }
        };
        &mut self.members.entry(stream.id).or_insert_with(join).tail
    }

    pub fn streams(&self) -> impl Iterator<Item = &Arc<Stream>> {
        self.members.values().map(|member| &member.stream)
    }

    pub fn recorded(&self, event: &Event) -> Option<&Vec<NodeHandle>> {
        self.events.get(&Address::of(event)).map(|(_, tail)| tail)
    }

    pub fn invalidate<T>(&mut self, error: Error) -> Result<T> {
        self.is_valid = false;
        Err(error)
    }

    pub fn check_valid(&self) -> Result {
        ensure(self.is_valid, Error::StreamCaptureInvalidated)
    }

    pub fn has_blocking_stream(&self, device: Option<&Device>) -> bool {
        self.streams().any(|stream| {
            stream.kind == StreamKind::Blocking && device.is_none_or(|it| stream.device == it)
        })
    }

    /// Whether all that was captured leads into the first stream. A program that has let go of one
    /// end is taken to mean any others.
    fn is_joined(&self) -> bool {
        let last = FxHashSet::from_iter(&self.members[&self.origin].tail.nodes);
        let leaves = self.graph.leaves_among(&self.captured);
        let mut ends = leaves.iter().filter(|node| !last.contains(node));
        ends.clone().next().is_none() || ends.any(|node| self.loose_ends.contains(node))
    }
}
