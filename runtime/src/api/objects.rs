//! The objects that lead to one another, as a pool leads to its agent and an agent to its pools.
//! The files above give them their methods.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use once_cell::sync::OnceCell;
use wavehost_host::sync::{Mutex, RwLock};
use wavehost_kfd::topology::{Cache, Link, Node, Properties};
use wavehost_kfd::uapi::{HwException, MemoryException};
use wavehost_kfd::{Buffer, GpuAddress, Kfd, Permission, View, Window};

use crate::chip::Chip;
use crate::code::SymbolIndex;
use crate::copy::Copiers;
use crate::memory::{Extents, MemoryOptions, Source, Tokens};
use crate::queue::Queues;
use crate::rank;
use crate::settings::Settings;
use crate::signal::Signals;

pub struct Runtime {
    pub(super) kfd: &'static Kfd,
    pub(super) settings: Settings,
    /// The CPUs, the visible GPUs, and one hidden GPU if none is visible.
    pub(super) agents: Vec<AgentState>,
    pub(super) visible: usize,
    /// The GPUs that are no agents, but that the driver still deals with on the process's behalf.
    pub(super) hidden: Vec<(Node, wavehost_kfd::Gpu)>,
    pub(super) xnack: bool,
    pub(super) has_svm: bool,
    /// Whether the driver can report queues' exceptions. It does for all GPUs or for none.
    pub(super) reports_exceptions: bool,
    /// Those that are waiting for their turn, the earliest first.
    pub(super) prefetches: Mutex<Vec<(Range<u64>, Agent)>>,
    pub(super) exceptions_enabled: OnceCell<()>,
    pub(super) times_copies: AtomicBool,
    pub(super) extents: RwLock<Extents<Extent>>,
    pub(super) faults: Faults,
    pub(super) tokens: &'static Tokens,
    pub(super) signals: &'static Signals,
    pub(super) symbols: &'static SymbolIndex,
}

pub(super) struct AgentState {
    pub node: Node,
    pub pools: &'static [Source],
    pub gpu: Option<GpuState>,
    pub links: OnceCell<Vec<Link>>,
    pub caches: OnceCell<Vec<Cache>>,
    pub product_name: OnceCell<String>,
}

pub(super) struct GpuState {
    pub chip: &'static Chip,
    pub queues: Queues,
    /// There once the GPU is ready for queues.
    pub copiers: OnceCell<Copiers>,
}

/// A CPU node or a GPU.
#[derive(Clone, Copy)]
pub struct Agent {
    pub(super) runtime: &'static Runtime,
    index: usize,
}

/// An [`Agent`] that runs kernels.
#[derive(Clone, Copy)]
pub struct Gpu {
    agent: Agent,
    pub(super) state: &'static GpuState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub(super) owner: Agent,
    pub(super) index: usize,
}

/// How some memory came to have a GPU address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It is an allocation of the driver's, all to itself.
    Whole,
    /// It is part of a block that small allocations share.
    Fragment,
    /// It is the program's own memory, at `host` for the CPU, and for GPUs too if the driver can.
    Locked { host: u64 },
    /// It is a mapping of an [`AddressRange`](crate::AddressRange).
    Mapped,
    /// It is a dma-buf.
    Imported,
    /// It is another process's allocation.
    Attached,
}

/// A description of live memory. It does not keep the memory allocated.
#[derive(Clone)]
pub struct Extent {
    pub address: GpuAddress,
    /// The bytes that were asked for.
    pub size: u64,
    pub pool: Pool,
    pub origin: Origin,
    /// Those that it was allocated with.
    pub options: MemoryOptions,
    pub(super) buffer: Arc<Buffer>,
    /// For [`Origin::Mapped`], whose buffer has no mappings of its own.
    pub(super) grants: Option<Arc<Grants>>,
}

/// Memory that has no address until an [`AddressRange`](crate::AddressRange) maps it, any number of times.
pub struct PhysicalMemory {
    pub(super) pool: Pool,
    pub(super) buffer: Arc<Buffer>,
    pub(super) is_pinned: bool,
}

/// Who may use a mapping.
pub(super) struct Grants {
    pub memory: Arc<PhysicalMemory>,
    pub window: Window,
    /// By GPU. `None` stands for the CPUs, which share one page table.
    pub views: Mutex<Vec<(Option<Agent>, Permission, View)>, rank::Views>,
}

/// Something that has stopped all of a GPU's queues for good.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub gpu: Gpu,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug)]
pub enum FaultKind {
    Memory(MemoryException),
    Reset(HwException),
}

/// A fault handler's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    Yes,
    No,
}

type Handler = Arc<dyn Fn(&Fault) -> Handled + Send + Sync>;

#[derive(Default)]
pub(super) struct Faults {
    pub watching: [OnceCell<()>; 2],
    pub handlers: Mutex<Vec<Handler>>,
}

impl Runtime {
    /// The CPUs, then the GPUs that `ROCR_VISIBLE_DEVICES` leaves.
    pub fn agents(&'static self) -> impl Iterator<Item = Agent> + Clone {
        (0..self.visible).map(move |index| Agent { runtime: self, index })
    }

    /// The agent whose [`Agent::index`] this is.
    pub fn agent(&'static self, index: usize) -> Option<Agent> {
        (index < self.visible).then_some(Agent { runtime: self, index })
    }

    pub fn gpus(&'static self) -> impl Iterator<Item = Gpu> + Clone {
        self.agents().filter_map(Agent::gpu)
    }

    /// Sets up each GPU that `is_needed`, be it hidden or not.
    pub(super) fn acquire_all(
        &self,
        is_needed: impl Fn(&Node) -> bool,
    ) -> wavehost_kfd::Result<()> {
        let agents =
            self.agents.iter().filter_map(|it| Some((&it.node, &it.gpu.as_ref()?.chip.device)));
        let all = agents.chain(self.hidden.iter().map(|(node, device)| (node, device)));
        all.filter(|(node, _)| is_needed(node)).try_for_each(|(_, device)| device.acquire())
    }

    /// The GPU through which memory that belongs to none is allocated.
    pub(super) fn home(&'static self) -> Gpu {
        let mut gpus =
            (0..self.agents.len()).filter_map(|index| Agent { runtime: self, index }.gpu());
        gpus.next().expect("a runtime has a GPU")
    }
}

impl Agent {
    pub(super) fn state(self) -> &'static AgentState {
        &self.runtime.agents[self.index]
    }

    /// Its place among [`Runtime::agents`].
    pub fn index(self) -> usize {
        self.index
    }

    pub fn gpu(self) -> Option<Gpu> {
        self.state().gpu.as_ref().map(|state| Gpu { agent: self, state })
    }

    pub fn node(self) -> &'static Node {
        &self.state().node
    }

    pub fn properties(self) -> &'static Properties {
        &self.node().properties
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.state(), other.state())
    }
}

impl Eq for Agent {}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}", self.node().id)
    }
}

impl Deref for Gpu {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl From<Gpu> for &'static Chip {
    fn from(gpu: Gpu) -> Self {
        gpu.state.chip
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        self.agent == other.agent
    }
}

impl Eq for Gpu {}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state.chip.fmt(f)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
