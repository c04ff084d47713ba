//! Graphs and stream capture.

use super::declare::*;
use crate::calls::capture;
use crate::device::{current_device, device};
use crate::graph::{Count, Executable, Mode, UserObject};
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::HostCall;

/// The flags that every way of instantiating takes. Priorities are hints.
const PLAIN_FLAGS: u64 =
    (hipGraphInstantiateFlagAutoFreeOnLaunch | hipGraphInstantiateFlagUseNodePriority) as u64;
const UPLOAD: u64 = hipGraphInstantiateFlagUpload as u64;
/// It only permits a launch from a kernel, for which HIP has no call.
const DEVICE_LAUNCH: u64 = hipGraphInstantiateFlagDeviceLaunch as u64;

exports! {
    hipGraphCreate(graph: Out<GraphHandle>, flags: c_uint) => {
        valid(flags == 0)?;
        graph.set_with(|| Ok(HIP.graphs.create(current_device()?, false)?.handle))
    };
    #[skipped_in_child]
    hipGraphDestroy(graph: GraphHandle) => HIP.graphs.destroy(graph);
    hipGraphClone(clone: Out<GraphHandle>, original: GraphHandle) =>
        clone.set_with(|| original.get()?.duplicate());
    hipGraphNodeFindInClone(found: Out<NodeHandle>, original: NodeHandle, clone: GraphHandle) =>
        found.set(clone.get()?.counterpart(original)?);
    hipGraphDestroyNode(node: NodeHandle) => node.get()?.destroy();
    hipGraphAddDependencies(
        graph: GraphHandle, from: In<NodeHandle>, to: In<NodeHandle>, count: usize
    ) => graph.get()?.connect(from.slice(count)?, to.slice(count)?);
    hipGraphRemoveDependencies(
        graph: GraphHandle, from: In<NodeHandle>, to: In<NodeHandle>, count: usize
    ) => graph.get()?.disconnect(from.slice(count)?, to.slice(count)?);
    hipGraphDebugDotPrint(graph: GraphHandle, path: Text, flags: c_uint) =>
        graph.get()?.write_dot(&HIP.memory, path.get()?, flags);

    hipGraphGetId(graph: GraphHandle, id: Out<u32>) => id.set(graph.get()?.id);
    hipGraphExecGetId(executable: ExecutableHandle, id: Out<u32>) => id.set(executable.get()?.id);
    hipGraphNodeGetLocalId(node: NodeHandle, id: Out<u32>) => id.set(node.get()?.local_id()?);
    hipGraphNodeGetToolsId(node: NodeHandle, id: Out<u64>) => id.set(node.get()?.tools_id()?);

    hipGraphGetNodes(graph: GraphHandle, nodes: Out<NodeHandle>, count: InOut<usize>) =>
        count.set(list(graph.get()?.nodes()?, nodes, count)?);
    hipGraphGetRootNodes(graph: GraphHandle, nodes: Out<NodeHandle>, count: InOut<usize>) =>
        count.set(list(graph.get()?.roots(), nodes, count)?);
    hipGraphGetEdges(
        graph: GraphHandle, from: Out<NodeHandle>, to: Out<NodeHandle>, count: InOut<usize>
    ) => {
        valid(from.is_null() == to.is_null())?;
        let (starts, ends) = graph.get()?.edges();
        count.set(list(starts, from, count).and(list(ends, to, count))?)
    };
    hipGraphNodeGetDependencies(node: NodeHandle, nodes: Out<NodeHandle>, count: InOut<usize>) =>
        count.set(list(node.get()?.dependencies()?, nodes, count)?);
    hipGraphNodeGetDependentNodes(node: NodeHandle, nodes: Out<NodeHandle>, count: InOut<usize>) =>
        count.set(list(node.get()?.dependents()?, nodes, count)?);

    hipStreamBeginCapture(stream: StreamHandle, mode: hipStreamCaptureMode) =>
        HIP.captures.begin(&stream.get()?, Mode::new(mode)?, None);
    hipStreamBeginCaptureToGraph(
        stream: StreamHandle, graph: GraphHandle, after: In<NodeHandle>, edges: Address,
        count: usize, mode: hipStreamCaptureMode
    ) => {
        ensure(edges.is_null(), Error::NotSupported)?;
        valid(after.is_null() == (count == 0))?;
        HIP.captures.begin(&stream.get()?, Mode::new(mode)?, Some((graph, after.slice(count)?)))
    };
    hipStreamEndCapture(stream: StreamHandle, graph: Out<GraphHandle>) => {
        // HIP 7 ends a capture whose graph is not wanted.
        valid(!graph.is_null() || from_hip_7())?;
        graph.offer(GraphHandle::NULL)?;
        let made = HIP.captures.end(&*stream.get()?)?;
        graph.set(made).or_else(|_| HIP.graphs.destroy(made))
    };
    hipStreamIsCapturing(stream: StreamHandle, status: Out<hipStreamCaptureStatus>) =>
        report_status(stream, status).map(drop);
    hipStreamGetCaptureInfo(
        stream: StreamHandle, status: Out<hipStreamCaptureStatus>, id: Out<u64>
    ) => report_status(stream, status)?.map_or(Ok(()), |active| id.offer(active.id));
    hipStreamGetCaptureInfo_v2(
        stream: StreamHandle, status: Out<hipStreamCaptureStatus>, id: Out<u64>,
        graph: Out<GraphHandle>, after: Out<Address>, count: Out<usize>
    ) => {
        let Some(active) = report_status(stream, status)? else { return Ok(()) };
        id.offer(active.id).and(graph.offer(active.graph))?;
        after.offer(active.tail).and(count.offer(active.tail_length))
    };
    // The list may be the one that the call above gave out, so it is copied first.
    hipStreamUpdateCaptureDependencies(
        stream: StreamHandle, after: In<NodeHandle>, count: usize, flags: c_uint
    ) => capture::update_dependencies(&stream.get()?, after.slice(count)?.to_vec(), flags);
    hipThreadExchangeStreamCaptureMode(mode: InOut<hipStreamCaptureMode>) => {
        let new = Mode::new(mode.read()?)?;
        mode.set(capture::exchange_mode(new) as hipStreamCaptureMode)
    };

    hipGraphInstantiate(
        executable: Out<ExecutableHandle>, graph: GraphHandle, _culprit: Out<NodeHandle>,
        _log: Out<c_char>, _log_size: usize
    ) => executable.set_with(|| instantiate(graph, 0));
    hipGraphInstantiateWithFlags(
        executable: Out<ExecutableHandle>, graph: GraphHandle, flags: u64
    ) => {
        valid(is_one_of(PLAIN_FLAGS, flags))?;
        executable.set_with(|| instantiate(graph, flags))
    };
    hipGraphInstantiateWithParams(
        executable: Out<ExecutableHandle>, graph: GraphHandle,
        parameters: InOut<hipGraphInstantiateParams>
    ) => {
        valid(!executable.is_null() && !graph.is_null())?;
        let mut given = parameters.read()?;
        let made = executable.set_with(|| instantiate_as(graph, &given));
        given.errNode_out = std::ptr::null_mut();
        given.result_out = made.map_or(hipGraphInstantiateError, |()| hipGraphInstantiateSuccess);
        parameters.set(given).and(made)
    };
    hipGraphExecGetFlags(executable: ExecutableHandle, flags: Out<u64>) =>
        flags.set(executable.get()?.flags);
    hipGraphExecUpdate(
        executable: ExecutableHandle, graph: GraphHandle, culprit: Out<NodeHandle>,
        result: Out<hipGraphExecUpdateResult>
    ) => {
        valid(!culprit.is_null() && !result.is_null())?;
        match executable.get()?.update(&*graph.get()?) {
            Ok(()) => result.set(hipGraphExecUpdateSuccess),
            Err(mismatch) => {
                culprit.set(mismatch.node).and(result.set(mismatch.reason))?;
                Err(Error::GraphExecUpdateFailure)
            }
        }
    };
    #[skipped_in_child]
    hipGraphExecDestroy(executable: ExecutableHandle) =>
        valid(HIP.executables.remove(executable).is_some());
    hipGraphUpload(executable: ExecutableHandle, stream: StreamHandle) =>
        executable.get()?.upload(&*stream.get()?);
    hipGraphLaunch(executable: ExecutableHandle, stream: StreamHandle) => {
        let (executable, stream) = (executable.get()?, stream.get()?);
        match stream.is_capturing() {
            true => capture::add(&stream, executable.as_child()),
            false => executable.launch(&stream),
        }
    };

    hipDeviceGetGraphMemAttribute(
        id: c_int, attribute: hipGraphMemAttributeType, value: Out<u64>
    ) => value.set(HIP.memory.of_graphs.of(device(id)?).attribute(attribute)?);
    hipDeviceSetGraphMemAttribute(id: c_int, attribute: hipGraphMemAttributeType, value: In<u64>) =>
        HIP.memory.of_graphs.of(device(id)?).set_attribute(attribute, value);
    // Graphs hold no memory but what is allocated.
    hipDeviceGraphMemTrim(id: c_int) => device(id).map(drop);

    hipUserObjectCreate(
        object: Out<UserObjectHandle>, data: Address, destructor: hipHostFn_t, references: c_uint,
        flags: c_uint
    ) => {
        valid(flags == hipUserObjectNoDestructorSync)?;
        let (destructor, count) = (HostCall::new(destructor, data)?, Count::new(references)?);
        object.set_with(|| UserObject::create(&HIP.user_objects, destructor, count))
    };
    hipUserObjectRetain(object: UserObjectHandle, count: c_uint) =>
        with_object(object, count, |object, count| object.retain(count));
    #[skipped_in_child]
    hipUserObjectRelease(object: UserObjectHandle, count: c_uint) =>
        with_object(object, count, |object, count| object.release(count));
    hipGraphRetainUserObject(
        graph: GraphHandle, object: UserObjectHandle, count: c_uint, flags: c_uint
    ) => {
        let graph = valid(flags == 0 || flags == hipGraphUserObjectMove).and(graph.get())?;
        with_object(object, count, |object, count| {
            if flags != hipGraphUserObjectMove {
                object.retain(count);
            }
            graph.objects.lock().adopt(object, count);
        })
    };
    hipGraphReleaseUserObject(graph: GraphHandle, object: UserObjectHandle, count: c_uint) => {
        let graph = graph.get()?;
        with_object(object, count, |object, count| {
            if graph.objects.lock().give_up(&object, count) {
                object.release(count);
            }
        })
    };
}

/// Fills all the room in `out`, with nulls after the last node, and says how many nodes it took.
/// If there is no `out`, says how many there are.
fn list(mut nodes: Vec<NodeHandle>, out: Out<NodeHandle>, room: InOut<usize>) -> Result<usize> {
    let (room, count) = (room.read()?, nodes.len());
    if out.is_null() {
        return Ok(count);
    }
    nodes.resize(room, NodeHandle::NULL);
    out.set_all(&nodes).map(|()| count.min(room))
}

/// HIP takes no flag or one, and never two.
fn is_one_of(allowed: u64, flags: u64) -> bool {
    flags & !allowed == 0 && flags.count_ones() <= 1
}

fn report_status(
    stream: StreamHandle,
    status: Out<hipStreamCaptureStatus>,
) -> Result<Option<capture::Active>> {
    status.required()?;
    let progress = capture::progress(&stream.get()?)?;
    status.set(progress.status).map(|()| progress.active)
}

fn instantiate(graph: GraphHandle, flags: u64) -> Result<ExecutableHandle> {
    let graph = graph.get()?;
    let (snapshot, earlier) = (graph.snapshot(), *graph.instance.lock());
    // Two executables would allocate the same addresses.
    ensure(!snapshot.has_memory_nodes() || earlier.get().is_err(), Error::NotSupported)?;
    let executable = Arc::new(Executable::new(snapshot, flags, &HIP.registry)?);
    HIP.executables.insert(executable).inspect(|handle| *graph.instance.lock() = *handle)
}

/// As with AMD's runtime, it is no error to name an object that has been destroyed.
fn with_object(
    object: UserObjectHandle,
    count: c_uint,
    action: impl FnOnce(Arc<UserObject>, Count),
) -> Result {
    let count = valid(!object.is_null()).and(Count::new(count))?;
    if let Some(object) = HIP.user_objects.get(object) {
        action(object, count);
    }
    Ok(())
}

fn instantiate_as(
    graph: GraphHandle,
    given: &hipGraphInstantiateParams,
) -> Result<ExecutableHandle> {
    valid(is_one_of(PLAIN_FLAGS | UPLOAD | DEVICE_LAUNCH, given.flags))?;
    let executable = instantiate(graph, given.flags)?;
    if given.flags & UPLOAD != 0 {
        let stream = StreamHandle::from_pointer(given.uploadStream).get();
        let uploaded = stream.and_then(|stream| executable.get()?.upload(&stream));
        uploaded.inspect_err(|_| drop(HIP.executables.remove(executable)))?;
    }
    Ok(executable)
}
