//! Copies and fills, by a GPU's copy engines or by built-in kernels.

mod sdma;
mod shader;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use wavehost_host::sync::Mutex;
use wavehost_kfd::GpuAddress;

use crate::signal::Stamper;
use crate::{
    Agent, Comparison, Condition, Error, Gpu, Memory, MemoryOptions, Result, Runtime, Signal,
    SignalRef, Wait, Wakeup, system_time,
};
use sdma::SdmaQueue;
use shader::ShaderQueue;

/// The most host memory that one blocking copy pins for itself.
const STAGING_SIZE: usize = 8 << 20;
/// How often a blocking operation looks whether its queue has died.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

/// One side of a copy: rows `pitch` bytes apart, in slices `slice` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Surface {
    pub address: GpuAddress,
    pub pitch: u64,
    pub slice: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A box of `width` bytes by `rows` by `slices`. The two sides must not overlap.
    Copy { to: Surface, from: Surface, width: u64, rows: u32, slices: u32 },
    /// `count` 32-bit words at an aligned address.
    Fill { to: GpuAddress, value: u32, count: u64 },
}

impl Transfer {
    pub fn linear(to: GpuAddress, from: GpuAddress, size: u64) -> Self {
        let row = |address| Surface { address, pitch: 0, slice: 0 };
        Self::Copy { to: row(to), from: row(from), width: size, rows: 1, slices: 1 }
    }

    fn is_empty(&self) -> bool {
        matches!(
            self,
            Self::Copy { width: 0, .. }
                | Self::Copy { rows: 0, .. }
                | Self::Copy { slices: 0, .. }
                | Self::Fill { count: 0, .. }
        )
    }
}

/// Which of a GPU's copy queues to use. Each runs its transfers in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// A copy engine for each direction over the host link, so that the two can overlap.
    Upload,
    Download,
    /// A copy engine that serves XGMI.
    Peer,
    /// Kernels, which are fastest within VRAM, and stand in for a missing copy engine.
    Shader,
}

/// A queue that is created at its first use.
struct Lazy<T>(Mutex<Option<Arc<T>>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Lazy<T> {
    fn get(&self, create: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        match &mut *self.0.lock() {
            Some(queue) => Ok(queue.clone()),
            empty => Ok(empty.insert(Arc::new(create()?)).clone()),
        }
    }

    fn retire(&self) {
        self.0.lock().take();
    }
}

#[derive(Default)]
pub(crate) struct Copiers {
    /// For [`Engine::Upload`], [`Engine::Download`] and [`Engine::Peer`]; `None` if refused.
    sdma: [Lazy<Option<SdmaQueue>>; 3],
    shader: Lazy<ShaderQueue>,
    /// For blocking operations, which must not queue behind a copy that waits for a signal.
    utility: Lazy<ShaderQueue>,
    timed: AtomicBool,
}

impl Runtime {
    /// Has later copies stamp their signals, for [`SignalRef::copy_times`].
    pub fn time_copies(&'static self, on: bool) {
        self.gpus().for_each(|gpu| gpu.state.copiers.timed.store(on, Ordering::Relaxed));
    }

    /// Runs `copy` on the host once every signal in `after` has been zero, then completes `done`.
    pub fn host_copy(
        &'static self,
        mut after: Vec<Signal>,
        done: Signal,
        copy: Box<dyn FnOnce() + Send>,
    ) -> Result<()> {
        let Some(next) = after.pop() else {
            let is_timed = self.home().state.copiers.timed.load(Ordering::Relaxed);
            return self.defer(move || {
                let start = system_time();
                copy();
                if is_timed {
                    done.stamp_from_host([start, system_time()]);
                    done.expect_stamps(Stamper::Host);
                }
                done.complete();
            });
        };
        let mut rest = Some((after, done, copy));
        next.on(Condition(Comparison::Equal, 0), move |_| {
            if let Some((after, done, copy)) = rest.take() {
                // It could fail only to start the thread that this runs on.
                _ = self.host_copy(after, done, copy);
            }
            false
        })
    }
}

impl Gpu {
    /// The engine that suits a copy between the memories of two agents, one of them this GPU.
    pub fn engine_for(self, to: Agent, from: Agent) -> Engine {
        let hive = self.properties().hive_id;
        let in_hive = |agent: Agent| hive != 0 && agent.properties().hive_id == hive;
        if to == from {
            Engine::Shader
        } else if in_hive(to) && in_hive(from) && self.properties().num_sdma_xgmi_engines > 0 {
            Engine::Peer
        } else if to == self.agent {
            Engine::Upload
        } else {
            Engine::Download
        }
    }

    /// Queues `transfer` to start when every signal in `after` has been zero, and to subtract one
    /// from `done` when its bytes are visible to all agents. This GPU must have access to both sides.
    pub fn transfer(
        self,
        engine: Engine,
        transfer: Transfer,
        after: &[SignalRef],
        done: SignalRef,
    ) -> Result<()> {
        if self.has_faulted() {
            return Err(Error::Faulted);
        }
        let copiers = &self.state.copiers;
        let timed = copiers.timed.load(Ordering::Relaxed);
        let sdma = copiers.sdma.get(engine as usize);
        let sdma =
            sdma.map(|queue| queue.get(|| SdmaQueue::if_possible(self, engine))).transpose()?;
        if let Some(queue) = sdma.as_deref().and_then(Option::as_ref) {
            timed.then(|| done.expect_stamps(Stamper::Sdma(self)));
            return queue.submit(transfer, after, done, timed);
        }
        timed.then(|| done.expect_stamps(Stamper::Shader(self)));
        copiers.shader.get(|| ShaderQueue::new(self))?.submit(transfer, after, done)
    }

    /// Performs `transfer` and returns when it is complete.
    pub fn transfer_now(self, transfer: Transfer) -> Result<()> {
        self.run_now(|queue, done| queue.submit(transfer, &[], done))
    }

    /// Makes the GPU forget the instructions and constants that it has cached.
    pub fn invalidate_code_caches(self) -> Result<()> {
        self.run_now(ShaderQueue::invalidate_code_caches)
    }

    fn run_now(self, submit: impl FnOnce(&ShaderQueue, SignalRef) -> Result<()>) -> Result<()> {
        let queue = self.state.copiers.utility.get(|| ShaderQueue::new(self))?;
        let done = self.runtime.signal(1, Wakeup::Interrupt)?;
        submit(&queue, *done)?;
        while done.wait(Condition::DONE, Wait::up_to(LIVENESS_INTERVAL)) > 0 {
            if queue.is_stopped() {
                return Err(Error::Faulted);
            }
        }
        Ok(())
    }

    /// Copies ordinary host memory to the GPU, and returns when it is there.
    pub fn upload(self, to: GpuAddress, bytes: &[u8]) -> Result<()> {
        let staging = self.staging(bytes.len())?;
        for (offset, part) in (0..).step_by(STAGING_SIZE).zip(bytes.chunks(STAGING_SIZE)) {
            staging.write(0, part)?;
            self.transfer_now(Transfer::linear(to + offset, staging.address, part.len() as u64))?;
        }
        Ok(())
    }

    pub fn download(self, from: GpuAddress, bytes: &mut [u8]) -> Result<()> {
        let staging = self.staging(bytes.len())?;
        for (offset, part) in (0..).step_by(STAGING_SIZE).zip(bytes.chunks_mut(STAGING_SIZE)) {
            self.transfer_now(Transfer::linear(staging.address, from + offset, part.len() as u64))?;
            staging.read(0, part)?;
        }
        Ok(())
    }

    /// The caller's pages may be read-only, and the driver pins only writable ones.
    fn staging(self, size: usize) -> Result<Memory> {
        let size = size.clamp(1, STAGING_SIZE) as u64;
        let staging = self.nearest_cpu().memory().allocate(size, MemoryOptions::empty())?;
        staging.allow([self.agent])?;
        Ok(staging)
    }

    pub(crate) fn retire_queues(self) {
        let copiers = &self.state.copiers;
        copiers.sdma.iter().for_each(Lazy::retire);
        copiers.shader.retire();
        copiers.utility.retire();
        copiers.timed.store(false, Ordering::Relaxed);
    }
}
