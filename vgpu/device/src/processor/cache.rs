//! The strict device's account of what the GPU's caches would hold.
//!
//! Kernels here always see memory as it is. This module works out when real ones would not have.
//! It knows only the accesses that an engine asks to have translated, about one for each mapping
//! in a dispatch, so it misses much; what it does report would be stale on hardware.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use wavehost_engine::AccessKind;
use wavehost_kfd::uapi::AllocFlags;

use super::ring::{Activity, Halt, demand};
use crate::ReportKind;
use crate::gpu::Gpu;
use crate::gpu::vm::Entry;
use crate::host::Span;

/// The most addresses tracked in each of the sets below.
const CAPACITY: usize = 64;
/// How much of a kernel is compared, to tell that it has been replaced.
type CodeSample = [u64; 32];

/// An access that a kernel made.
#[derive(Clone)]
pub struct Sample {
    pub address: u64,
    pub access: AccessKind,
    pub entry: Arc<Entry>,
}

/// A byte in the L2 cache.
struct Line {
    mapping: u64,
    memory: Span,
    value: u8,
}

#[derive(Default)]
pub struct Caches {
    /// What has been read since the last system-scope acquire.
    lines: HashMap<u64, Line>,
    /// The page table's generation when `lines` was last known to be of live mappings.
    generation: u64,
    /// Addresses written since the last system-scope release, and whether each is host memory.
    dirty: HashMap<u64, bool>,
    /// When a signal told the host of results that were still only in the cache.
    signalled_while_dirty: Option<Instant>,
    /// The entry points that have run since they were last invalidated.
    code: HashMap<u64, CodeSample>,
    /// The number of dispatches begun, and of those that are in flight.
    dispatches: u64,
    in_flight: Arc<AtomicUsize>,
}

/// The state of the cache when a dispatch began.
pub struct Outlook {
    /// The lines that no longer matched memory.
    stale: Vec<u64>,
    /// The dispatch's number, if no other was in flight.
    alone: Option<u64>,
    in_flight: Arc<AtomicUsize>,
}

/// A dispatch that faults, or whose queue is destroyed, ends with no word to the caches.
impl Drop for Outlook {
    fn drop(&mut self) {
        self.in_flight.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Caches {
    pub fn invalidate(&mut self) {
        self.lines.clear();
    }

    pub fn write_back(&mut self) {
        self.dirty.clear();
        self.signalled_while_dirty = None;
    }

    pub fn invalidate_code(&mut self, gpu: &Gpu, range: Range<u64>) {
        self.code.retain(|entry, _| !range.contains(entry));
        gpu.invalidate_code();
    }

    /// Checks that the instruction cache cannot hold other code for a kernel's entry point.
    pub fn check_code(&mut self, gpu: &Gpu, entry: u64) -> Result<(), Halt> {
        if let Ok(code) = gpu.vm.read(entry) {
            demand!(
                *self.code.entry(entry).or_insert(code) == code,
                "the code at {entry:#x} has changed since it last ran, and no ACQUIRE_MEM has \
                 invalidated the instruction cache, so the old code would run"
            );
        }
        Ok(())
    }

    pub fn begin_dispatch(&mut self, gpu: &Gpu) -> Outlook {
        self.forget_unmapped(gpu);
        self.dispatches += 1;
        let alone =
            (self.in_flight.fetch_add(1, Ordering::Relaxed) == 0).then_some(self.dispatches);
        let is_stale =
            |line: &Line| !line.memory.is_gone() && line.memory.read::<u8>(0) != line.value;
        let stale =
            self.lines.iter().filter(|(_, line)| is_stale(line)).map(|(&address, _)| address);
        Outlook { stale: stale.collect(), alone, in_flight: Arc::clone(&self.in_flight) }
    }

    /// Accounts for what a dispatch did. Returns an address at which it would have read stale data.
    pub fn end_dispatch(
        &mut self,
        gpu: &Gpu,
        outlook: &Outlook,
        samples: &[Sample],
        kernargs: Range<u64>,
    ) -> Option<u64> {
        self.forget_unmapped(gpu);
        // Kernels reach coherent memory with instructions that go round the cache, and we cannot
        // tell which did. Arguments are always read through it.
        let tracked = samples.iter().filter(|Sample { address, entry, .. }| {
            entry.cached
                && (!entry.buffer.flags.contains(AllocFlags::COHERENT)
                    || kernargs.contains(address))
        });
        let (writes, reads): (Vec<_>, Vec<_>) =
            tracked.partition(|sample| sample.access == AccessKind::Write);
        for sample in &writes {
            if self.dirty.len() < CAPACITY {
                self.dirty.insert(sample.address, !sample.entry.buffer.is_vram());
            }
        }
        if outlook.alone != Some(self.dispatches) {
            // Another kernel may have made any of the changes, through the same cache.
            self.invalidate();
            return None;
        }
        // The kernel may itself have written anywhere in the mappings that it used.
        let was_used =
            |line: &Line| samples.iter().any(|sample| sample.entry.start == line.mapping);
        for line in self.lines.values_mut().filter(|line| was_used(line) && !line.memory.is_gone())
        {
            line.value = line.memory.read(0);
        }
        for Sample { address, entry, .. } in &reads {
            let memory = entry.span_from(*address);
            let is_live = gpu.vm.entry_at(*address).is_some_and(|now| Arc::ptr_eq(&now, entry));
            if self.lines.len() < CAPACITY && is_live && !memory.is_gone() {
                self.lines
                    .insert(*address, Line { mapping: entry.start, value: memory.read(0), memory });
            }
        }
        let is_stale = |address: &u64| {
            outlook.stale.contains(address) && writes.iter().all(|write| write.address != *address)
        };
        reads.iter().map(|read| read.address).find(is_stale)
    }

    /// An address in `range` whose newest value is only in the cache.
    pub fn dirty_in(&mut self, gpu: &Gpu, range: Range<u64>) -> Option<u64> {
        self.forget_unmapped(gpu);
        self.dirty.keys().copied().find(|address| range.contains(address))
    }

    /// Notes that a completion signal has fired.
    pub fn signalled(&mut self) {
        if self.dirty.values().any(|&is_host_memory| is_host_memory) {
            self.signalled_while_dirty.get_or_insert_with(Instant::now);
        }
    }

    /// We cannot see the host read, but can see that no release ever comes.
    pub fn watch(&mut self, gpu: &Gpu) -> Activity {
        let Some(since) = self.signalled_while_dirty else { return Activity::Idle };
        if since.elapsed() >= gpu.machine.settings.patience {
            if let Some((address, _)) =
                self.dirty.iter().find(|&(_, &is_host_memory)| is_host_memory)
            {
                let text = format!(
                    "a kernel wrote cached host memory at {address:#x} and completion was signalled, \
                     but no system-scope release has followed, so the CPU may see the old data"
                );
                gpu.report(ReportKind::Warning, &text);
            }
            self.write_back();
        }
        Activity::Watching
    }

    fn forget_unmapped(&mut self, gpu: &Gpu) {
        if std::mem::replace(&mut self.generation, gpu.vm.generation()) != self.generation {
            self.invalidate();
            self.write_back();
        }
    }
}
