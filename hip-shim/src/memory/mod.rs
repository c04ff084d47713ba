//! The memory that the program has allocated or registered, found by address.

pub mod access;
pub mod advice;
mod allocate;
mod gauge;
pub mod ipc;
pub mod mapped;
pub mod placement;
pub mod planned;
pub mod pointer;
pub mod pool;
mod registered;

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use access::Grant;
pub use allocate::*;
use gauge::Gauge;
use pool::with_room;
use registered::Registration;
pub use registered::{register, unregister};

use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::hsa::{self, Attachment, Buffer};
use crate::platform::{devices, started_devices};
use crate::waiting::Disposal;
use crate::{journal, retirement};

/// By first address. Registered memory appears twice: at the host's address and at the GPUs'.
static ALLOCATIONS: RwLock<BTreeMap<Address, Arc<Allocation>>> = RwLock::new(BTreeMap::new());
/// The size of the largest allocation that another has ever begun within, and so how far back one
/// that holds an address can begin. Only registered memory overlaps, and seldom.
static LARGEST_OVERLAPPED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    /// Host memory that every device can use.
    Host,
    /// The same, but the program asked for it as managed memory. It never migrates.
    Managed,
}

/// What holds the memory, and so which call may release it.
pub enum Backing {
    Allocated {
        _buffer: Buffer,
    },
    Registered(Registration),
    Imported {
        attachment: Attachment,
        /// None if it came through a pool, and so is freed like any memory and not closed.
        origin: Option<ipc::Origin>,
    },
    Pooled(pool::Lease),
    /// What a graph's node allocates, whether or not that has run.
    Planned(Weak<planned::Block>),
    /// Adjacent mappings that the program made. Such an allocation is made up for each look-up.
    Mapped,
    /// A variable of a module, or memory that somebody allocated through HSA.
    Borrowed,
}

pub struct Allocation {
    pub base: Address,
    pub size: usize,
    pub kind: Kind,
    /// The owner of device memory; for host memory, the device that was current.
    pub device: &'static Device,
    /// The flags of the call that made it.
    pub flags: c_uint,
    pub backing: Backing,
    id: u64,
    /// The other devices that device memory has been opened to; for mappings, all that have access.
    guests: Mutex<Vec<&'static Device>>,
    always_wait: AtomicBool,
    advice: Mutex<advice::Ranges>,
}

impl Allocation {
    pub fn new(
        base: Address,
        size: usize,
        kind: Kind,
        device: &'static Device,
        backing: Backing,
    ) -> Self {
        Self {
            base,
            size,
            kind,
            device,
            flags: 0,
            backing,
            id: next_id(),
            guests: Mutex::default(),
            always_wait: AtomicBool::new(false),
            advice: Mutex::default(),
        }
    }

    /// Makes the allocation known, and open to the devices that have enabled access to its own.
    pub fn publish(self) -> Result<Address> {
        if matches!(self.backing, Backing::Allocated { .. } | Backing::Pooled(_)) {
            journal::allocated(self.base, self.size);
        }
        let allocation = Arc::new(self);
        let bases = [allocation.base, allocation.gpu_base()];
        let mut allocations = ALLOCATIONS.write();
        note_overlaps(&allocations, &allocation);
        allocations.extend(bases.map(|base| (base, allocation.clone())));
        drop(allocations);
        let opened = allocation
            .device
            .peers()
            .into_iter()
            .try_for_each(|peer| allocation.open_to_peer(peer));
        opened.map(|()| allocation.base).inspect_err(|_| drop(withdraw(allocation.base)))
    }

    fn gpu_base(&self) -> Address {
        match &self.backing {
            Backing::Registered(registration) => registration.pages.gpu,
            _ => self.base,
        }
    }

    /// How far in `address` lies, be it the host's or the GPUs'.
    pub fn offset_of(&self, address: Address) -> usize {
        (address - self.base).min(address - self.gpu_base())
    }

    pub fn holds(&self, address: Address, size: usize) -> bool {
        self.size.checked_sub(self.offset_of(address)).is_some_and(|rest| size <= rest)
    }

    pub fn gpu_address(&self, address: Address) -> Address {
        self.gpu_base() + self.offset_of(address)
    }

    pub fn host_address(&self, address: Address) -> Option<Address> {
        (self.kind != Kind::Device).then(|| self.base + self.offset_of(address))
    }

    /// Whether the program has asked that synchronous calls on it never return early.
    pub fn insists_on_waiting(&self) -> bool {
        self.always_wait.load(Ordering::Relaxed)
    }

    /// Whether any device has access. A mapping starts with none.
    pub fn is_usable(&self) -> bool {
        self.open_to(self.device).is_ok()
    }

    /// Maps the memory on `device`, unless it is there already or only the program may do that.
    pub fn open_to(&self, device: &'static Device) -> Result {
        match &self.backing {
            Backing::Mapped => return valid(self.guests.lock().contains(&device)),
            _ if self.kind != Kind::Device || device == self.device => return Ok(()),
            Backing::Planned(block) => {
                return block.upgrade().ok_or(Error::InvalidValue)?.grant(Grant::full(device));
            }
            _ => {}
        }
        let mut guests = self.guests.lock();
        if !guests.contains(&device) {
            ensure(device.can_access(self.device), Error::PeerAccessUnsupported)?;
            let users = guests.iter().copied().chain([device, self.device]);
            let users: Vec<_> = users.map(|user| user.agent).collect();
            match &self.backing {
                Backing::Pooled(lease) => lease.open_to(device)?,
                Backing::Imported { attachment, .. } => hsa::allow_access(attachment.0, &users)?,
                _ => hsa::allow_access(self.base, &users)?,
            }
            guests.push(device);
        }
        Ok(())
    }

    /// Peer access covers what the program allocated, and no more.
    fn open_to_peer(&self, peer: &'static Device) -> Result {
        if matches!(self.backing, Backing::Borrowed) { Ok(()) } else { self.open_to(peer) }
    }

    /// The devices that might be using the memory.
    fn users(&self) -> impl Iterator<Item = &'static Device> + use<> {
        let (guests, kind, owner) = (self.guests.lock().clone(), self.kind, self.device);
        let might_use =
            move |it: &&Device| kind != Kind::Device || *it == owner || guests.contains(it);
        started_devices().iter().filter(might_use)
    }
}

fn note_overlaps(allocations: &BTreeMap<Address, Arc<Allocation>>, new: &Allocation) {
    if new.is_registered() {
        let before = allocations.range(..new.base).next_back().map(|(_, before)| &**before);
        let around = before.filter(|before| before.holds(new.base, 1));
        let within = allocations.range(new.base + 1..new.base + new.size).next().map(|_| new);
        for outer in around.into_iter().chain(within) {
            LARGEST_OVERLAPPED.fetch_max(outer.size, Ordering::Relaxed);
        }
    }
}

fn next_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}

/// The allocation that holds the byte at `address`; of several, the one that begins last.
pub fn find(address: Address) -> Option<Arc<Allocation>> {
    find_holding(address, 1)
}

fn find_holding(address: Address, size: usize) -> Option<Arc<Allocation>> {
    let (allocations, reach) = (ALLOCATIONS.read(), LARGEST_OVERLAPPED.load(Ordering::Relaxed));
    let mut before = allocations.range(..=address).rev();
    let nearest = before.next();
    let mut candidates = nearest.into_iter().chain(before.take_while(|it| address - *it.0 < reach));
    candidates.find(|(_, it)| it.holds(address, size)).map(|(_, it)| it.clone())
}

/// Like [`find`], but also mappings, and device memory that HIP did not allocate.
pub fn find_any(address: Address) -> Option<Arc<Allocation>> {
    find_spanning(address, 1)
}

/// Like [`find_any`], but mappings count only if there are enough in a row to hold `size` bytes.
pub fn find_spanning(address: Address, size: usize) -> Option<Arc<Allocation>> {
    let own = find_holding(address, size.max(1)).or_else(|| find(address));
    own.or_else(|| mapped::find(address, size.max(1))).or_else(|| {
        let (base, size, owner) = hsa::foreign_allocation(address)?;
        let device = started_devices().iter().find(|device| device.agent == owner)?;
        Some(Arc::new(Allocation::new(base, size, Kind::Device, device, Backing::Borrowed)))
    })
}

/// The allocation that holds all `size` bytes at `address`.
pub fn find_range(address: Address, size: usize) -> Result<Arc<Allocation>> {
    devices()?;
    find_spanning(address, size)
        .filter(|allocation| allocation.holds(address, size))
        .ok_or(Error::InvalidValue)
}

/// Whether any allocation has a byte among the `size` at `address`.
pub fn overlaps_any(address: Address, size: usize) -> bool {
    find(address).is_some()
        || ALLOCATIONS
            .read()
            .range(address..)
            .next()
            .is_some_and(|(next, _)| *next - address < size)
}

/// Forgets the allocation at `base`. Its memory is released with the last reference.
pub fn withdraw(base: Address) -> Option<Arc<Allocation>> {
    let mut allocations = ALLOCATIONS.write();
    let allocation = allocations.remove(&base)?;
    let mut next = Some(&allocation);
    while let Some(Backing::Registered(registration)) = next.map(|it| &it.backing) {
        allocations.remove(&registration.pages.gpu);
        next = registration.replaced.as_ref();
    }
    journal::freed(base);
    Some(allocation)
}

/// Releases the allocation that holds `address` once nothing can be using it, and says whose it was.
fn release(address: Address, may_release: impl Fn(&Allocation) -> bool) -> Result<&'static Device> {
    devices()?;
    let allocation = find(address).filter(|it| may_release(it)).ok_or(Error::InvalidValue)?;
    let (owner, is_pooled) = (allocation.device, matches!(allocation.backing, Backing::Pooled(_)));
    let disposal = if is_pooled { Disposal::PooledMemory } else { Disposal::Memory };
    disposal.wait_on(owner)?;
    let users = allocation.users().filter(|user| *user != owner || !disposal.waits());
    withdraw(allocation.base).ok_or(Error::InvalidValue)?;
    if let Backing::Pooled(lease) = &allocation.backing
        && !disposal.waits()
        && allocation.guests.lock().is_empty()
    {
        return lease.end_after_device().map(|()| owner);
    }
    retirement::retire(allocation, users).map(|()| owner)
}

pub fn all_on(device: &Device) -> Vec<Arc<Allocation>> {
    ALLOCATIONS.read().values().filter(|allocation| allocation.device == device).cloned().collect()
}

/// Releases all that the program allocated while `device` was current.
pub fn free_all(device: &Device) {
    for allocation in all_on(device) {
        if !matches!(allocation.backing, Backing::Borrowed | Backing::Planned(_)) {
            withdraw(allocation.base);
        }
    }
}

pub fn open_all(owner: &Device, peer: &'static Device) -> Result {
    all_on(owner).iter().try_for_each(|allocation| allocation.open_to_peer(peer))
}
