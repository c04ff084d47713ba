//! What the device makes of the runtime's notes.

use std::ops::Range;

use rangemap::RangeSet;
use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{GpuAddress, Note};
use wavehost_monitor::{BLANK, Checker, Contents};

use super::Device;
use crate::gpu::allocations::Level;

/// Filling memory commits it, and a program that asks for more than this may use little of it.
const LARGEST_BLANKED: u64 = 256 << 20;

impl Device {
    pub(super) fn take_note(&self, note: Note<'_>) {
        let allocations = &self.machine.allocations;
        let tell_card = |base: GpuAddress, elf| {
            self.machine.card.iter().for_each(|card| card.note_code(base.0, elf));
        };
        match note {
            Note::Allocated { start, size, .. } => allocations.add(Level::Program, start.0, size),
            Note::Freed { start } => allocations.free(Level::Program, start.0),
            Note::Locked { .. } | Note::Unlocked { .. } => {}
            Note::Pageable { start, size } => self.machine.svm.trust(start.0..start.0 + size),
            // Kernels' names are read from GPU memory, which works under any runtime.
            Note::CodeLoaded { base, elf, .. } => tell_card(base, Some(elf)),
            Note::CodeUnloaded { base } => tell_card(base, None),
        }
        if let Some(checker) = &self.machine.checker {
            self.tell(checker, note);
        }
    }

    fn tell(&self, checker: &Checker, note: Note<'_>) {
        match note {
            Note::Allocated { start: GpuAddress(start), size, is_new } => {
                let contents = is_new.then(|| self.blank(start, size)).flatten();
                checker.allocated(start..start + size, contents.unwrap_or(Contents::Defined));
            }
            Note::Freed { start } => checker.freed(start.0),
            // Kernels may then use the memory with or without a lock.
            Note::Locked { .. } | Note::Unlocked { .. } if self.machine.svm.xnack() => {}
            Note::Locked { start, size } => self.count_lock(checker, start.0..start.0 + size, true),
            Note::Unlocked { start, size } => {
                self.count_lock(checker, start.0..start.0 + size, false)
            }
            Note::Pageable { .. } => {}
            Note::CodeLoaded { base, size, elf } => checker.code_loaded(base.0..base.0 + size, elf),
            Note::CodeUnloaded { base } => checker.code_unloaded(base.0),
        }
    }

    /// To the checker, locks that overlap are one allocation.
    fn count_lock(&self, checker: &Checker, mut range: Range<u64>, is_new: bool) {
        let mut locks = self.locks.lock();
        let joined = |locks: &[Range<u64>]| RangeSet::from_iter(locks.iter().cloned());
        if is_new {
            locks.push(range.clone());
        } else if let Some(index) = locks.iter().position(|lock| *lock == range) {
            range = joined(&locks).get(&range.start).cloned().unwrap_or(range);
            locks.swap_remove(index);
            checker.freed(range.start);
        }
        joined(&locks)
            .overlapping(&range)
            .for_each(|it| checker.allocated(it.clone(), Contents::Defined));
    }

    /// Readies new memory for the checker, if it is device memory and not for code.
    fn blank(&self, start: u64, size: u64) -> Option<Contents> {
        let entry = self.gpus().find_map(|gpu| gpu.vm.entry_at(start))?;
        if !entry.buffer.is_vram() || entry.buffer.flags.contains(AllocFlags::EXECUTABLE) {
            return None;
        }
        if size > LARGEST_BLANKED {
            return Some(Contents::Unwritten(0));
        }
        entry.span_from(start).fill([BLANK; 4], size);
        Some(Contents::Unwritten(BLANK))
    }
}
