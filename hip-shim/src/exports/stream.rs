//! Streams and events.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use wavehost_abi::hip::*;

use super::declare::*;
use super::entry::is_per_thread;
use super::types::StreamCallback;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, In, Out};
use crate::forked::check_not_forked;
use crate::graph::{EventNode, Operation, capture};
use crate::queue::Priority;
use crate::stream::{
    self, Command, Event, EventHandle, EventTicket, HostCall, Stream, StreamHandle, ValueWait, Work,
};
use crate::transfer::Pattern;

exports! {
    hipStreamCreate(stream: Out<StreamHandle>) =>
        stream.set_with(|| stream::create(hipStreamDefault, Priority::Normal));
    hipStreamCreateWithFlags(stream: Out<StreamHandle>, flags: c_uint) =>
        stream.set_with(|| stream::create(flags, Priority::Normal));
    hipStreamCreateWithPriority(stream: Out<StreamHandle>, flags: c_uint, priority: c_int) =>
        stream.set_with(|| stream::create(flags, Priority::nearest(priority)));
    hipExtStreamCreateWithCUMask(stream: Out<StreamHandle>, words: u32, mask: In<u32>) => {
        ensure(!stream.is_null(), Error::InvalidHandle)?;
        stream.set(stream::create_masked(mask.slice(words as usize)?)?)
    };
    #[skipped_in_child]
    hipStreamDestroy(stream: StreamHandle) => stream::destroy(stream);

    hipDeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) =>
        least.offer(Priority::Low as c_int).and(greatest.offer(Priority::High as c_int));
    hipStreamGetFlags(stream: StreamHandle, flags: Out<c_uint>) => {
        valid(!stream.is_null() || is_per_thread())?;
        flags.set_with(|| Ok(stream.get()?.flags()))
    };
    hipStreamGetPriority(stream: StreamHandle, priority: Out<c_int>) =>
        priority.set_with(|| Ok(stream.get()?.priority as c_int));
    hipStreamGetDevice(stream: StreamHandle, id: Out<c_int>) =>
        id.set_with(|| Ok(stream.get()?.device.id()));
    hipStreamGetId(stream: StreamHandle, id: Out<u64>) => id.set_with(|| Ok(stream.get()?.id));
    hipExtStreamGetCUMask(stream: StreamHandle, words: u32, mask: Out<u32>) => {
        let stream = stream.get()?;
        let units = stream
            .compute_units
            .clone()
            .unwrap_or_else(|| stream.device.hardware.multiprocessor_mask());
        valid(units.len() <= words as usize).and_then(|()| mask.set_all(&units))
    };

    hipStreamQuery(stream: StreamHandle) => awaitable(stream)?.query();
    #[skipped_in_child]
    hipStreamSynchronize(stream: StreamHandle) => {
        let stream = awaitable(stream)?;
        stream.synchronize().map(|()| stream.device.memory_pools.release_excess())
    };
    hipStreamWaitEvent(stream: StreamHandle, event: EventHandle, flags: c_uint) => {
        valid(flags <= hipEventWaitExternal)?;
        let (stream, awaited) = (stream.get_or(Error::InvalidHandle)?, event.get()?);
        if flags == hipEventWaitExternal && stream.is_capturing() {
            return capture::add(&stream, Operation::Wait(EventNode::new(event)?));
        }
        stream.enqueue(Command::Wait(awaited))
    };

    hipLaunchHostFunc(stream: StreamHandle, function: hipHostFn_t, data: Address) =>
        HostCall::new(function, data).and_then(|call| stream.get()?.enqueue(Work::Host(call)));
    hipStreamAddCallback(
        stream: StreamHandle, callback: StreamCallback, data: Address, flags: c_uint
    ) => {
        let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        stream.get()?.enqueue(Work::Call(Arc::new(move || callback(stream, hipSuccess, data))))
    };

    hipStreamWaitValue32(
        stream: StreamHandle, word: Address, value: u32, comparison: c_uint, mask: u32
    ) => {
        stream.get()?.enqueue(Work::WaitValue(ValueWait::new(
            word,
            value.into(),
            comparison,
            mask.into(),
        )?))
    };
    hipStreamWaitValue64(
        stream: StreamHandle, word: Address, value: u64, comparison: c_uint, mask: u64
    ) => {
        stream.get()?.enqueue(Work::WaitValue(ValueWait::new(
            word,
            value.into(),
            comparison,
            mask,
        )?))
    };
    hipStreamWriteValue32(stream: StreamHandle, word: Address, value: u32, _flags: c_uint) =>
        write_value(stream, word, value.into());
    hipStreamWriteValue64(stream: StreamHandle, word: Address, value: u64, _flags: c_uint) =>
        write_value(stream, word, value.into());
    hipStreamBatchMemOp(
        stream: StreamHandle, count: c_uint, operations: In<hipStreamBatchMemOpParams>,
        flags: c_uint
    ) => {
        valid(count > 0 && flags == 0)?;
        let (stream, entries) = (stream.get()?, operations.slice(count as usize)?);
        let works: Result<Vec<_>> =
            entries.iter().map(|entry| stream::batch_operation(stream.device, entry)).collect();
        works?.into_iter().try_for_each(|work| stream.enqueue(work))
    };

    hipEventCreate(event: Out<EventHandle>) => event.set_with(|| Event::create(hipEventDefault));
    hipEventCreateWithFlags(event: Out<EventHandle>, flags: c_uint) =>
        event.set_with(|| Event::create(flags));
    #[skipped_in_child]
    hipEventDestroy(event: EventHandle) => event.destroy();
    hipEventRecord(event: EventHandle, stream: StreamHandle) =>
        event.get()?.record_in(&stream.get()?);
    hipEventRecordWithFlags(event: EventHandle, stream: StreamHandle, flags: c_uint) => {
        valid(flags <= hipEventRecordExternal)?;
        let (recorded, stream) = (event.get()?, stream.get()?);
        if flags == hipEventRecordExternal && stream.is_capturing() {
            return capture::add(&stream, Operation::Record(EventNode::new(event)?));
        }
        recorded.record_in(&stream)
    };
    hipIpcGetEventHandle(ticket: Out<EventTicket>, event: EventHandle) =>
        ticket.set_with(|| event.get().map_err(|_| Error::InvalidValue)?.ticket());
    hipIpcOpenEventHandle(event: Out<EventHandle>, ticket: EventTicket) =>
        event.set_with(|| Event::open(&ticket));
    hipEventQuery(event: EventHandle) => event.get()?.query();
    #[skipped_in_child]
    hipEventSynchronize(event: EventHandle) => event.get()?.synchronize();
    hipEventElapsedTime(milliseconds: Out<f32>, start: EventHandle, end: EventHandle) =>
        milliseconds.set_with(|| start.get()?.milliseconds_until(&*end.get()?));
}

plain_exports! {
    hipGetStreamDeviceId(stream: StreamHandle) -> c_int =>
        check_not_forked().and_then(|()| Ok(stream.get()?.device.id())),
        else -1;
}

/// A stream that the host may wait for.
fn awaitable(stream: StreamHandle) -> Result<Arc<Stream>> {
    let stream = stream.get()?;
    capture::forbid_stream_wait(&stream).map(|()| stream)
}

fn write_value(stream: StreamHandle, word: Address, value: Pattern) -> Result {
    let stream = stream.get()?;
    stream.enqueue(stream::write_value(stream.device, word, value)?)
}
