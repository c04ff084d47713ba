//! Creating an AQL queue, submitting to it and stopping it.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wavehost_abi::hsa::*;
use wavehost_host::sync::{Mutex, ReentrantMutex};
use wavehost_kfd::{ComputeQueue, HardwareQueue};

use super::ring::field;
use super::scratch::Scratch;
use super::state::{Queues, Shared};
use super::units;
use crate::chip::Chip;
use crate::signal::Backoff;
use crate::signal::Role;
use crate::{Error, MaskOutcome, Packet, Priority, QueueOptions, Result, Ring, Signal, Wakeup};

/// Dropping it abandons unfinished work. Its methods are those of a [`Queue`](crate::Queue).
pub(crate) struct AqlQueue(Arc<Shared>);

impl AqlQueue {
    pub fn new(owner: &'static Queues, options: QueueOptions) -> Result<Self> {
        let QueueOptions { capacity, cooperative, on_error, on_scratch } = options;
        let (chip, signals) = (owner.chip, owner.signals);
        let doorbell = Signal::new(signals, 0, Wakeup::Polling)?;
        let kind = if cooperative { HSA_QUEUE_TYPE_COOPERATIVE } else { HSA_QUEUE_TYPE_MULTI };
        let queue = Self(Arc::new(Shared {
            owner,
            ring: Ring::new(chip, capacity, kind, HSA_QUEUE_FEATURE_KERNEL_DISPATCH, *doorbell)?,
            is_cooperative: cooperative,
            doorbell,
            stalled: Signal::fresh(signals, 0, Wakeup::Interrupt, Role::Queue)?,
            exceptions: Signal::fresh(signals, 0, Wakeup::Interrupt, Role::Queue)?,
            stopped: AtomicBool::new(false),
            is_owned: Arc::new(ReentrantMutex::new(Cell::new(true))),
            control: Mutex::default(),
            on_error: ReentrantMutex::new(RefCell::new(on_error)),
            on_scratch,
        }));
        queue.start()?;
        Ok(queue)
    }

    fn start(&self) -> Result<()> {
        let Shared { owner, ring, doorbell, stalled, exceptions, control, .. } = &*self.0;
        ring.u64(field!(queue_inactive_signal)).store(stalled.handle(), Ordering::Relaxed);
        Scratch::describe(None, &owner.chip.properties, ring);
        let compute = ComputeQueue {
            properties: &owner.chip.properties,
            error_word: exceptions.value_word(),
            error_event: exceptions.event(),
        };
        let hardware = HardwareQueue::compute(&owner.chip.device, ring.memory.clone(), compute)?;
        owner.route_traps(&hardware, exceptions);
        if self.0.is_cooperative {
            hardware.claim_global_wave_sync()?;
        }
        doorbell.attach(hardware.doorbell(), ring.descriptor());
        control.lock().hardware = Some(hardware);
        self.set_compute_units(None)?;

        self.0.serve(stalled, Shared::on_stall)?;
        self.0.serve(exceptions, Shared::on_exception)?;
        owner.add(&self.0);
        Ok(())
    }

    pub fn chip(&self) -> &'static Chip {
        self.0.owner.chip
    }

    pub fn doorbell_address(&self) -> u64 {
        self.0.doorbell.get() as u64
    }

    pub fn is_stopped(&self) -> bool {
        self.0.stopped.load(Ordering::Acquire) || self.chip().has_faulted()
    }

    pub fn try_submit(&self, packets: &[Packet]) -> Result<()> {
        if self.is_stopped() {
            return Err(Error::Stopped);
        }
        let first = self.claim(packets.len())?;
        (first..).zip(packets).for_each(|(index, packet)| self.publish(index, packet));
        if !packets.is_empty() {
            self.0.doorbell.set(first as i64 + packets.len() as i64 - 1);
        }
        Ok(())
    }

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

    pub fn set_compute_units(&self, wanted: Option<&[u32]>) -> Result<MaskOutcome> {
        let mut control = self.0.control.lock();
        let is_default = control.unit_mask.is_none();
        let Some((mask, outcome)) = units::choose(self.chip(), wanted, is_default)? else {
            return Ok(MaskOutcome::AsAsked);
        };
        self.0.running(&control)?.set_compute_unit_mask(&mask)?;
        control.unit_mask = Some(mask);
        Ok(outcome)
    }

    pub fn compute_units(&self) -> Vec<u32> {
        let chosen = self.0.control.lock().unit_mask.clone();
        chosen.unwrap_or_else(|| units::mask_of(self.chip(), |_| true))
    }

    pub fn stop(&self) {
        let Shared { doorbell, stalled, exceptions, stopped, control, .. } = &*self.0;
        stopped.store(true, Ordering::Release);
        doorbell.detach();
        let mut control = control.lock();
        control.hardware = None;
        control.scratch = None;
        self.0.owner.spares.clear();
        // This lets the service thread see that the queue has stopped, and drop its watches.
        stalled.set(-1);
        exceptions.set(-1);
    }
}

impl Deref for AqlQueue {
    type Target = Ring;

    fn deref(&self) -> &Ring {
        &self.0.ring
    }
}

impl Drop for AqlQueue {
    fn drop(&mut self) {
        self.stop();
        self.0.on_error.lock().take();
        self.0.is_owned.lock().set(false);
    }
}
