//! One range of memory that the program can name, and the devices that may use it.

use super::access::Grant;
use super::hints::Hints;
use super::managed::{ManagedMemory, managed_memory_migrates};
use super::pages::Pages;
use super::pool::Lease;
use crate::device::{Device, started_devices};
use crate::hsa::{self, Attachment, Buffer, LockedPages};
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    /// Host memory that every device can use.
    Host,
    /// The same, but the program asked for it as managed memory.
    Managed,
}

/// What holds the memory, and so which call may release it.
pub enum Backing {
    Allocated {
        _buffer: Buffer,
    },
    Managed {
        _memory: ManagedMemory,
    },
    Registered(Registration),
    Imported {
        attachment: Attachment,
        /// None if it came through a pool, and so is freed like any memory and not closed.
        origin: Option<Origin>,
    },
    Pooled(Lease),
    /// What a graph's node allocates, whether or not that has run.
    Planned(Arc<Pages>),
    /// Adjacent mappings that the program made. Such an allocation is made up for each look-up.
    Mapped,
    /// A variable of a module, or memory that somebody allocated through HSA.
    Borrowed,
}

pub struct Registration {
    pub pages: LockedPages,
    /// A shorter one of the same start, whose address on the GPUs the program may still have.
    pub replaced: Option<Arc<Allocation>>,
}

/// What an opened allocation is in the process that made it, and the device that it is open on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub process: u32,
    pub allocation: u32,
    pub device: usize,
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
    pub id: u64,
    /// The other devices that device memory has been opened to; for mappings, all that have access.
    pub guests: Mutex<Vec<&'static Device>, rank::Guests>,
    pub always_wait: AtomicBool,
    pub advice: Mutex<Hints>,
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

    pub(super) fn gpu_base(&self) -> Address {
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

    pub fn is_registered(&self) -> bool {
        matches!(self.backing, Backing::Registered(_))
    }

    /// Whether the driver takes advice about its pages.
    pub fn takes_advice(&self) -> bool {
        match self.kind {
            Kind::Managed => managed_memory_migrates(),
            _ => self.is_registered() && self.gpu_base() == self.base && hsa::has_svm(),
        }
    }

    /// Whether it is host memory that HIP allocated, pinned or managed.
    pub fn is_shared(&self) -> bool {
        self.kind != Kind::Device && !self.is_registered()
    }

    pub fn is_fine_grained(&self) -> bool {
        match self.kind {
            Kind::Device => {
                matches!(self.flags, hipDeviceMallocFinegrained | hipDeviceMallocUncached)
            }
            Kind::Host => {
                self.flags & (hipHostMallocNonCoherent | hipExtHostRegisterCoarseGrained) == 0
            }
            Kind::Managed => true,
        }
    }

    pub fn is_exportable(&self) -> bool {
        self.kind == Kind::Device
            && matches!(self.backing, Backing::Allocated { .. } | Backing::Pooled(_))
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
            Backing::Planned(pages) => return pages.grant(Grant::full(device)),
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
    pub(super) fn open_to_peer(&self, peer: &'static Device) -> Result {
        if matches!(self.backing, Backing::Borrowed) { Ok(()) } else { self.open_to(peer) }
    }

    /// The devices that might be using the memory.
    pub fn users(&self) -> impl Iterator<Item = &'static Device> + use<> {
        let (guests, kind, owner) = (self.guests.lock().clone(), self.kind, self.device);
        let might_use =
            move |it: &&Device| kind != Kind::Device || *it == owner || guests.contains(it);
        started_devices().iter().filter(might_use)
    }
}

pub(super) fn next_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    NEXT_ID.fetch_add(1, Ordering::Relaxed)
}
