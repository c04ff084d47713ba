//! What the service thread does when firmware stalls a queue, or a wave reports an error.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use wavehost_abi::hsa::*;
use wavehost_kfd::uapi::QueueExceptions;

use super::scratch::{Demand, Scratch};
use super::state::{Queues, Shared};
use crate::report::{abort, list_kernels, report};
use crate::{Comparison, Condition, Dispatch, QueueError, Result, ScratchEvent, Signal};

const STALL_FOR_WAVE64: i64 = 1 << 0;
const STALL_AFTER_SINGLE_USE: i64 = 1 << 9;
const STALL_FOR_WAVE32: i64 = 1 << 10;

/// The packets before the read index that may still be running. Firmware moves the index when it
/// starts a packet, or later, but not when the packet ends.
const RECENT_PACKETS: u64 = 3;

fn error_of_exceptions(bits: u64) -> QueueError {
    use QueueError::*;
    use QueueExceptions as Bit;
    let meanings = [
        (Bit::WAVE_ILLEGAL_INSTRUCTION, IllegalInstruction),
        (Bit::WAVE_MEMORY_VIOLATION, MemoryFault),
        (Bit::WAVE_APERTURE_VIOLATION, ApertureViolation),
        (Bit::WAVE_ABORT, Abort),
        (Bit::WAVE_MATH_ERROR, Arithmetic),
        (Bit::WAVE_TRAP, Trap),
        (Bit::DISPATCH_DIMENSIONS_INVALID, Dimensions),
        (Bit::DISPATCH_GROUP_SEGMENT_SIZE_INVALID, GroupSize),
        (Bit::DISPATCH_CODE_INVALID, Code),
        (Bit::DISPATCH_WORKGROUP_SIZE_INVALID, WorkgroupSize),
        (Bit::DISPATCH_REGISTERS_INVALID, Registers),
        (Bit::PACKET_RESERVED | Bit::PACKET_UNSUPPORTED | Bit::VENDOR_PACKET_UNSUPPORTED, Packet),
    ];
    first_of(bits, meanings.map(|(bit, error)| (bit.bits(), error)))
}

/// Where the driver reports no exceptions, they are put in the stall signal.
fn error_of_stall(bits: u64) -> QueueError {
    use QueueError::*;
    let meanings = [
        (1 << 1, Dimensions),
        (1 << 2, GroupSize),
        (1 << 3, Code),
        (1 << 5 | 1 << 8, Packet),
        (1 << 6, WorkgroupSize),
        (1 << 7, Registers),
        (1 << 29, ApertureViolation),
        (1 << 30, IllegalInstruction),
        (1 << 31, Trap),
    ];
    first_of(bits, meanings)
}

fn first_of<const N: usize>(bits: u64, meanings: [(u64, QueueError); N]) -> QueueError {
    meanings
        .into_iter()
        .find(|(mask, _)| bits & mask != 0)
        .map_or(QueueError::Other(bits), |(_, error)| error)
}

impl Shared {
    /// Has the service thread call `handler` whenever `signal` is not zero, until the queue stops.
    pub fn serve(
        self: &Arc<Self>,
        signal: &Signal,
        handler: fn(&Self, i64) -> Result<(), QueueError>,
    ) -> Result<()> {
        let (queue, is_owned) = (Arc::downgrade(self), self.is_owned.clone());
        let watch = move |value| {
            let is_owned = is_owned.lock();
            let owned = if is_owned.get() { queue.upgrade() } else { None };
            let running = owned.filter(|queue| !queue.stopped.load(Ordering::Acquire));
            running.is_some_and(|queue| {
                handler(&queue, value).map_err(|error| queue.fail(error)).is_ok()
            })
        };
        signal.clone().watch(&self.owner.signals.service, Condition(Comparison::NotEqual, 0), watch)
    }

    /// The listener is called with no lock held, so the queue may stop at any point before it resumes.
    pub fn on_stall(&self, reason: i64) -> Result<(), QueueError> {
        let (Queues { chip, spares, scratch_budget, has_reports, .. }, ring) =
            (self.owner, &self.ring);
        if reason == STALL_AFTER_SINGLE_USE {
            self.announce(ScratchEvent::Freeing);
            Scratch::describe(None, &chip.properties, ring);
            let used = self.control.lock().scratch.take();
            used.into_iter().for_each(|scratch| spares.keep(scratch));
            self.announce(ScratchEvent::Freed);
            self.resume(None);
            // This, and not the signal, is what firmware waits for here.
            ring.set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, false);
            return Ok(());
        }
        if reason & (STALL_FOR_WAVE32 | STALL_FOR_WAVE64) == 0 {
            return match error_of_stall(reason as u64) {
                // The driver would tell of an error, so this is none. AMD's emulator says "idle" so.
                QueueError::Other(_) if *has_reports => {
                    _ = self.stalled.update(|value| {
                        value.compare_exchange(reason, 0, Ordering::AcqRel, Ordering::Relaxed)
                    });
                    Ok(())
                }
                error => Err(error),
            };
        }
        let lanes = if reason & STALL_FOR_WAVE32 != 0 { 32 } else { 64 };
        let had = self.control.lock().scratch.take().map_or(0, |it| it.bytes_per_wave());
        let (packet, dispatch) =
            self.stalled_dispatch(lanes, had).ok_or(QueueError::Other(reason as u64))?;
        self.announce(ScratchEvent::Allocating { packet });
        let budget = scratch_budget.load(Ordering::Relaxed);
        let demand = Demand { dispatch, lanes, budget, is_cooperative: self.is_cooperative };
        let (scratch, is_single_use) =
            Scratch::allocate(chip, spares, demand, || self.owner.trim())?;
        let size = scratch.size(&chip.properties);
        let slots = size / scratch.bytes_per_wave();
        self.announce(ScratchEvent::Allocated { packet, size, slots, is_single_use });
        Scratch::describe(Some(&scratch), &chip.properties, ring);
        ring.set_property(AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE, is_single_use);
        self.resume(Some(scratch));
        Ok(())
    }

    /// A queue that has stopped keeps no scratch, and its signal must go on saying so.
    fn resume(&self, scratch: Option<Scratch>) {
        let mut control = self.control.lock();
        if control.hardware.is_some() {
            control.scratch = scratch;
            self.stalled.set_silently(0);
        }
    }

    fn announce(&self, event: ScratchEvent) {
        self.on_scratch.iter().for_each(|listener| listener(event));
    }

    /// The read index may lag, so this looks ahead for the first dispatch that needs more.
    fn stalled_dispatch(&self, lanes: u64, bytes_per_wave: u64) -> Option<(u64, Dispatch)> {
        let first = self.ring.read_index().load(Ordering::Acquire);
        let indices = first..first + u64::from(self.ring.capacity());
        (indices.map(|index| (index, self.ring.packet(index))))
            .filter(|(_, packet)| packet.kind() == HSA_PACKET_TYPE_KERNEL_DISPATCH)
            .map(|(index, packet)| (index, packet.as_dispatch()))
            .find(|(_, dispatch)| u64::from(dispatch.private_size) * lanes > bytes_per_wave)
    }

    pub fn on_exception(&self, bits: i64) -> Result<(), QueueError> {
        Err(error_of_exceptions(bits as u64))
    }

    /// Explains the error, suspends the queue and tells its owner.
    fn fail(&self, error: QueueError) {
        if self.stopped.swap(true, Ordering::AcqRel) {
            return;
        }
        let kernels = list_kernels(&self.recent_kernels());
        report(format_args!("a queue of {} has stopped: {error}{kernels}", self.owner.chip));
        let control = self.control.lock();
        if let Some(Err(error)) = control.hardware.as_ref().map(|queue| queue.update(false, 0)) {
            log::warn!("{error}");
        }
        drop(control);
        if !self.notify(error) && self.owner.abort_on_fault {
            abort();
        }
    }

    /// Says whether there was a handler.
    fn notify(&self, error: QueueError) -> bool {
        let guard = self.on_error.lock();
        guard.take().map(|handler| handler(error)).is_some()
    }

    /// The names of the kernels around the read index, the latest first.
    fn recent_kernels(&self) -> Vec<String> {
        let read = self.ring.read_index().load(Ordering::Acquire);
        let end = self.ring.write_index().load(Ordering::Acquire).min(read + 1);
        let dispatches = (read.saturating_sub(RECENT_PACKETS)..end).rev();
        let kernels = dispatches.map(|index| self.ring.packet(index).as_dispatch().kernel);
        kernels.filter_map(|kernel| self.owner.symbols.kernel_name(kernel)).collect()
    }
}

impl Queues {
    /// The kernels that may have been running, on any queue.
    pub fn recent_kernels(&self) -> Vec<String> {
        self.live().iter().flat_map(|queue| queue.recent_kernels()).collect()
    }

    /// Tells every queue's owner that the driver has evicted it.
    pub fn fail_all(&self, error: QueueError) {
        for queue in self.live() {
            if !queue.stopped.swap(true, Ordering::AcqRel) {
                queue.notify(error);
            }
        }
    }
}
