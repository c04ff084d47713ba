//! The captures that are under way. While there is none, asking costs one load.

use rustc_hash::{FxHashMap, FxHashSet};

use super::editable::Graph;
use crate::device::Device;
use crate::prelude::*;
use crate::stream::{Event, Stream, StreamKind};
use crate::thread::ThreadId;

pub struct Captures {
    all: Mutex<Vec<Capture>, rank::Captures>,
    is_any: AtomicBool,
    next_id: AtomicU64,
}

impl Captures {
    pub const fn new() -> Self {
        Self {
            all: Mutex::new(Vec::new()),
            is_any: AtomicBool::new(false),
            next_id: AtomicU64::new(1),
        }
    }

    /// None if there are none.
    #[inline]
    pub fn all(&self) -> Option<MutexGuard<'_, Vec<Capture>, rank::Captures>> {
        self.is_any.load(Ordering::Acquire).then(|| self.all.lock())
    }

    /// Shows `action` the capture that `stream` is in, if any.
    pub fn with<T>(&self, stream: &Stream, action: impl FnOnce(&mut Capture) -> T) -> Option<T> {
        let mut all = stream.is_capturing().then(|| self.all.lock())?;
        all.iter_mut().find(|capture| capture.has(stream)).map(action)
    }

    /// Begins to capture `stream` into the graph that `target` gives, after some of its nodes.
    pub fn begin<'a>(
        &self,
        stream: &Arc<Stream>,
        (mode, thread): (Mode, ThreadId),
        owns_graph: bool,
        target: impl FnOnce() -> Result<(Arc<Graph>, &'a [NodeHandle])>,
    ) -> Result {
        let mut all = self.all.lock();
        ensure(!stream.is_capturing(), Error::IllegalState)?;
        let (graph, after) = target()?;
        graph.check_members(after)?;
        let (id, origin) = (self.next_id.fetch_add(1, Ordering::Relaxed), stream.id);
        let (members, events, captured, loose_ends) = Default::default();
        let mut capture = Capture {
            id,
            mode,
            thread,
            graph,
            owns_graph,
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

    /// Ends the capture that `stream` is in, if `may_end` agrees.
    pub fn end(
        &self,
        stream: &Stream,
        may_end: impl FnOnce(&mut Capture) -> Result,
    ) -> Result<Capture> {
        let mut all = self.all().ok_or(Error::IllegalState)?;
        let index = all.iter().position(|it| it.has(stream)).ok_or(Error::IllegalState)?;
        may_end(&mut all[index])?;
        let capture = all.swap_remove(index);
        capture.members.values().for_each(|member| member.stream.set_capturing(false));
        self.is_any.store(!all.is_empty(), Ordering::Release);
        Ok(capture)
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
    pub owns_graph: bool,
    pub is_valid: bool,
    /// The id of the stream in which it began.
    pub origin: u64,
    /// By their streams' ids.
    pub members: FxHashMap<u64, Member>,
    /// What each event recorded in the capture comes after, by the event's address.
    pub events: FxHashMap<Address, (Arc<Event>, Vec<NodeHandle>)>,
    /// The nodes that it has added, as against those that the program added by hand.
    pub captured: Vec<NodeHandle>,
    /// The nodes that the program has said that nothing needs to follow.
    pub loose_ends: FxHashSet<NodeHandle>,
}

pub struct Member {
    pub stream: Arc<Stream>,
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
        let mut streams = self.members.values().map(|member| &member.stream);
        streams.any(|stream| {
            stream.kind == StreamKind::Blocking && device.is_none_or(|it| stream.device == it)
        })
    }

    /// Whether all that was captured leads into the first stream. A program that has let go of one
    /// end is taken to mean any others.
    pub fn is_joined(&self) -> bool {
        let last = FxHashSet::from_iter(&self.members[&self.origin].tail.nodes);
        let leaves = self.graph.leaves_among(&self.captured);
        let mut ends = leaves.iter().filter(|node| !last.contains(node));
        ends.clone().next().is_none() || ends.any(|node| self.loose_ends.contains(node))
    }
}
