//! Handles that are checked without being followed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use wavehost_host::sync::RwLock;
use wavehost_runtime::ProcessLocal;

/// The kinds of object that last as long as the process. Their handles are a kind and a number.
#[derive(Clone, Copy)]
pub enum Permanent {
    Agent = 0x5701,
    Pool,
    Cache,
    Isa,
    Wavefront,
}

impl Permanent {
    pub fn handle(self, number: usize) -> u64 {
        (self as u64) << u32::BITS | number as u64
    }

    pub fn number(self, handle: u64) -> Option<usize> {
        (handle >> u32::BITS == self as u64).then_some(handle as u32 as usize)
    }
}

/// A 32-bit key that no other object of any kind has had.
pub fn fresh_key() -> u64 {
    // Far from the small numbers that a wrong handle is likely to be.
    static NEXT: AtomicU64 = AtomicU64::new(0x5748_0000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The live objects of one kind. Objects are dropped, and callbacks called, outside its lock.
pub struct Registry<T>(ProcessLocal<RwLock<FxHashMap<u64, Arc<T>>>>);

impl<T: Send + Sync + 'static> Registry<T> {
    pub const fn new() -> Self {
        Self(ProcessLocal::new())
    }

    pub fn add(&self, object: T) -> u64 {
        let key = fresh_key();
        self.insert(key, Arc::new(object));
        key
    }

    pub fn insert(&self, key: u64, object: Arc<T>) {
        self.0.get().write().insert(key, object);
    }

    pub fn get(&self, key: u64) -> Option<Arc<T>> {
        self.0.get().read().get(&key).cloned()
    }

    pub fn remove(&self, key: u64) -> Option<Arc<T>> {
        self.0.get().write().remove(&key)
    }

    /// `test` runs under the lock.
    pub fn find_map<U>(&self, test: impl FnMut(&Arc<T>) -> Option<U>) -> Option<U> {
        self.0.get().read().values().find_map(test)
    }

    /// In order of key.
    pub fn all(&self) -> Vec<(u64, Arc<T>)> {
        let mut all: Vec<_> =
            self.0.get().read().iter().map(|(&key, it)| (key, it.clone())).collect();
        all.sort_unstable_by_key(|&(key, _)| key);
        all
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut *self.0.get().write());
        drop(all);
    }
}

/// A set of page addresses that is read without a lock.
pub struct AddressSet(Vec<AtomicU64>);

impl AddressSet {
    /// Four times the queues that the driver allows a process.
    const CAPACITY: usize = 4096;

    /// Every cell, from the one where `address` is most likely to be.
    #[inline]
    fn cells(&self, address: u64) -> impl Iterator<Item = &AtomicU64> {
        let (before, from) = self.0.split_at((address >> 12) as usize % Self::CAPACITY);
        from.iter().chain(before)
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address != 0 && self.cells(address).any(|cell| cell.load(Ordering::Acquire) == address)
    }

    /// False if the set is full.
    pub fn insert(&self, address: u64) -> bool {
        self.replace(address, 0, address)
    }

    pub fn remove(&self, address: u64) {
        self.replace(address, address, 0);
    }

    fn replace(&self, near: u64, old: u64, new: u64) -> bool {
        let swap =
            |cell: &AtomicU64| cell.compare_exchange(old, new, Ordering::AcqRel, Ordering::Relaxed);
        self.cells(near).any(|cell| swap(cell).is_ok())
    }
}

impl Default for AddressSet {
    fn default() -> Self {
        Self((0..Self::CAPACITY).map(|_| AtomicU64::new(0)).collect())
    }
}
