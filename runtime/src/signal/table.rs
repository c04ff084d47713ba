//! Where signals live.
//!
//! All of them lie in one reserved range, backed chunk by chunk, so a handle is checked and turned
//! into its slot by arithmetic. Signals share a fixed set of events: a waiter may wake for another
//! signal's sake, but a process can have any number of signals, where the driver allows 4095 events.
//!
//! Signals that other processes may attach have chunks of their own. Such a slot is used again once
//! all its [`Holders`] have let go.

use std::collections::{HashMap, VecDeque};
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};

use once_cell::sync::OnceCell;
use wavehost_abi::hsa::amd_signal_t;
use wavehost_host::sync::Mutex;
use wavehost_kfd::uapi::AllocFlags;
use wavehost_kfd::{Buffer, Event, EventKind, Gpu, GpuAddress, Kfd, PAGE_SIZE, Reservation};

use super::holders::Holders;
use super::sleep::{Events, SHARED_EVENTS, Waitable};
use super::watcher::Watcher;
use crate::chip::{Chip, SHARED_MEMORY};
use crate::error::require;
use crate::memory::Tokens;
use crate::{Error, Result, Token, rank};

/// An `amd_signal_t`, then room for a copy engine's timestamps, then the word of the [`Holders`].
const SLOT_SIZE: usize = 128;
const HOLDERS: usize = SLOT_SIZE - size_of::<u64>();
const SLOTS_PER_CHUNK: usize = 512;
const CHUNK_SIZE: u64 = (SLOT_SIZE * SLOTS_PER_CHUNK) as u64;
const CHUNKS: usize = 4096;
/// One private slot in so many is for a queue. Those alone have this event.
const SLOTS_PER_QUEUE_SLOT: usize = 16;
const QUEUE_EVENT: usize = 0;

/// The signal's value, or a doorbell's register address.
pub(super) const VALUE: usize = offset_of!(amd_signal_t, __bindgen_anon_1);
pub(super) const MAILBOX: usize = offset_of!(amd_signal_t, event_mailbox_ptr);

/// All of a process's signals, and the threads that watch them.
pub(crate) struct Signals {
    /// Runs the program's handlers.
    pub handlers: Watcher,
    /// Serves stalled queues and faults, which must not wait for a handler of the program.
    pub service: Watcher,
    pub events: &'static Events,
    pub(super) kfd: &'static Kfd,
    pub(super) tokens: &'static Tokens,
    pub(super) interrupts: bool,
    storage: OnceCell<Storage>,
    supply: Mutex<Supply, rank::Supply>,
}

struct Storage {
    range: Reservation,
    chunks: Vec<OnceCell<&'static [Slot]>>,
    events: Vec<OnceCell<Event>>,
}

#[derive(Default)]
struct Supply {
    /// The longest unused goes first, so that a stale handle stays invalid for as long as can be.
    free: VecDeque<&'static Slot>,
    for_queues: VecDeque<&'static Slot>,
    /// These have been claimed.
    shareable: VecDeque<&'static Slot>,
    /// Shareable slots that we have done with, and that other processes may still hold.
    retired: Vec<&'static Slot>,
    /// Other processes' chunks, by the token of their first slot.
    attached: HashMap<Token, &'static [Slot]>,
    chunks: Vec<&'static Buffer>,
    /// The GPUs that must have every chunk mapped.
    gpus: Vec<&'static Chip>,
}

impl Supply {
    fn unused(&mut self, role: Role) -> &mut VecDeque<&'static Slot> {
        match role {
            Role::Ordinary => &mut self.free,
            Role::Queue => &mut self.for_queues,
            Role::Shareable => &mut self.shareable,
        }
    }

    fn put_back(&mut self, slot: &'static Slot) {
        let role = match slot.sharing {
            Sharing::Private if slot.waitable.event_index == QUEUE_EVENT => Role::Queue,
            Sharing::Private => Role::Ordinary,
            Sharing::Offered | Sharing::Attached => Role::Shareable,
        };
        self.unused(role).push_back(slot);
    }

    fn claim_retired(&mut self) {
        self.shareable.extend(self.retired.extract_if(.., |slot| slot.holders().claim()));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    /// A thread always waits for a queue's signals, and must not be woken by every kernel's.
    Queue,
    Shareable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Private,
    /// Other processes may attach it.
    Offered,
    /// It is another process's.
    Attached,
}

/// What a store does instead of setting the value.
pub(super) type Hook = Arc<dyn Fn(i64) + Send + Sync>;

/// Whose clock timed a copy.
#[derive(Clone, Copy)]
pub(crate) enum Stamper {
    Host,
    Shader(&'static Chip),
    Sdma(&'static Chip),
}

/// The host's side of one signal.
pub(super) struct Slot {
    pub signals: &'static Signals,
    pub memory: &'static Arc<Buffer>,
    pub sharing: Sharing,
    pub offset: usize,
    pub waitable: Waitable,
    references: AtomicU32,
    /// How many of the references are a C program's.
    pub handles: AtomicU32,
    doorbell: AtomicPtr<AtomicU64>,
    pub is_hooked: AtomicBool,
    pub hook: Mutex<Option<Hook>>,
    pub copy_stamps: Mutex<Option<Stamper>>,
}

impl Slot {
    pub fn word(&self, place: usize) -> &'static AtomicU64 {
        self.memory.u64_at(self.offset + place)
    }

    fn holders(&self) -> Holders {
        Holders(self.word(HOLDERS))
    }

    pub fn clear(&self) {
        self.memory.zero(self.offset, HOLDERS);
    }

    /// What a token says of the slot: its generation, above its offset in the chunk.
    pub fn position(&self) -> u64 {
        u64::from(self.holders().generation()) << u32::BITS | self.offset as u64
    }

    pub fn address(&self, place: usize) -> GpuAddress {
        self.memory.address() + (self.offset + place) as u64
    }

    #[inline]
    pub fn doorbell(&self) -> Option<&'static AtomicU64> {
        // SAFETY: the pointer is null or comes from a `&'static`.
        unsafe { self.doorbell.load(Ordering::Acquire).as_ref() }
    }

    pub fn set_doorbell(&self, register: Option<&'static AtomicU64>) {
        let register = register.map_or(ptr::null(), ptr::from_ref);
        self.doorbell.store(register.cast_mut(), Ordering::Release);
    }

    pub fn retain(&self) -> bool {
        let more = |count| (count > 0).then_some(count + 1);
        self.references.fetch_update(Ordering::AcqRel, Ordering::Acquire, more).is_ok()
    }

    pub fn release(&'static self) {
        if self.references.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.set_doorbell(None);
            self.is_hooked.store(false, Ordering::Release);
            let _dropped_unlocked = self.hook.lock().take();
            *self.copy_stamps.lock() = None;
            if self.sharing != Sharing::Private {
                self.holders().leave();
            }
            let supply = &self.signals.supply;
            match self.sharing {
                Sharing::Private => supply.lock().put_back(self),
                Sharing::Offered => supply.lock().retired.push(self),
                Sharing::Attached => {}
            }
        }
    }

    fn release_handle(&'static self) -> bool {
        let fewer = |count: u32| count.checked_sub(1);
        let had_handle =
            self.handles.fetch_update(Ordering::AcqRel, Ordering::Acquire, fewer).is_ok();
        if had_handle {
            self.release();
        }
        had_handle
    }
}

impl Signals {
    /// Signals are allocated through `home`.
    pub fn new(home: &'static Chip, tokens: &'static Tokens, interrupts: bool) -> Self {
        let events = &*Box::leak(Box::new(Events::new(home)));
        let [handlers, service] =
            ["wavehost-events", "wavehost-queues"].map(|name| Watcher::new(name, events));
        let (storage, supply) = Default::default();
        Self { handlers, service, events, kfd: home.kfd, tokens, interrupts, storage, supply }
    }

    #[inline]
    pub(super) fn find(&self, handle: u64) -> Option<&'static Slot> {
        let storage = self.storage.get()?;
        let offset = handle.wrapping_sub(storage.range.start().0);
        let chunk = storage.chunks.get((offset / CHUNK_SIZE) as usize)?.get()?;
        let offset = (offset % CHUNK_SIZE) as usize;
        let slot = &chunk[offset / SLOT_SIZE];
        (slot.offset == offset && slot.references.load(Ordering::Acquire) > 0).then_some(slot)
    }

    pub fn release_handle(&self, handle: u64) -> bool {
        self.find(handle).is_some_and(Slot::release_handle)
    }

    pub fn release_all_handles(&self) {
        let chunks = self.storage.get().into_iter().flat_map(|storage| &storage.chunks);
        let slots = chunks.map_while(OnceCell::get).flat_map(|&chunk| chunk);
        slots.for_each(|slot| while slot.release_handle() {});
    }

    fn storage(&'static self) -> Result<&'static Storage> {
        self.storage.get_or_try_init(|| {
            Ok(Storage {
                range: Reservation::new(self.kfd, CHUNK_SIZE * CHUNKS as u64, PAGE_SIZE)?,
                chunks: (0..CHUNKS).map(|_| OnceCell::new()).collect(),
                events: (0..SHARED_EVENTS).map(|_| OnceCell::new()).collect(),
            })
        })
    }

    /// Lets `gpu` reach every signal, present and future, and wake their waiters.
    pub fn share_with(&self, gpu: &'static Chip) -> Result<()> {
        self.events.page()?.map(&gpu.device)?;
        let mut supply = self.supply.lock();
        supply.chunks.iter().try_for_each(|chunk| chunk.map(&gpu.device))?;
        if !supply.gpus.iter().any(|known| ptr::eq(*known, gpu)) {
            supply.gpus.push(gpu);
        }
        Ok(())
    }

    /// An unused slot, with one reference.
    pub(super) fn take_slot(&'static self, role: Role) -> Result<&'static Slot> {
        let (mut supply, is_shared) = (self.supply.lock(), role == Role::Shareable);
        let is_dry = supply.unused(role).is_empty();
        if is_dry && is_shared {
            supply.claim_retired();
        }
        // A search that finds little is not soon repeated.
        if is_dry && supply.unused(role).len() < SLOTS_PER_CHUNK / 2 {
            // SAFETY: `add_chunk` gives a part of the range that nothing else has.
            let allocate = |home, range, offset| unsafe {
                Buffer::allocate_within(home, range, offset, CHUNK_SIZE, SHARED_MEMORY)
            };
            let sharing = if is_shared { Sharing::Offered } else { Sharing::Private };
            let slots = self.add_chunk(&mut supply, sharing, allocate)?.iter();
            slots
                .filter(|slot| !is_shared || slot.holders().claim())
                .for_each(|slot| supply.put_back(slot));
        }
        let slot = self.with_event(supply.unused(role)[0])?;
        slot.references.store(1, Ordering::Release);
        supply.unused(role).pop_front();
        Ok(slot)
    }

    /// The slot of another process's signal, with one more reference.
    pub(super) fn attach_slot(&'static self, token: &Token) -> Result<&'static Slot> {
        let (generation, offset) =
            ((token.offset >> u32::BITS) as u32, token.offset as u32 as usize);
        let mut chunk = *token;
        require(
            offset.is_multiple_of(SLOT_SIZE) && offset < CHUNK_SIZE as usize,
            "not a signal's token",
        )?;
        chunk.offset = 0;
        let dmabuf = token.redeem()?;
        let info = self.kfd.describe(dmabuf.as_fd())?;
        require(
            info.size == CHUNK_SIZE && info.flags.contains(AllocFlags::GTT),
            "not a signal's token",
        )?;
        let mut supply = self.supply.lock();
        if !supply.attached.contains_key(&chunk) {
            // SAFETY: as above.
            let import = |home, range, offset| unsafe {
                Buffer::import_within(home, dmabuf.as_fd(), range, offset, CHUNK_SIZE)
            };
            let slots = self.add_chunk(&mut supply, Sharing::Attached, import)?;
            supply.attached.insert(chunk, slots);
        }
        let slot = self.with_event(&supply.attached[&chunk][offset / SLOT_SIZE])?;
        require(slot.holders().join(generation), "the token's signal has been destroyed")?;
        // All of this process's references count as one holder.
        if slot.references.fetch_add(1, Ordering::AcqRel) > 0 {
            slot.holders().leave();
        }
        Ok(slot)
    }

    fn with_event(&'static self, slot: &'static Slot) -> Result<&'static Slot> {
        slot.waitable.event.get_or_try_init(|| self.events.create(EventKind::Signal))?;
        Ok(slot)
    }

    /// Each chunk has its own part of the range, and a failed one is gone before a retry.
    fn add_chunk(
        &'static self,
        supply: &mut Supply,
        sharing: Sharing,
        back: impl FnOnce(&'static Gpu, &'static Reservation, u64) -> wavehost_kfd::Result<Buffer>,
    ) -> Result<&'static [Slot]> {
        let (storage, number) = (self.storage()?, supply.chunks.len());
        let chunk = storage.chunks.get(number).ok_or(Error::Exhausted("signals"))?;
        let memory = back(&self.events.home.device, &storage.range, number as u64 * CHUNK_SIZE)?;
        supply.gpus.iter().try_for_each(|gpu| memory.map(&gpu.device))?;
        let memory = &*Box::leak(Box::new(Arc::new(memory)));
        let event_of = |index: usize| match sharing {
            Sharing::Private if index.is_multiple_of(SLOTS_PER_QUEUE_SLOT) => QUEUE_EVENT,
            _ => 1 + index % (SHARED_EVENTS - 1),
        };
        let slot = |index| Slot {
            signals: self,
            memory,
            sharing,
            offset: index * SLOT_SIZE,
            waitable: Waitable {
                value: memory.i64_at(index * SLOT_SIZE + VALUE),
                mailbox: memory.u64_at(index * SLOT_SIZE + MAILBOX),
                event_index: event_of(index),
                event: &storage.events[event_of(index)],
                sleepers: AtomicU32::new(0),
            },
            references: AtomicU32::new(0),
            handles: AtomicU32::new(0),
            doorbell: AtomicPtr::default(),
            is_hooked: AtomicBool::new(false),
            hook: Mutex::new(None),
            copy_stamps: Mutex::new(None),
        };
        let slots = chunk.get_or_init(|| (0..SLOTS_PER_CHUNK).map(slot).collect::<Vec<_>>().leak());
        supply.chunks.push(memory);
        Ok(slots)
    }
}
