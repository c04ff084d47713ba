//! A GPU's page table: the only way from a GPU address to memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wavehost_engine::{AccessKind, Backing, Card, CardError, Mapping};
use wavehost_host::AddressMap;
use wavehost_host::sync::RwLock;
use wavehost_kfd::uapi::{AllocFlags, SvmFlags};

use super::svm::Window;
use crate::Profile;
use crate::driver::buffer::Buffer;
use crate::host::{Pages, Span};
use crate::machine::Machine;

/// The addresses that a process may map.
pub const ADDRESSES: Range<u64> = 0x1_0000..1 << 47;

/// Part of a buffer, at a run of GPU addresses.
pub struct Entry {
    pub start: u64,
    pub size: u64,
    pub buffer: Arc<Buffer>,
    /// Where `start` is in the buffer.
    pub offset: u64,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    /// Whether this GPU's L2 cache may hold the contents.
    pub cached: bool,
    /// Whether it is shared virtual memory, for which an entry is made up at each look-up.
    pub is_shared: bool,
}

impl Entry {
    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn allows(&self, access: AccessKind) -> bool {
        match access {
            AccessKind::Read => self.readable,
            AccessKind::Write => self.writable,
            AccessKind::Execute => self.executable,
        }
    }

    pub fn is_on_card(&self) -> bool {
        self.buffer.pages.vram().is_some()
    }

    /// The bytes from `address`, which must be inside, to the end.
    pub fn span_from(&self, address: u64) -> Span {
        self.buffer.pages.span(self.offset + (address - self.start), self.end() - address)
    }

    pub fn to_mapping(&self) -> Mapping {
        let mapping = self.span_from(self.start).to_mapping(self.start, self.writable);
        mapping.with_executable(self.executable)
    }

    /// Shows the memory to a card's kernels. They find host memory fastest if the host has it at
    /// the same address, which can be arranged for the device's own pages.
    fn map_on(&self, card: &dyn Card) -> Result<(), CardError> {
        let Self { start, size, offset, writable, .. } = *self;
        let pages = &self.buffer.pages;
        let backing = match pages.vram() {
            Some(memory) => Backing::Vram { memory: memory.clone(), offset },
            None if pages.borrowed_from().is_some() => Backing::Host(self.to_mapping()),
            None => {
                // SAFETY: a client maps buffers only at addresses that it has reserved for them.
                let view = unsafe { pages.alias_at(start, offset, size) };
                let view = view.map_err(|errno| CardError(errno.to_string()))?;
                Backing::Host(view.to_mapping(start, writable))
            }
        };
        card.map(start, size, backing, writable)
    }
}

/// Why an entry could not be added.
pub enum Obstacle {
    /// With the entry that starts here.
    Overlap(u64),
    Card(CardError),
}

/// An access that the page table does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageFault {
    pub address: u64,
    pub access: AccessKind,
}

pub struct PageTable {
    entries: RwLock<AddressMap<u64, Arc<Entry>>>,
    generation: AtomicU64,
    machine: Arc<Machine>,
    /// Its GPU's place among the machine's.
    index: usize,
}

impl PageTable {
    pub fn new(machine: &Arc<Machine>, index: usize) -> Self {
        let (entries, generation) = Default::default();
        Self { entries, generation, machine: Arc::clone(machine), index }
    }

    /// The driver makes one change at a time. The table is not locked while the card maps the entry,
    /// since the card may wait for its engine, which may be waiting to translate an address.
    pub fn insert(&self, entry: Entry) -> Result<(), Obstacle> {
        let range = entry.start..entry.end();
        if let Some((other, _)) = self.entries.read().overlapping(range.clone()).next() {
            return Err(Obstacle::Overlap(other.start));
        }
        if let Some(card) = &self.machine.card {
            entry.map_on(card.as_ref()).map_err(Obstacle::Card)?;
        }
        self.entries.write().insert(range, Arc::new(entry));
        Ok(())
    }

    pub fn remove(&self, start: u64) {
        let removed = self.entries.write().remove(start);
        if removed.is_some() {
            self.invalidate();
            self.machine.card.iter().for_each(|card| card.unmap(start));
        }
    }

    /// Has whoever remembers an entry look it up again.
    pub fn invalidate(&self) {
        self.generation.fetch_add(1, Ordering::Release);
    }

    /// A number that changes whenever an entry is removed.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// The entry that holds `address`, whatever it allows.
    pub fn entry_at(&self, address: u64) -> Option<Arc<Entry>> {
        Some(Arc::clone(self.entries.read().at(address)?.1))
    }

    /// The entry through which the host may reach `address`, for `access`.
    pub fn translate(&self, address: u64, access: AccessKind) -> Result<Arc<Entry>, PageFault> {
        let entry = self.locate(address, access)?;
        if entry.is_on_card() { Err(PageFault { address, access }) } else { Ok(entry) }
    }

    /// The entry that allows `access` to `address`, on the host or on a card.
    pub fn locate(&self, address: u64, access: AccessKind) -> Result<Arc<Entry>, PageFault> {
        let entry = match self.entry_at(address) {
            Some(entry) => Some(entry).filter(|entry| !self.has_lost_pages(entry)),
            None => self.shared_window(address).map(|window| self.shared_entry(window)),
        };
        entry.filter(|entry| entry.allows(access)).ok_or(PageFault { address, access })
    }

    /// The shared virtual memory round `address`, which stops short of the driver's buffers.
    pub fn shared_window(&self, address: u64) -> Option<Window> {
        let Machine { settings, allocations, svm, .. } = &*self.machine;
        (!settings.profile.contains(Profile::NO_SVM) && ADDRESSES.contains(&address))
            .then_some(())?;
        svm.window(self.index, address, &allocations.gap_at(address)?)
    }

    pub fn shared_entry(&self, Window { range, flags, is_writable }: Window) -> Arc<Entry> {
        let (start, size) = (range.start, range.end - range.start);
        let mut kind = AllocFlags::USERPTR;
        kind.set(
            AllocFlags::COHERENT,
            flags.intersects(SvmFlags::COHERENT | SvmFlags::EXT_COHERENT),
        );
        // SAFETY: the client has opened the pages to this GPU, and the window says what they allow.
        let buffer = Buffer::unlisted(unsafe { Pages::lent(start, size) }, kind, self.index);
        Arc::new(Entry {
            start,
            size,
            offset: 0,
            readable: true,
            writable: is_writable,
            executable: flags.contains(SvmFlags::EXECUTABLE),
            cached: buffer
                .is_cached_by(self.index, self.machine.settings.gpus[self.index].family()),
            is_shared: true,
            buffer: Arc::new(buffer),
        })
    }

    /// The bytes from `address` to the end of their mapping, of which there must be `size`.
    pub fn span(&self, address: u64, size: u64, access: AccessKind) -> Result<Span, PageFault> {
        let entry = self.translate(address, access)?;
        if entry.end() - address < size {
            return Err(PageFault { address: entry.end(), access });
        }
        Ok(entry.span_from(address))
    }

    /// Reads a value that lies inside one mapping.
    pub fn read<T: bytemuck::Pod>(&self, address: u64) -> Result<T, PageFault> {
        let (size, access) = (size_of::<T>() as u64, AccessKind::Read);
        if let Some(card) = &self.machine.card
            && self.locate(address, access)?.is_on_card()
        {
            let mut value = T::zeroed();
            let outcome = card.read(address, bytemuck::bytes_of_mut(&mut value));
            return outcome.map(|()| value).map_err(|_| PageFault { address, access });
        }
        Ok(self.span(address, size, access)?.read(0))
    }

    /// Programs free memory that they have locked; a runtime seldom unmaps its own. Looking costs
    /// a system call, so only the strict device looks in both cases.
    pub fn may_lose_pages(&self, entry: &Entry) -> bool {
        let host = entry.buffer.pages.borrowed_from();
        let is_doubted = entry.is_shared || self.machine.settings.is_strict();
        host.is_some_and(|host| is_doubted || host != entry.start)
    }

    fn has_lost_pages(&self, entry: &Entry) -> bool {
        self.may_lose_pages(entry) && entry.buffer.pages.are_gone()
    }
}
