//! What a node does.

use std::ffi::c_uint;
use std::sync::Arc;

use wavehost_abi::hip::*;

use super::{Graph, KernelNode, NodeHandle, Snapshot};
use crate::device::Device;
use crate::device::context::Context;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::{Address, Verbatim};
use crate::memory::access::{self, Grant};
use crate::memory::planned::Block;
use crate::release::Release;
use crate::stream::{Event, EventHandle, HostCall, Work};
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
    Free(Arc<Block>),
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
    pub works: Vec<Work>,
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
    pub block: Arc<Block>,
    pub stated: Verbatim<hipMemAllocNodeParams>,
    /// What the parameters of a captured allocation point to.
    _access: Vec<hipMemAccessDesc>,
}

impl EventNode {
    pub fn new(handle: EventHandle) -> Result<Self> {
        Ok(Self { handle, event: handle.get().map_err(|_| Error::InvalidValue)? })
    }
}

impl Operation {
    pub fn copy(transfer: Transfer, stated: StatedCopy) -> Self {
        Self::Copy(Arc::new(CopyNode { transfer, stated }))
    }

    pub fn fill(fill: Fill, stated: hipMemsetParams) -> Self {
        Self::Fill(Arc::new(FillNode { fill, stated: Verbatim(stated) }))
    }

    /// The node that stands for `work` in a capture. Work that does nothing has none.
    pub(super) fn capturing(work: Work, device: &Device) -> Result<Option<Self>> {
        let values = |entry| {
            let (works, entries) = (vec![work.clone()], vec![Verbatim(entry)]);
            let context = Context::of(device);
            Self::Values(Arc::new(ValuesNode { works, entries, context, flags: 0 }))
        };
        Ok(Some(match &work {
            Work::Copy(transfer) if transfer.is_empty() => return Ok(None),
            Work::Fill(fill) if fill.is_empty() => return Ok(None),
            Work::Launch(launch) => Self::Kernel(Arc::new(KernelNode::new(launch.clone()))),
            Work::Copy(transfer) => Self::copy(transfer.clone(), StatedCopy::Otherwise),
            Work::Fill(fill) => Self::fill(fill.clone(), fill.describe()),
            Work::Host(call) => Self::Host(*call),
            Work::WriteValue(fill) => values(crate::stream::describe_write(fill)),
            Work::WaitValue(wait) => values(wait.describe()),
            Work::Call(_) | Work::Replay(_) => return Err(Error::StreamCaptureUnsupported),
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
            Self::Copy(node) => Some(node.transfer.device()),
            Self::Fill(node) => Some(node.fill.device()),
            _ => None,
        }
    }

    pub(super) fn is_about_memory(&self) -> bool {
        matches!(self, Self::Allocate(_) | Self::Free(_))
    }

    pub(super) fn waits(&self) -> bool {
        match self {
            Self::Wait(_) => true,
            Self::Values(node) => node.works.iter().any(|work| matches!(work, Work::WaitValue(_))),
            _ => false,
        }
    }

    /// These parameters for a node that had `old`, whose attributes stay.
    pub(super) fn in_place_of(self, old: &Self) -> Result<Self> {
        valid(self.kind() == old.kind())?;
        ensure(!self.is_about_memory(), Error::NotSupported)?;
        Ok(match (self, old) {
            (Self::Kernel(mut new), Self::Kernel(old)) => {
                Arc::make_mut(&mut new).take_attributes_of(old);
                Self::Kernel(new)
            }
            (new, _) => new,
        })
    }

    /// The direction that the program stated, if this is a copy that has one.
    pub(super) fn direction(&self) -> Option<hipMemcpyKind> {
        let Self::Copy(node) = self else { return None };
        (!matches!(node.stated, StatedCopy::Driver(_))).then_some(node.transfer.kind)
    }
}

impl Graph {
    /// Adds a node that allocates, and notes its address in `stated`. Other devices may use the
    /// memory as far as `access` says, and they can.
    pub(super) fn add_stated_allocation(
        &self,
        after: &[NodeHandle],
        stated: &mut hipMemAllocNodeParams,
        access: Vec<hipMemAccessDesc>,
    ) -> Result<NodeHandle> {
        valid(stated.bytesize > 0 && stated.poolProps.allocType == hipMemAllocationTypePinned)?;
        let device =
            access::device_at(stated.poolProps.location).map_err(|_| Error::InvalidValue)?;
        let block = Block::new(device, stated.bytesize)?;
        for grant in access.chunks(1).flat_map(Grant::all).flatten() {
            _ = block.grant(grant);
        }
        stated.dptr = block.address().pointer();
        let node = AllocateNode { block, stated: Verbatim(*stated), _access: access };
        self.add(after, Operation::Allocate(Arc::new(node)))
    }

    /// Adds the node that stands for an allocation from a pool.
    pub fn add_allocation(
        &self,
        after: &[NodeHandle],
        device: &'static Device,
        size: usize,
        grants: &[Grant],
    ) -> Result<(NodeHandle, Address)> {
        let access: Vec<_> = grants.iter().map(Grant::describe).collect();
        let mut stated = hipMemAllocNodeParams { bytesize: size, ..Default::default() };
        (stated.accessDescs, stated.accessDescCount) = (access.as_ptr(), access.len());
        stated.poolProps.allocType = hipMemAllocationTypePinned;
        stated.poolProps.location = access::location_of(device);
        Ok((self.add_stated_allocation(after, &mut stated, access)?, Address::of(stated.dptr)))
    }

    /// Adds a node that frees what a node of this graph, or of another, allocates.
    pub fn add_free(&self, after: &[NodeHandle], address: Address) -> Result<NodeHandle> {
        self.add(after, Operation::Free(Block::at(address).ok_or(Error::InvalidValue)?))
    }
}
