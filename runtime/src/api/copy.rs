//! Copies and fills.

use std::sync::atomic::Ordering;

use wavehost_kfd::GpuAddress;

use crate::error::require;
use crate::signal::Stamper;
use crate::{
    Agent, Comparison, Condition, Engine, Error, Extent, Gpu, Memory, MemoryOptions, Origin,
    Result, Runtime, Signal, SignalRef, Transfer, system_time,
};

/// The most host memory that one blocking copy pins for itself.
const STAGING_SIZE: usize = 8 << 20;

impl Runtime {
    /// Has later copies stamp their signals, for [`SignalRef::copy_times`].
    pub fn time_copies(&'static self, on: bool) {
        self.times_copies.store(on, Ordering::Relaxed);
    }

    /// Runs `copy` on the host once every signal in `after` has been zero, then completes `done`.
    pub fn host_copy(
        &'static self,
        mut after: Vec<Signal>,
        done: Signal,
        copy: Box<dyn FnOnce() + Send>,
    ) -> Result<()> {
        let Some(next) = after.pop() else {
            let is_timed = self.times_copies.load(Ordering::Relaxed);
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
            Engine::Xgmi(self.xgmi_engine_for(if to == *self { from } else { to }))
        } else if to == *self {
            Engine::Upload
        } else {
            Engine::Download
        }
    }

    /// Each peer has its own, as far as they go round. The driver may know which is nearest its link.
    fn xgmi_engine_for(self, peer: Agent) -> u32 {
        let chip = self.properties();
        let advised = self.link_to(peer).map_or(0, |link| link.recommended_sdma_engine_id_mask);
        match advised >> chip.num_sdma_engines {
            one if one.is_power_of_two() => one.ilog2(),
            _ => {
                let earlier = self.runtime.gpus().take_while(|gpu| **gpu != peer);
                earlier.filter(|gpu| *gpu != self).count() as u32 % chip.num_sdma_xgmi_engines
            }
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
        let timed = self.runtime.times_copies.load(Ordering::Relaxed);
        self.activate()?.submit(engine, transfer, after, done, timed)
    }

    /// Performs `transfer` and returns when it is complete.
    pub fn transfer_now(self, transfer: Transfer) -> Result<()> {
        self.activate()?.transfer_now(transfer)
    }

    /// Makes the GPU forget the instructions and constants that it has cached.
    pub fn invalidate_code_caches(self) -> Result<()> {
        self.activate()?.invalidate_code_caches()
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
        staging.allow([*self])?;
        Ok(staging)
    }
}

impl Extent {
    /// Copies `bytes` into the memory and returns when a GPU's next dispatch would see them.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let start = self.place(offset, bytes.len())?;
        match self.pool.owner().gpu() {
            Some(gpu) => gpu.upload(self.address + offset, bytes)?,
            None => self.buffer.write(start, bytes),
        }
        Ok(())
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let start = self.place(offset, bytes.len())?;
        match self.pool.owner().gpu() {
            Some(gpu) => gpu.download(self.address + offset, bytes)?,
            None => self.buffer.read(start, bytes),
        }
        Ok(())
    }

    /// Where a range of the memory starts in its buffer.
    fn place(&self, offset: u64, size: usize) -> Result<usize> {
        let is_own = matches!(self.origin, Origin::Whole | Origin::Fragment);
        require(is_own, "only a pool's allocations are copied this way")?;
        require(offset.saturating_add(size as u64) <= self.size, "the range overruns the memory")?;
        Ok((self.offset_in_buffer() + offset) as usize)
    }
}
