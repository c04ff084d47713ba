//! HIP's descriptions of nodes, turned into [`Operation`]s.

use super::copies;
use super::site::Site;
use crate::calls::enqueue::batch;
use crate::device::Device;
use crate::device::context::Context;
use crate::graph::{AllocateNode, EventNode, Graph, KernelNode, Operation, ValuesNode};
use crate::launch::{Launch, Shape, Source};
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::HostCall;
use crate::transfer::{Extent, Fill, Layout, Pattern};

/// How many writes and waits HIP 7 allows in a node.
const MOST_VALUES: u32 = 256;

pub fn kernel(device: &'static Device, given: &hipKernelNodeParams) -> Result<Operation> {
    let key = Address::of(given.func).non_null()?;
    let lds = given.sharedMemBytes as usize;
    let shape = Shape::from_dimensions(given.gridDim, given.blockDim, lds)?;
    // SAFETY: the program put both pointers in its parameters.
    let source = unsafe {
        let (pointers, extra) = (given.kernelParams.cast(), given.extra.cast());
        Source::either(In::from_field(pointers), In::from_field(extra))
    };
    let launch = Launch::new(HIP.registry.kernel(key, device)?, shape, source)?.known_as(key);
    Ok(Operation::Kernel(Arc::new(KernelNode::new(launch))))
}

pub fn event(handle: EventHandle) -> Result<EventNode> {
    Ok(EventNode { handle, event: handle.get_or(Error::InvalidValue)? })
}

pub fn fill(device: &'static Device, given: &hipMemsetParams) -> Result<Operation> {
    let pattern = match given.elementSize {
        1 => Pattern::from(given.value as u8),
        2 => Pattern::from(given.value as u16),
        4 => Pattern::from(given.value),
        _ => return Err(Error::InvalidValue),
    };
    valid(given.width > 0 && given.height > 0)?;
    let layout = Layout::planar(Address::of(given.dst), given.pitch);
    Fill::new(&HIP.copier, device, layout, pattern, Extent::planar(given.width, given.height))
        .map(|fill| Operation::fill(fill, *given))
}

pub fn driver_fill(device: &'static Device, given: In<hipMemsetParams>) -> Result<Operation> {
    if from_hip_7() {
        return fill(device, &given.read()?);
    }
    let HIP_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize, width, height } =
        given.cast().read()?;
    fill(device, &hipMemsetParams { dst, pitch, value, elementSize, width, height })
}

pub fn host(given: &hipHostNodeParams) -> Result<Operation> {
    HostCall::new(given.fn_, Address::of(given.userData)).map(Operation::Host)
}

pub fn values(device: &'static Device, given: &hipBatchMemOpNodeParams) -> Result<Operation> {
    if from_hip_7() {
        valid(
            (1..=MOST_VALUES).contains(&given.count) && given.flags == 0 && !given.ctx.is_null(),
        )?;
    }
    // SAFETY: the program put the pointer in its parameters.
    let entries = unsafe { In::from_field(given.paramArray) };
    let entries = entries.slice(given.count as usize)?;
    Ok(Operation::Values(Arc::new(ValuesNode {
        commands: batch(device, entries)?,
        entries: entries.iter().copied().map(Verbatim).collect(),
        context: Context::from_pointer(given.ctx),
        flags: given.flags,
    })))
}

pub fn child(graph: GraphHandle) -> Result<Operation> {
    Ok(Operation::Child(Arc::new(graph.get()?.snapshot())))
}

/// Adds a node that allocates, and notes its address in `given`.
pub fn add_allocation(
    graph: &Graph,
    after: &[NodeHandle],
    given: &mut hipMemAllocNodeParams,
) -> Result<NodeHandle> {
    // SAFETY: the program put the pointer in its parameters.
    let access = unsafe { In::from_field(given.accessDescs) };
    let access = access.slice(given.accessDescCount).unwrap_or_default().to_vec();
    let node = AllocateNode::new(&HIP.memory, *given, access)?;
    *given = node.stated.0;
    graph.add(after, Operation::Allocate(Arc::new(node)))
}

/// Adds a node that frees, unless this call has already added one for that allocation.
pub fn add_only_free(graph: &Graph, after: &[NodeHandle], address: Address) -> Result<NodeHandle> {
    valid(HIP.memory.planned_at(address).is_some_and(|block| block.claim_for_free_node()))?;
    graph.add(after, Operation::free(&HIP.memory, address)?)
}

/// Any kind of node but the two that are about memory.
pub fn any(site: Site<'_>, given: &hipGraphNodeParams) -> Result<Operation> {
    let event = |pointer| event(EventHandle::from_pointer(pointer));
    let member = &given.__bindgen_anon_1;
    let is_new_before_hip_7 = site.old.is_none() && before_hip_7();
    // SAFETY: the type says which member of the union this is.
    unsafe {
        match given.type_ {
            hipGraphNodeTypeKernel if member.kernel.func.is_null() && !is_new_before_hip_7 => {
                Err(Error::InvalidDeviceFunction)
            }
            hipGraphNodeTypeKernel => kernel(site.device, &member.kernel),
            hipGraphNodeTypeMemcpy => copies::generic(site, &member.memcpy.copyParams),
            hipGraphNodeTypeMemset => fill(site.device, &member.memset),
            hipGraphNodeTypeHost => host(&member.host),
            hipGraphNodeTypeEmpty if site.old.is_none() => Ok(Operation::Empty),
            hipGraphNodeTypeGraph => child(GraphHandle::from_pointer(member.graph.graph)),
            hipGraphNodeTypeWaitEvent => event(member.eventWait.event).map(Operation::Wait),
            hipGraphNodeTypeEventRecord => event(member.eventRecord.event).map(Operation::Record),
            hipGraphNodeTypeExtSemaphoreSignal
            | hipGraphNodeTypeExtSemaphoreWait
            | hipGraphNodeTypeMemAlloc
            | hipGraphNodeTypeMemFree => Err(Error::NotSupported),
            _ => Err(Error::InvalidValue),
        }
    }
}

pub fn add_any(
    graph: &Graph,
    after: &[NodeHandle],
    device: &'static Device,
    given: &mut hipGraphNodeParams,
) -> Result<NodeHandle> {
    // SAFETY: the type says which member of the union this is.
    unsafe {
        match (given.type_, &mut given.__bindgen_anon_1) {
            (hipGraphNodeTypeMemAlloc, member) => add_allocation(graph, after, &mut member.alloc),
            (hipGraphNodeTypeMemFree, member) => {
                graph.add(after, Operation::free(&HIP.memory, Address::of(member.free.dptr))?)
            }
            _ => graph.add(after, any(Site { device, old: None, is_instantiated: false }, given)?),
        }
    }
}
