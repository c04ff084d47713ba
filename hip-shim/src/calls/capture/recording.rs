//! Adding to the graph of a capture, and asking about it.

use super::rules::forbid_callback;
use crate::command::Command;
use crate::graph::{Capture, Operation, Tail};
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::{Event, Stream, StreamKind};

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

/// Captures `command` if it belongs in a graph, and says whether it did.
#[inline]
pub fn intercept(stream: &Arc<Stream>, command: &Command) -> Result<bool> {
    match command {
        // Before HIP 7 such a callback takes no notice of a capture.
        Command::Callback(_) if before_hip_7() => Ok(false),
        Command::Callback(_) => forbid_callback(stream).map(|()| false),
        Command::Record(event) => Ok(record(stream, event)),
        Command::Wait(event) => wait(stream, event),
        _ if !stream.is_capturing() => Ok(false),
        work => Operation::capturing(work, stream.device)?
            .map_or(Ok(()), |it| add(stream, it))
            .map(|()| true),
    }
}

/// Whether the record was captured. One in a capture that has been invalidated happens at once.
fn record(stream: &Arc<Stream>, event: &Arc<Event>) -> bool {
    let Some(mut captures) = HIP.captures.all() else { return false };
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
    let Some(mut captures) = HIP.captures.all() else { return Ok(false) };
    let found = captures.iter_mut().find_map(|it| Some((it.recorded(event)?.clone(), it)));
    let Some((nodes, capture)) = found else { return Ok(false) };
    ensure(stream.kind != StreamKind::Null, Error::InvalidHandle)?;
    if capture.has(stream) || !stream.is_capturing() {
        capture.tail(stream).extend(&nodes);
    } else if !nodes.is_empty() {
        return capture.invalidate(Error::StreamCaptureMerge);
    }
    Ok(true)
}

/// Makes `operation` the next node of a capturing stream.
pub fn add(stream: &Arc<Stream>, operation: Operation) -> Result {
    add_with(stream, || Ok(operation))
}

/// The same, but a capture that has been invalidated says so before `make` can fail.
pub fn add_with(stream: &Arc<Stream>, make: impl FnOnce() -> Result<Operation>) -> Result {
    with_capture(stream, |capture| {
        let operation = capture.check_valid().and_then(|()| make())?;
        let graph = capture.graph.clone();
        let tail = capture.tail(stream);
        let node = graph.add(&tail.nodes, operation)?;
        *tail = Tail::of(node);
        capture.captured.push(node);
        Ok(())
    })
}

fn with_capture(stream: &Stream, action: impl FnOnce(&mut Capture) -> Result) -> Result {
    HIP.captures.with(stream, action).unwrap_or(Err(Error::IllegalState))
}

pub fn update_dependencies(stream: &Arc<Stream>, nodes: Vec<NodeHandle>, flags: c_uint) -> Result {
    with_capture(stream, |capture| {
        valid(flags <= hipStreamSetCaptureDependencies)?;
        capture.graph.check_members(&nodes)?;
        if flags == hipStreamSetCaptureDependencies {
            let dropped = std::mem::take(capture.tail(stream));
            capture.loose_ends.extend(dropped.nodes);
        }
        capture.tail(stream).extend(&nodes);
        Ok(())
    })
}

pub fn progress(stream: &Arc<Stream>) -> Result<Progress> {
    if stream.kind == StreamKind::Null {
        let is_blocking = |it: &Capture| it.is_valid && it.has_blocking_stream(None);
        ensure(
            !HIP.captures.all().is_some_and(|all| all.iter().any(is_blocking)),
            Error::StreamCaptureImplicit,
        )?;
    }
    let of = |capture: &mut Capture| {
        if !capture.is_valid {
            return Progress { status: hipStreamCaptureStatusInvalidated, active: None };
        }
        let (id, graph, tail) = (capture.id, capture.graph.handle, &capture.tail(stream).nodes);
        let start = if tail.is_empty() { Address::NULL } else { Address::of(tail.as_ptr()) };
        let active = Active { id, graph, tail: start, tail_length: tail.len() };
        Progress { status: hipStreamCaptureStatusActive, active: Some(active) }
    };
    Ok(HIP
        .captures
        .with(stream, of)
        .unwrap_or(Progress { status: hipStreamCaptureStatusNone, active: None }))
}
