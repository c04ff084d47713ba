//! The programs that a GPU has run, kept for as long as they are right and there is room.
//!
//! A runtime invalidates the whole instruction cache at every load, and says nothing at an unload.
//! So an invalidation discards nothing: a program is compared with memory before it next runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use wavehost_engine::Gpu;
use wavehost_host::sync::Mutex;
use wavehost_isa::Kernel;

use super::footprint::{Footprint, Total};
use super::graph::Program;
use crate::settings::Settings;
use crate::{code, rank};

/// Programs that were unloaded may take this much before anything looks for them.
const FIRST_SWEEP: usize = 4 << 20;

/// The number of invalidations so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Epoch(u64);

struct Kept {
    program: Arc<Program>,
    checked_in: Epoch,
    /// What [`State::uses`] was when it last ran.
    last_use: u64,
}

impl Kept {
    fn is_current(&mut self, gpu: &dyn Gpu, epoch: Epoch) -> bool {
        std::mem::replace(&mut self.checked_in, epoch) == epoch || self.program.is_current(gpu)
    }
}

#[derive(Default)]
struct State {
    kept: FxHashMap<Kernel, Kept>,
    uses: u64,
    /// The size that calls for a sweep. It doubles, so that all sweeps together take linear time.
    sweep_at: usize,
}

pub struct Programs {
    settings: Settings,
    invalidations: AtomicU64,
    total: Total,
    state: Mutex<State, rank::Programs>,
}

impl Programs {
    pub fn new(settings: Settings) -> Self {
        let (invalidations, total, state) = Default::default();
        Self { settings, invalidations, total, state }
    }

    pub fn invalidate(&self) {
        self.invalidations.fetch_add(1, Ordering::AcqRel);
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(self.invalidations.load(Ordering::Acquire))
    }

    /// The program for `kernel`, which is right until the end of that epoch.
    pub fn get(&self, gpu: &dyn Gpu, kernel: Kernel) -> (Arc<Program>, Epoch) {
        let state = &mut *self.state.lock();
        let epoch = self.epoch();
        state.uses += 1;
        let fresh = || {
            let program = Program::new(kernel, self.settings, Footprint::within(&self.total));
            let program = if gpu.monitor().is_some() { program.watched() } else { program };
            Kept { program: Arc::new(program), checked_in: epoch, last_use: 0 }
        };
        let kept = state.kept.entry(kernel).or_insert_with(fresh);
        if !kept.is_current(gpu, epoch) {
            *kept = fresh();
        }
        kept.last_use = state.uses;
        let program = Arc::clone(&kept.program);
        if self.bytes() > state.sweep_at {
            self.sweep(state, gpu, epoch);
        }
        (program, epoch)
    }

    fn bytes(&self) -> usize {
        self.total.bytes() + code::bytes_mapped()
    }

    /// Drops the programs that have been unloaded and, if there is still too much, the least recent.
    #[cold]
    fn sweep(&self, state: &mut State, gpu: &dyn Gpu, epoch: Epoch) {
        let limit = self.settings.code_cache;
        state.kept.retain(|_, kept| kept.is_current(gpu, epoch));
        if self.bytes() > limit - limit / 8 {
            let mut by_age = Vec::from_iter(state.kept.iter().map(|(&k, it)| (it.last_use, k)));
            by_age.sort_unstable_by_key(|&(last_use, _)| last_use);
            // The last is about to run.
            by_age.pop();
            for (_, kernel) in by_age.iter().take_while(|_| self.bytes() > limit - limit / 4) {
                state.kept.remove(kernel);
            }
        }
        // Other GPUs' code counts too, and cannot be dropped from here.
        let least = self.bytes() + self.bytes().min(limit) / 8;
        state.sweep_at = (2 * self.bytes()).max(FIRST_SWEEP).min(limit).max(least);
        log::debug!("{} kernels are kept, in {} bytes", state.kept.len(), self.bytes());
    }
}
