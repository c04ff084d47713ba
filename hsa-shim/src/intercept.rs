//! Queues whose packets pass through a tool's interceptors on their way to the GPU.
//!
//! The program writes to a proxy ring, and ringing its doorbell runs the interceptors on the same
//! thread. What they write goes to a hardware queue. If that has no room, the rest waits in a
//! backlog behind a barrier, whose completion resumes the work on the handlers' thread.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};

use wavehost_abi::hsa::*;
use wavehost_host::sync::{Mutex, Program, RwLock};
use wavehost_host::{call_program, enter, per_thread};
use wavehost_runtime::{Comparison, Condition, Packet, Queue, Ring, Scope, Signal, Wakeup};

use crate::convert::UserData;
use crate::rank;
use crate::session::runtime;
use crate::status::Result;

/// The value of the doorbell's signal until a kernel rings it, or something else wants a turn.
const QUIET: i64 = i64::MAX;
/// The start of a vendor packet that calls the host back, and that no GPU sees.
const MARKER: (u64, u64) = (0xfe_0000, 0xff_00ff);

pub type Interceptor =
    extern "C" fn(*const c_void, u64, u64, *mut c_void, hsa_amd_queue_intercept_packet_writer);
type MarkerCallback = extern "C" fn(&Packet, u64, u64);

pub struct Intercepted {
    pub hardware: Queue,
    pub proxy: Ring,
    doorbell: Signal,
    interceptors: RwLock<Vec<(Interceptor, UserData)>>,
    /// Held by the thread that takes packets from the proxy, and so while interceptors run. That
    /// thread has a [`Cursor`], and knows by it not to come here again.
    consuming: Mutex<(), Program>,
    backlog: Mutex<Backlog, rank::Backlog>,
}

#[derive(Default)]
struct Backlog {
    packets: VecDeque<Packet>,
    /// Completes when the hardware queue has drained.
    retry: Option<Signal>,
}

/// Where an interceptor's packets go. The writer that it is given has no argument to say so.
#[derive(Clone)]
struct Cursor {
    queue: Arc<Intercepted>,
    /// The proxy's packet that is being rewritten.
    index: u64,
    /// How many interceptors have yet to see it.
    level: usize,
}

per_thread!(static CURSOR: RefCell<Option<Cursor>>);

impl Cursor {
    fn current() -> Option<Self> {
        CURSOR.with(|cursor| cursor.borrow().clone())
    }

    fn set(cursor: Option<Self>) {
        CURSOR.with(|current| current.replace(cursor));
    }
}

/// The writer that interceptors are given.
unsafe extern "C" fn write(packets: *const c_void, count: u64) {
    // SAFETY: the interceptor passes that many packets.
    enter(|| unsafe { pass_on(packets, count) });
}

/// Gives packets to the next interceptor, or after the last to the hardware queue.
unsafe fn pass_on(packets: *const c_void, count: u64) {
    let Some(cursor) = Cursor::current() else {
        return log::error!("a packet writer was called outside its interceptor, and does nothing");
    };
    let Some(level) = cursor.level.checked_sub(1) else {
        // SAFETY: the caller passes that many packets.
        let read = |index| unsafe { packets.cast::<Packet>().add(index).read_unaligned() };
        return cursor.queue.forward((0..count as usize).map(read));
    };
    let (interceptor, data) = cursor.queue.interceptors.read()[level];
    Cursor::set(Some(Cursor { level, ..cursor.clone() }));
    call_program(|| interceptor(packets, count, cursor.index, data.pointer(), Some(write)));
    Cursor::set(Some(cursor));
}

fn is_marker(packet: &Packet) -> bool {
    packet.0[0] & MARKER.1 == MARKER.0
}

impl Intercepted {
    /// Puts a proxy of `size` packets in front of `hardware`.
    pub fn new(hardware: Queue, size: u32, kind: hsa_queue_type32_t) -> Result<Arc<Self>> {
        let known = Arc::new(OnceLock::<Weak<Self>>::new());
        let hooked = known.clone();
        let doorbell = runtime()?.hooked_signal(QUIET, move |_| {
            _ = hooked.get().and_then(Weak::upgrade).map(|queue| enter(|| queue.consume()))
        })?;
        let features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
        let created = Arc::new(Self {
            proxy: Ring::new(hardware.gpu(), size, kind, features, *doorbell)?,
            hardware,
            doorbell: doorbell.clone(),
            interceptors: RwLock::default(),
            consuming: Mutex::default(),
            backlog: Mutex::default(),
        });
        let weak = known.get_or_init(|| Arc::downgrade(&created)).clone();
        doorbell.on(Condition(Comparison::NotEqual, QUIET), move |_| {
            let queue = weak.upgrade().inspect(|queue| queue.doorbell.set_silently(QUIET));
            queue.map(Self::consume).is_some()
        })?;
        Ok(created)
    }

    pub fn add(&self, interceptor: Interceptor, data: UserData) {
        self.interceptors.write().push((interceptor, data));
    }

    /// Has the handlers' thread call [`Self::consume`].
    fn ask_for_turn(&self) {
        self.doorbell.update(|value| value.store(0, Ordering::SeqCst));
    }

    /// Passes the proxy's packets to the interceptors, until one's output has to wait.
    fn consume(self: Arc<Self>) {
        // An interceptor or a marker has rung a doorbell, and this thread may hold the lock.
        if Cursor::current().is_some() {
            return self.ask_for_turn();
        }
        let _alone = self.consuming.lock();
        Cursor::set(Some(Cursor { queue: self.clone(), index: 0, level: 0 }));
        self.forward([]);
        while self.backlog.lock().packets.is_empty() {
            let index = self.proxy.read_index().load(Ordering::Relaxed);
            let packet = self.proxy.packet(index);
            if packet.kind() == HSA_PACKET_TYPE_INVALID {
                break;
            }
            let level = self.interceptors.read().len();
            Cursor::set(Some(Cursor { queue: self.clone(), index, level }));
            // SAFETY: that is one packet.
            unsafe { pass_on((&raw const packet).cast(), 1) };
            self.proxy.erase(index);
            self.proxy.read_index().store(index + 1, Ordering::Release);
        }
        Cursor::set(None);
    }

    /// Adds to the backlog, and moves what it can of that to the hardware queue.
    fn forward(&self, packets: impl IntoIterator<Item = Packet>) {
        self.backlog.lock().packets.extend(packets);
        if let Err(status) = self.drain() {
            let dropped = std::mem::take(&mut self.backlog.lock().packets).len();
            log::error!("an intercepted queue has dropped {dropped} packets: {status}");
        }
    }

    fn drain(&self) -> Result {
        let mut backlog = self.backlog.lock();
        backlog.retry.take_if(|retry| retry.get() < 1);
        if backlog.retry.is_some() {
            return Ok(());
        }
        let (hardware, capacity) = (&self.hardware, self.hardware.capacity() as usize);
        let next = || hardware.write_index().load(Ordering::Relaxed);
        // One slot is kept for the barrier.
        let used = (next() - hardware.read_index().load(Ordering::Acquire)) as usize + 1;
        let wanted = backlog.packets.iter().filter(|packet| !is_marker(packet)).count();
        let room = capacity.saturating_sub(used);
        // A rewrite goes in whole if it ever could.
        let mut allowed = if wanted > room && wanted <= capacity / 2 { 0 } else { room };

        while let Some(packet) = backlog.packets.pop_front_if(|_| allowed > 0 || wanted <= room) {
            if is_marker(&packet) {
                // SAFETY: a marker's second word is such a function, or null.
                let callback =
                    unsafe { std::mem::transmute::<u64, Option<MarkerCallback>>(packet.0[1]) };
                drop(backlog);
                callback
                    .inspect(|it| call_program(|| it(&packet, hardware.descriptor().0, next())));
                backlog = self.backlog.lock();
            } else {
                hardware.try_submit(&[packet])?;
                allowed -= 1;
            }
        }
        if !backlog.packets.is_empty() {
            let retry = backlog.retry.insert(runtime()?.signal(1, Wakeup::Interrupt)?);
            let doorbell = self.doorbell.clone();
            retry.clone().on(Condition::DONE, move |_| {
                doorbell.set(0);
                false
            })?;
            let barrier = Packet::barrier(&[]).with_fences(Scope::None, Scope::None);
            hardware.try_submit(&[barrier.completing(**retry)])?;
        }
        Ok(())
    }
}

impl Drop for Intercepted {
    /// Lets the two handlers see that the queue has gone.
    fn drop(&mut self) {
        self.hardware.stop();
        self.backlog.get_mut().retry.take().inspect(|retry| retry.set(0));
        self.ask_for_turn();
    }
}
