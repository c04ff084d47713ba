//! HIP's descriptions of nodes, turned into [`Operation`]s and back.

use std::sync::Arc;

use wavehost_abi::hip::*;

use super::copies;
use super::operation::{StatedCopy, ValuesNode};
use super::{EventNode, Graph, GraphHandle, KernelNode, NodeHandle, Operation, Snapshot};
use crate::device::Device;
use crate::device::context::Context;
use crate::error::{Error, Result, valid};
use crate::ffi::{Address, In, Verbatim};
use crate::memory::planned::Block;
use crate::release::Release;
use crate::stream::{self, EventHandle, HostCall};
use crate::transfer::{Extent, Fill, Layout, Pattern};

/// How many writes and waits HIP 7 allows in a node.
const MOST_VALUES: u32 = 256;

/// Where a description is going.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub device: &'static Device,
    /// What the node does now, unless it is new.
    pub old: Option<&'a Operation>,
    pub is_instantiated: bool,
}

impl Site<'_> {
    fn instantiated(&self) -> Option<&Operation> {
        self.old.filter(|_| self.is_instantiated)
    }

    /// An instantiated copy cannot change its direction.
    pub(super) fn check_direction(self, kind: hipMemcpyKind) -> Result {
        valid(self.instantiated().and_then(Operation::direction).is_none_or(|old| old == kind))
    }

    /// An instantiated fill stays in one device's memory, and can change its size only to one row.
    pub fn keeping_extent(self, fill: Operation) -> Result<Operation> {
        if let (Some(Operation::Fill(old)), Operation::Fill(new)) = (self.instantiated(), &fill) {
            let rows = |it: hipMemsetParams| (it.width * it.elementSize as usize, it.height);
            let (before, after) = (rows(old.stated.0), rows(new.stated.0));
            valid(new.fill.owner == old.fill.owner && (after.1 == 1 || after == before))?;
        }
        Ok(fill)
    }
}

pub fn kernel(device: &'static Device, given: &hipKernelNodeParams) -> Result<Operation> {
    KernelNode::from_parameters(device, given).map(Arc::new).map(Operation::Kernel)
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
    Fill::new(device, layout, pattern, Extent::planar(given.width, given.height))
        .map(|fill| Operation::fill(fill, *given))
}

pub fn driver_fill(device: &'static Device, given: In<hipMemsetParams>) -> Result<Operation> {
    if Release::current() == Release::Hip7 {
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
    if Release::current() == Release::Hip7 {
        valid(
            (1..=MOST_VALUES).contains(&given.count) && given.flags == 0 && !given.ctx.is_null(),
        )?;
    }
    // SAFETY: the program put the pointer in its parameters.
    let entries = unsafe { In::from_field(given.paramArray) };
    let entries = entries.slice(given.count as usize)?;
    let works = entries.iter().map(|entry| stream::batch_operation(device, entry));
    Ok(Operation::Values(Arc::new(ValuesNode {
        works: works.collect::<Result<_>>()?,
        entries: entries.iter().copied().map(Verbatim).collect(),
        context: Context::from_pointer(given.ctx),
        flags: given.flags,
    })))
}

pub fn child(graph: GraphHandle) -> Result<Operation> {
    Ok(Operation::Child(Arc::new(Snapshot::of(&*graph.get()?))))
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
    graph.add_stated_allocation(after, given, access)
}

/// Adds a node that frees, unless this call has already added one for that allocation.
pub fn add_only_free(graph: &Graph, after: &[NodeHandle], address: Address) -> Result<NodeHandle> {
    valid(Block::at(address).is_some_and(|block| block.claim_for_free_node()))?;
    graph.add_free(after, address)
}

/// Any kind of node but the two that are about memory.
pub fn any(site: Site<'_>, given: &hipGraphNodeParams) -> Result<Operation> {
    let event = |event| EventNode::new(EventHandle::from_pointer(event));
    let member = &given.__bindgen_anon_1;
    let is_new_before_hip_7 = site.old.is_none() && Release::current() < Release::Hip7;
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
                graph.add_free(after, Address::of(member.free.dptr))
            }
            _ => graph.add(after, any(Site { device, old: None, is_instantiated: false }, given)?),
        }
    }
}

/// Each of these fails for an operation of another kind. Pointers in a result point into the node.
impl Operation {
    pub fn copy_parameters(&self) -> Result<hipMemcpy3DParms> {
        let Self::Copy(node) = self else { return Err(Error::InvalidValue) };
        Ok(match node.stated {
            StatedCopy::Runtime(stated) => stated.0,
            _ => node.transfer.describe(),
        })
    }

    pub fn driver_copy_parameters(&self) -> Result<HIP_MEMCPY3D> {
        let Self::Copy(node) = self else { return Err(Error::InvalidValue) };
        Ok(match node.stated {
            StatedCopy::Driver(stated) => stated.0,
            _ => node.transfer.describe_for_driver(),
        })
    }

    pub fn fill_parameters(&self) -> Result<hipMemsetParams> {
        if let Self::Fill(node) = self { Ok(node.stated.0) } else { Err(Error::InvalidValue) }
    }

    pub fn host_parameters(&self) -> Result<hipHostNodeParams> {
        if let Self::Host(call) = self { Ok(call.describe()) } else { Err(Error::InvalidValue) }
    }

    pub fn values_parameters(&self) -> Result<hipBatchMemOpNodeParams> {
        let Self::Values(node) = self else { return Err(Error::InvalidValue) };
        Ok(hipBatchMemOpNodeParams {
            ctx: node.context.pointer(),
            count: node.entries.len() as u32,
            paramArray: node.entries.as_ptr().cast_mut().cast(),
            flags: node.flags,
        })
    }

    pub fn allocation_parameters(&self) -> Result<hipMemAllocNodeParams> {
        let Self::Allocate(node) = self else { return Err(Error::InvalidValue) };
        Ok(node.stated.0)
    }

    pub fn freed_address(&self) -> Result<Address> {
        if let Self::Free(block) = self { Ok(block.address()) } else { Err(Error::InvalidValue) }
    }

    pub fn recorded_event(&self) -> Result<EventHandle> {
        if let Self::Record(node) = self { Ok(node.handle) } else { Err(Error::InvalidValue) }
    }

    pub fn awaited_event(&self) -> Result<EventHandle> {
        if let Self::Wait(node) = self { Ok(node.handle) } else { Err(Error::InvalidValue) }
    }
}
