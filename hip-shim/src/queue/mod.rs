//! Hardware queues, and how sequences of work share them.
//!
//! Kernels complete no signal. Whoever needs to know that work has finished appends a barrier
//! packet that completes a [`Fence`].

mod fence;
mod kernargs;
mod pool;
mod team;
mod timeline;

use std::collections::VecDeque;
use std::iter;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, MutexGuard};
use wavehost_abi::hsa::*;

pub use fence::Fence;
use kernargs::KernargRing;
pub use pool::{Priority, QueuePool};
use team::Team;
pub use timeline::{Placement, Timeline};

use crate::device::Device;
use crate::error::Result;
use crate::fault;
use crate::ffi::Address;
use crate::hsa::{self, Packet};
use crate::services::HostcallBuffer;

/// How many finished fences a queue keeps for its own next barriers.
const SPARE_FENCES: usize = 8;

pub struct Queue {
    device: &'static Device,
    ring: Mutex<Ring>,
    hostcall: OnceCell<HostcallBuffer>,
    /// The timeline that last wrote to the queue.
    last_user: AtomicU64,
    /// How many times it has been found idle and lent. That happens only with the ring locked.
    term: AtomicU64,
}

struct Ring {
    queue: hsa::Queue,
    kernargs: KernargRing,
    /// Oldest first. Their fences must not be reused while the GPU may still look at them.
    barriers: VecDeque<Barrier>,
    spare_fences: Vec<Fence>,
    /// Whether there may be work after the last barrier.
    open: bool,
}

struct Barrier {
    _after: Option<Fence>,
    done: Fence,
}

impl Queue {
    fn new(device: &'static Device, kind: hsa_queue_type_t) -> Result<Self> {
        let ring = Ring {
            queue: hsa::Queue::new(device.agent, kind)?,
            kernargs: KernargRing::new(device)?,
            barriers: VecDeque::new(),
            spare_fences: Vec::new(),
            open: false,
        };
        Ok(Self {
            device,
            ring: Mutex::new(ring),
            hostcall: OnceCell::new(),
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

    fn writer(&self, user: u64) -> Writer<'_> {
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

    fn is_idle(&mut self) -> bool {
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
    fn barrier(&mut self, after: Option<&Fence>, done: Option<Fence>) -> Result<Fence> {
        self.retire();
        let done = done.map_or_else(|| self.new_fence(), Ok)?;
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
    ring: MutexGuard<'a, Ring>,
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
        self.ring.push(packets)
    }

    pub fn hardware(&self) -> &hsa::Queue {
        &self.ring.queue
    }

    /// The buffer through which this queue's waves call the host. The first use creates it.
    pub fn hostcall_buffer(&self) -> Result<Address> {
        let queue = self.queue;
        queue
            .hostcall
            .get_or_try_init(|| HostcallBuffer::new(queue.device))
            .map(HostcallBuffer::address)
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.ring.queue.ring_doorbell();
    }
}

/// Paces a loop that polls for something that no signal announces.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    const SHORTEST: Duration = Duration::from_micros(10);
    const LONGEST: Duration = Duration::from_millis(2);

    /// How long to leave before the next look.
    pub fn lengthen(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Self::SHORTEST, Self::LONGEST);
        self.0
    }

    /// Fails if a GPU has faulted, since then the wait may never end.
    pub fn pause(&mut self) -> Result {
        std::thread::sleep(self.lengthen());
        fault::check()
    }
}
