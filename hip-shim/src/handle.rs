//! Handles that can be checked without being dereferenced.
//!
//! A handle holds its table's tag, a slot's index and that slot's generation, so a stale one, or
//! one of another kind, finds nothing. A look-up locks only its own slot.

use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use crate::error::{Error, Result};
use crate::ffi::Address;

/// Programs keep flags in the low bits of what they take to be pointers.
const INDEX_SHIFT: u32 = 4;
const INDEX_BITS: u32 = 24;
const GENERATION_SHIFT: u32 = INDEX_SHIFT + INDEX_BITS;
const GENERATION_BITS: u32 = 24;
const TAG_SHIFT: u32 = GENERATION_SHIFT + GENERATION_BITS;

/// What the program holds in place of a `T`.
#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const NULL: Self = Self::from_bits(0);

    pub const fn from_bits(bits: usize) -> Self {
        Self(bits, PhantomData)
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

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T> Hash for Handle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

type Slot<T> = RwLock<Option<(Handle<T>, Arc<T>)>>;

/// The live objects of one kind.
pub struct Table<T> {
    tag: u8,
    /// Block `n` has `1 << n` slots, so that the table grows without moving any.
    blocks: [OnceLock<Box<[Slot<T>]>>; INDEX_BITS as usize + 1],
    vacancies: Mutex<Vacancies<T>>,
}

struct Vacancies<T> {
    released: Vec<Handle<T>>,
    first_unused: usize,
}

impl<T> Table<T> {
    /// `tag` is a letter that no other table has.
    pub const fn new(tag: u8) -> Self {
        Self {
            tag,
            blocks: [const { OnceLock::new() }; _],
            vacancies: Mutex::new(Vacancies { released: Vec::new(), first_unused: 0 }),
        }
    }

    pub fn insert(&self, object: Arc<T>) -> Result<Handle<T>> {
        let handle = self.vacancy().ok_or(Error::OutOfMemory)?;
        let (block, position) = place(handle.index());
        let slots =
            self.blocks[block].get_or_init(|| (0..1 << block).map(|_| Slot::default()).collect());
        *slots[position].write() = Some((handle, object));
        Ok(handle)
    }

    pub fn get(&self, handle: Handle<T>) -> Option<Arc<T>> {
        let slot = self.slot(handle.index())?.read();
        slot.as_ref().filter(|(current, _)| *current == handle).map(|(_, object)| object.clone())
    }

    pub fn remove(&self, handle: Handle<T>) -> Option<Arc<T>> {
        let slot = self.slot(handle.index())?;
        let (_, object) = slot.write().take_if(|(current, _)| *current == handle)?;
        self.vacancies.lock().released.push(handle.next_generation());
        Some(object)
    }

    /// The live objects, with their handles.
    pub fn entries(&self) -> Vec<(Handle<T>, Arc<T>)> {
        let slots = self.blocks.iter().filter_map(OnceLock::get).flatten();
        slots.filter_map(|slot| slot.read().clone()).collect()
    }

    fn vacancy(&self) -> Option<Handle<T>> {
        let mut vacancies = self.vacancies.lock();
        vacancies.released.pop().or_else(|| {
            let index = Some(vacancies.first_unused).filter(|index| index >> INDEX_BITS == 0)?;
            vacancies.first_unused += 1;
            Some(Handle::from_bits(usize::from(self.tag) << TAG_SHIFT | index << INDEX_SHIFT))
        })
    }

    fn slot(&self, index: usize) -> Option<&Slot<T>> {
        let (block, position) = place(index);
        Some(&self.blocks[block].get()?[position])
    }
}

/// The block that holds slot `index`, and its position there.
fn place(index: usize) -> (usize, usize) {
    let block = (index + 1).ilog2() as usize;
    (block, index + 1 - (1 << block))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_object_is_found_by_its_own_handle() {
        let table = Table::new(b'a');
        let handles: Vec<_> = (0..1000).map(|n| table.insert(Arc::new(n)).unwrap()).collect();
        for (n, handle) in handles.into_iter().enumerate() {
            assert_eq!(table.get(handle).as_deref(), Some(&n));
        }
    }

    #[test]
    fn a_stale_handle_does_not_find_its_successor() {
        let table = Table::new(b'a');
        let stale = table.insert(Arc::new("first")).unwrap();
        assert!(table.remove(stale).is_some());
        let successor = table.insert(Arc::new("second")).unwrap();
        assert_eq!(successor.index(), stale.index());
        assert!(table.get(stale).is_none() && table.remove(stale).is_none());
        assert!(table.get(successor).is_some());
    }

    #[test]
    fn foreign_handles_find_nothing() {
        let (ours, theirs) = (Table::new(b'a'), Table::new(b'b'));
        ours.insert(Arc::new(())).unwrap();
        let foreign = theirs.insert(Arc::new(())).unwrap();
        for handle in [foreign, Handle::NULL, Handle::from_bits(usize::MAX)] {
            assert!(ours.get(handle).is_none());
        }
    }
}
