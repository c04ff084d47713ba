//! Page faults and resets: explaining them, and deciding whether the process goes on.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fmt, mem};

use wavehost_kfd::EventKind;
use wavehost_kfd::uapi::{EventData, HwException, MemoryException};

use crate::report::{abort, list_kernels, report};
use crate::signal::Job;
use crate::{Fault, FaultKind, Gpu, Handled, QueueError, Result, Runtime};

impl Runtime {
    /// Adds a handler, which runs on a thread of the runtime after the fault has been reported.
    /// If none answers yes, the process aborts, unless `WAVEHOST_ON_FAULT` is `error`.
    pub fn on_fault(&self, handler: impl Fn(&Fault) -> Handled + Send + Sync + 'static) {
        self.faults.handlers.lock().push(Arc::new(handler));
    }

    pub fn forget_fault_handlers(&self) {
        let _dropped_unlocked = mem::take(&mut *self.faults.handlers.lock());
    }

    /// Whether a fault that nobody handles ends the process, as `WAVEHOST_ON_FAULT` decides.
    pub fn aborts_on_fault(&self) -> bool {
        self.settings.abort_on_fault
    }

    pub(super) fn watch_for_faults(&'static self) -> Result<()> {
        self.signals.service.start()?;
        let mut kinds =
            [EventKind::MemoryFault, EventKind::Reset].into_iter().zip(&self.faults.watching);
        kinds.try_for_each(|(kind, once)| once.get_or_try_init(|| self.watch_for(kind)).copied())
    }

    /// An event tells of one fault. Another takes its place while there is a GPU left to fault.
    fn watch_for(&'static self, kind: EventKind) -> Result<()> {
        let event = Box::leak(Box::new(self.signals.events.create(kind)?));
        let handler = move |ticket: &EventData| {
            let (memory, reset) = (ticket.memory_exception(), ticket.hw_exception());
            let (gpu_id, fault) = match kind {
                EventKind::Reset => (reset.gpu_id, FaultKind::Reset(reset)),
                _ => (memory.gpu_id, FaultKind::Memory(memory)),
            };
            if self.gpus().any(|gpu| gpu.node().gpu_id != gpu_id && !gpu.has_faulted()) {
                _ = self.watch_for(kind).inspect_err(|error| log::warn!("{error}"));
            }
            // An old kernel does not say which GPU was reset.
            let is_meant =
                |gpu: &Gpu| gpu.node().gpu_id == gpu_id || gpu_id == 0 && gpu.is_in_use();
            self.gpus().filter(is_meant).for_each(|gpu| self.raise(gpu, fault));
        };
        self.signals.service.post(Job::Event(event, Box::new(handler)))
    }

    fn raise(&'static self, gpu: Gpu, kind: FaultKind) {
        if gpu.has_faulted() {
            return;
        }
        let fault = Fault { gpu, kind };
        report(format_args!("{fault}{}", list_kernels(&gpu.state.queues.recent_kernels())));
        let handlers = self.faults.handlers.lock().clone();
        let takers = handlers.iter().filter(|handler| handler(&fault) == Handled::Yes).count();
        if takers == 0 && self.aborts_on_fault() {
            abort();
        }
        // Only now may other threads see errors, or one could exit before the abort.
        gpu.state.chip.faulted.store(true, Ordering::Release);
        if !self.aborts_on_fault() {
            gpu.state.queues.fail_all(QueueError::MemoryFault);
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = self.gpu;
        let exception = match self.kind {
            FaultKind::Memory(exception) => exception,
            FaultKind::Reset(HwException { gpu_id: 0, .. }) => {
                return write!(f, "{gpu} or another GPU was reset");
            }
            FaultKind::Reset(HwException { reset_cause, .. }) => {
                let cause = if reset_cause == 0 { "a hang" } else { "an ECC error" };
                return write!(f, "{gpu} was reset after {cause}");
            }
        };
        let reason = match exception {
            MemoryException { error_type: 1.., .. } => "a hardware error",
            MemoryException { read_only: 1.., .. } => "the page is read-only",
            MemoryException { no_execute: 1.., .. } => "the page is not executable",
            _ => "the GPU does not have the page mapped",
        };
        let page = exception.va;
        // Scripts search logs for these words, which are ROCm's.
        write!(f, "Memory access fault by {gpu} in the page at {page:#x}: {reason}")?;
        let nearest = gpu.runtime.extents.read().nearest(page);
        match nearest {
            _ if page < gpu.apertures().gpuvm_base => {
                write!(f, "\n  the pointer is null, or nearly")
            }
            Some(place) => {
                write!(f, "\n  that address is {}", place.describe("into", "allocation"))
            }
            None => Ok(()),
        }
    }
}
