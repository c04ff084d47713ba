//! What an engine is shown of the GPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use wavehost_engine::{AccessKind, Mapping, Monitor, WaveId};
use wavehost_host::sync::Mutex;
use wavehost_kfd::uapi::QueueExceptions;

use super::cache::Sample;
use crate::gpu::Gpu;

/// A trap handler's interrupt has the queue's doorbell in these low bits, and exceptions above.
const DOORBELL_BITS: u32 = 10;
const WAVE_EXCEPTION_MASK: u32 = 0x3f;
const MAX_SAMPLES: usize = 256;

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
        events.interrupt(payload);
        // The host is about to answer, so the processor should be polling briskly.
        self.waker.wake_by_ref();
    }

    fn clock(&self) -> u64 {
        self.gpu.ticks()
    }

    fn monitor(&self) -> Option<&Arc<dyn Monitor>> {
        self.monitor.as_ref()
    }
}
