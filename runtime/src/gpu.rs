//! A GPU: what it is, and what must be in place before its first queue.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{self, Ordering};

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_kfd::topology::{GfxVersion, Node};
use wavehost_kfd::uapi::{AllocFlags, DeviceApertures, drm};
use wavehost_kfd::{Buffer, GpuAddress, PAGE_SIZE};
use wavehost_loader::{Feature, Processor, TargetId};

use crate::clock::Clock;
use crate::code::{self, Builtins};
use crate::copy::Copiers;
use crate::queue::QueueList;
use crate::{Agent, Result, settings};

/// Host memory that the command processor shares with the CPU. gfx12 needs both cache bits.
pub(crate) const SHARED_MEMORY: AllocFlags = AllocFlags::GTT
    .union(AllocFlags::WRITABLE)
    .union(AllocFlags::EXECUTABLE)
    .union(AllocFlags::NO_SUBSTITUTE)
    .union(AllocFlags::COHERENT)
    .union(AllocFlags::UNCACHED);

pub(crate) struct GpuState {
    device: wavehost_kfd::Gpu,
    target: TargetId,
    apertures: DeviceApertures,
    device_info: OnceCell<drm::DeviceInfo>,
    registers: OnceCell<Option<Buffer>>,
    builtins: OnceCell<Builtins>,
    pub clock: Clock,
    pub copiers: Copiers,
    pub queues: QueueList,
    pub scratch_budget: Mutex<Option<u64>>,
    pub faulted: atomic::AtomicBool,
}

impl GpuState {
    pub fn new(
        node: &Node,
        device: wavehost_kfd::Gpu,
        apertures: DeviceApertures,
        xnack: bool,
    ) -> Result<Self> {
        let processor = processor(settings::code_version(node)?).expect("the version was checked");
        let state = |exists, on| match (exists, on) {
            (false, _) => Feature::Any,
            (true, false) => Feature::Off,
            (true, true) => Feature::On,
        };
        let target = TargetId {
            processor,
            sramecc: state(processor.has_sramecc(), node.properties.has_sram_ecc()),
            xnack: state(processor.has_xnack(), xnack),
        };
        Ok(Self {
            device,
            target,
            apertures,
            device_info: OnceCell::new(),
            registers: OnceCell::new(),
            builtins: OnceCell::new(),
            clock: Clock::default(),
            copiers: Copiers::default(),
            queues: QueueList::default(),
            scratch_budget: Mutex::new(None),
            faulted: false.into(),
        })
    }
}

fn processor(version: GfxVersion) -> Option<Processor> {
    Processor::with_version(version.major, version.minor, version.stepping)
}

pub(crate) fn can_retry_faults(node: &Node) -> bool {
    processor(node.properties.gfx_version()).is_some_and(Processor::has_xnack)
}

/// Why the runtime cannot drive this GPU, if it cannot.
pub fn why_unsupported(node: &Node) -> Option<String> {
    let version = node.properties.gfx_version();
    if version.major == 0 {
        return Some(
            "the kernel does not give the GPU's version, as Linux does from 5.15".to_owned(),
        );
    }
    let supported = processor(version).and_then(code::builtins_for).is_some();
    (!supported).then(|| format!("{version} is not supported; gfx9 to gfx12.0 are"))
}

/// An [`Agent`] that runs kernels.
#[derive(Clone, Copy)]
pub struct Gpu {
    pub(crate) agent: Agent,
    pub(crate) state: &'static GpuState,
}

impl Deref for Gpu {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl Gpu {
    /// Its place among [`Runtime::gpus`](crate::Runtime::gpus).
    pub fn ordinal(self) -> usize {
        self.runtime.gpus().take_while(|gpu| *gpu != self).count()
    }

    /// The code that it runs, which `HSA_OVERRIDE_GFX_VERSION` can change.
    pub fn target(self) -> TargetId {
        self.state.target
    }

    /// The chip itself, which decides how it is driven.
    pub fn version(self) -> GfxVersion {
        self.properties().gfx_version()
    }

    pub fn apertures(self) -> &'static DeviceApertures {
        &self.state.apertures
    }

    pub fn device_info(self) -> Option<&'static drm::DeviceInfo> {
        self.state.device_info.get_or_try_init(|| self.device().device_info()).ok()
    }

    /// Whether it shares a package, and its memory, with the CPU.
    pub fn is_integrated(self) -> bool {
        self.device_info().is_some_and(|info| info.ids_flags & drm::IDS_FLAG_FUSION != 0)
    }

    /// The bytes of its memory that can still be allocated.
    pub fn available_memory(self) -> Result<u64> {
        let cached: u64 = self.pools().map(|pool| pool.cached()).sum();
        Ok(self.device().available_memory()? + cached)
    }

    /// Whether the process has set the GPU up, as it does at its first allocation there.
    pub fn is_in_use(self) -> bool {
        self.device().is_acquired()
    }

    /// Whether a fault has stopped its queues for good.
    pub fn has_faulted(self) -> bool {
        self.state.faulted.load(Ordering::Acquire)
    }

    /// The two registers that flush the path from the CPU to VRAM, if the driver offers them.
    pub fn flush_registers(self) -> Option<GpuAddress> {
        self.registers().map(Buffer::address)
    }

    fn registers(self) -> Option<&'static Buffer> {
        let flags = AllocFlags::MMIO_REMAP
            | AllocFlags::WRITABLE
            | AllocFlags::NO_SUBSTITUTE
            | AllocFlags::COHERENT;
        self.state
            .registers
            .get_or_init(|| Buffer::allocate(self.device(), PAGE_SIZE, flags).ok())
            .as_ref()
    }

    /// Makes what the CPU wrote to VRAM, up to `end` in `buffer`, visible to the GPU.
    pub(crate) fn flush_host_writes(self, buffer: &Buffer, end: usize) {
        atomic::fence(Ordering::SeqCst);
        // A read cannot pass the writes that were posted before it.
        match self.registers().map(|page| page.u32_at(0)) {
            Some(flush) => {
                flush.store(1, Ordering::SeqCst);
                std::hint::black_box(flush.load(Ordering::SeqCst));
            }
            None => {
                let last = buffer.u32_at(end.saturating_sub(1) & !3);
                std::hint::black_box(last.load(Ordering::SeqCst));
            }
        }
    }

    pub(crate) fn device(self) -> &'static wavehost_kfd::Gpu {
        &self.state.device
    }

    /// Prepares the GPU for queues, once.
    pub(crate) fn activate(self) -> Result<&'static Builtins> {
        self.state.builtins.get_or_try_init(|| {
            let builtins = Builtins::load(self, processor(self.version()))?;
            self.runtime.enable_exceptions()?;
            self.runtime.share_signals_with(self)?;
            self.runtime.watch_for_faults()?;
            self.start_clock()?;
            // Last, because the driver keeps the address.
            self.device().set_trap_handler(builtins.trap_handler)?;
            Ok(builtins)
        })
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
        write!(f, "GPU {} ({})", self.ordinal(), self.version())
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
