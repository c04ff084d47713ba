//! Graphs and stream capture.

use std::ffi::{c_char, c_int, c_uint};

use wavehost_abi::hip::*;

use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, In, InOut, Out, Text};
use crate::graph::capture::{self, Mode};
use crate::graph::user_object::{self, ObjectHandle};
use crate::graph::{Executable, ExecutableHandle, Graph, GraphHandle, NodeHandle};
use crate::platform::{current_device, device};
use crate::release::Release;
use crate::stream::{HostCall, StreamHandle};
use crate::thread;

/// The flags that every way of instantiating takes. Priorities are hints.
const PLAIN_FLAGS: u64 =
    (hipGraphInstantiateFlagAutoFreeOnLaunch | hipGraphInstantiateFlagUseNodePriority) as u64;
const UPLOAD: u64 = hipGraphInstantiateFlagUpload as u64;
/// It only permits a launch from a kernel, for which HIP has no call.
const DEVICE_LAUNCH: u64 = hipGraphInstantiateFlagDeviceLaunch as u64;

exports! {
    "hip_4.3" hipGraphCreate(graph: Out<GraphHandle>, flags: c_uint) =>
        valid(flags == 0).and_then(|()| graph.set_with(|| Graph::create(current_device()?)));
    "hip_4.3" hipGraphDestroy(graph: GraphHandle) => graph.destroy();
    "hip_4.5" hipGraphClone(clone: Out<GraphHandle>, original: GraphHandle) =>
        clone.set_with(|| original.get()?.duplicate());
    "hip_4.5" hipGraphNodeFindInClone(
        found: Out<NodeHandle>, original: NodeHandle, clone: GraphHandle
    ) => found.set(clone.get()?.counterpart(original)?);
    "hip_4.5" hipGraphDestroyNode(node: NodeHandle) => node.destroy();
    "hip_4.4" hipGraphAddDependencies(
        graph: GraphHandle, from: In<NodeHandle>, to: In<NodeHandle>, count: usize
    ) => graph.get()?.connect(from.slice(count)?, to.slice(count)?);
    "hip_4.5" hipGraphRemoveDependencies(
        graph: GraphHandle, from: In<NodeHandle>, to: In<NodeHandle>, count: usize
    ) => graph.get()?.disconnect(from.slice(count)?, to.slice(count)?);
    "hip_5.3" hipGraphDebugDotPrint(graph: GraphHandle, path: Text, flags: c_uint) =>
        graph.get()?.write_dot(path.get()?, flags);

    "hip_4.4" hipGraphGetNodes(graph: GraphHandle, nodes: Out<NodeHandle>, count: InOut<usize>) =>
        count.set(list(graph.get()?.nodes()?, nodes, count)?);
    "hip_4.4" hipGraphGetRootNodes(
        graph: GraphHandle, nodes: Out<NodeHandle>, count: InOut<usize>
    ) => count.set(list(graph.get()?.roots(), nodes, count)?);
    "hip_4.5" hipGraphGetEdges(
        graph: GraphHandle, from: Out<NodeHandle>, to: Out<NodeHandle>, count: InOut<usize>
    ) => {
        valid(from.is_null() == to.is_null())?;
        let (starts, ends) = graph.get()?.edges();
        count.set(list(starts, from, count).and(list(ends, to, count))?)
    };
    "hip_4.5" hipGraphNodeGetDependencies(
        node: NodeHandle, nodes: Out<NodeHandle>, count: InOut<usize>
    ) => count.set(list(node.dependencies()?, nodes, count)?);
    "hip_4.5" hipGraphNodeGetDependentNodes(
        node: NodeHandle, nodes: Out<NodeHandle>, count: InOut<usize>
    ) => count.set(list(node.dependents()?, nodes, count)?);

    "hip_4.3" hipStreamBeginCapture,
    "hip_5.3" hipStreamBeginCapture_spt(stream: StreamHandle, mode: hipStreamCaptureMode) =>
        capture::begin(&stream.get()?, Mode::new(mode)?, None);
    "hip_6.1" hipStreamBeginCaptureToGraph(
        stream: StreamHandle, graph: GraphHandle, after: In<NodeHandle>, edges: Address,
        count: usize, mode: hipStreamCaptureMode
    ) => {
        ensure(edges.is_null(), Error::NotSupported)?;
        valid(after.is_null() == (count == 0))?;
        capture::begin(&stream.get()?, Mode::new(mode)?, Some((graph, after.slice(count)?)))
    };
    "hip_4.3" hipStreamEndCapture,
    "hip_5.3" hipStreamEndCapture_spt(stream: StreamHandle, graph: Out<GraphHandle>) => {
        // HIP 7 ends a capture whose graph is not wanted.
        valid(!graph.is_null() || Release::current() == Release::Hip7)?;
        graph.offer(GraphHandle::NULL)?;
        let made = capture::end(&*stream.get()?)?;
        graph.set(made).or_else(|_| made.destroy())
    };
    "hip_4.3" hipStreamIsCapturing,
    "hip_5.3" hipStreamIsCapturing_spt(stream: StreamHandle, status: Out<hipStreamCaptureStatus>) =>
        report_status(stream, status).map(drop);
    "hip_4.5" hipStreamGetCaptureInfo,
    "hip_5.3" hipStreamGetCaptureInfo_spt(
        stream: StreamHandle, status: Out<hipStreamCaptureStatus>, id: Out<u64>
    ) => report_status(stream, status)?.map_or(Ok(()), |active| id.offer(active.id));
    "hip_4.5" hipStreamGetCaptureInfo_v2,
    "hip_5.3" hipStreamGetCaptureInfo_v2_spt(
        stream: StreamHandle, status: Out<hipStreamCaptureStatus>, id: Out<u64>,
        graph: Out<GraphHandle>, after: Out<Address>, count: Out<usize>
    ) => {
        let Some(active) = report_status(stream, status)? else { return Ok(()) };
        id.offer(active.id).and(graph.offer(active.graph))?;
        after.offer(active.tail).and(count.offer(active.tail_length))
    };
    // The list may be the one that the call above gave out, so it is copied first.
    "hip_4.5" hipStreamUpdateCaptureDependencies(
        stream: StreamHandle, after: In<NodeHandle>, count: usize, flags: c_uint
    ) => capture::update_dependencies(&stream.get()?, after.slice(count)?.to_vec(), flags);
    "hip_5.0" hipThreadExchangeStreamCaptureMode(mode: InOut<hipStreamCaptureMode>) => {
        let new = Mode::new(mode.read()?)?;
        mode.set(thread::with(|thread| thread.capture_mode.replace(new)) as hipStreamCaptureMode)
    };

    "hip_4.3" hipGraphInstantiate(
        executable: Out<ExecutableHandle>, graph: GraphHandle, _culprit: Out<NodeHandle>,
        _log: Out<c_char>, _log_size: usize
    ) => executable.set_with(|| Executable::instantiate(&*graph.get()?, 0));
    "hip_4.5" hipGraphInstantiateWithFlags(
        executable: Out<ExecutableHandle>, graph: GraphHandle, flags: u64
    ) => {
        valid(is_one_of(PLAIN_FLAGS, flags))?;
        executable.set_with(|| Executable::instantiate(&*graph.get()?, flags))
    };
    "hip_6.1" hipGraphInstantiateWithParams(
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
    "hip_6.2" hipGraphExecGetFlags(executable: ExecutableHandle, flags: Out<u64>) =>
        flags.set(executable.get()?.flags);
    "hip_4.5" hipGraphExecUpdate(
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
    "hip_4.3" hipGraphExecDestroy(executable: ExecutableHandle) => executable.destroy();
    "hip_5.3" hipGraphUpload(executable: ExecutableHandle, stream: StreamHandle) =>
        executable.get()?.upload(&*stream.get()?);
    "hip_4.3" hipGraphLaunch,
    "hip_5.3" hipGraphLaunch_spt(executable: ExecutableHandle, stream: StreamHandle) =>
        executable.get()?.launch(&stream.get()?);

    "hip_4.5" hipDeviceGetGraphMemAttribute(
        id: c_int, attribute: hipGraphMemAttributeType, value: Out<u64>
    ) => value.set(device(id)?.graph_memory.attribute(attribute)?);
    "hip_4.5" hipDeviceSetGraphMemAttribute(
        id: c_int, attribute: hipGraphMemAttributeType, value: In<u64>
    ) => device(id)?.graph_memory.set_attribute(attribute, value);
    // Graphs hold no memory but what is allocated.
    "hip_4.5" hipDeviceGraphMemTrim(id: c_int) => device(id).map(drop);

    "hip_5.3" hipUserObjectCreate(
        object: Out<ObjectHandle>, data: Address, destructor: hipHostFn_t, references: c_uint,
        flags: c_uint
    ) => object.set_with(|| user_object::create(HostCall::new(destructor, data)?, references, flags));
    "hip_5.3" hipUserObjectRetain(object: ObjectHandle, count: c_uint) => object.retain(count);
    "hip_5.3" hipUserObjectRelease(object: ObjectHandle, count: c_uint) => object.release(count);
    "hip_5.3" hipGraphRetainUserObject(
        graph: GraphHandle, object: ObjectHandle, count: c_uint, flags: c_uint
    ) => graph.get()?.retain(object, count, flags);
    "hip_5.3" hipGraphReleaseUserObject(graph: GraphHandle, object: ObjectHandle, count: c_uint) =>
        graph.get()?.release(object, count);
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

fn instantiate_as(
    graph: GraphHandle,
    given: &hipGraphInstantiateParams,
) -> Result<ExecutableHandle> {
    valid(is_one_of(PLAIN_FLAGS | UPLOAD | DEVICE_LAUNCH, given.flags))?;
    let executable = Executable::instantiate(&*graph.get()?, given.flags)?;
    if given.flags & UPLOAD != 0 {
        let stream = StreamHandle::from_pointer(given.uploadStream).get();
        let uploaded = stream.and_then(|stream| executable.get()?.upload(&stream));
        uploaded.or_else(|error| executable.destroy().and(Err(error)))?;
    }
    Ok(executable)
}
