//! Streams and events.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use wavehost_abi::hip::*;

use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, In, Out};
use crate::forked::check_not_forked;
use crate::graph::{EventNode, Operation, capture};
use crate::queue::Priority;
use crate::stream::{
    self, Command, Event, EventHandle, EventTicket, HostCall, Stream, StreamHandle, ValueWait, Work,
};
use crate::transfer::Pattern;

type StreamCallback =
    Option<extern "C" fn(stream: StreamHandle, status: hipError_t, data: Address)>;

exports! {
    "hip_4.2" hipStreamCreate(stream: Out<StreamHandle>) =>
        stream.set_with(|| stream::create(hipStreamDefault, Priority::Normal));
    "hip_4.2" hipStreamCreateWithFlags(stream: Out<StreamHandle>, flags: c_uint) =>
        stream.set_with(|| stream::create(flags, Priority::Normal));
    "hip_4.2" hipStreamCreateWithPriority(
        stream: Out<StreamHandle>, flags: c_uint, priority: c_int
    ) => stream.set_with(|| stream::create(flags, Priority::nearest(priority)));
    "hip_4.2" hipExtStreamCreateWithCUMask(
        stream: Out<StreamHandle>, words: u32, mask: In<u32>
    ) => {
        ensure(!stream.is_null(), Error::InvalidHandle)?;
        stream.set(stream::create_masked(mask.slice(words as usize)?)?)
    };
    "hip_4.2" hipStreamDestroy(stream: StreamHandle) => stream::destroy(stream);

    "hip_4.2" hipDeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) =>
        least.offer(Priority::Low as c_int).and(greatest.offer(Priority::High as c_int));
    "hip_4.2" hipStreamGetFlags(stream: StreamHandle, flags: Out<c_uint>) =>
        valid(!stream.is_null()).and_then(|()| flags.set_with(|| Ok(stream.get()?.flags())));
    "hip_5.2" hipStreamGetFlags_spt(stream: StreamHandle, flags: Out<c_uint>) =>
        flags.set_with(|| Ok(stream.get()?.flags()));
    "hip_4.2" hipStreamGetPriority,
    "hip_5.2" hipStreamGetPriority_spt(stream: StreamHandle, priority: Out<c_int>) =>
        priority.set_with(|| Ok(stream.get()?.priority as c_int));
    "hip_4.2" hipStreamGetDevice(stream: StreamHandle, id: Out<c_int>) =>
        id.set_with(|| Ok(stream.get()?.device.id()));
    "hip_7.1" hipStreamGetId(stream: StreamHandle, id: Out<u64>) =>
        id.set_with(|| Ok(stream.get()?.id));
    "hip_4.2" hipExtStreamGetCUMask(stream: StreamHandle, words: u32, mask: Out<u32>) => {
        let stream = stream.get()?;
        let units = stream
            .compute_units
            .clone()
            .unwrap_or_else(|| stream.device.hardware.multiprocessor_mask());
        valid(units.len() <= words as usize).and_then(|()| mask.set_all(&units))
    };

    "hip_4.2" hipStreamQuery,
    "hip_5.2" hipStreamQuery_spt(stream: StreamHandle) => awaitable(stream)?.query();
    "hip_4.2" hipStreamSynchronize,
    "hip_5.2" hipStreamSynchronize_spt(stream: StreamHandle) => {
        let stream = awaitable(stream)?;
        stream.synchronize().map(|()| stream.device.memory_pools.release_excess())
    };
    "hip_4.2" hipStreamWaitEvent,
    "hip_5.2" hipStreamWaitEvent_spt(stream: StreamHandle, event: EventHandle, flags: c_uint) => {
        valid(flags <= hipEventWaitExternal)?;
        let (stream, awaited) = (stream.get_or(Error::InvalidHandle)?, event.get()?);
        if flags == hipEventWaitExternal && stream.is_capturing() {
            return capture::add(&stream, Operation::Wait(EventNode::new(event)?));
        }
        stream.enqueue(Command::Wait(awaited))
    };

    "hip_5.3" hipLaunchHostFunc,
    "hip_5.3" hipLaunchHostFunc_spt(
        stream: StreamHandle, function: hipHostFn_t, data: Address
    ) => HostCall::new(function, data).and_then(|call| stream.get()?.enqueue(Work::Host(call)));
    "hip_4.2" hipStreamAddCallback,
    "hip_5.3" hipStreamAddCallback_spt(
        stream: StreamHandle, callback: StreamCallback, data: Address, flags: c_uint
    ) => {
        let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        stream.get()?.enqueue(Work::Call(Arc::new(move || callback(stream, hipSuccess, data))))
    };

    "hip_4.4" hipStreamWaitValue32(
        stream: StreamHandle, word: Address, value: u32, comparison: c_uint, mask: u32
    ) => {
        stream.get()?.enqueue(Work::WaitValue(ValueWait::new(
            word,
            value.into(),
            comparison,
            mask.into(),
        )?))
    };
    "hip_4.4" hipStreamWaitValue64(
        stream: StreamHandle, word: Address, value: u64, comparison: c_uint, mask: u64
    ) => {
        stream.get()?.enqueue(Work::WaitValue(ValueWait::new(
            word,
            value.into(),
            comparison,
            mask,
        )?))
    };
    "hip_4.4" hipStreamWriteValue32(
        stream: StreamHandle, word: Address, value: u32, _flags: c_uint
    ) => write_value(stream, word, value.into());
    "hip_4.4" hipStreamWriteValue64(
        stream: StreamHandle, word: Address, value: u64, _flags: c_uint
    ) => write_value(stream, word, value.into());
    "hip_6.4" hipStreamBatchMemOp(
        stream: StreamHandle, count: c_uint, operations: In<hipStreamBatchMemOpParams>,
        flags: c_uint
    ) => {
        valid(count > 0 && flags == 0)?;
        let (stream, entries) = (stream.get()?, operations.slice(count as usize)?);
        let works: Result<Vec<_>> =
            entries.iter().map(|entry| stream::batch_operation(stream.device, entry)).collect();
        works?.into_iter().try_for_each(|work| stream.enqueue(work))
    };

    "hip_4.2" hipEventCreate(event: Out<EventHandle>) =>
        event.set_with(|| Event::create(hipEventDefault));
    "hip_4.2" hipEventCreateWithFlags(event: Out<EventHandle>, flags: c_uint) =>
        event.set_with(|| Event::create(flags));
    "hip_4.2" hipEventDestroy(event: EventHandle) => event.destroy();
    "hip_4.2" hipEventRecord,
    "hip_5.2" hipEventRecord_spt(event: EventHandle, stream: StreamHandle) =>
        event.get()?.record_in(&stream.get()?);
    "hip_6.4" hipEventRecordWithFlags(event: EventHandle, stream: StreamHandle, flags: c_uint) => {
        valid(flags <= hipEventRecordExternal)?;
        let (recorded, stream) = (event.get()?, stream.get()?);
        if flags == hipEventRecordExternal && stream.is_capturing() {
            return capture::add(&stream, Operation::Record(EventNode::new(event)?));
        }
        recorded.record_in(&stream)
    };
    "hip_4.2" hipIpcGetEventHandle(ticket: Out<EventTicket>, event: EventHandle) =>
        ticket.set_with(|| event.get().map_err(|_| Error::InvalidValue)?.ticket());
    "hip_4.2" hipIpcOpenEventHandle(event: Out<EventHandle>, ticket: EventTicket) =>
        event.set_with(|| Event::open(&ticket));
    "hip_4.2" hipEventQuery(event: EventHandle) => event.get()?.query();
    "hip_4.2" hipEventSynchronize(event: EventHandle) => event.get()?.synchronize();
    "hip_4.2" hipEventElapsedTime(milliseconds: Out<f32>, start: EventHandle, end: EventHandle) =>
        milliseconds.set_with(|| start.get()?.milliseconds_until(&*end.get()?));
}

plain_exports! {
    "hip_4.2" hipGetStreamDeviceId(stream: StreamHandle) -> c_int =>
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
