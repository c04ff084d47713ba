//! A queue that keeps alive what its work uses.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use wavehost_host::sync::Mutex;

use crate::error::require;
use crate::{
    Condition, Error, Gpu, Launch, Queue, QueueError, QueueOptions, Result, Signal, Wait, Wakeup,
    rank,
};

/// How often a wait looks whether the queue has died, which completes no signal.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(20);

/// Runs launches one after another. Any number of threads may submit to it.
///
/// When it and all of its [`Completion`]s have been dropped, unfinished work is taken off the GPU,
/// and only then is what that work used released.
pub struct Stream(Arc<Shared>);

struct Shared {
    // Declared first, so that the GPU has stopped before `in_flight` goes.
    queue: Queue,
    in_flight: Mutex<VecDeque<(Signal, Launch)>, rank::InFlight>,
    failure: Arc<OnceLock<QueueError>>,
}

/// The end of one submission. Dropping it does not wait.
pub struct Completion {
    stream: Arc<Shared>,
    done: Signal,
}

impl Gpu {
    /// A stream that holds `capacity` unfinished launches: a power of two, 64 or more.
    pub fn stream(self, capacity: u32) -> Result<Stream> {
        let failure = Arc::new(OnceLock::new());
        let noted = failure.clone();
        let on_error = Some(Box::new(move |error| _ = noted.set(error)) as _);
        let queue = self.queue(QueueOptions { capacity, on_error, ..Default::default() })?;
        Ok(Stream(Arc::new(Shared { queue, in_flight: Mutex::default(), failure })))
    }
}

impl Stream {
    /// Queues `launch` and returns at once. It sees all that was written before the call.
    ///
    /// A full stream gives [`Error::Busy`], and one that a kernel has stopped [`Error::Queue`].
    pub fn submit(&self, launch: &Launch) -> Result<Completion> {
        let Shared { queue, in_flight, .. } = &*self.0;
        require(launch.0.code.gpu() == queue.gpu(), "the launch was prepared for another GPU")?;
        self.0.retire()?;
        let done = queue.gpu().runtime.signal(1, Wakeup::Interrupt)?;
        let mut in_flight = in_flight.lock();
        // Firmware frees a slot when its packet starts, so the ring alone would admit more.
        if in_flight.len() >= queue.capacity() as usize {
            return Err(Error::Busy);
        }
        queue.try_submit(&[launch.0.packet.completing(*done)])?;
        in_flight.push_back((done.clone(), launch.clone()));
        Ok(Completion { stream: self.0.clone(), done })
    }
}

impl Shared {
    /// Releases what finished work used. Fails if no more will finish.
    fn retire(&self) -> Result<()> {
        let mut in_flight = self.in_flight.lock();
        while in_flight.pop_front_if(|(done, _)| Condition::DONE.holds(done.get())).is_some() {}
        match self.failure.get() {
            Some(&error) => Err(error.into()),
            None if self.queue.gpu().has_faulted() => Err(QueueError::MemoryFault.into()),
            None => Ok(()),
        }
    }
}

impl Completion {
    /// Whether the launch has ended and its results are visible. An error means that it never will.
    pub fn poll(&self) -> Result<bool> {
        let is_done = Condition::DONE.holds(self.done.get());
        let health = self.stream.retire();
        if is_done { Ok(true) } else { health.map(|()| false) }
    }

    /// As [`Self::poll`], after sleeping until the launch ends or `limit` has passed.
    pub fn wait(&self, limit: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            let left = limit.saturating_sub(start.elapsed());
            self.done.wait(Condition::DONE, Wait::up_to(left.min(LIVENESS_INTERVAL)));
            let is_done = self.poll()?;
            if is_done || left.is_zero() {
                return Ok(is_done);
            }
        }
    }
}
