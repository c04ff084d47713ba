//! One hardware queue, and the fences that its barriers complete.

use std::collections::VecDeque;
use std::iter;

use once_cell::sync::OnceCell;
use wavehost_abi::hsa::*;

use super::backoff::Backoff;
use super::coherence::Acquired;
use super::fence::Fence;
use super::kernargs::KernargRing;
use super::mailbox::Mailbox;
use crate::device::Device;
use crate::hsa::{self, Packet};
use crate::prelude::*;

/// How many finished fences a queue keeps for its own next barriers.
const SPARE_FENCES: usize = 8;

pub struct Queue {
    device: &'static Device,
    pub(super) ring: Mutex<Ring, rank::Queue>,
    mailbox: OnceCell<Arc<Mailbox>>,
    /// The timeline that last wrote to the queue.
    pub(super) last_user: AtomicU64,
    /// How many times it has been found idle and lent. That happens only with the ring locked.
    pub(super) term: AtomicU64,
}

pub(super) struct Ring {
    pub queue: hsa::Queue,
    kernargs: KernargRing,
    /// Oldest first. Their fences must not be reused while the GPU may still look at them.
    barriers: VecDeque<Barrier>,
    spare_fences: Vec<Fence>,
    acquired: Acquired,
    /// Whether there may be work after the last barrier.
    pub open: bool,
}

struct Barrier {
    _after: Option<Fence>,
    done: Fence,
}

impl Queue {
    pub(super) fn new(device: &'static Device, kind: hsa_queue_type_t) -> Result<Self> {
        let ring = Ring {
            queue: hsa::Queue::new(device.agent, kind)?,
            kernargs: KernargRing::new(device)?,
            barriers: VecDeque::new(),
            spare_fences: Vec::new(),
            acquired: Acquired::default(),
            open: false,
        };
        Ok(Self {
            device,
            ring: Mutex::new(ring),
            mailbox: OnceCell::new(),
            last_user: AtomicU64::new(0),
            term: AtomicU64::new(0),
        })
    }

    /// A queue for one stream alone, whose kernels run only on the compute units in `mask`.
    pub fn masked(device: &'static Device, mask: &[u32]) -> Result<Self> {
        let queue = Self::new(device, HSA_QUEUE_TYPE_MULTI)?;
        queue.ring.lock().queue.set_compute_units(mask)?;
        Ok(queue)
    }

    pub(super) fn writer(&self, user: u64) -> Writer<'_> {
        let ring = self.ring.lock();
        self.last_user.store(user, Ordering::Relaxed);
        Writer { queue: self, ring }
    }
}

impl Ring {
    /// Forgets the barriers that have completed.
    fn retire(&mut self) {
        while let Some(barrier) = self.barriers.pop_front_if(|barrier| barrier.done.is_complete()) {
            if self.spare_fences.len() == SPARE_FENCES {
                self.spare_fences.remove(0);
            }
            self.spare_fences.push(barrier.done);
        }
    }

    pub fn is_idle(&mut self) -> bool {
        self.retire();
        !self.open && self.barriers.is_empty()
    }

    fn new_fence(&mut self) -> Result<Fence> {
        self.retire();
        match self.spare_fences.iter_mut().position(Fence::try_rearm) {
            Some(index) => Ok(self.spare_fences.swap_remove(index)),
            None => Fence::new(),
        }
    }

    fn push(&mut self, packets: impl ExactSizeIterator<Item = Packet>) -> Result {
        let mut backoff = Backoff::default();
        self.queue.push(packets, || backoff.pause())
    }

    /// Appends a barrier that completes `done`, or else a fence of the queue's own.
    pub fn barrier(&mut self, after: Option<&Fence>, done: Option<Fence>) -> Result<Fence> {
        self.retire();
        let done = done.map_or_else(|| self.new_fence(), Ok)?;
        self.acquired.catch_up();
        self.push(iter::once(Packet::barrier(after.map(Fence::signal), done.signal())))?;
        done.mark_submitted();
        self.barriers.push_back(Barrier { _after: after.cloned(), done: done.clone() });
        self.open = false;
        Ok(done)
    }
}

/// Sole access to a queue. One doorbell announces all that was written, when this is dropped.
pub struct Writer<'a> {
    queue: &'a Queue,
    pub(super) ring: MutexGuard<'a, Ring, rank::Queue>,
}

impl Writer<'_> {
    /// Has `fill` write `size` bytes that stay put until the next dispatches have finished.
    /// `fill` is also told their address.
    pub fn kernargs(
        &mut self,
        size: usize,
        alignment: usize,
        fill: impl FnOnce(&mut [u8], Address),
    ) -> Result<Address> {
        let ring = &mut *self.ring;
        if !ring.kernargs.fits(size, alignment) {
            let done = ring.barrier(None, None)?;
            ring.queue.ring_doorbell();
            ring.kernargs.next_chunk(done)?;
        }
        ring.kernargs.write(size, alignment, fill)
    }

    pub fn dispatch(&mut self, packets: impl ExactSizeIterator<Item = Packet>) -> Result {
        self.ring.open = true;
        let always = self.queue.device.hardware.has_scoped_caches();
        let mut is_behind = self.ring.acquired.catch_up();
        self.ring.push(packets.map(|packet| match std::mem::take(&mut is_behind) || always {
            true => packet.acquiring_system(),
            false => packet,
        }))
    }

    pub fn hardware(&self) -> &hsa::Queue {
        &self.ring.queue
    }

    /// The buffer through which this queue's waves call the host. The first use has `open` make it.
    pub fn mailbox(
        &self,
        open: impl FnOnce(&'static Device) -> Result<Arc<Mailbox>>,
    ) -> Result<Address> {
        self.queue.mailbox.get_or_try_init(|| open(self.queue.device)).map(|it| it.address())
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.ring.queue.ring_doorbell();
    }
}
