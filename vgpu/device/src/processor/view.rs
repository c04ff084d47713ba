//! What an engine is shown of the GPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Waker;

use wavehost_engine::{AccessKind, Mapping, Monitor, WaveId};
use wavehost_host::sync::Mutex;
use wavehost_isa::Family;
use wavehost_isa::ir::AtomicOp;
use wavehost_kfd::uapi::QueueExceptions;

use super::cache::Sample;
use crate::gpu::Gpu;
use crate::host::PAGE_SIZE;
use crate::{Profile, ReportKind};

/// A trap handler's interrupt has the queue's doorbell in these low bits, and exceptions above.
const DOORBELL_BITS: u32 = 10;
const WAVE_EXCEPTION_MASK: u32 = 0x3f;
const MAX_SAMPLES: usize = 256;
const WARNED: u64 = u64::MAX;

/// The GPU as the waves of a dispatch see it.
pub struct WaveView {
    pub gpu: Arc<Gpu>,
    pub waker: Waker,
    pub doorbell: u32,
    pub monitor: Option<Arc<dyn Monitor>>,
    /// It holds a record of this dispatch, or gave out a mapping that the next must check again.
    pub is_for_one_dispatch: AtomicBool,
    pub samples: Mutex<Vec<Sample>>,
    /// The first interrupt that looked like a trap handler's report.
    pub trap: Mutex<Option<(WaveId, QueueExceptions)>>,
    pub certainly_trapped: AtomicBool,
    pub has_interrupted: AtomicBool,
    /// The page in which an atomic was last checked, or [`WARNED`].
    pub atomics_page: AtomicU64,
}

impl wavehost_engine::Gpu for WaveView {
    fn translate(&self, address: u64, access: AccessKind) -> Option<Mapping> {
        let entry = self.gpu.vm.translate(address, access).ok()?;
        let mapping = entry.to_mapping();
        if self.gpu.vm.may_lose_pages(&entry) {
            self.is_for_one_dispatch.store(true, Ordering::Relaxed);
        }
        if self.gpu.is_strict() && access != AccessKind::Execute {
            let mut samples = self.samples.lock();
            if samples.len() < MAX_SAMPLES {
                samples.push(Sample { address, access, entry });
            }
        }
        Some(mapping)
    }

    fn mapping_generation(&self) -> u64 {
        self.gpu.vm.generation()
    }

    /// Hardware tells a trap handler's interrupt from a kernel's by the wave's privilege. We go by
    /// the payload, and where that could be an event's id too, wait to see whether the wave halts.
    fn interrupt(&self, wave: &WaveId, payload: u32) {
        let events = &self.gpu.machine.events;
        let exceptions = payload >> DOORBELL_BITS & WAVE_EXCEPTION_MASK;
        if payload % (1 << DOORBELL_BITS) == self.doorbell && exceptions != 0 {
            self.trap
                .lock()
                .get_or_insert((*wave, QueueExceptions::from_bits_retain(exceptions.into())));
            self.is_for_one_dispatch.store(true, Ordering::Relaxed);
            self.certainly_trapped.fetch_or(!events.exists(payload), Ordering::AcqRel);
        }
        self.has_interrupted.store(true, Ordering::Release);
        events.interrupt(payload);
        // The host is about to answer, so the processor should be polling briskly.
        self.waker.wake_by_ref();
    }

    /// Kernels here lose no atomic. The strict device warns of those that hardware would.
    fn note_atomic(&self, address: u64, op: AtomicOp) {
        let gpu = &self.gpu;
        let needs_cache =
            op.is_float() && matches!(gpu.model.family(), Family::Cdna1 | Family::Cdna2);
        if !gpu.is_strict() || !needs_cache && !gpu.has(Profile::NO_ATOMICS) {
            return;
        }
        let page = address / PAGE_SIZE;
        let is_new = |last| (last != page && last != WARNED).then_some(page);
        let Some(entry) =
            (self.atomics_page.fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_new).ok())
                .and_then(|_| gpu.vm.locate(address, AccessKind::Write).ok())
                .filter(|entry| !entry.cached && !entry.buffer.is_vram())
        else {
            return;
        };
        let why = match needs_cache {
            true => "this GPU does floating-point atomics only in its cache",
            false => "the link does not carry atomics",
        };
        if self.atomics_page.swap(WARNED, Ordering::Relaxed) != WARNED {
            let text = format!(
                "an atomic at {address:#x}, in the fine-grained host memory at {:#x}, would be lost: {why}",
                entry.start
            );
            gpu.report(ReportKind::Warning, &text);
        }
    }

    fn clock(&self) -> u64 {
        self.gpu.ticks()
    }

    fn monitor(&self) -> Option<&Arc<dyn Monitor>> {
        self.monitor.as_ref()
    }
}
