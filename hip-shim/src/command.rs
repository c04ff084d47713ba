//! Everything that can be put in a stream, as a value that a graph can keep.

use crate::launch::{Batch, Launch};
use crate::prelude::*;
use crate::settings::{Serialize, settings};
use crate::stream::{Appender, Callback, Event, HostCall, Stream};
use crate::transfer::{Fill, Transfer, ValueWait, ValueWrite};

#[derive(Clone)]
pub enum Command {
    Launch(Launch),
    Replay(Arc<Batch>),
    Copy(Transfer),
    Fill(Fill),
    WriteValue(ValueWrite),
    WaitValue(ValueWait),
    Host(HostCall),
    /// No graph can hold one.
    Callback(Callback),
    Record(Arc<Event>),
    /// Waits for what the event has recorded when the command is appended.
    Wait(Arc<Event>),
}

impl Command {
    #[inline]
    pub fn append(&self, appender: &mut Appender<'_>) -> Result {
        match self {
            Self::Launch(launch) => appender.push(launch),
            Self::Replay(batch) => appender.push(batch),
            Self::Copy(transfer) => appender.push(transfer),
            Self::Fill(fill) => appender.push(fill),
            Self::WriteValue(write) => appender.push(write),
            Self::WaitValue(wait) => appender.push(wait),
            Self::Host(call) => appender.push(call),
            Self::Callback(callback) => appender.push(callback),
            Self::Record(event) => event.record(appender),
            Self::Wait(event) => event.hold(appender),
        }
    }

    /// Appends it as a call does: that is done with pageable memory on return, and waits where the
    /// debugging variables say.
    pub fn issue(&self, stream: &Stream) -> Result {
        let serialize = match self {
            Self::Launch(_) => settings().serialize_kernels,
            Self::Copy(_) | Self::Fill(_) => settings().serialize_copies,
            _ => Serialize::default(),
        };
        if serialize.before {
            stream.synchronize()?;
        }
        match self {
            Self::Copy(transfer) if transfer.is_pageable() || transfer.reads_source_now => {
                stream.cause_of(transfer).during(|| transfer.consume(stream))
            }
            // Before HIP 7 a wait is for its event alone, though other streams must follow it.
            Self::Wait(event) if before_hip_7() => {
                event.hold(&mut stream.append_without_following()?)
            }
            _ => self.append(&mut stream.append()?),
        }?;
        if serialize.after { stream.synchronize() } else { Ok(()) }
    }
}
