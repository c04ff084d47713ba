//! AQL queues, and what must be in place before a GPU's first.

use std::ops::Deref;
use std::sync::atomic::Ordering;

use wavehost_abi::hsa::hsa_queue_type32_t;
use wavehost_kfd::PAGE_SIZE;

use super::objects::GpuState;
use crate::code::{Builtins, debugger_rendezvous};
use crate::copy::Copiers;
use crate::error::require;
use crate::queue::{AqlQueue, most_scratch};
use crate::{Gpu, MaskOutcome, Packet, Priority, QueueOptions, Result, Ring, Runtime, SignalRef};

/// A queue that any number of threads may submit to. Dropping it abandons unfinished work.
pub struct Queue {
    gpu: Gpu,
    queue: AqlQueue,
}

impl Runtime {
    /// A ring that every GPU can write packets to, for the host to consume.
    pub fn host_ring(
        &'static self,
        capacity: u32,
        kind: hsa_queue_type32_t,
        features: u32,
        doorbell: SignalRef,
    ) -> Result<Ring> {
        let ring = Ring::new(self.home(), capacity, kind, features, doorbell)?;
        for gpu in self.gpus() {
            ring.memory.packets.map(gpu.device())?;
            ring.memory.control.map(gpu.device())?;
        }
        Ok(ring)
    }

    /// Must precede the process's first queue.
    fn enable_exceptions(&'static self) -> Result<()> {
        let enable = || {
            if self.reports_exceptions {
                self.acquire_all(|node| node.properties.gfx_version().major >= 11)?;
                self.kfd.enable_runtime(debugger_rendezvous())?;
            }
            Ok(())
        };
        self.exceptions_enabled.get_or_try_init(enable).copied()
    }
}

impl Gpu {
    pub fn queue(self, options: QueueOptions) -> Result<Queue> {
        let (capacity, sizes) = (options.capacity, Queue::LEAST_CAPACITY..=Queue::MOST_CAPACITY);
        require(capacity.is_power_of_two() && sizes.contains(&capacity), "not a queue's size")?;
        self.activate()?;
        Ok(Queue { gpu: self, queue: AqlQueue::new(&self.state.queues, options)? })
    }

    /// Does beforehand what the first queue would have to, and if asked, the first copies too.
    pub fn prepare(self, for_copies: bool) -> Result<()> {
        let copiers = self.activate()?;
        if for_copies { copiers.prepare() } else { Ok(()) }
    }

    /// Prepares the GPU for queues, once.
    pub(super) fn activate(self) -> Result<&'static Copiers> {
        let (GpuState { chip, queues, copiers }, runtime) = (self.state, self.runtime);
        copiers.get_or_try_init(|| {
            let builtins = Builtins::load(chip)?;
            runtime.enable_exceptions()?;
            runtime.signals.share_with(chip)?;
            runtime.watch_for_faults()?;
            chip.clock.start(&chip.device)?;
            queues.set_scratch_base()?;
            // Last, because the driver keeps the address.
            chip.device.set_trap_handler(builtins.trap_handler, queues.trap_memory()?)?;
            let host_link = self.link_to(self.nearest_cpu());
            Ok(Copiers::new(queues, builtins, host_link, runtime.settings.sdma))
        })
    }

    /// The bytes of scratch that its queues can address.
    pub fn most_scratch(self) -> u64 {
        most_scratch(self.properties())
    }

    /// The most scratch that each of the GPU's queues keeps between dispatches.
    pub fn scratch_budget(self) -> u64 {
        self.state.queues.scratch_budget.load(Ordering::Relaxed)
    }

    /// Takes effect when a queue next needs more scratch.
    pub fn set_scratch_budget(self, bytes: u64) -> Result<()> {
        require(bytes <= self.most_scratch(), "the scratch budget is more than can be addressed")?;
        self.state.queues.scratch_budget.store(bytes, Ordering::Relaxed);
        Ok(())
    }
}

impl Queue {
    /// The driver maps a ring in whole pages.
    pub const LEAST_CAPACITY: u32 = (PAGE_SIZE as usize / Packet::SIZE) as u32;
    pub const MOST_CAPACITY: u32 = 1 << 17;

    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// The address of the doorbell register.
    pub fn doorbell_address(&self) -> u64 {
        self.queue.doorbell_address()
    }

    /// Whether an error or [`Self::stop`] has ended the queue's work.
    pub fn is_stopped(&self) -> bool {
        self.queue.is_stopped()
    }

    /// Queues all of `packets`, one after the other, or gives [`Busy`](crate::Error::Busy) and queues none.
    pub fn try_submit(&self, packets: &[Packet]) -> Result<()> {
        self.queue.try_submit(packets)
    }

    /// Queues `packets` in order, waiting for room. Other threads' packets may come between them.
    pub fn submit(&self, packets: &[Packet]) -> Result<()> {
        self.queue.submit(packets)
    }

    pub fn set_priority(&self, priority: Priority) -> Result<()> {
        self.queue.set_priority(priority)
    }

    /// Has the GPU stamp completion signals, for [`SignalRef::dispatch_times`].
    pub fn set_profiling(&self, on: bool) -> Result<()> {
        self.queue.set_profiling(on)
    }

    /// Runs later dispatches only on the units whose bits are set; `None` means all of them.
    pub fn set_compute_units(&self, wanted: Option<&[u32]>) -> Result<MaskOutcome> {
        self.queue.set_compute_units(wanted)
    }

    pub fn compute_units(&self) -> Vec<u32> {
        self.queue.compute_units()
    }

    /// Takes the queue off the GPU for good. Its ring stays readable.
    pub fn stop(&self) {
        self.queue.stop();
    }
}

impl Deref for Queue {
    type Target = Ring;

    fn deref(&self) -> &Ring {
        &self.queue
    }
}
