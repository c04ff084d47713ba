//! What a GPU's queues share while they run.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use wavehost_engine::AccessKind;
use wavehost_isa::Kernel;

use super::cache::Caches;
use super::ring::{Activity, Blame, Halt, demand};
use crate::gpu::Gpu;
use crate::host::Span;

/// How long the strict device holds an interrupt back: enough for the client to see the signal's
/// new value first, and go on to wait for something else.
const INTERRUPT_DELAY: Duration = Duration::from_micros(30);

pub struct Context {
    pub gpu: Arc<Gpu>,
    /// Wakes this processor.
    pub waker: Waker,
    pub caches: Caches,
    delayed_interrupts: VecDeque<(Instant, u32)>,
    /// Kernel descriptors on a card, where reading one costs more than a launch.
    descriptors: HashMap<u64, Descriptor>,
}

pub type Descriptor = [u8; Kernel::DESCRIPTOR_SIZE];

impl Context {
    pub fn new(gpu: &Arc<Gpu>, waker: Waker) -> Self {
        Self {
            gpu: Arc::clone(gpu),
            waker,
            caches: Caches::default(),
            delayed_interrupts: VecDeque::new(),
            descriptors: HashMap::new(),
        }
    }

    pub fn kernel_descriptor(&mut self, address: u64) -> Result<Descriptor, Halt> {
        let (vm, object) = (&self.gpu.vm, "the kernel descriptor");
        let is_on_card = self.gpu.machine.card.is_some()
            && vm.locate(address, AccessKind::Read).blame(object)?.is_on_card();
        if !is_on_card {
            return vm.read(address).blame(object);
        }
        match self.descriptors.get(&address) {
            Some(&descriptor) => Ok(descriptor),
            None => Ok(*self.descriptors.entry(address).or_insert(vm.read(address).blame(object)?)),
        }
    }

    /// Forgets the code that has run from `range`.
    pub fn invalidate_code(&mut self, range: Range<u64>) {
        self.descriptors.clear();
        self.caches.invalidate_code(&self.gpu, range);
    }

    /// Raises an interrupt that names an event.
    pub fn interrupt(&mut self, event_id: u32) {
        if self.gpu.is_strict() {
            self.delayed_interrupts.push_back((Instant::now() + INTERRUPT_DELAY, event_id));
        } else {
            self.gpu.machine.events.interrupt(event_id);
        }
    }

    /// Says that memory has been written that another GPU may be waiting on.
    pub fn nudge_peers(&self) {
        let alarms = self.gpu.machine.alarms.iter().enumerate();
        alarms.filter(|&(index, _)| index != self.gpu.index).for_each(|(_, alarm)| alarm.nudge());
    }

    /// Finds `object`, a naturally aligned word of `size` bytes that a packet points to.
    pub fn word(
        &self,
        object: &str,
        address: u64,
        size: u64,
        access: AccessKind,
    ) -> Result<Span, Halt> {
        demand!(
            address.is_multiple_of(size),
            "{object} at {address:#x} is not {size}-byte aligned"
        );
        self.gpu.vm.span(address, size, access).blame(object)
    }

    /// Does what is due that belongs to no queue.
    pub fn step(&mut self) -> Activity {
        while let Some((_, event_id)) =
            self.delayed_interrupts.pop_front_if(|(due, _)| *due <= Instant::now())
        {
            self.gpu.machine.events.interrupt(event_id);
        }
        let interrupts =
            if self.delayed_interrupts.is_empty() { Activity::Idle } else { Activity::Busy };
        interrupts.max(self.caches.watch(&self.gpu))
    }
}
