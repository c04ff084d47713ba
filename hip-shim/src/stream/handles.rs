//! Creating and destroying streams, and what the program's stream handles mean.

use std::ffi::c_uint;
use std::sync::Arc;

use wavehost_abi::hip::{hipStreamDefault, hipStreamNonBlocking};

use super::{Kind, OwnedStream, Stream};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::graph::capture;
use crate::handle::{Handle, Table};
use crate::platform::current_device;
use crate::queue::{Placement, Priority, Queue};
use crate::{fault, thread};

static STREAMS: Table<Stream> = Table::new(b'S');

pub type StreamHandle = Handle<Stream>;

impl StreamHandle {
    const LEGACY: Self = Self::from_bits(1);
    const PER_THREAD: Self = Self::from_bits(2);

    pub fn get(self) -> Result<Arc<Stream>> {
        self.get_or(Error::ContextIsDestroyed)
    }

    /// For the calls that have their own error for a stale stream.
    pub fn get_or(self, stale: Error) -> Result<Arc<Stream>> {
        if !self.is_default() {
            return STREAMS.get(self).ok_or(stale);
        }
        let device = current_device()?;
        if self == Self::PER_THREAD || thread::with(|thread| thread.default_stream_is_own.get()) {
            Ok(own_stream(device))
        } else {
            Ok(device.null_stream().clone())
        }
    }

    fn is_default(self) -> bool {
        [Self::NULL, Self::LEGACY, Self::PER_THREAD].contains(&self)
    }
}

impl Stream {
    pub fn flags(&self) -> c_uint {
        if self.kind == Kind::NonBlocking { hipStreamNonBlocking } else { hipStreamDefault }
    }
}

fn own_stream(device: &'static Device) -> Arc<Stream> {
    thread::with(|thread| {
        let mut streams = thread.streams.borrow_mut();
        streams.iter().find(|it| it.device == device).map(|it| Arc::clone(it)).unwrap_or_else(
            || {
                let stream =
                    Stream::new(device, Kind::Blocking, Placement::Shared(Priority::Normal), None);
                streams.push(OwnedStream(stream.clone()));
                stream
            },
        )
    })
}

pub fn create(flags: c_uint, priority: Priority) -> Result<StreamHandle> {
    valid(flags == hipStreamDefault || flags == hipStreamNonBlocking)?;
    let kind = if flags == hipStreamNonBlocking { Kind::NonBlocking } else { Kind::Blocking };
    STREAMS.insert(Stream::new(current_device()?, kind, Placement::Shared(priority), None))
}

/// A stream confined to the multiprocessors in `mask`. A mask with none of them means all.
pub fn create_masked(mask: &[u32]) -> Result<StreamHandle> {
    valid(!mask.is_empty())?;
    let device = current_device()?;
    let all = device.hardware.multiprocessor_mask();
    let wanted = mask.iter().chain(std::iter::repeat(&0));
    let mask: Vec<_> = all.iter().zip(wanted).map(|(present, wanted)| present & wanted).collect();
    if mask.iter().all(|word| *word == 0) {
        return create(hipStreamDefault, Priority::Normal);
    }
    let queue = Queue::masked(device, &device.hardware.compute_unit_mask(&mask))?;
    STREAMS.insert(Stream::new(
        device,
        Kind::Blocking,
        Placement::Fixed(Arc::new(queue)),
        Some(mask),
    ))
}

/// Waits for the stream's work, as AMD's runtime does and programs have come to expect.
pub fn destroy(handle: StreamHandle) -> Result {
    ensure(!handle.is_default(), Error::InvalidHandle)?;
    let stream = STREAMS.remove(handle).ok_or(Error::ContextIsDestroyed)?;
    capture::leave(&stream);
    let finished = stream.synchronize();
    if fault::check().is_ok() {
        stream.device.streams.remove(&stream);
    }
    finished
}

pub fn destroy_all(device: &Device) {
    device.streams.all().iter().for_each(|stream| capture::leave(stream));
    for (handle, stream) in STREAMS.entries().into_iter().filter(|(_, it)| it.device == device) {
        STREAMS.remove(handle);
        stream.abandon();
    }
}
