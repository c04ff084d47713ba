//! One GPU's copy queues, each created at its first use.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_kfd::SdmaEngine;
use wavehost_kfd::topology::{Link, Properties};

use super::sdma::{Quirks, SdmaQueue};
use super::shader::ShaderQueue;
use crate::chip::Chip;
use crate::code::Builtins;
use crate::queue::Queues;
use crate::signal::Stamper;
use crate::{Condition, Engine, Error, Result, Signal, SignalRef, Transfer, Wait, Wakeup};

/// How often a blocking operation looks whether its queue has died.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);

const UPLOAD: u32 = 0;
const DOWNLOAD: u32 = 1;
const FIRST_XGMI: u32 = 2;

pub(crate) struct Copiers {
    queues: &'static Queues,
    builtins: Builtins,
    /// `None` if kernels must do all the work.
    quirks: Option<Quirks>,
    /// For uploads, for downloads, and for each engine that serves XGMI; `None` if refused.
    sdma: Vec<Lazy<Option<SdmaQueue>>>,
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
        let count = FIRST_XGMI + queues.chip.properties.num_sdma_xgmi_engines;
        let sdma = (0..count).map(|_| Lazy::default()).collect();
        let (shader, utility) = Default::default();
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
        let place = match engine {
            Engine::Upload => Some(UPLOAD),
            Engine::Download => Some(DOWNLOAD),
            Engine::Peer => Some(FIRST_XGMI),
            Engine::Xgmi(number) => number.checked_add(FIRST_XGMI),
            Engine::Shader => None,
        };
        let cell = place.and_then(|place| self.sdma(place));
        if let Some(Some(queue)) = cell.as_ref().and_then(|cell| cell.get()) {
            timed.then(|| done.expect_stamps(Stamper::Sdma(chip)));
            return queue.submit(transfer, after, done, timed);
        }
        timed.then(|| done.expect_stamps(Stamper::Shader(chip)));
        let cell = self.shader.lock().clone();
        cell.get_or_try_init(|| ShaderQueue::new(self.queues, &self.builtins))?
            .submit(transfer, after, done)
    }

    /// The queue at `place`, made if need be.
    fn sdma(&'static self, place: u32) -> Option<Arc<OnceCell<Option<SdmaQueue>>>> {
        let (chip, quirks) = (self.queues.chip, self.quirks.as_ref()?);
        let cell = self.sdma.get(place as usize)?.lock().clone();
        cell.get_or_init(|| {
            let engine = engine_at(chip, place);
            // A gfx90a's first engine may only upload, for a fault in its error correction. The
            // driver gives it to the first queue.
            if (place, engine, chip.version().parts())
                == (DOWNLOAD, SdmaEngine::ForHost, (9, 0, 10))
            {
                self.sdma(UPLOAD)?.get()?.as_ref()?;
            }
            // All processes share a few queues on each engine.
            let explain = |error: &Error| log::info!("{chip} copies with kernels, because {error}");
            SdmaQueue::new(chip, quirks, engine).inspect_err(explain).ok()
        });
        Some(cell)
    }

    /// Makes the queues that copy to and from the host, and within the GPU.
    pub fn prepare(&'static self) -> Result<()> {
        [UPLOAD, DOWNLOAD].into_iter().for_each(|place| _ = self.sdma(place));
        let cell = self.shader.lock().clone();
        cell.get_or_try_init(|| ShaderQueue::new(self.queues, &self.builtins)).map(drop)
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

/// Only an Instinct's engines differ from each other, and so are asked for by number.
fn engine_at(chip: &Chip, place: u32) -> SdmaEngine {
    let Properties { num_sdma_engines: for_host, num_sdma_xgmi_engines: for_xgmi, .. } =
        chip.properties;
    let can_choose = chip.kfd.has_numbered_engines() && for_xgmi > 0;
    match (place, chip.version().parts()) {
        (FIRST_XGMI.., _) if can_choose => SdmaEngine::Numbered(for_host + place - FIRST_XGMI),
        (FIRST_XGMI.., _) => SdmaEngine::ForXgmi,
        _ if !can_choose || for_host < 2 => SdmaEngine::ForHost,
        (_, (9, 0, 10)) => SdmaEngine::Numbered(place),
        // An MI300 downloads faster on its first.
        (_, (9, 4.., _)) => SdmaEngine::Numbered(DOWNLOAD - place),
        _ => SdmaEngine::ForHost,
    }
}

fn retire<T>(queue: &Lazy<T>) {
    let _dropped_unlocked = mem::take(&mut *queue.lock());
}
