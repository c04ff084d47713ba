//! References to a signal, and the operations on it.

use std::mem::offset_of;
use std::ops::Deref;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use wavehost_abi::hsa::{AMD_SIGNAL_KIND_DOORBELL, AMD_SIGNAL_KIND_USER, amd_signal_t};
use wavehost_kfd::{Doorbell, Event, GpuAddress};

use super::sleep::{Condition, Sleeper, Waitable};
use super::table::{Hook, MAILBOX, Role, Sharing, Signals, Slot, Stamper, VALUE};
use super::watcher::{Job, Watch, Watcher};
use crate::chip::Chip;
use crate::error::require;
use crate::memory::require_dmabufs;
use crate::{Result, Token};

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

/// A signal that somebody else keeps alive. Its memory is never unmapped, so using it too late is
/// only a logical error. All operations are sequentially consistent.
#[derive(Clone, Copy)]
pub struct SignalRef(&'static Slot);

/// A counted reference to a signal.
pub struct Signal(SignalRef);

impl SignalRef {
    #[inline]
    pub(crate) fn at(signals: &Signals, handle: u64) -> Option<Self> {
        signals.find(handle).map(Self)
    }

    pub(super) fn slot(self) -> &'static Slot {
        self.0
    }

    pub(super) fn waitable(self) -> &'static Waitable {
        &self.0.waitable
    }

    /// The address of the `amd_signal_t`, which is how packets and C programs name a signal.
    pub fn handle(self) -> u64 {
        self.slot().address(0).0
    }

    pub fn value_address(self) -> GpuAddress {
        self.slot().address(VALUE)
    }

    /// A token for [`Runtime::attach_signal`](crate::Runtime::attach_signal).
    pub fn token(self) -> Result<Token> {
        let Slot { signals, memory, sharing, .. } = *self.slot();
        require(sharing != Sharing::Private, "the signal was not made to be shared")?;
        require_dmabufs(signals.kfd)?;
        signals.tokens.issue(memory.address(), memory, self.slot().position())
    }

    /// Whether it was made with [`Wakeup::Polling`] where interrupts were to be had, and not to be shared.
    pub fn is_for_gpus_only(self) -> bool {
        let Slot { signals, sharing, .. } = *self.slot();
        signals.interrupts && sharing == Sharing::Private && self.wakeup() == Wakeup::Polling
    }

    /// Another counted reference, unless the last has just been dropped.
    pub fn retain(self) -> Option<Signal> {
        self.slot().retain().then(|| Signal(self))
    }

    #[inline]
    pub fn get(self) -> i64 {
        self.waitable().value.load(Ordering::SeqCst)
    }

    /// Stores `value` and wakes waiters or, if this is a queue's doorbell, rings it.
    #[inline]
    pub fn set(self, value: i64) {
        let slot = self.slot();
        if let Some(register) = slot.doorbell() {
            slot.signals.kfd.driver().ring(register, value as u64);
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
        self.waitable().value.store(value, Ordering::Release);
    }

    /// Applies an atomic operation, which must be `SeqCst`, and wakes waiters.
    #[inline]
    pub fn update<T>(self, operation: impl FnOnce(&AtomicI64) -> T) -> T {
        self.waitable().update(operation)
    }

    /// Subtracts one, as a GPU does when a packet completes.
    pub fn complete(self) {
        self.update(|value| value.fetch_sub(1, Ordering::SeqCst));
    }

    pub fn wakeup(self) -> Wakeup {
        if self.waitable().is_polled() { Wakeup::Polling } else { Wakeup::Interrupt }
    }

    /// The driver's number for the event that wakes its waiters, unless they poll.
    pub fn event_id(self) -> Option<u32> {
        (self.wakeup() == Wakeup::Interrupt).then(|| self.event().id())
    }

    /// The system times at which the packet that completed this signal started and ended.
    /// Its queue, of that [`Gpu`](crate::Gpu), must have had profiling on.
    pub fn dispatch_times(self, gpu: impl Into<&'static Chip>) -> Result<[u64; 2]> {
        self.times(gpu.into(), DISPATCH_STAMPS)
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

    fn times(self, gpu: &Chip, places: [usize; 2]) -> Result<[u64; 2]> {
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
        self.waitable().event()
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

impl Signal {
    pub(crate) fn new(signals: &'static Signals, value: i64, wakeup: Wakeup) -> Result<Self> {
        Self::fresh(signals, value, wakeup, Role::Ordinary)
    }

    pub(crate) fn attached(signals: &'static Signals, token: &Token) -> Result<Self> {
        Ok(Self(SignalRef(signals.attach_slot(token)?)))
    }

    pub(crate) fn fresh(
        signals: &'static Signals,
        value: i64,
        wakeup: Wakeup,
        role: Role,
    ) -> Result<Self> {
        let signal = Self(SignalRef(signals.take_slot(role)?));
        let slot = signal.slot();
        slot.clear();
        slot.word(offset_of!(amd_signal_t, kind))
            .store(AMD_SIGNAL_KIND_USER as u64, Ordering::Relaxed);
        if wakeup == Wakeup::Interrupt && signals.interrupts {
            let event = signal.event();
            slot.word(MAILBOX).store(event.mailbox().0, Ordering::Relaxed);
            slot.word(offset_of!(amd_signal_t, event_id))
                .store(event.id().into(), Ordering::Relaxed);
        }
        signal.set_silently(value);
        Ok(signal)
    }

    pub(crate) fn hooked(self, hook: Hook) -> Self {
        *self.slot().hook.lock() = Some(hook);
        self.slot().is_hooked.store(true, Ordering::Release);
        self
    }

    /// Calls `handler` with the value whenever `condition` holds, until it returns false.
    /// Handlers run one at a time, on a thread of the runtime.
    pub fn on(
        self,
        condition: Condition,
        handler: impl FnMut(i64) -> bool + Send + 'static,
    ) -> Result<()> {
        let handlers = &self.slot().signals.handlers;
        self.watch(handlers, condition, handler)
    }

    pub(crate) fn watch(
        self,
        watcher: &'static Watcher,
        condition: Condition,
        mut handler: impl FnMut(i64) -> bool + Send + 'static,
    ) -> Result<()> {
        let sleeper = Sleeper::new(self.waitable());
        let handler = Box::new(move |value| {
            let _alive = &self;
            handler(value)
        });
        watcher.post(Job::Signal(Watch { sleeper, condition, handler }))
    }

    /// Gives this reference to a C program, until [`release_signal`](crate::Runtime::release_signal).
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
