//! What a queue is made of, and what a GPU's queues have in common.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use wavehost_host::sync::{Mutex, ReentrantMutex};
use wavehost_kfd::{HardwareQueue, uapi};

use super::scratch::{Scratch, most_scratch};
use crate::chip::Chip;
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
    /// They give back their cached memory when scratch needs it.
    pub(super) pools: &'static [Source],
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
    ) -> Self {
        let scratch_budget = settings.scratch_budget.min(most_scratch(&chip.properties)).into();
        let (abort_on_fault, live) = (settings.abort_on_fault, Mutex::default());
        Self { chip, signals, scratch_budget, pools, symbols, abort_on_fault, live }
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
