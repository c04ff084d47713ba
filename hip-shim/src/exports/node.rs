//! The nodes of graphs.

use super::declare::*;
use crate::calls::node::copies::SymbolCopy;
use crate::calls::node::{Site, copies, parameters};
use crate::device::context::Context;
use crate::device::current_device;
use crate::graph::Operation;
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;

/// Declares the three exports that take one description of a node: to add a node, to change one,
/// and to change one in an executable. Each body makes an [`Operation`] for a [`Site`].
/// The two that change a node may have a check that comes before even that of their handles.
macro_rules! descriptions {
    ($(
        $add:ident, $set:ident, $set_in:ident ($($argument:ident: $type:ty),*) => $describe:expr
        $(, first $check:expr)?;
    )*) => {
        exports! {$(
            $add(
                node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize
                $(, $argument: $type)*
            ) => add(node, graph, after, count, $describe);
            $set(node: NodeHandle $(, $argument: $type)*) => {
                $($check?;)?
                set(node, $describe)
            };
            $set_in(
                executable: ExecutableHandle, node: NodeHandle $(, $argument: $type)*
            ) => {
                $($check?;)?
                set_in(executable, node, $describe)
            };
        )*}
    };
}

descriptions! {
    hipGraphAddKernelNode,
    hipGraphKernelNodeSetParams,
    hipGraphExecKernelNodeSetParams(given: In<hipKernelNodeParams>) =>
        |at| parameters::kernel(at.device, &given.read()?);
    hipGraphAddMemcpyNode,
    hipGraphMemcpyNodeSetParams,
    hipGraphExecMemcpyNodeSetParams(given: In<hipMemcpy3DParms>) =>
        |at| copies::solid(at, &given.read()?);
    hipGraphAddMemcpyNode1D,
    hipGraphMemcpyNodeSetParams1D,
    hipGraphExecMemcpyNodeSetParams1D(
        to: Address, from: Address, size: usize, kind: hipMemcpyKind
    ) => |at| copies::linear(at, to, from, size, kind);
    hipGraphAddMemcpyNodeToSymbol,
    hipGraphMemcpyNodeSetParamsToSymbol,
    hipGraphExecMemcpyNodeSetParamsToSymbol(
        symbol: Address, from: Address, size: usize, offset: usize, kind: hipMemcpyKind
    ) => |at| SymbolCopy { symbol, other: from, size, offset, kind }.writing(at),
        first ensure(!symbol.is_null(), Error::InvalidSymbol);
    hipGraphAddMemcpyNodeFromSymbol,
    hipGraphMemcpyNodeSetParamsFromSymbol,
    hipGraphExecMemcpyNodeSetParamsFromSymbol(
        to: Address, symbol: Address, size: usize, offset: usize, kind: hipMemcpyKind
    ) => |at| SymbolCopy { symbol, other: to, size, offset, kind }.reading(at),
        first ensure(!symbol.is_null(), Error::InvalidSymbol);
    hipGraphAddMemsetNode,
    hipGraphMemsetNodeSetParams,
    hipGraphExecMemsetNodeSetParams(given: In<hipMemsetParams>) =>
        |at| at.keeping_extent(parameters::fill(at.device, &given.read()?)?);
    hipGraphAddHostNode,
    hipGraphHostNodeSetParams,
    hipGraphExecHostNodeSetParams(given: In<hipHostNodeParams>) =>
        |_| parameters::host(&given.read()?);
    hipGraphAddBatchMemOpNode,
    hipGraphBatchMemOpNodeSetParams,
    hipGraphExecBatchMemOpNodeSetParams(given: In<hipBatchMemOpNodeParams>) =>
        |at| parameters::values(at.device, &given.read()?);
    hipGraphAddEventRecordNode,
    hipGraphEventRecordNodeSetEvent,
    hipGraphExecEventRecordNodeSetEvent(event: EventHandle) =>
        |_| parameters::event(event).map(Operation::Record);
    hipGraphAddEventWaitNode,
    hipGraphEventWaitNodeSetEvent,
    hipGraphExecEventWaitNodeSetEvent(event: EventHandle) =>
        |_| parameters::event(event).map(Operation::Wait);
}

exports! {
    hipGraphAddEmptyNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize
    ) => add(node, graph, after, count, |_| Ok(Operation::Empty));
    hipGraphAddChildGraphNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        child: GraphHandle
    ) => add(node, graph, after, count, |_| parameters::child(child));
    hipGraphExecChildGraphNodeSetParams(
        executable: ExecutableHandle, node: NodeHandle, child: GraphHandle
    ) => set_in(executable, node, |_| parameters::child(child));

    hipGraphAddNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        given: InOut<hipGraphNodeParams>
    ) => {
        let (graph, after, mut copy) = (graph.get()?, after.slice(count)?, given.read()?);
        node.set_with(|| parameters::add_any(&graph, after, current_device()?, &mut copy))?;
        if copy.type_ == hipGraphNodeTypeMemAlloc { given.set(copy) } else { Ok(()) }
    };
    hipGraphNodeSetParams(node: NodeHandle, given: In<hipGraphNodeParams>) =>
        set(node, |at| parameters::any(at, &given.read()?));
    hipGraphExecNodeSetParams(
        executable: ExecutableHandle, node: NodeHandle, given: In<hipGraphNodeParams>
    ) => set_in(executable, node, |at| parameters::any(at, &given.read()?));

    hipDrvGraphAddMemcpyNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        given: In<HIP_MEMCPY3D>, context: Context
    ) => {
        let device = context.device().map_err(|_| Error::InvalidValue)?;
        add(node, graph, after, count, |at| copies::driver(Site { device, ..at }, given))
    };
    hipDrvGraphMemcpyNodeSetParams(node: NodeHandle, given: In<HIP_MEMCPY3D>) =>
        set(node, |at| copies::driver(at, given));
    hipDrvGraphExecMemcpyNodeSetParams(
        executable: ExecutableHandle, node: NodeHandle, given: In<HIP_MEMCPY3D>, _context: Context
    ) => set_in(executable, node, |at| copies::driver(at, given));
    hipDrvGraphAddMemsetNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        given: In<HIP_MEMSET_NODE_PARAMS>, context: Context
    ) => {
        add(node, graph, after, count, |at| {
            parameters::driver_fill(context.device().unwrap_or(at.device), given.cast())
        })
    };
    hipDrvGraphExecMemsetNodeSetParams(
        executable: ExecutableHandle, node: NodeHandle, given: In<HIP_MEMSET_NODE_PARAMS>,
        _context: Context
    ) => set_in(executable, node, |at| {
        at.keeping_extent(parameters::driver_fill(at.device, given.cast())?)
    });

    hipGraphAddMemAllocNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        given: InOut<hipMemAllocNodeParams>
    ) => {
        let (graph, after) = (graph.get()?, after.slice(count)?);
        let mut copy = hipMemAllocNodeParams { dptr: std::ptr::null_mut(), ..given.read()? };
        let added = node.set_with(|| parameters::add_allocation(&graph, after, &mut copy));
        given.set(copy).and(added)
    };
    hipGraphAddMemFreeNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        pointer: Address
    ) => {
        valid(after.is_null() == (count == 0))?;
        node.set_with(|| parameters::add_only_free(&*graph.get()?, after.slice(count)?, pointer))
    };
    hipDrvGraphAddMemFreeNode(
        node: Out<NodeHandle>, graph: GraphHandle, after: In<NodeHandle>, count: usize,
        pointer: Address
    ) => {
        valid(after.is_null() == (count == 0))?;
        let free = Operation::free(&HIP.memory, pointer)?;
        node.set_with(|| graph.get()?.add(after.slice(count)?, free))
    };

    hipGraphNodeGetType(node: NodeHandle, kind: Out<hipGraphNodeType>) =>
        kind.set(node.get()?.operation()?.node_type());
    hipGraphKernelNodeGetParams(node: NodeHandle, out: Out<hipKernelNodeParams>) =>
        out.set(node.get()?.with_kernel(|node, lent| node.parameters(lent))?);
    hipGraphMemcpyNodeGetParams(node: NodeHandle, out: Out<hipMemcpy3DParms>) =>
        out.set(node.get()?.operation()?.copy_parameters()?);
    hipDrvGraphMemcpyNodeGetParams(node: NodeHandle, out: Out<HIP_MEMCPY3D>) =>
        out.set(node.get()?.operation()?.driver_copy_parameters()?);
    hipGraphMemsetNodeGetParams(node: NodeHandle, out: Out<hipMemsetParams>) =>
        out.set(node.get()?.operation()?.fill_parameters()?);
    hipGraphHostNodeGetParams(node: NodeHandle, out: Out<hipHostNodeParams>) =>
        out.set(node.get()?.operation()?.host_parameters()?);
    hipGraphBatchMemOpNodeGetParams(node: NodeHandle, out: Out<hipBatchMemOpNodeParams>) =>
        out.set(node.get()?.operation()?.values_parameters()?);
    hipGraphEventRecordNodeGetEvent(node: NodeHandle, event: Out<EventHandle>) =>
        event.set(node.get()?.operation()?.recorded_event()?);
    hipGraphEventWaitNodeGetEvent(node: NodeHandle, event: Out<EventHandle>) =>
        event.set(node.get()?.operation()?.awaited_event()?);
    hipGraphChildGraphNodeGetGraph(node: NodeHandle, child: Out<GraphHandle>) =>
        child.set(node.get()?.child_graph()?);
    hipGraphMemAllocNodeGetParams(node: NodeHandle, out: Out<hipMemAllocNodeParams>) =>
        out.set(node.get()?.operation()?.allocation_parameters()?);
    hipGraphMemFreeNodeGetParams(node: NodeHandle, pointer: Out<Address>) =>
        pointer.set(node.get()?.operation()?.freed_address()?);

    hipGraphKernelNodeGetAttribute(
        node: NodeHandle, which: hipLaunchAttributeID, value: Out<hipLaunchAttributeValue>
    ) => value.set(node.get()?.attributes()?.get(which)?);
    hipGraphKernelNodeSetAttribute(
        node: NodeHandle, which: hipLaunchAttributeID, value: In<hipLaunchAttributeValue>
    ) => node.get()?.change_attributes(|it| it.set(which, value));
    hipGraphKernelNodeCopyAttributes(from: NodeHandle, to: NodeHandle) => {
        let attributes = from.get()?.attributes()?;
        to.get()?.change_attributes(|it| it.copy_from(attributes))
    };
    hipGraphNodeGetEnabled(
        executable: ExecutableHandle, node: NodeHandle, is_enabled: Out<c_uint>
    ) => is_enabled.set(executable.get()?.is_enabled(&node.get()?)?.into());
    hipGraphNodeSetEnabled(executable: ExecutableHandle, node: NodeHandle, is_enabled: c_uint) =>
        executable.get()?.set_enabled(&node.get()?, is_enabled != 0);
}

fn add(
    node: Out<NodeHandle>,
    graph: GraphHandle,
    after: In<NodeHandle>,
    count: usize,
    describe: impl FnOnce(Site<'_>) -> Result<Operation>,
) -> Result {
    node.set_with(|| graph.get()?.add(after.slice(count)?, describe(site(None, false)?)?))
}

fn set(node: NodeHandle, describe: impl FnOnce(Site<'_>) -> Result<Operation>) -> Result {
    let node = node.get()?;
    node.set_operation(describe(site(Some(&node.operation()?), false)?)?)
}

fn set_in(
    executable: ExecutableHandle,
    node: NodeHandle,
    describe: impl FnOnce(Site<'_>) -> Result<Operation>,
) -> Result {
    let (executable, node) = (executable.get()?, &node.get()?);
    executable.set_operation(node, describe(site(Some(&executable.operation(node)?), true)?)?)
}

/// A node stays on its device, whichever is current.
fn site(old: Option<&Operation>, is_instantiated: bool) -> Result<Site<'_>> {
    let device = old.and_then(Operation::device).map_or_else(current_device, Ok)?;
    Ok(Site { device, old, is_instantiated })
}
