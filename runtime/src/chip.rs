//! One GPU as the driver presents it. It owns no memory, signal or queue of the runtime's.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{self, AtomicBool, Ordering};

use once_cell::sync::OnceCell;
use wavehost_kfd::topology::{GfxVersion, Node, Properties};
use wavehost_kfd::uapi::{AllocFlags, DeviceApertures, drm};
use wavehost_kfd::{Buffer, Gpu, Kfd, PAGE_SIZE, Ring};
use wavehost_loader::{Feature, Processor, TargetId};

use crate::clock::Clock;
use crate::{Result, settings};

/// Host memory that the command processor shares with the CPU. gfx12 needs both cache bits.
pub(crate) const SHARED_MEMORY: AllocFlags = AllocFlags::GTT
    .union(AllocFlags::WRITABLE)
    .union(AllocFlags::EXECUTABLE)
    .union(AllocFlags::NO_SUBSTITUTE)
    .union(AllocFlags::COHERENT)
    .union(AllocFlags::UNCACHED);

/// The rate of every chip since gfx10, for a driver that will not say.
const USUAL_TICKS_PER_SECOND: u64 = 100_000_000;

pub struct Chip {
    pub(crate) kfd: &'static Kfd,
    pub(crate) device: Gpu,
    /// Its place among the visible GPUs.
    pub(crate) ordinal: usize,
    pub(crate) properties: Properties,
    pub(crate) target: TargetId,
    pub(crate) apertures: DeviceApertures,
    pub(crate) clock: Clock,
    pub(crate) faulted: AtomicBool,
    device_info: OnceCell<drm::DeviceInfo>,
    registers: OnceCell<Option<Buffer>>,
}

pub(crate) fn processor(version: GfxVersion) -> Option<Processor> {
    Processor::with_version(version.major, version.minor, version.stepping)
}

impl Chip {
    pub(crate) fn new(
        kfd: &'static Kfd,
        (node, device): (&Node, Gpu),
        ordinal: usize,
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
            kfd,
            device,
            ordinal,
            properties: node.properties.clone(),
            target,
            apertures,
            clock: Clock::default(),
            faulted: false.into(),
            device_info: OnceCell::new(),
            registers: OnceCell::new(),
        })
    }

    pub(crate) fn version(&self) -> GfxVersion {
        self.properties.gfx_version()
    }

    pub(crate) fn device_info(&self) -> Option<&drm::DeviceInfo> {
        self.device_info.get_or_try_init(|| self.device.device_info()).ok()
    }

    pub(crate) fn has_faulted(&self) -> bool {
        self.faulted.load(Ordering::Acquire)
    }

    pub(crate) fn ticks_per_second(&self) -> u64 {
        let kilohertz =
            self.device_info().map(|info| info.gpu_counter_freq).filter(|&rate| rate > 0);
        kilohertz.map_or(USUAL_TICKS_PER_SECOND, |rate| u64::from(rate) * 1000)
    }

    pub(crate) fn to_system_time(&self, tick: u64) -> Result<u64> {
        self.clock.convert(&self.device, tick, self.ticks_per_second())
    }

    /// `size` bytes of packets, and a zeroed page with the write and read indices at those offsets.
    pub(crate) fn ring(&self, size: u64, write_index: usize, read_index: usize) -> Result<Ring> {
        let allocate = |size| Buffer::allocate(&self.device, size, SHARED_MEMORY).map(Arc::new);
        let (packets, control) = (allocate(size)?, allocate(PAGE_SIZE)?);
        control.zero(0, PAGE_SIZE as usize);
        Ok(Ring { packets, control, write_index, read_index })
    }

    pub(crate) fn registers(&self) -> Option<&Buffer> {
        let flags = AllocFlags::MMIO_REMAP
            | AllocFlags::WRITABLE
            | AllocFlags::NO_SUBSTITUTE
            | AllocFlags::COHERENT;
        self.registers
            .get_or_init(|| Buffer::allocate(&self.device, PAGE_SIZE, flags).ok())
            .as_ref()
    }

    /// Makes what the CPU wrote to VRAM, up to `end` in `buffer`, visible to the GPU.
    pub(crate) fn flush_host_writes(&self, buffer: &Buffer, end: usize) {
        atomic::fence(Ordering::SeqCst);
        // A read cannot pass the writes that were posted before it.
        match self.registers().map(|page| page.u32_at(0)) {
            Some(flush) => {
                // A stronger store would lock the bus, on a page that is not cached.
                flush.store(1, Ordering::Relaxed);
                std::hint::black_box(flush.load(Ordering::SeqCst));
            }
            None => {
                let last = buffer.u32_at(end.saturating_sub(1) & !3);
                std::hint::black_box(last.load(Ordering::SeqCst));
            }
        }
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ({})", self.ordinal, self.version())
    }
}
