//! Events: the program's names for fences.

use std::ffi::c_uint;
use std::sync::Arc;

use parking_lot::Mutex;
use wavehost_abi::hip::*;

use super::shared_event::{EventTicket, SharedEvent};
use super::{Command, Kind, Moment, Stream};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::graph::capture;
use crate::handle::{Handle, Table};
use crate::platform::current_device;
use crate::queue::Fence;
use crate::release::Release;
use crate::{fault, hsa};

/// At most one of these may be given. Each asks for no more than we always do.
const RELEASE_FLAGS: c_uint =
    hipEventReleaseToDevice | hipEventReleaseToSystem | hipEventDisableSystemFence;
const KNOWN_FLAGS: c_uint =
    hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess | RELEASE_FLAGS;

static EVENTS: Table<Event> = Table::new(b'E');

pub type EventHandle = Handle<Event>;

impl EventHandle {
    pub fn get(self) -> Result<Arc<Event>> {
        EVENTS.get(self).ok_or(Error::InvalidHandle)
    }

    /// For an argument that may be null.
    pub fn get_optional(self) -> Result<Option<Arc<Event>>> {
        (!self.is_null()).then(|| self.get()).transpose()
    }

    pub fn destroy(self) -> Result {
        ensure(!self.is_null(), Error::InvalidHandle)?;
        EVENTS.remove(self).map(drop).ok_or(Error::ContextIsDestroyed)
    }
}

/// An event outlives the stream that it was recorded in, of which it keeps nothing.
pub struct Event {
    device: &'static Device,
    timed: bool,
    /// Present if other processes can open the event, which then has no fence.
    pub(super) shared: Option<Arc<SharedEvent>>,
    last_record: Mutex<Record>,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    /// An untimed event that had nothing to wait for has none.
    pub fence: Option<Fence>,
    pub moment: Option<Moment>,
    /// Whether its stream was not a null one. A capture may then forbid waiting for it.
    is_in_created_stream: bool,
}

impl Event {
    pub fn create(flags: c_uint) -> Result<EventHandle> {
        let timed = flags & hipEventDisableTiming == 0;
        valid(flags & !KNOWN_FLAGS == 0 && (flags & RELEASE_FLAGS).count_ones() <= 1)?;
        valid(!(timed && flags & hipEventInterprocess != 0))?;
        Self::insert(timed, (flags & hipEventInterprocess != 0).then(SharedEvent::new).transpose()?)
    }

    pub fn open(ticket: &EventTicket) -> Result<EventHandle> {
        Self::insert(false, Some(SharedEvent::open(ticket)?))
    }

    fn insert(timed: bool, shared: Option<SharedEvent>) -> Result<EventHandle> {
        let (device, shared) = (current_device()?, shared.map(Arc::new));
        EVENTS.insert(Arc::new(Self { device, timed, shared, last_record: Mutex::default() }))
    }

    pub fn ticket(&self) -> Result<EventTicket> {
        self.shared.as_ref().ok_or(Error::InvalidConfiguration)?.ticket()
    }

    pub fn record_in(self: Arc<Self>, stream: &Arc<Stream>) -> Result {
        ensure(stream.device == self.device || stream.is_capturing(), Error::InvalidHandle)?;
        stream.enqueue(Command::Record(self))
    }

    /// `make_fence` is told whether the fence must be timed.
    pub(super) fn record(
        &self,
        stream: &Stream,
        make_fence: impl FnOnce(bool) -> Result<Option<Fence>>,
    ) -> Result {
        let (moment, fence) = (stream.now(), make_fence(self.timed)?);
        let is_in_created_stream = stream.kind != Kind::Null;
        *self.last_record.lock() = Record { fence, moment, is_in_created_stream };
        Ok(())
    }

    pub(super) fn last_record(&self) -> Record {
        self.last_record.lock().clone()
    }

    fn fence(&self) -> Option<Fence> {
        self.last_record().fence
    }

    /// `is_wait` says that it is more than a query, which before HIP 7 no capture's mode forbids.
    fn check_captures(&self, is_wait: bool) -> Result {
        capture::forbid_event_wait(self)?;
        let is_unsafe = (is_wait || Release::current() == Release::Hip7)
            && self.last_record.lock().is_in_created_stream;
        if is_unsafe { capture::forbid_unsafe_call() } else { Ok(()) }
    }

    pub fn query(&self) -> Result {
        self.check_captures(false)?;
        fault::check()?;
        ensure(self.shared.as_ref().is_none_or(|shared| shared.is_complete()), Error::NotReady)?;
        ensure(self.fence().is_none_or(|fence| fence.is_complete()), Error::NotReady)
    }

    pub fn synchronize(&self) -> Result {
        self.check_captures(true)?;
        self.shared.as_ref().map_or(Ok(()), |shared| shared.synchronize())?;
        self.fence().map_or(Ok(()), |fence| fence.wait())?;
        self.device.memory_pools.release_excess();
        fault::check()
    }

    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        ensure(self.timed && end.timed && self.device == end.device, Error::InvalidHandle)?;
        let (start, end) = self.fence().zip(end.fence()).ok_or(Error::InvalidHandle)?;
        fault::check()?;
        ensure(start.is_complete() && end.is_complete(), Error::NotReady)?;
        let agent = self.device.agent;
        let start = start.time(agent)?;
        let ticks = end.time(agent)?.wrapping_sub(start) as i64;
        Ok((ticks as f64 * 1000.0 / hsa::ticks_per_second()? as f64) as f32)
    }
}
