//! Page faults and resets: explaining them, and deciding whether the process goes on.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use once_cell::sync::OnceCell;
use wavehost_host::sync::Mutex;
use wavehost_kfd::uapi::{EventData, HwException, MemoryException};
use wavehost_kfd::{EventKind, GpuAddress};

use crate::{Gpu, QueueError, Result, Runtime};

/// Something that has stopped all of a GPU's queues for good.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub gpu: Gpu,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug)]
pub enum FaultKind {
    Memory(MemoryException),
    Reset(HwException),
}

/// A fault handler's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    Yes,
    No,
}

type Handler = Arc<dyn Fn(&Fault) -> Handled + Send + Sync>;

#[derive(Default)]
pub(crate) struct Faults {
    watching: [OnceCell<()>; 2],
    handlers: Mutex<Vec<Handler>>,
}

impl Runtime {
    /// Adds a handler, which runs on a thread of the runtime after the fault has been reported.
    /// If none answers yes, the process aborts, unless `WAVEHOST_ON_FAULT` is `error`.
    pub fn on_fault(&self, handler: impl Fn(&Fault) -> Handled + Send + Sync + 'static) {
        self.faults.handlers.lock().push(Arc::new(handler));
    }

    pub fn forget_fault_handlers(&self) {
        self.faults.handlers.lock().clear();
    }

    pub(crate) fn watch_for_faults(&'static self) -> Result<()> {
        self.service.start(self)?;
        let mut kinds =
            [EventKind::MemoryFault, EventKind::Reset].into_iter().zip(&self.faults.watching);
        kinds.try_for_each(|(kind, once)| once.get_or_try_init(|| self.watch_for(kind)).copied())
    }

    /// An event tells of one fault. Another takes its place while there is a GPU left to fault.
    fn watch_for(&'static self, kind: EventKind) -> Result<()> {
        let event = Box::leak(Box::new(self.create_event(kind)?));
        self.service.watch_event(self, event, move |ticket: &EventData| {
            let (memory, reset) = (ticket.memory_exception(), ticket.hw_exception());
            let (gpu_id, fault) = match kind {
                EventKind::Reset => (reset.gpu_id, FaultKind::Reset(reset)),
                _ => (memory.gpu_id, FaultKind::Memory(memory)),
            };
            if self.gpus().any(|gpu| gpu.node().gpu_id != gpu_id && !gpu.has_faulted()) {
                _ = self.watch_for(kind).inspect_err(|error| log::warn!("{error}"));
            }
            self.raise(gpu_id, fault);
        })
    }

    fn raise(&'static self, gpu_id: u32, kind: FaultKind) {
        let Some(gpu) = self.gpus().find(|gpu| gpu.node().gpu_id == gpu_id) else { return };
        if gpu.has_faulted() {
            return;
        }
        let fault = Fault { gpu, kind };
        report(format_args!("{fault}{}", list_kernels(&gpu.recent_kernels())));
        let handlers = self.faults.handlers.lock().clone();
        if handlers.iter().filter(|handler| handler(&fault) == Handled::Yes).count() == 0 {
            self.leave_unhandled();
        }
        // Only now may other threads see errors, or one could exit before the abort.
        gpu.state.faulted.store(true, Ordering::Release);
        if !self.aborts_on_fault() {
            gpu.fail_queues(QueueError::MemoryFault);
        }
    }

    /// Ends the process as ROCm does, unless the user has asked for errors instead.
    pub(crate) fn leave_unhandled(&self) {
        if self.aborts_on_fault() {
            report(format_args!("aborting; set WAVEHOST_ON_FAULT=error to get an error instead"));
            std::process::abort();
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = self.gpu;
        let exception = match self.kind {
            FaultKind::Memory(exception) => exception,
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
        match gpu.runtime.extents.nearest(GpuAddress(page)) {
            _ if page < gpu.apertures().gpuvm_base => {
                write!(f, "\n  the pointer is null, or nearly")
            }
            Some(neighbour) => write!(f, "\n  that address is {neighbour}"),
            None => Ok(()),
        }
    }
}

/// Lines for a report, one for each different name.
pub(crate) fn list_kernels(names: &[String]) -> String {
    let mut lines = String::new();
    for (_, name) in
        names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name))
    {
        _ = write!(lines, "\n  kernel running or lately run: {name}");
    }
    lines
}

/// Tells the user, whatever the log level, and in one write.
pub(crate) fn report(message: fmt::Arguments<'_>) {
    _ = io::stderr().write_all(format!("wavehost: {message}\n").as_bytes());
}
