//! The virtual GPU's CPU engine.
//!
//! A workgroup runs on one thread at a time, a wave at a time, a block of IR at a time. Between
//! blocks all of a wave's state is in its workgroup's register file, so any thread can resume it.
//!
//! - `schedule` shares workgroups out among threads, and keeps waves that wait from starving those
//!   that they wait for.
//! - `program` caches a kernel's blocks as they are first reached.
//! - `interpreter` turns a block into a list of steps, each a SIMD loop over the lanes.
//! - `jit` compiles the blocks that run often.
//! - `memory` translates and checks every address, so a stray access is a GPU fault and never
//!   touches the host's own memory.

mod schedule;
mod workgroup;
mod program;
mod jit;
mod code;
mod interpreter;
mod machine;
mod memory;
mod translate;
mod wave;
mod global_barrier;
mod file;
mod row;
mod profile;
mod settings;
mod host;
mod rank;

use std::sync::Arc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use wavehost_engine::{Dispatch, Engine, Gpu, Run};
use wavehost_host::sync::Mutex;
use wavehost_isa::Kernel;

use global_barrier::GlobalBarriers;
pub use host::Extensions;
#[doc(hidden)]
pub use program::Probe;
use program::Program;
use schedule::{Job, Pool, Running};
pub use settings::{Backend, Settings};

/// Runs one GPU's kernels on the host's cores. All engines of a process share their threads.
pub struct CpuEngine {
    settings: Settings,
    programs: Mutex<FxHashMap<Kernel, Arc<Program>>>,
    global_barriers: Arc<GlobalBarriers>,
    pool: &'static Pool,
}

impl CpuEngine {
    /// Starts no thread: that waits for a kernel long enough to need one.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            programs: Mutex::default(),
            global_barriers: Arc::default(),
            pool: Pool::of_this_process(),
        }
    }
}

impl Engine for CpuEngine {
    fn start(&self, gpu: Arc<dyn Gpu>, dispatch: Dispatch, waker: Waker) -> Box<dyn Run> {
        let new_program = || match gpu.monitor() {
            Some(_) => Arc::new(Program::watched(dispatch.kernel, self.settings)),
            None => Arc::new(Program::new(dispatch.kernel, self.settings)),
        };
        let program =
            self.programs.lock().entry(dispatch.kernel).or_insert_with(new_program).clone();
        let threads = self.settings.threads;
        let job = Job::new(gpu, dispatch, program, self.global_barriers.clone(), threads, waker);
        Box::new(Running::new(job, self.pool))
    }

    fn invalidate_code(&self) {
        self.programs.lock().clear();
    }
}
