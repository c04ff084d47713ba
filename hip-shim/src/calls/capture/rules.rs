//! The calls that a capture forbids. Each fails, and most invalidate the captures that object to it.

use std::cell::Cell;

use crate::device::Device;
use crate::graph::{Capture, Mode};
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::{Event, Stream, StreamKind};
use crate::thread;

thread_local! {
    /// Which captures the thread heeds.
    static MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

pub fn exchange_mode(mode: Mode) -> Mode {
    MODE.replace(mode)
}

fn forbid(error: Error, objects: impl Fn(&Capture) -> bool) -> Result {
    let Some(mut captures) = HIP.captures.all() else { return Ok(()) };
    let objectors = captures.iter_mut().filter(|capture| objects(capture));
    objectors.map(|capture| capture.invalidate(error)).fold(Ok(()), Result::and)
}

/// Before a call, such as `hipMalloc`, whose effect a replay of the graph would not repeat. Other
/// threads' captures are spared if the thread has one of its own to object.
pub fn forbid_unsafe_call() -> Result {
    let heeds = |capture: &Capture, own: bool| {
        thread::with(|thread| match (MODE.get(), capture.mode) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            _ if own => capture.thread == thread.id,
            modes => modes == (Mode::Global, Mode::Global),
        })
    };
    let objection = |own| forbid(Error::StreamCaptureUnsupported, |capture| heeds(capture, own));
    objection(true).and_then(|()| objection(false))
}

/// Before the host waits for `stream`, or asks whether it has finished.
pub fn forbid_stream_wait(stream: &Stream) -> Result {
    forbid(Error::StreamCaptureUnsupported, |capture| capture.has(stream))?;
    if stream.kind == StreamKind::Null { Ok(()) } else { forbid_unsafe_call() }
}

pub fn forbid_device_wait(device: &Device) -> Result {
    forbid(Error::StreamCaptureUnsupported, |capture| {
        capture.streams().any(|stream| stream.device == device)
    })
}

/// `is_wait` says that it is more than a query, which before HIP 7 no capture's mode forbids.
pub fn forbid_event_wait(event: &Event, is_wait: bool) -> Result {
    forbid(Error::CapturedEvent, |capture| capture.is_valid && capture.recorded(event).is_some())?;
    forbid(Error::StreamCaptureUnsupported, |capture| capture.recorded(event).is_some())?;
    let is_unsafe = (is_wait || from_hip_7()) && event.is_in_created_stream();
    if is_unsafe { forbid_unsafe_call() } else { Ok(()) }
}

/// Before a synchronous copy or fill in `stream`, which is a default one.
pub fn forbid_synchronous_work(stream: &Stream) -> Result {
    forbid(Error::StreamCaptureImplicit, |capture| match stream.kind {
        StreamKind::Null => capture.has_blocking_stream(Some(stream.device)),
        _ => capture.has(stream),
    })
}

/// Before a callback that no node can stand for.
pub(super) fn forbid_callback(stream: &Stream) -> Result {
    forbid(Error::StreamCaptureUnsupported, |capture| capture.has(stream))?;
    forbid_synchronous_work(stream)
}

/// Fails if any capture that is not relaxed objects, and leaves them all valid.
fn refuse(objects: impl Fn(&Capture) -> bool) -> Result {
    let objects = |capture: &Capture| capture.mode != Mode::Relaxed && objects(capture);
    ensure(
        !HIP.captures.all().is_some_and(|all| all.iter().any(objects)),
        Error::StreamCaptureUnsupported,
    )
}

/// Before an allocation or a free in a stream of `device` that is not capturing.
pub fn refuse_pool_work(device: &Device) -> Result {
    refuse(|capture| capture.is_valid && capture.has_blocking_stream(Some(device)))
}

/// Before pools or surfaces are made or destroyed.
pub fn refuse_since_hip_7() -> Result {
    refuse(|capture| {
        let is_own = thread::with(|thread| thread.id == capture.thread);
        from_hip_7() && (is_own || capture.mode == Mode::Global)
    })
}
