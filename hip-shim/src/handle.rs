//! Handles that can be checked without being dereferenced.
//!
//! A handle holds its kind, a slot's index and that slot's generation, so a stale one, or
//! one of another kind, finds nothing. A look-up locks only its own slot.

use std::sync::Arc;

use wavehost_host::sync::parking::{Mutex, RwLock};

use crate::error::{Error, Result, ensure};
use crate::ffi::Address;

/// Programs keep flags in the low bits of what they take to be pointers.
const INDEX_SHIFT: u32 = 4;
const INDEX_BITS: u32 = 24;
const GENERATION_SHIFT: u32 = INDEX_SHIFT + INDEX_BITS;
const GENERATION_BITS: u32 = 24;
const KIND_SHIFT: u32 = GENERATION_SHIFT + GENERATION_BITS;
/// It leaves room for all the threads that may be adding one.
const MOST_SLOTS: usize = (1 << INDEX_BITS) - (1 << 16);

/// What the program holds in place of an object. `KIND` is a letter that no other kind has.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle<const KIND: u8>(usize);

pub type FatBinaryHandle = Handle<b'B'>;
pub type EventHandle = Handle<b'E'>;
pub type FunctionHandle = Handle<b'F'>;
pub type GraphHandle = Handle<b'G'>;
pub type LibraryHandle = Handle<b'L'>;
pub type ModuleHandle = Handle<b'M'>;
pub type NodeHandle = Handle<b'N'>;
pub type PoolHandle = Handle<b'P'>;
pub type StreamHandle = Handle<b'S'>;
pub type UserObjectHandle = Handle<b'U'>;
pub type PhysicalHandle = Handle<b'V'>;
pub type ExecutableHandle = Handle<b'X'>;

impl<const KIND: u8> Handle<KIND> {
    pub const NULL: Self = Self::from_bits(0);

    pub const fn from_bits(bits: usize) -> Self {
        Self(bits)
    }

    /// For a handle that arrives in a C structure.
    pub fn from_pointer<Opaque>(pointer: *const Opaque) -> Self {
        Self::from_bits(pointer.addr())
    }

    /// The handle as the pointer that the program takes it for.
    pub fn address(self) -> Address {
        Address(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    fn index(self) -> usize {
        self.0 >> INDEX_SHIFT & ((1 << INDEX_BITS) - 1)
    }

    fn next_generation(self) -> Self {
        const MASK: usize = ((1 << GENERATION_BITS) - 1) << GENERATION_SHIFT;
        Self::from_bits(self.0 & !MASK | (self.0 + (1 << GENERATION_SHIFT)) & MASK)
    }
}

type Slot<H, T> = RwLock<Option<(H, Arc<T>)>>;

/// The live objects of one kind.
pub struct Table<H, T> {
    slots: boxcar::Vec<Slot<H, T>>,
    /// The next handle of each vacant slot.
    released: Mutex<Vec<H>>,
}

impl<const KIND: u8, T> Table<Handle<KIND>, T> {
    pub const fn new() -> Self {
        Self { slots: boxcar::Vec::new(), released: Mutex::new(Vec::new()) }
    }

    pub fn insert(&self, object: Arc<T>) -> Result<Handle<KIND>> {
        self.fill_slot(|_| object)
    }

    /// For an object that knows its own handle.
    pub fn insert_with(&self, make: impl FnOnce(Handle<KIND>) -> Arc<T>) -> Result<Arc<T>> {
        self.get(self.fill_slot(make)?).ok_or(Error::InvalidHandle)
    }

    fn fill_slot(&self, make: impl FnOnce(Handle<KIND>) -> Arc<T>) -> Result<Handle<KIND>> {
        let entry = |handle| Some((handle, make(handle)));
        let released = self.released.lock().pop();
        if let Some(handle) = released {
            *self.slots[handle.index()].write() = entry(handle);
            return Ok(handle);
        }
        ensure(self.slots.count() < MOST_SLOTS, Error::OutOfMemory)?;
        let first = |index: usize| Handle(usize::from(KIND) << KIND_SHIFT | index << INDEX_SHIFT);
        Ok(first(self.slots.push_with(|index| Slot::new(entry(first(index))))))
    }

    pub fn get(&self, handle: Handle<KIND>) -> Option<Arc<T>> {
        let slot = self.slots.get(handle.index())?.read();
        slot.as_ref().filter(|(current, _)| *current == handle).map(|(_, object)| object.clone())
    }

    pub fn remove(&self, handle: Handle<KIND>) -> Option<Arc<T>> {
        let slot = self.slots.get(handle.index())?;
        let (_, object) = slot.write().take_if(|(current, _)| *current == handle)?;
        self.released.lock().push(handle.next_generation());
        Some(object)
    }

    /// The live objects, with their handles.
    pub fn entries(&self) -> Vec<(Handle<KIND>, Arc<T>)> {
        self.slots.iter().filter_map(|(_, slot)| slot.read().clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_object_is_found_by_its_own_handle() {
        let table = Table::<EventHandle, _>::new();
        let handles: Vec<_> = (0..1000).map(|n| table.insert(Arc::new(n)).unwrap()).collect();
        for (n, handle) in handles.into_iter().enumerate() {
            assert_eq!(table.get(handle).as_deref(), Some(&n));
        }
    }

    #[test]
    fn a_stale_handle_does_not_find_its_successor() {
        let table = Table::<EventHandle, _>::new();
        let stale = table.insert(Arc::new("first")).unwrap();
        assert!(table.remove(stale).is_some());
        let successor = table.insert(Arc::new("second")).unwrap();
        assert_eq!(successor.index(), stale.index());
        assert!(table.get(stale).is_none() && table.remove(stale).is_none());
        assert!(table.get(successor).is_some());
    }

    #[test]
    fn foreign_handles_find_nothing() {
        let (ours, theirs) = (Table::<EventHandle, _>::new(), Table::<StreamHandle, _>::new());
        ours.insert(Arc::new(())).unwrap();
        let foreign = Handle::from_bits(theirs.insert(Arc::new(())).unwrap().0);
        for handle in [foreign, Handle::NULL, Handle::from_bits(usize::MAX)] {
            assert!(ours.get(handle).is_none());
        }
    }
}
