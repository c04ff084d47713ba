//! AQL queues on a GPU's command processor.

mod errors;
mod packet;
mod ring;
mod scratch;
mod units;

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use wavehost_abi::hsa::*;
use wavehost_host::sync::{Mutex, ReentrantMutex};
use wavehost_kfd::{ComputeQueue, HardwareQueue, PAGE_SIZE, uapi};

pub use errors::QueueError;
pub use packet::{Dispatch, Packet, Scope};
pub use ring::Ring;
use ring::field;
use scratch::Scratch;
pub use scratch::ScratchEvent;
pub use units::MaskOutcome;

use crate::error::require;
use crate::signal::Backoff;
use crate::{Comparison, Condition, Error, Gpu, Result, Signal, Wakeup};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

type ErrorHandler = Box<dyn FnOnce(QueueError) + Send>;
type ScratchListener = Box<dyn Fn(ScratchEvent) + Send + Sync>;

pub struct QueueOptions {
    /// In packets: a power of two from [`Queue::LEAST_CAPACITY`] to [`Queue::MOST_CAPACITY`].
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

/// A queue that any number of threads may submit to. Dropping it abandons unfinished work.
pub struct Queue(Arc<Shared>);

/// What a queue shares with the service thread.
struct Shared {
    gpu: Gpu,
    ring: Ring,
    doorbell: Signal,
    /// Firmware stores here why it has stalled, and goes on when the value is zero.
    stalled: Signal,
    /// The driver ORs exceptions into this.
    exceptions: Signal,
    stopped: AtomicBool,
    /// Whether there is still a [`Queue`]. The service thread has a reference only while it holds
    /// this, so that the queue's memory is free as soon as the queue has been dropped.
    is_owned: Arc<ReentrantMutex<Cell<bool>>>,
    control: Mutex<Control>,
    /// Held while the handler runs, which may itself drop the queue.
    on_error: ReentrantMutex<RefCell<Option<ErrorHandler>>>,
    on_scratch: Option<ScratchListener>,
}

#[derive(Default)]
struct Control {
    /// `None` once the queue has been taken off the GPU.
    hardware: Option<HardwareQueue>,
    priority: Priority,
    scratch: Option<Scratch>,
    /// `None` while it is the driver's default.
    unit_mask: Option<Vec<u32>>,
}

/// A GPU's live queues, for fault reports.
#[derive(Default)]
pub(crate) struct QueueList(Mutex<Vec<Weak<Shared>>>);

impl QueueList {
    fn add(&self, queue: &Arc<Shared>) {
        let mut queues = self.0.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(queue));
    }

    fn live(&self) -> Vec<Arc<Shared>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Gpu {
    pub fn queue(self, options: QueueOptions) -> Result<Queue> {
        let QueueOptions { capacity, cooperative, on_error, on_scratch } = options;
        let sizes = Queue::LEAST_CAPACITY..=Queue::MOST_CAPACITY;
        require(capacity.is_power_of_two() && sizes.contains(&capacity), "not a queue's size")?;
        self.activate()?;
        let doorbell = self.runtime.signal(0, Wakeup::Polling)?;
        let kind = if cooperative { HSA_QUEUE_TYPE_COOPERATIVE } else { HSA_QUEUE_TYPE_MULTI };
        let queue = Queue(Arc::new(Shared {
            gpu: self,
            ring: Ring::new(self, capacity, kind, HSA_QUEUE_FEATURE_KERNEL_DISPATCH, *doorbell)?,
            doorbell,
            stalled: self.runtime.signal(0, Wakeup::Interrupt)?,
            exceptions: self.runtime.signal(0, Wakeup::Interrupt)?,
            stopped: AtomicBool::new(false),
            is_owned: Arc::new(ReentrantMutex::new(Cell::new(true))),
            control: Mutex::default(),
            on_error: ReentrantMutex::new(RefCell::new(on_error)),
            on_scratch,
        }));
        queue.start(cooperative)?;
        Ok(queue)
    }
}

impl Queue {
    /// The driver maps a ring in whole pages.
    pub const LEAST_CAPACITY: u32 = (PAGE_SIZE as usize / Packet::SIZE) as u32;
    pub const MOST_CAPACITY: u32 = 1 << 17;

    fn start(&self, cooperative: bool) -> Result<()> {
        let Shared { gpu, ring, doorbell, stalled, exceptions, control, .. } = &*self.0;
        ring.u64(field!(queue_inactive_signal)).store(stalled.handle(), Ordering::Relaxed);
        self.0.describe_scratch(None);
        let compute = ComputeQueue {
            properties: gpu.properties(),
            error_word: exceptions.value_word(),
            error_event: exceptions.event(),
        };
        let hardware = HardwareQueue::compute(gpu.device(), ring.memory.clone(), compute)?;
        if cooperative {
            hardware.claim_global_wave_sync()?;
        }
        doorbell.attach(hardware.doorbell(), ring.descriptor());
        control.lock().hardware = Some(hardware);
        self.set_compute_units(None)?;

        self.serve(stalled, Shared::on_stall)?;
        self.serve(exceptions, Shared::on_exception)?;
        gpu.state.queues.add(&self.0);
        Ok(())
    }

    /// Has the service thread call `handler` whenever `signal` is not zero, until the queue stops.
    fn serve(
        &self,
        signal: &Signal,
        handler: fn(&Shared, i64) -> Result<(), QueueError>,
    ) -> Result<()> {
        let (queue, is_owned) = (Arc::downgrade(&self.0), self.0.is_owned.clone());
        let watch = move |value| {
            let is_owned = is_owned.lock();
            let owned = if is_owned.get() { queue.upgrade() } else { None };
            let running = owned.filter(|queue| !queue.stopped.load(Ordering::Acquire));
            running.is_some_and(|queue| {
                handler(&queue, value).map_err(|error| queue.fail(error)).is_ok()
            })
        };
        self.gpu().runtime.service.watch(signal.clone(), Condition(Comparison::NotEqual, 0), watch)
    }

    pub fn gpu(&self) -> Gpu {
        self.0.gpu
    }

    /// The address of the doorbell register.
    pub fn doorbell_address(&self) -> u64 {
        self.0.doorbell.get() as u64
    }

    /// Whether an error or [`Self::stop`] has ended the queue's work.
    pub fn is_stopped(&self) -> bool {
        self.0.stopped.load(Ordering::Acquire) || self.gpu().has_faulted()
    }

    /// Queues all of `packets`, one after the other, or gives [`Error::Busy`] and queues none.
    pub fn try_submit(&self, packets: &[Packet]) -> Result<()> {
        if self.is_stopped() {
            return Err(Error::Stopped);
        }
        let first = self.claim(packets.len())?;
        let indices = (first..).zip(packets);
        if let Some(last) =
            indices.map(|(index, packet)| (self.publish(index, packet), index).1).last()
        {
            self.0.doorbell.set(last as i64);
        }
        Ok(())
    }

    /// Queues `packets` in order, waiting for room. Other threads' packets may come between them.
    pub fn submit(&self, packets: &[Packet]) -> Result<()> {
        for batch in packets.chunks(self.capacity() as usize / 2) {
            let mut backoff = None;
            while let Err(error) = self.try_submit(batch) {
                match error {
                    Error::Busy => backoff.get_or_insert_with(Backoff::new).pause(),
                    error => return Err(error),
                }
            }
        }
        Ok(())
    }

    pub fn set_priority(&self, priority: Priority) -> Result<()> {
        let mut control = self.0.control.lock();
        self.0.running(&control)?.update(true, priority.level())?;
        control.priority = priority;
        Ok(())
    }

    /// Has the GPU stamp completion signals, for [`SignalRef::dispatch_times`](crate::SignalRef).
    pub fn set_profiling(&self, on: bool) -> Result<()> {
        let control = self.0.control.lock();
        let before = self.u32(field!(queue_properties)).load(Ordering::Relaxed);
        self.set_property(AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, on);
        let changed = (before & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING != 0) != on;
        // Firmware reads the properties at the first dispatch, and again only when it is resumed.
        if changed && self.write_index().load(Ordering::Acquire) > 0 {
            let (hardware, priority) = (self.0.running(&control)?, control.priority.level());
            let restore = |_: &_| self.set_property(AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, !on);
            hardware.update(false, priority).inspect_err(restore)?;
            hardware.update(true, priority).or_else(|_| hardware.update(true, priority))?;
        }
        Ok(())
    }

    /// Takes the queue off the GPU for good. Its ring stays readable.
    pub fn stop(&self) {
        let Shared { doorbell, stalled, exceptions, stopped, control, .. } = &*self.0;
        stopped.store(true, Ordering::Release);
        doorbell.detach();
        let mut control = control.lock();
        control.hardware = None;
        control.scratch = None;
        // This lets the service thread see that the queue has stopped, and drop its watches.
        stalled.set(-1);
        exceptions.set(-1);
    }
}

impl Shared {
    fn running<'a>(&self, control: &'a Control) -> Result<&'a HardwareQueue> {
        let stopped = self.stopped.load(Ordering::Acquire);
        control.hardware.as_ref().filter(|_| !stopped).ok_or(Error::Stopped)
    }
}

impl Priority {
    fn level(self) -> u32 {
        match self {
            Self::Low => 0,
            Self::Normal => HardwareQueue::NORMAL_PRIORITY,
            Self::High => uapi::MAX_QUEUE_PRIORITY,
        }
    }
}

impl Deref for Queue {
    type Target = Ring;

    fn deref(&self) -> &Ring {
        &self.0.ring
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.stop();
        self.0.on_error.lock().take();
        self.0.is_owned.lock().set(false);
    }
}
