//! Signals: 64-bit atomics in memory that every GPU shares with the host.

mod holders;
mod table;
mod wait;
mod watcher;

use std::mem::offset_of;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use wavehost_abi::hsa::{AMD_SIGNAL_KIND_DOORBELL, AMD_SIGNAL_KIND_USER, amd_signal_t};
use wavehost_kfd::{Doorbell, Event, GpuAddress};

pub(crate) use table::SignalTable;
use table::{Sharing, Slot};
pub(crate) use wait::Backoff;
pub use wait::{Comparison, Condition, Wait};
pub(crate) use watcher::{Watcher, spawn};

use crate::error::require;
use crate::{Gpu, Result, Runtime, Token};

/// The signal's value, or a doorbell's register address.
const VALUE: usize = offset_of!(amd_signal_t, __bindgen_anon_1);
const QUEUE: usize = offset_of!(amd_signal_t, __bindgen_anon_2);
/// Where a command processor stamps the start and the end.
const DISPATCH_STAMPS: [usize; 2] =
    [offset_of!(amd_signal_t, start_ts), offset_of!(amd_signal_t, end_ts)];
/// Where a copy engine does: it needs 32-byte alignment, so these follow the `amd_signal_t`.
const SDMA_STAMPS: [usize; 2] = [size_of::<amd_signal_t>(), size_of::<amd_signal_t>() + 32];

/// How a sleeping thread learns that a GPU changed a signal. Changes by the host always wake it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakeup {
    Interrupt,
    /// It looks again at growing intervals. This suits signals that mostly GPUs wait for.
    Polling,
}

/// What a store does instead of setting the value.
type Hook = Arc<dyn Fn(i64) + Send + Sync>;

/// A signal that somebody else keeps alive. Its memory is never unmapped, so using it too late is
/// only a logical error. All operations are sequentially consistent.
#[derive(Clone, Copy)]
pub struct SignalRef(&'static Slot);

/// A counted reference to a signal.
pub struct Signal(SignalRef);

impl Runtime {
    pub fn signal(&'static self, value: i64, wakeup: Wakeup) -> Result<Signal> {
        self.new_signal(value, wakeup, false)
    }

    /// A signal that other processes can attach, given its [`SignalRef::token`]. Waiters poll it.
    pub fn shareable_signal(&'static self, value: i64) -> Result<Signal> {
        self.new_signal(value, Wakeup::Polling, true)
    }

    /// It stays usable when its maker has dropped it, or has ended.
    pub fn attach_signal(&'static self, token: &Token) -> Result<Signal> {
        Ok(Signal(SignalRef(self.attach_slot(token)?)))
    }

    fn new_signal(&'static self, value: i64, wakeup: Wakeup, is_shared: bool) -> Result<Signal> {
        let signal = Signal(SignalRef(self.take_slot(is_shared)?));
        let slot = signal.slot();
        slot.clear();
        slot.word(offset_of!(amd_signal_t, kind))
            .store(AMD_SIGNAL_KIND_USER as u64, Ordering::Relaxed);
        if wakeup == Wakeup::Interrupt && self.settings.interrupts {
            let event = slot.event();
            slot.word(offset_of!(amd_signal_t, event_mailbox_ptr))
                .store(event.mailbox().0, Ordering::Relaxed);
            slot.word(offset_of!(amd_signal_t, event_id))
                .store(event.id().into(), Ordering::Relaxed);
        }
        signal.set_silently(value);
        Ok(signal)
    }

    /// The live signal whose [`SignalRef::handle`] this is. The handle is not followed to find out.
    #[inline]
    pub fn signal_at(&self, handle: u64) -> Option<SignalRef> {
        self.signals.find(handle).map(SignalRef)
    }

    /// Drops the reference that [`Signal::into_handle`] gave up. False if there is none.
    pub fn release_signal(&self, handle: u64) -> bool {
        self.signals.find(handle).is_some_and(Slot::release_handle)
    }

    /// Does the same for every handle.
    pub fn release_all_signals(&self) {
        self.signals.slots().for_each(|slot| while slot.release_handle() {});
    }

    /// A signal on which [`SignalRef::set`] calls `hook` instead, on the same thread.
    pub fn hooked_signal(
        &'static self,
        value: i64,
        hook: impl Fn(i64) + Send + Sync + 'static,
    ) -> Result<Signal> {
        let signal = self.signal(value, Wakeup::Interrupt)?;
        *signal.slot().hook.lock() = Some(Arc::new(hook));
        signal.slot().is_hooked.store(true, Ordering::Release);
        Ok(signal)
    }
}

impl SignalRef {
    fn slot(self) -> &'static Slot {
        self.0
    }

    /// The address of the `amd_signal_t`, which is how packets and C programs name a signal.
    pub fn handle(self) -> u64 {
        self.slot().address(0).0
    }

    pub fn value_address(self) -> GpuAddress {
        self.slot().address(VALUE)
    }

    /// A token for [`Runtime::attach_signal`].
    pub fn token(self) -> Result<Token> {
        let Slot { runtime, memory, sharing, .. } = *self.slot();
        require(sharing != Sharing::Private, "the signal was not made to be shared")?;
        runtime.require_dmabufs()?;
        runtime.tokens.issue(memory.address(), memory, self.slot().position())
    }

    /// Whether it was made with [`Wakeup::Polling`] where interrupts were to be had, and not to be shared.
    pub fn is_for_gpus_only(self) -> bool {
        let Slot { runtime, sharing, .. } = *self.slot();
        runtime.settings.interrupts
            && sharing == Sharing::Private
            && self.wakeup() == Wakeup::Polling
    }

    /// Another counted reference, unless the last has just been dropped.
    pub fn retain(self) -> Option<Signal> {
        self.slot().retain().then(|| Signal(self))
    }

    #[inline]
    pub fn get(self) -> i64 {
        self.slot().value.load(Ordering::SeqCst)
    }

    /// Stores `value` and wakes waiters or, if this is a queue's doorbell, rings it.
    #[inline]
    pub fn set(self, value: i64) {
        let slot = self.slot();
        if let Some(register) = slot.doorbell() {
            slot.runtime.kfd.driver().ring(register, value as u64);
        } else if slot.is_hooked.load(Ordering::Acquire) {
            let hook = slot.hook.lock().clone();
            hook.inspect(|hook| hook(value));
        } else {
            self.update(|cell| cell.store(value, Ordering::SeqCst));
        }
    }

    /// Stores `value` and wakes nobody.
    #[inline]
    pub fn set_silently(self, value: i64) {
        self.slot().value.store(value, Ordering::Release);
    }

    /// Applies an atomic operation, which must be `SeqCst`, and wakes waiters.
    #[inline]
    pub fn update<T>(self, operation: impl FnOnce(&AtomicI64) -> T) -> T {
        let slot = self.slot();
        let result = operation(slot.value);
        // A waiter counts itself and then reads the value, so one of us sees the other.
        if slot.sleepers.load(Ordering::SeqCst) > 0 {
            slot.event().set();
        }
        result
    }

    /// Subtracts one, as a GPU does when a packet completes.
    pub fn complete(self) {
        self.update(|value| value.fetch_sub(1, Ordering::SeqCst));
    }

    pub fn wakeup(self) -> Wakeup {
        match self.slot().word(offset_of!(amd_signal_t, event_mailbox_ptr)).load(Ordering::Relaxed)
        {
            0 => Wakeup::Polling,
            _ => Wakeup::Interrupt,
        }
    }

    /// The system times at which the packet that completed this signal started and ended.
    /// Its queue must have had profiling on.
    pub fn dispatch_times(self, gpu: Gpu) -> Result<[u64; 2]> {
        self.times(gpu, DISPATCH_STAMPS)
    }

    /// The same for a copy, if one completed this signal while copies were being timed.
    pub fn copy_times(self) -> Result<Option<[u64; 2]>> {
        let stamped = *self.slot().copy_stamps.lock();
        match stamped {
            None => Ok(None),
            Some(Stamper::Host) => Ok(Some(self.stamps(DISPATCH_STAMPS))),
            Some(Stamper::Shader(gpu)) => self.times(gpu, DISPATCH_STAMPS).map(Some),
            Some(Stamper::Sdma(gpu)) => self.times(gpu, SDMA_STAMPS).map(Some),
        }
    }

    fn stamps(self, places: [usize; 2]) -> [u64; 2] {
        places.map(|place| self.slot().word(place).load(Ordering::Acquire))
    }

    fn times(self, gpu: Gpu, places: [usize; 2]) -> Result<[u64; 2]> {
        let convert = |tick| if tick == 0 { Ok(0) } else { gpu.to_system_time(tick) };
        let [start, end] = self.stamps(places);
        Ok([convert(start)?, convert(end)?])
    }

    pub(crate) fn expect_stamps(self, stamper: Stamper) {
        *self.slot().copy_stamps.lock() = Some(stamper);
    }

    pub(crate) fn stamp_from_host(self, times: [u64; 2]) {
        for (place, time) in DISPATCH_STAMPS.into_iter().zip(times) {
            self.slot().word(place).store(time, Ordering::Release);
        }
    }

    pub(crate) fn sdma_stamp_addresses(self) -> [GpuAddress; 2] {
        SDMA_STAMPS.map(|place| self.slot().address(place))
    }

    pub(crate) fn event(self) -> &'static Event {
        self.slot().event()
    }

    pub(crate) fn value_word(self) -> &'static AtomicU64 {
        self.slot().word(VALUE)
    }

    /// Makes this the doorbell of the queue whose `amd_queue_t` is at `queue`, for kernels too.
    pub(crate) fn attach(self, doorbell: Doorbell, queue: GpuAddress) {
        let slot = self.slot();
        let kind = i64::from(AMD_SIGNAL_KIND_DOORBELL) as u64;
        slot.word(offset_of!(amd_signal_t, kind)).store(kind, Ordering::Relaxed);
        slot.word(VALUE).store(doorbell.register.as_ptr() as u64, Ordering::Relaxed);
        slot.word(QUEUE).store(queue.0, Ordering::Relaxed);
        slot.set_doorbell(Some(doorbell.register));
    }

    /// The register may go to another queue, so later stores must not reach it.
    pub(crate) fn detach(self) {
        self.slot().set_doorbell(None);
    }
}

/// Whose clock timed a copy.
#[derive(Clone, Copy)]
pub(crate) enum Stamper {
    Host,
    Shader(Gpu),
    Sdma(Gpu),
}

impl Signal {
    /// Gives this reference to a C program, until [`Runtime::release_signal`].
    pub fn into_handle(self) -> u64 {
        let handle = self.handle();
        self.slot().handles.fetch_add(1, Ordering::AcqRel);
        std::mem::forget(self);
        handle
    }
}

impl Deref for Signal {
    type Target = SignalRef;

    fn deref(&self) -> &SignalRef {
        &self.0
    }
}

impl Clone for Signal {
    fn clone(&self) -> Self {
        self.retain().expect("`self` is a reference")
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.slot().release();
    }
}
