//! Counted queues: a few hardware queues for each GPU and priority, which any number of users share.

use std::cell::RefCell;
use std::sync::Arc;

use wavehost_host::settings::Setting;
use wavehost_host::sync::ReentrantMutex;
use wavehost_runtime::{Gpu, Priority, ProcessLocal, Queue};

use crate::prelude::*;

const USUAL_QUEUE_COUNT: u32 = 4;
const USUAL_CAPACITY: u32 = 1 << 14;

/// They last until HSA shuts down, so that work outlives its share. The lock must outrank the one
/// that a new queue holds round its error callback.
static QUEUES: ProcessLocal<ReentrantMutex<RefCell<Queues>>> = ProcessLocal::new();

type Queues = Vec<(Priority, Arc<Queue>)>;

pub fn release_all() {
    let _dropped_unlocked = QUEUES.get().lock().take();
}

/// One user's hold on a queue.
pub struct Share {
    queue: Arc<Queue>,
    /// Each user has a handle of its own, which leads to a copy of what never changes.
    descriptor: Box<Descriptor>,
}

#[repr(C)]
struct Descriptor(amd_queue_t);

// SAFETY: only the program follows its pointers.
unsafe impl Send for Descriptor {}
// SAFETY: as for `Send`.
unsafe impl Sync for Descriptor {}

impl Share {
    /// A share of a new queue, which `create` makes with the capacity that it is given, or once
    /// there are enough, of the one with the fewest users.
    pub fn acquire(
        gpu: Gpu,
        priority: Priority,
        create: impl FnOnce(u32) -> Result<Queue>,
    ) -> Result<Self> {
        let pool = QUEUES.get().lock();
        let suits = |it: &&(Priority, Arc<Queue>)| {
            it.0 == priority && it.1.gpu() == gpu && !it.1.is_stopped()
        };
        let working = Vec::from_iter(pool.borrow().iter().filter(suits).map(|it| it.1.clone()));
        let are_enough = working.len() >= setting("GPU_MAX_HW_QUEUES", USUAL_QUEUE_COUNT) as usize;
        if let Some(queue) =
            working.into_iter().min_by_key(Arc::strong_count).filter(|_| are_enough)
        {
            return Ok(Self::of(queue));
        }
        let queue = Arc::new(create(setting("HSA_COUNTED_QUEUE_SIZE", USUAL_CAPACITY))?);
        queue.set_priority(priority)?;
        queue.set_profiling(true)?;
        pool.borrow_mut().push((priority, queue.clone()));
        Ok(Self::of(queue))
    }

    fn of(queue: Arc<Queue>) -> Self {
        let hsa_queue = public_part(&queue);
        let descriptor = Box::new(Descriptor(amd_queue_t { hsa_queue, ..Default::default() }));
        Self { queue, descriptor }
    }

    pub fn address(&self) -> u64 {
        &raw const *self.descriptor as u64
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn users(&self) -> u32 {
        // Under the lock, the only reference that is not a user's is the pool's.
        let _alone = QUEUES.get().lock();
        Arc::strong_count(&self.queue) as u32 - 1
    }
}

pub fn public_part(queue: &Queue) -> hsa_queue_t {
    // SAFETY: a live queue's descriptor starts with this, which nothing writes to.
    unsafe { *(queue.descriptor().0 as *const hsa_queue_t) }
}

fn setting(name: &str, usual: u32) -> u32 {
    Setting::read(name).amd_number().and_then(|number| number.try_into().ok()).unwrap_or(usual)
}
