//! What a queue is made of, and what a GPU's queues have in common.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use wavehost_host::pages;
use wavehost_host::sync::{Mutex, ReentrantMutex};
use wavehost_kfd::{Buffer, GpuAddress, HardwareQueue, uapi};

use super::scratch::{Scratch, Spares, default_budget, most_scratch};
use crate::chip::{Chip, SHARED_MEMORY};
use crate::code::SymbolIndex;
use crate::memory::Source;
use crate::settings::Settings;
use crate::signal::Signals;
use crate::{Error, QueueError, Result, Ring, ScratchEvent, Signal, rank};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

pub(super) type ErrorHandler = Box<dyn FnOnce(QueueError) + Send>;
pub(super) type ScratchListener = Box<dyn Fn(ScratchEvent) + Send + Sync>;

pub struct QueueOptions {
    /// In packets: a power of two from [`Queue::LEAST_CAPACITY`](crate::Queue) to its `MOST_CAPACITY`.
    pub capacity: u32,
    /// Whether the queue holds the GPU's global wave sync, as cooperative launches need.
    pub cooperative: bool,
    /// Called once, on a thread of the runtime, when an error has stopped the queue.
    /// Without one, the error is treated as a fault that nobody handled.
    pub on_error: Option<ErrorHandler>,
    /// Called on a thread of the runtime while the queue is stalled. It must not use the queue.
    pub on_scratch: Option<ScratchListener>,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self { capacity: 1024, cooperative: false, on_error: None, on_scratch: None }
    }
}

impl Priority {
    pub(super) fn level(self) -> u32 {
        match self {
            Self::Low => 0,
            Self::Normal => HardwareQueue::NORMAL_PRIORITY,
            Self::High => uapi::MAX_QUEUE_PRIORITY,
        }
    }
}

/// One GPU's queues, and what they draw on.
pub(crate) struct Queues {
    pub chip: &'static Chip,
    pub signals: &'static Signals,
    pub scratch_budget: AtomicU64,
    pub(super) spares: Spares,
    /// They give back their cached memory when scratch needs it.
    pools: &'static [Source],
    /// Whether the driver reports exceptions. If not, firmware and the trap handler do.
    pub(super) has_reports: bool,
    /// For that handler: the signal for each queue's exceptions, by the number of its doorbell.
    trap_table: OnceCell<Buffer>,
    pub(super) symbols: &'static SymbolIndex,
    pub(super) abort_on_fault: bool,
    /// For fault reports.
    live: Mutex<Vec<Weak<Shared>>>,
}

impl Queues {
    pub fn new(
        chip: &'static Chip,
        pools: &'static [Source],
        signals: &'static Signals,
        symbols: &'static SymbolIndex,
        settings: &Settings,
        has_reports: bool,
    ) -> Self {
        let vram = pools.iter().map(|pool| pool.most).max().unwrap_or(0);
        let budget = settings.scratch_budget.unwrap_or(default_budget(&chip.properties, vram));
        Self {
            chip,
            signals,
            scratch_budget: budget.min(most_scratch(&chip.properties)).into(),
            spares: Spares::default(),
            pools,
            has_reports,
            trap_table: OnceCell::new(),
            symbols,
            abort_on_fault: settings.abort_on_fault,
            live: Mutex::default(),
        }
    }

    /// Tells the driver where scratch is, as AMD's runtime does. Silicon takes that from each queue,
    /// but AMD's emulator asks no queue for any, and uses whatever memory is at this address.
    pub fn set_scratch_base(&self) -> Result<()> {
        const SIZE: u64 = 256 << 20;
        static UNTOUCHED: OnceCell<u64> = OnceCell::new();
        // A process that is short of addresses does without.
        let start =
            UNTOUCHED.get_or_try_init(|| pages::map_aligned(SIZE, 1 << 16, pages::READ_WRITE));
        Ok(start.map_or(Ok(()), |&start| self.chip.device.set_scratch_base(GpuAddress(start)))?)
    }

    /// What the trap handler is to be given: null if it reports through the driver.
    pub fn trap_memory(&self) -> Result<GpuAddress> {
        let size = HardwareQueue::DOORBELLS * size_of::<u64>();
        let allocate = || {
            Buffer::allocate(&self.chip.device, size as u64, SHARED_MEMORY)
                .inspect(|it| it.zero(0, size))
        };
        Ok(if self.has_reports {
            GpuAddress(0)
        } else {
            self.trap_table.get_or_try_init(allocate)?.address()
        })
    }

    /// Has the trap handler report `queue`'s exceptions to `signal`, if the driver will not.
    pub(super) fn route_traps(&self, queue: &HardwareQueue, signal: &Signal) {
        if let Some(table) = self.trap_table.get() {
            table
                .u64_at(queue.doorbell_number() * size_of::<u64>())
                .store(signal.handle(), Ordering::Release);
        }
    }

    /// Gives back the VRAM that is kept for reuse.
    pub fn trim(&self) {
        self.spares.clear();
        self.pools.iter().for_each(Source::trim);
    }

    /// The bytes that [`Self::trim`] would give back.
    pub fn cached(&self) -> u64 {
        self.spares.size() + self.pools.iter().map(Source::cached).sum::<u64>()
    }

    pub(super) fn add(&self, queue: &Arc<Shared>) {
        let mut queues = self.live.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(queue));
    }

    pub(super) fn live(&self) -> Vec<Arc<Shared>> {
        self.live.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

/// What a queue shares with the service thread.
pub(super) struct Shared {
    pub owner: &'static Queues,
    pub ring: Ring,
    pub is_cooperative: bool,
    pub doorbell: Signal,
    /// Firmware stores here why it has stalled, and goes on when the value is zero.
    pub stalled: Signal,
    /// The driver ORs exceptions into this.
    pub exceptions: Signal,
    pub stopped: AtomicBool,
    /// Whether there is still an `AqlQueue`. The service thread has a reference only while it holds
    /// this, so that the queue's memory is free as soon as the queue has been dropped.
    pub is_owned: Arc<ReentrantMutex<Cell<bool>>>,
    pub control: Mutex<Control, rank::Control>,
    /// Held while the handler runs, which may itself drop the queue.
    pub on_error: ReentrantMutex<RefCell<Option<ErrorHandler>>>,
    pub on_scratch: Option<ScratchListener>,
}

#[derive(Default)]
pub(super) struct Control {
    /// `None` once the queue has been taken off the GPU.
    pub hardware: Option<HardwareQueue>,
    pub priority: Priority,
    pub scratch: Option<Scratch>,
    /// `None` while it is the driver's default.
    pub unit_mask: Option<Vec<u32>>,
}

impl Shared {
    pub fn running<'a>(&self, control: &'a Control) -> Result<&'a HardwareQueue> {
        let stopped = self.stopped.load(Ordering::Acquire);
        control.hardware.as_ref().filter(|_| !stopped).ok_or(Error::Stopped)
    }
}
