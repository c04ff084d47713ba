//! A GPU's page table: the only way from a GPU address to memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wavehost_engine::{AccessKind, Backing, Card, CardError, Mapping};
use wavehost_host::AddressMap;
use wavehost_host::sync::RwLock;

use crate::driver::buffer::Buffer;
use crate::host::Span;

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

#[derive(Default)]
pub struct PageTable {
    entries: RwLock<AddressMap<u64, Arc<Entry>>>,
    generation: AtomicU64,
    /// Whether to look for the client's pages behind every userptr, not only behind locked memory.
    distrusts_userptrs: bool,
    card: Option<Arc<dyn Card>>,
}

impl PageTable {
    pub fn new(distrusts_userptrs: bool, card: Option<Arc<dyn Card>>) -> Self {
        Self { distrusts_userptrs, card, ..Self::default() }
    }

    /// The driver makes one change at a time. The table is not locked while the card maps the entry,
    /// since the card may wait for its engine, which may be waiting to translate an address.
    pub fn insert(&self, entry: Entry) -> Result<(), Obstacle> {
        let range = entry.start..entry.end();
        if let Some((other, _)) = self.entries.read().overlapping(range.clone()).next() {
            return Err(Obstacle::Overlap(other.start));
        }
        if let Some(card) = &self.card {
            entry.map_on(card.as_ref()).map_err(Obstacle::Card)?;
        }
        self.entries.write().insert(range, Arc::new(entry));
        Ok(())
    }

    pub fn remove(&self, start: u64) {
        let removed = self.entries.write().remove(start);
        if removed.is_some() {
            self.generation.fetch_add(1, Ordering::Release);
            self.card.iter().for_each(|card| card.unmap(start));
        }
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
        self.entry_at(address)
            .filter(|entry| entry.allows(access) && !self.has_lost_pages(entry))
            .ok_or(PageFault { address, access })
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
        if let Some(card) = &self.card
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
        host.is_some_and(|host| self.distrusts_userptrs || host != entry.start)
    }

    fn has_lost_pages(&self, entry: &Entry) -> bool {
        self.may_lose_pages(entry) && entry.buffer.pages.are_gone()
    }
}
