//! The blocks of a kernel that waves have reached.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use wavehost_engine::{AccessKind, FaultKind, Gpu};
use wavehost_host::sync::Mutex;
use wavehost_isa::Kernel;
use wavehost_isa::ir::{Block, Class, Lanes, Location, RegisterSet};

use super::variants::{Compiled, Compiler};
use crate::file::Layout;
use crate::host::Extensions;
use crate::interpreter::{Interpreted, Simd};
use crate::settings::{Backend, Settings};
use crate::wave::NodeId;

/// The most code that one block is made from.
const FETCH_BYTES: u64 = 4096;
const RECENT_TARGETS: usize = 256;

pub(super) struct Node {
    pub(super) location: Location,
    /// By [`Lanes`].
    versions: [Version; 2],
}

/// The block at a node, for one assumption about `EXEC`.
#[derive(Default)]
pub(super) struct Version {
    pub(super) lifted: OnceLock<Lifted>,
    pub(super) interpreted: OnceLock<Interpreted>,
    /// The registers that matter on entry.
    pub(super) live: OnceLock<RegisterSet>,
    pub(super) compiled: Compiled,
}

pub(super) struct Lifted {
    pub(super) block: Block,
    /// The nodes of the exit's successors.
    pub(super) next: [NodeId; 2],
    /// Machine instructions, no-ops apart. A loop has a branch, so none is free.
    pub(super) cost: u32,
}

pub struct Program {
    kernel: Kernel,
    pub layout: Layout,
    pub(super) simd: Simd,
    pub(super) compiler: Option<Compiler>,
    pub(super) report_approximate: bool,
    pub(super) is_watched: bool,
    /// Nodes never move, for compiled code points into them.
    nodes: boxcar::Vec<Node>,
    by_location: Mutex<FxHashMap<Location, NodeId>>,
    /// A guess at `by_location` that needs no lock, for returns and indirect calls.
    recent_targets: [AtomicU32; RECENT_TARGETS],
}

impl Program {
    pub fn new(kernel: Kernel, settings: Settings) -> Self {
        let nodes = boxcar::Vec::new();
        let location = Location { pc: kernel.entry(), mode: 0 };
        nodes.push(Node { location, versions: Default::default() });
        let avx2 = settings
            .extensions
            .map(Extensions::avx2)
            .filter(|_| settings.backend != Backend::Portable);
        Self {
            kernel,
            layout: Layout::of(&kernel),
            simd: Simd { avx2, wave_size: kernel.wave_size() },
            compiler: Compiler::new(settings),
            report_approximate: settings.report_approximate,
            is_watched: false,
            nodes,
            by_location: Mutex::default(),
            recent_targets: [const { AtomicU32::new(NodeId::ENTRY.0) }; RECENT_TARGETS],
        }
    }

    /// A program that shows each access to its workgroup's watch, which only the interpreter can do.
    pub fn watched(kernel: Kernel, settings: Settings) -> Self {
        Self { compiler: None, is_watched: true, ..Self::new(kernel, settings) }
    }

    #[inline]
    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    #[inline]
    pub(super) fn version(&self, id: NodeId, lanes: Lanes) -> &Version {
        &self.node(id).versions[lanes as usize]
    }

    pub(super) fn node_at(&self, location: Location) -> NodeId {
        let guess = &self.recent_targets[(location.pc / 4) as usize % RECENT_TARGETS];
        let id = guess.load(Relaxed);
        let is_right = |node: &Node| id != NodeId::ENTRY.0 && node.location == location;
        if self.nodes.get(id as usize).is_some_and(is_right) {
            return NodeId(id);
        }
        let add =
            || NodeId(self.nodes.push(Node { location, versions: Default::default() }) as u32);
        let id = *self.by_location.lock().entry(location).or_insert_with(add);
        guess.store(id.0, Relaxed);
        id
    }

    #[inline]
    pub(super) fn lifted(
        &self,
        gpu: &dyn Gpu,
        id: NodeId,
        lanes: Lanes,
    ) -> Result<&Lifted, FaultKind> {
        let cell = &self.version(id, lanes).lifted;
        match cell.get() {
            Some(lifted) => Ok(lifted),
            None => self.lift(gpu, id, lanes).map(|lifted| cell.get_or_init(|| lifted)),
        }
    }

    #[cold]
    fn lift(&self, gpu: &dyn Gpu, id: NodeId, lanes: Lanes) -> Result<Lifted, FaultKind> {
        let location = self.node(id).location;
        Ok(self.link(if id == NodeId::ENTRY {
            wavehost_isa::entry_block(&self.kernel)
        } else {
            wavehost_isa::lift(&self.kernel, location, lanes, &fetch(gpu, location.pc)?)
        }))
    }

    pub(super) fn link(&self, block: Block) -> Lifted {
        let mut next = [NodeId::ENTRY; 2];
        for (node, location) in next.iter_mut().zip(block.exit.successors()) {
            *node = self.node_at(location);
        }
        let cost = block.instructions.iter().filter(|it| it.class != Class::NoOp).count() as u32;
        Lifted { block, next, cost }
    }
}

fn fetch(gpu: &dyn Gpu, pc: u64) -> Result<Vec<u8>, FaultKind> {
    let access = AccessKind::Execute;
    let mapping = gpu.translate(pc, access).filter(|mapping| mapping.is_executable());
    mapping.and_then(|mapping| mapping.read(pc, FETCH_BYTES)).ok_or_else(|| {
        let present = gpu.translate(pc, AccessKind::Read).is_some();
        FaultKind::Page { address: pc, size: 4, access, present }
    })
}
