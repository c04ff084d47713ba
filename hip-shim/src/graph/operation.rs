//! What a node does. That may be to run another graph, of which it then holds a snapshot.

use super::kernel::KernelNode;
use super::order::{Dependencies, Edge};
use super::user_object::References;
use crate::command::Command;
use crate::device::Device;
use crate::device::context::Context;
use crate::memory::access::{Grant, Grants};
use crate::memory::{Memory, PlannedBlock, access};
use crate::prelude::*;
use crate::stream::{Event, HostCall};
use crate::transfer::{Fill, Transfer};

/// An operation has been checked, and holds copies of all its parameters.
#[derive(Clone)]
pub enum Operation {
    Empty,
    Kernel(Arc<KernelNode>),
    Copy(Arc<CopyNode>),
    Fill(Arc<FillNode>),
    Host(HostCall),
    Values(Arc<ValuesNode>),
    Record(EventNode),
    Wait(EventNode),
    Child(Arc<Snapshot>),
    Allocate(Arc<AllocateNode>),
    Free(Arc<PlannedBlock>),
}

pub struct CopyNode {
    pub transfer: Transfer,
    pub stated: StatedCopy,
}

/// How the program described a copy, so that it can be given its own words back.
pub enum StatedCopy {
    Runtime(Verbatim<hipMemcpy3DParms>),
    Driver(Verbatim<HIP_MEMCPY3D>),
    Otherwise,
}

pub struct FillNode {
    pub fill: Fill,
    pub stated: Verbatim<hipMemsetParams>,
}

/// Writes of words, and waits for them.
pub struct ValuesNode {
    pub commands: Vec<Command>,
    pub entries: Vec<Verbatim<hipStreamBatchMemOpParams>>,
    pub context: Context,
    pub flags: c_uint,
}

#[derive(Clone)]
pub struct EventNode {
    pub handle: EventHandle,
    pub event: Arc<Event>,
}

pub struct AllocateNode {
    pub block: Arc<PlannedBlock>,
    pub stated: Verbatim<hipMemAllocNodeParams>,
    /// What the parameters of a captured allocation point to.
    _access: Vec<hipMemAccessDesc>,
}

/// A graph as it was at one moment.
#[derive(Clone)]
pub struct Snapshot {
    pub device: &'static Device,
    /// Oldest first, as the edges are.
    pub steps: Vec<Step>,
    pub edges: Vec<Edge>,
    pub(super) objects: References,
}

#[derive(Clone)]
pub struct Step {
    /// The node that it was taken from.
    pub node: NodeHandle,
    pub operation: Operation,
}

impl AllocateNode {
    /// Other devices may use the memory as far as `access` says, and they can.
    pub fn new(
        memory: &'static Memory,
        mut stated: hipMemAllocNodeParams,
        access: Vec<hipMemAccessDesc>,
    ) -> Result<Self> {
        valid(stated.bytesize > 0 && stated.poolProps.allocType == hipMemAllocationTypePinned)?;
        let device =
            access::device_at(stated.poolProps.location).map_err(|_| Error::InvalidValue)?;
        let block = memory.plan(device, stated.bytesize)?;
        access.iter().flat_map(Grant::read).for_each(|grant| _ = block.pages.grant(grant));
        stated.dptr = block.address().pointer();
        Ok(Self { block, stated: Verbatim(stated), _access: access })
    }

    /// The node that stands for an allocation from a pool.
    pub fn for_pool(
        memory: &'static Memory,
        device: &Device,
        size: usize,
        grants: &Grants,
    ) -> Result<Self> {
        let access: Vec<_> = grants.iter().map(|grant| grant.describe()).collect();
        let mut stated = hipMemAllocNodeParams { bytesize: size, ..Default::default() };
        (stated.accessDescs, stated.accessDescCount) = (access.as_ptr(), access.len());
        stated.poolProps.allocType = hipMemAllocationTypePinned;
        stated.poolProps.location = access::location_of(device);
        Self::new(memory, stated, access)
    }
}

impl Operation {
    pub fn copy(transfer: Transfer, stated: StatedCopy) -> Self {
        Self::Copy(Arc::new(CopyNode { transfer, stated }))
    }

    pub fn fill(fill: Fill, stated: hipMemsetParams) -> Self {
        Self::Fill(Arc::new(FillNode { fill, stated: Verbatim(stated) }))
    }

    pub fn free(memory: &Memory, address: Address) -> Result<Self> {
        memory.planned_at(address).map(Self::Free).ok_or(Error::InvalidValue)
    }

    /// The node that stands for `work` in a capture. Work that does nothing has none.
    pub fn capturing(work: &Command, device: &Device) -> Result<Option<Self>> {
        let values = |entry| {
            let (commands, entries) = (vec![work.clone()], vec![Verbatim(entry)]);
            let context = Context::of(device);
            Self::Values(Arc::new(ValuesNode { commands, entries, context, flags: 0 }))
        };
        Ok(Some(match work {
            Command::Copy(transfer) if transfer.route.is_empty() => return Ok(None),
            Command::Fill(fill) if fill.is_empty() => return Ok(None),
            Command::Launch(launch) => Self::Kernel(Arc::new(KernelNode::new(launch.clone()))),
            Command::Copy(transfer) => Self::copy(transfer.clone(), StatedCopy::Otherwise),
            Command::Fill(fill) => Self::fill(fill.clone(), fill.describe()),
            Command::Host(call) => Self::Host(*call),
            Command::WriteValue(write) => values(write.describe()),
            Command::WaitValue(wait) => values(wait.describe()),
            _ => return Err(Error::StreamCaptureUnsupported),
        }))
    }

    pub(super) fn kind(&self) -> hipGraphNodeType {
        match self {
            Self::Empty => hipGraphNodeTypeEmpty,
            Self::Kernel(_) => hipGraphNodeTypeKernel,
            Self::Copy(_) => hipGraphNodeTypeMemcpy,
            Self::Fill(_) => hipGraphNodeTypeMemset,
            Self::Host(_) => hipGraphNodeTypeHost,
            Self::Values(_) => hipGraphNodeTypeBatchMemOp,
            Self::Record(_) => hipGraphNodeTypeEventRecord,
            Self::Wait(_) => hipGraphNodeTypeWaitEvent,
            Self::Child(_) => hipGraphNodeTypeGraph,
            Self::Allocate(_) => hipGraphNodeTypeMemAlloc,
            Self::Free(_) => hipGraphNodeTypeMemFree,
        }
    }

    /// The kind as the program's release numbers it.
    pub fn node_type(&self) -> hipGraphNodeType {
        self.kind() + u32::from(Release::current() == Release::Hip5)
    }

    /// The device that does the work, if one does.
    pub fn device(&self) -> Option<&'static Device> {
        match self {
            Self::Kernel(node) => Some(node.launch.kernel.device()),
            Self::Copy(node) => Some(node.transfer.route.device),
            Self::Fill(node) => Some(node.fill.device),
            _ => None,
        }
    }

    pub(super) fn is_about_memory(&self) -> bool {
        matches!(self, Self::Allocate(_) | Self::Free(_))
    }

    pub(super) fn waits(&self) -> bool {
        match self {
            Self::Wait(_) => true,
            Self::Values(node) => {
                node.commands.iter().any(|it| matches!(it, Command::WaitValue(_)))
            }
            _ => false,
        }
    }

    /// These parameters for a node that had `old`, whose attributes stay.
    pub(super) fn in_place_of(self, old: &Self) -> Result<Self> {
        valid(self.kind() == old.kind())?;
        ensure(!self.is_about_memory(), Error::NotSupported)?;
        Ok(match (self, old) {
            (Self::Kernel(mut new), Self::Kernel(old)) => {
                Arc::make_mut(&mut new).attributes = old.attributes;
                Self::Kernel(new)
            }
            (new, _) => new,
        })
    }

    /// The direction that the program stated, if this is a copy that has one.
    pub fn direction(&self) -> Option<hipMemcpyKind> {
        let Self::Copy(node) = self else { return None };
        (!matches!(node.stated, StatedCopy::Driver(_))).then_some(node.transfer.kind)
    }
}

impl Snapshot {
    pub fn empty(device: &'static Device) -> Self {
        Self { device, steps: Vec::new(), edges: Vec::new(), objects: References::default() }
    }

    pub fn dependencies(&self) -> Dependencies {
        Dependencies::new(self.steps.len(), &self.edges)
    }

    pub fn has_objects(&self) -> bool {
        !self.objects.is_empty()
    }

    pub fn has_memory_nodes(&self) -> bool {
        self.steps.iter().any(|step| step.operation.is_about_memory())
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        dismantle(self, |snapshot| {
            let children = snapshot.steps.drain(..).filter_map(|step| match step.operation {
                Operation::Child(child) => Some(child),
                _ => None,
            });
            children.collect()
        });
    }
}

/// Drops all that is nested in `root`, with no recursion. `detach` takes the children out of one.
pub(super) fn dismantle<T>(root: &mut T, detach: impl Fn(&mut T) -> Vec<Arc<T>>) {
    let mut pending = detach(root);
    while let Some(child) = pending.pop() {
        if let Some(mut child) = Arc::into_inner(child) {
            pending.extend(detach(&mut child));
        }
    }
}
