//! Resources of the program's that last as long as the graphs that use them.

use rustc_hash::FxHashMap;

use crate::prelude::*;
use crate::stream::{HostCall, Job};

pub type UserObjects = Table<UserObjectHandle, UserObject>;

pub struct UserObject {
    table: &'static UserObjects,
    handle: UserObjectHandle,
    destructor: HostCall,
    /// The program's and the graphs' together, as a program can move its own to a graph.
    references: AtomicU64,
}

/// A number of references that the program has named.
#[derive(Clone, Copy)]
pub struct Count(u64);

impl Count {
    pub fn new(count: c_uint) -> Result<Self> {
        valid((1..=c_int::MAX as c_uint).contains(&count)).map(|()| Self(count.into()))
    }
}

impl UserObject {
    pub fn create(
        table: &'static UserObjects,
        destructor: HostCall,
        count: Count,
    ) -> Result<UserObjectHandle> {
        let make =
            |handle| Arc::new(Self { table, handle, destructor, references: count.0.into() });
        Ok(table.insert_with(make)?.handle)
    }

    pub fn retain(&self, count: Count) {
        self.references.fetch_add(count.0, Ordering::Relaxed);
    }

    /// As with AMD's runtime, releasing more references than there are has no effect.
    pub fn release(&self, Count(count): Count) {
        let fewer = |references: u64| references.checked_sub(count);
        if self.references.fetch_update(Ordering::AcqRel, Ordering::Acquire, fewer) == Ok(count)
            && self.table.remove(self.handle).is_some()
        {
            _ = self.destructor.run();
        }
    }
}

/// The references that one graph or executable holds. Dropping them may run the program's code.
#[derive(Default)]
pub struct References(FxHashMap<UserObjectHandle, (Arc<UserObject>, u64)>);

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes over references that have been counted already.
    pub fn adopt(&mut self, object: Arc<UserObject>, count: Count) {
        self.0.entry(object.handle).or_insert((object, 0)).1 += count.0;
    }

    /// Hands that many back to the caller, if there are enough.
    pub fn give_up(&mut self, object: &UserObject, Count(count): Count) -> bool {
        let held = self.0.get_mut(&object.handle).filter(|(_, held)| *held >= count);
        let Some((_, held)) = held else { return false };
        *held -= count;
        if *held == 0 {
            self.0.remove(&object.handle);
        }
        true
    }
}

/// A copy has one reference to each object.
impl Clone for References {
    fn clone(&self) -> Self {
        self.0.values().for_each(|(object, _)| object.retain(Count(1)));
        Self(self.0.iter().map(|(handle, (object, _))| (*handle, (object.clone(), 1))).collect())
    }
}

impl Drop for References {
    fn drop(&mut self) {
        self.0.values().for_each(|(object, count)| object.release(Count(*count)));
    }
}
