//! Opening the runtime: finding the GPUs, and building each layer over those below it.

use std::sync::atomic::Ordering;

use once_cell::sync::OnceCell;
use wavehost_host::sync::{Mutex, RwLock};
use wavehost_kfd::topology::Node;
use wavehost_kfd::{Errno, Kfd};
use wavehost_loader::Processor;

use super::objects::{AgentState, Faults, GpuState};
use crate::chip::{Chip, processor};
use crate::code::{SymbolIndex, builtins_for};
use crate::copy::Copiers;
use crate::memory::{Extents, Source, Tokens, largest_bank};
use crate::queue::Queues;
use crate::settings::{self, Settings};
use crate::signal::Signals;
use crate::{Agent, Error, ProcessLocal, Result, Runtime};

/// The driver stays open when the runtime fails to start, so that another try does not open it again.
static CURRENT: ProcessLocal<(OnceCell<&'static Kfd>, OnceCell<&'static Runtime>)> =
    ProcessLocal::new();

impl Runtime {
    /// The process's runtime, over the driver that `WAVEHOST_DEVICE` selects.
    pub fn get() -> Result<&'static Self> {
        let (kfd, runtime) = CURRENT.get();
        let open = || -> Result<_> { Ok(Kfd::open(wavehost_select::driver()?)?) };
        runtime.get_or_try_init(|| Self::new(kfd.get_or_try_init(open)?)).copied()
    }

    fn new(kfd: &'static Kfd) -> Result<&'static Self> {
        let (settings, driver) = (Settings::from_environment()?, kfd.driver());
        let nodes = Node::read_all(&|path| driver.read_topology(path))?;
        let apertures = kfd.apertures(nodes.len())?;
        let cpu_nodes = Vec::from_iter(nodes.iter().filter_map(Node::cpus));
        let gpu_nodes = Vec::from_iter(nodes.into_iter().filter(Node::is_gpu));
        let reports_exceptions = kfd.has_exception_reporting()
            && gpu_nodes.iter().all(|node| node.properties.has_exception_reporting());
        let mut gpus = open_gpus(kfd, gpu_nodes)?;
        let all: Vec<_> = gpus.iter().flatten().map(|(node, _)| node).collect();
        let mut processors = all.iter().filter_map(|node| processor(node.properties.gfx_version()));
        let xnack = processors.any(Processor::has_xnack) && choose_xnack(kfd, settings.xnack);

        let has_svm =
            settings.svm && kfd.knows_svm() && all.iter().all(|node| node.properties.has_svm());

        let mut chosen = settings::visible_gpus(&all);
        let visible = cpu_nodes.len() + chosen.len();
        if chosen.is_empty() {
            // Even host memory and signals are allocated through some GPU.
            chosen.push(0);
        }
        let mut chips = Vec::new();
        for (node, device) in chosen.into_iter().filter_map(|index| gpus[index].take()) {
            let apertures = apertures.iter().find(|entry| entry.gpu_id == node.gpu_id);
            let apertures = apertures.copied().unwrap_or_default();
            chips.push((Chip::new(kfd, (&node, device), chips.len(), apertures, xnack)?, node));
        }

        // Nothing fails from here on, so what is leaked is used.
        let chips = Vec::from_iter(chips.into_iter().map(|(chip, node)| (node, leak(chip))));
        let (home, tokens, symbols) =
            (chips[0].1, leak(Tokens::default()), leak(SymbolIndex::default()));
        let signals = leak(Signals::new(home, tokens, settings.interrupts));
        let host_memory = cpu_nodes.iter().map(|node| largest_bank(node).size_in_bytes).sum();
        let agent = |(node, chip): (Node, &'static Chip)| {
            let pools = &*Source::all_of(&node, chip, host_memory, &settings).leak();
            let gpu = node.is_gpu().then(|| {
                let queues =
                    Queues::new(chip, pools, signals, symbols, &settings, reports_exceptions);
                GpuState { chip, queues, copiers: OnceCell::new() }
            });
            let (links, caches, product_name) = Default::default();
            AgentState { node, pools, gpu, links, caches, product_name }
        };
        let nodes = cpu_nodes.into_iter().map(|node| (node, home)).chain(chips);
        Ok(leak(Self {
            kfd,
            agents: nodes.map(agent).collect(),
            settings,
            visible,
            hidden: gpus.into_iter().flatten().collect(),
            xnack,
            has_svm,
            reports_exceptions,
            prefetches: Mutex::default(),
            exceptions_enabled: OnceCell::new(),
            times_copies: false.into(),
            extents: RwLock::new(Extents::new()),
            faults: Faults::default(),
            tokens,
            signals,
            symbols,
        }))
    }

    /// Whether GPUs retry an access that faults, which lets them use pageable memory.
    pub fn xnack_enabled(&self) -> bool {
        self.xnack
    }

    /// Gives back the runtime's own queues and cached memory. They return when next needed.
    pub fn trim(&'static self) {
        self.gpus().filter_map(|gpu| gpu.state.copiers.get()).for_each(Copiers::retire);
        self.times_copies.store(false, Ordering::Relaxed);
        self.agents().for_each(Agent::trim);
    }
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Why the runtime cannot drive this GPU, if it cannot.
pub fn why_unsupported(node: &Node) -> Option<String> {
    let version = node.properties.gfx_version();
    if version.major == 0 {
        return Some(
            "the kernel does not give the GPU's version, as Linux does from 5.15".to_owned(),
        );
    }
    let supported = processor(version).and_then(builtins_for).is_some();
    (!supported).then(|| format!("{version} is not supported; gfx9 to gfx12.5 are"))
}

/// The GPUs that the process may use and we can drive, each in an `Option` to be taken from.
fn open_gpus(
    kfd: &'static Kfd,
    nodes: Vec<Node>,
) -> Result<Vec<Option<(Node, wavehost_kfd::Gpu)>>> {
    let (mut usable, mut refusals) = (Vec::new(), Vec::new());
    for node in nodes {
        if let Some(why) = why_unsupported(&node) {
            log::warn!("skipping node {}: {why}", node.id);
            refusals.push(why);
            continue;
        }
        match wavehost_kfd::Gpu::open(kfd, &node) {
            Ok(device) => usable.push(Some((node, device))),
            // A container is often given only some of the machine's GPUs.
            Err(error) if matches!(error.errno(), Some(Errno(libc::ENOENT | libc::EPERM))) => {
                refusals.push(error.to_string());
            }
            Err(error) => return Err(error.into()),
        }
    }
    match (usable.is_empty(), refusals.is_empty()) {
        (false, _) => Ok(usable),
        (true, true) => Err(Error::NoGpu("the driver lists none".to_owned())),
        (true, false) => Err(Error::NoGpu(refusals.join("; "))),
    }
}

/// A kernel that cannot say has no retry mode.
fn choose_xnack(kfd: &Kfd, wanted: Option<bool>) -> bool {
    let chosen = kfd.xnack_mode(wanted).or_else(|error| {
        if wanted == Some(true) {
            log::warn!("ignoring HSA_XNACK: {error}");
        }
        kfd.xnack_mode(None)
    });
    chosen.unwrap_or(false)
}
