//! One GPU's copy queues, each created at its first use.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_kfd::topology::Link;

use super::sdma::{Quirks, SdmaQueue};
use super::shader::ShaderQueue;
use crate::code::Builtins;
use crate::queue::Queues;
use crate::signal::Stamper;
use crate::{Condition, Engine, Error, Result, Signal, SignalRef, Transfer, Wait, Wakeup};

/// How often a blocking operation looks whether its queue has died.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Copiers {
    queues: &'static Queues,
    builtins: Builtins,
    /// `None` if kernels must do all the work.
    quirks: Option<Quirks>,
    /// For [`Engine::Upload`], [`Engine::Download`] and [`Engine::Peer`]; `None` if refused.
    sdma: [Lazy<Option<SdmaQueue>>; 3],
    shader: Lazy<ShaderQueue>,
    /// For blocking operations, which must not queue behind a copy that waits for a signal.
    utility: Lazy<ShaderQueue>,
}

/// A user takes its own reference, so the queue can be retired at any time.
type Lazy<T> = Mutex<Arc<OnceCell<T>>>;

impl Copiers {
    pub fn new(
        queues: &'static Queues,
        builtins: Builtins,
        host_link: Option<&Link>,
        may_use_sdma: bool,
    ) -> Self {
        let quirks = Quirks::of(queues.chip, host_link).filter(|_| may_use_sdma);
        let (sdma, shader, utility) = Default::default();
        Self { queues, builtins, quirks, sdma, shader, utility }
    }

    pub fn submit(
        &'static self,
        engine: Engine,
        transfer: Transfer,
        after: &[SignalRef],
        done: SignalRef,
        timed: bool,
    ) -> Result<()> {
        let chip = self.queues.chip;
        if let Some((lazy, quirks)) = self.sdma.get(engine as usize).zip(self.quirks.as_ref()) {
            // All processes share a few queues on each engine.
            let explain = |error: &Error| log::info!("{chip} copies with kernels, because {error}");
            let create = || SdmaQueue::new(chip, quirks, engine).inspect_err(explain).ok();
            let cell = lazy.lock().clone();
            if let Some(queue) = cell.get_or_init(create) {
                timed.then(|| done.expect_stamps(Stamper::Sdma(chip)));
                return queue.submit(transfer, after, done, timed);
            }
        }
        timed.then(|| done.expect_stamps(Stamper::Shader(chip)));
        let cell = self.shader.lock().clone();
        cell.get_or_try_init(|| ShaderQueue::new(self.queues, &self.builtins))?
            .submit(transfer, after, done)
    }

    pub fn transfer_now(&'static self, transfer: Transfer) -> Result<()> {
        self.run_now(|queue, done| queue.submit(transfer, &[], done))
    }

    pub fn invalidate_code_caches(&'static self) -> Result<()> {
        self.run_now(ShaderQueue::invalidate_code_caches)
    }

    fn run_now(
        &'static self,
        submit: impl FnOnce(&ShaderQueue, SignalRef) -> Result<()>,
    ) -> Result<()> {
        let cell = self.utility.lock().clone();
        let queue = cell.get_or_try_init(|| ShaderQueue::new(self.queues, &self.builtins))?;
        let done = Signal::new(self.queues.signals, 1, Wakeup::Interrupt)?;
        submit(queue, *done)?;
        while done.wait(Condition::DONE, Wait::up_to(LIVENESS_INTERVAL)) > 0 {
            if queue.is_stopped() {
                return Err(Error::Faulted);
            }
        }
        Ok(())
    }

    pub fn retire(&self) {
        self.sdma.iter().for_each(retire);
        [&self.shader, &self.utility].into_iter().for_each(retire);
    }
}

fn retire<T>(queue: &Lazy<T>) {
    let _dropped_unlocked = mem::take(&mut *queue.lock());
}
