//! Streams and events.

use super::declare::*;
use super::entry::is_per_thread;
use super::types::StreamCallback;
use crate::calls::node::parameters;
use crate::calls::{batch, capture, enqueue, record};
use crate::command::Command;
use crate::device::current_device;
use crate::forked::check_not_forked;
use crate::graph::Operation;
use crate::lookup::{Lookup, is_default_stream};
use crate::platform::HIP;
use crate::prelude::*;
use crate::queue::Priority;
use crate::stream::{Callback, Event, EventTicket, HostCall, Stream, StreamKind};
use crate::thread;
use crate::transfer::{Pattern, ValueWait, ValueWrite};

exports! {
    hipStreamCreate(stream: Out<StreamHandle>) =>
        stream.set_with(|| create(hipStreamDefault, Priority::Normal));
    hipStreamCreateWithFlags(stream: Out<StreamHandle>, flags: c_uint) =>
        stream.set_with(|| create(flags, Priority::Normal));
    hipStreamCreateWithPriority(stream: Out<StreamHandle>, flags: c_uint, priority: c_int) =>
        stream.set_with(|| create(flags, Priority::nearest(priority)));
    hipExtStreamCreateWithCUMask(stream: Out<StreamHandle>, words: u32, mask: In<u32>) => {
        ensure(!stream.is_null(), Error::InvalidHandle)?;
        let mask = valid(words > 0).and(mask.slice(words as usize))?;
        stream.set(HIP.created_streams.insert(HIP.streams.create_masked(current_device()?, mask)?)?)
    };
    // It waits for the stream's work, as AMD's runtime does and programs have come to expect.
    #[skipped_in_child]
    hipStreamDestroy(stream: StreamHandle) => {
        ensure(!is_default_stream(stream), Error::InvalidHandle)?;
        let stream = HIP.created_streams.remove(stream).ok_or(Error::ContextIsDestroyed)?;
        HIP.captures.leave(&stream);
        stream.close()
    };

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
    hipStreamGetAttribute(
        stream: StreamHandle, attribute: hipLaunchAttributeID, value: Out<hipStreamAttrValue>
    ) => {
        let stream = value.required().and(stream.get_or(Error::InvalidHandle))?;
        value.cast().set(match attribute {
            hipLaunchAttributeSynchronizationPolicy => {
                stream.policy.load(Ordering::Relaxed) as c_int
            }
            hipLaunchAttributePriority => stream.priority as c_int,
            _ => return Err(Error::InvalidValue),
        })
    };
    hipStreamSetAttribute(
        stream: StreamHandle, attribute: hipLaunchAttributeID, value: In<hipStreamAttrValue>
    ) => {
        let (policy, stream) = (value.cast().read()?, stream.get_or(Error::InvalidHandle)?);
        ensure(!stream.is_capturing(), Error::StreamCaptureUnsupported)?;
        valid(attribute == hipLaunchAttributeSynchronizationPolicy)?;
        valid((hipSyncPolicyAuto..=hipSyncPolicyBlockingSync).contains(&policy))
            .map(|()| stream.policy.store(policy, Ordering::Relaxed))
    };
    hipStreamCopyAttributes(to: StreamHandle, from: StreamHandle) => {
        let policy = from.get_or(Error::InvalidHandle)?.policy.load(Ordering::Relaxed);
        to.get_or(Error::InvalidHandle).map(|to| to.policy.store(policy, Ordering::Relaxed))
    };
    hipExtStreamGetCUMask(stream: StreamHandle, words: u32, mask: Out<u32>) => {
        let stream = stream.get()?;
        let all = || stream.device.hardware.multiprocessor_mask();
        let units = stream.compute_units.clone().unwrap_or_else(all);
        valid(units.len() <= words as usize).and_then(|()| mask.set_all(&units))
    };

    hipStreamQuery(stream: StreamHandle) => awaitable(stream)?.query();
    #[skipped_in_child]
    hipStreamSynchronize(stream: StreamHandle) => {
        let stream = awaitable(stream)?;
        stream.synchronize().map(|()| HIP.memory.pools.release_excess(stream.device))
    };
    hipStreamWaitEvent(stream: StreamHandle, event: EventHandle, flags: c_uint) => {
        valid(flags <= hipEventWaitExternal)?;
        let (stream, awaited) = (stream.get_or(Error::InvalidHandle)?, event.get()?);
        if flags == hipEventWaitExternal && stream.is_capturing() {
            return capture::add(&stream, Operation::Wait(parameters::event(event)?));
        }
        enqueue(&stream, Command::Wait(awaited))
    };

    hipLaunchHostFunc(stream: StreamHandle, function: hipHostFn_t, data: Address) =>
        HostCall::new(function, data).and_then(|call| enqueue(&stream.get()?, Command::Host(call)));
    hipStreamAddCallback(
        stream: StreamHandle, callback: StreamCallback, data: Address, flags: c_uint
    ) => {
        let callback = callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?;
        let call = move || thread::call_program(|| callback(stream, hipSuccess, data));
        enqueue(&stream.get()?, Command::Callback(Callback::new(call)))
    };

    hipStreamWaitValue32(
        stream: StreamHandle, word: Address, value: u32, comparison: c_uint, mask: u32
    ) => wait_for_value(stream, word, value.into(), comparison, mask.into());
    hipStreamWaitValue64(
        stream: StreamHandle, word: Address, value: u64, comparison: c_uint, mask: u64
    ) => wait_for_value(stream, word, value.into(), comparison, mask);
    hipStreamWriteValue32(stream: StreamHandle, word: Address, value: u32, flags: c_uint) =>
        write_value(stream, word, value.into(), flags);
    hipStreamWriteValue64(stream: StreamHandle, word: Address, value: u64, flags: c_uint) =>
        write_value(stream, word, value.into(), flags);
    hipStreamBatchMemOp(
        stream: StreamHandle, count: c_uint, operations: In<hipStreamBatchMemOpParams>,
        flags: c_uint
    ) => {
        valid(count > 0 && flags == 0)?;
        let (stream, entries) = (stream.get()?, operations.slice(count as usize)?);
        let commands = batch(stream.device, entries)?;
        commands.into_iter().try_for_each(|command| enqueue(&stream, command))
    };

    hipEventCreate(event: Out<EventHandle>) =>
        event.set_with(|| HIP.events.insert(Event::create(hipEventDefault)?));
    hipEventCreateWithFlags(event: Out<EventHandle>, flags: c_uint) =>
        event.set_with(|| HIP.events.insert(Event::create(flags)?));
    #[skipped_in_child]
    hipEventDestroy(event: EventHandle) => {
        ensure(!event.is_null(), Error::InvalidHandle)?;
        HIP.events.remove(event).map(drop).ok_or(Error::ContextIsDestroyed)
    };
    hipEventRecord(event: EventHandle, stream: StreamHandle) =>
        record(event.get()?, &stream.get()?);
    hipEventRecordWithFlags(event: EventHandle, stream: StreamHandle, flags: c_uint) => {
        valid(flags <= hipEventRecordExternal)?;
        let (recorded, stream) = (event.get()?, stream.get()?);
        if flags == hipEventRecordExternal && stream.is_capturing() {
            return capture::add(&stream, Operation::Record(parameters::event(event)?));
        }
        record(recorded, &stream)
    };
    hipIpcGetEventHandle(ticket: Out<EventTicket>, event: EventHandle) =>
        ticket.set_with(|| event.get_or(Error::InvalidValue)?.ticket());
    hipIpcOpenEventHandle(event: Out<EventHandle>, ticket: EventTicket) =>
        event.set_with(|| HIP.events.insert(Event::open(&ticket)?));
    hipEventQuery(event: EventHandle) => {
        let event = event.get()?;
        capture::forbid_event_wait(&event, false).and_then(|()| event.query())
    };
    #[skipped_in_child]
    hipEventSynchronize(event: EventHandle) => {
        let event = event.get()?;
        capture::forbid_event_wait(&event, true)?;
        event.synchronize().map(|()| HIP.memory.pools.release_excess(event.device))
    };
    hipEventElapsedTime(milliseconds: Out<f32>, start: EventHandle, end: EventHandle) =>
        milliseconds.set_with(|| start.get()?.milliseconds_until(&*end.get()?));
}

plain_exports! {
    hipGetStreamDeviceId(stream: StreamHandle) -> c_int =>
        check_not_forked().and_then(|()| Ok(stream.get()?.device.id())),
        else -1;
}

fn create(flags: c_uint, priority: Priority) -> Result<StreamHandle> {
    let kind = match flags {
        hipStreamDefault => StreamKind::Blocking,
        hipStreamNonBlocking => StreamKind::NonBlocking,
        _ => return Err(Error::InvalidValue),
    };
    HIP.created_streams.insert(HIP.streams.create(current_device()?, kind, priority))
}

/// A stream that the host may wait for.
fn awaitable(stream: StreamHandle) -> Result<Arc<Stream>> {
    let stream = stream.get()?;
    capture::forbid_stream_wait(&stream).map(|()| stream)
}

fn write_value(stream: StreamHandle, word: Address, value: Pattern, flags: c_uint) -> Result {
    if matches!(
        flags_of_hip_7(flags),
        hipExtStreamWriteValueIncrement | hipExtStreamWriteValueDecrement
    ) {
        return refuse_unbuilt("writes that add to a word, or subtract from it,");
    }
    let stream = stream.get()?;
    enqueue(&stream, Command::WriteValue(ValueWrite::new(&HIP.copier, stream.device, word, value)?))
}

fn wait_for_value(
    stream: StreamHandle,
    word: Address,
    value: Pattern,
    comparison: c_uint,
    mask: u64,
) -> Result {
    let (stream, wait) =
        (stream.get()?, ValueWait::new(&HIP.copier, word, value, comparison, mask)?);
    enqueue(&stream, Command::WaitValue(wait))
}
