//! Resources of the program's that last as long as the graphs that use them.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use wavehost_abi::hip::{hipGraphUserObjectMove, hipUserObjectNoDestructorSync};

use super::Graph;
use crate::error::{Result, valid};
use crate::handle::{Handle, Table};
use crate::stream::HostCall;

static OBJECTS: Table<UserObject> = Table::new(b'U');

pub type ObjectHandle = Handle<UserObject>;

pub struct UserObject {
    destructor: HostCall,
    /// The program's and the graphs' together, as a program can move its own to a graph.
    references: AtomicU64,
}

pub fn create(destructor: HostCall, references: c_uint, flags: c_uint) -> Result<ObjectHandle> {
    valid(flags == hipUserObjectNoDestructorSync)?;
    OBJECTS.insert(Arc::new(UserObject { destructor, references: checked(references)?.into() }))
}

fn checked(count: c_uint) -> Result<u64> {
    valid((1..=c_int::MAX as c_uint).contains(&count)).map(|()| count.into())
}

/// As with AMD's runtime, it is no error to name an object that has been destroyed, or to release
/// more references than there are. Neither has any effect.
impl ObjectHandle {
    pub fn retain(self, count: c_uint) -> Result {
        valid(!self.is_null()).and(checked(count)).map(|count| self.add(count))
    }

    pub fn release(self, count: c_uint) -> Result {
        valid(!self.is_null()).and(checked(count)).map(|count| self.subtract(count))
    }

    fn add(self, count: u64) {
        OBJECTS.get(self).map(|object| object.references.fetch_add(count, Ordering::Relaxed));
    }

    fn subtract(self, count: u64) {
        let Some(object) = OBJECTS.get(self) else { return };
        let fewer = |references: u64| references.checked_sub(count);
        if object.references.fetch_update(Ordering::AcqRel, Ordering::Acquire, fewer) == Ok(count)
            && OBJECTS.remove(self).is_some()
        {
            object.destructor.run();
        }
    }
}

/// The references that one graph or executable holds. Dropping them may run the program's code.
#[derive(Default)]
pub struct References(FxHashMap<ObjectHandle, u64>);

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A copy has one reference to each object.
impl Clone for References {
    fn clone(&self) -> Self {
        self.0.keys().for_each(|object| object.add(1));
        Self(self.0.keys().map(|object| (*object, 1)).collect())
    }
}

impl Drop for References {
    fn drop(&mut self) {
        self.0.iter().for_each(|(object, count)| object.subtract(*count));
    }
}

impl Graph {
    pub fn retain(&self, object: ObjectHandle, count: c_uint, flags: c_uint) -> Result {
        valid(!object.is_null() && (flags == 0 || flags == hipGraphUserObjectMove))?;
        let (count, held) = (checked(count)?, &mut self.objects.lock().0);
        if flags != hipGraphUserObjectMove {
            object.add(count);
        }
        *held.entry(object).or_default() += count;
        Ok(())
    }

    pub fn release(&self, object: ObjectHandle, count: c_uint) -> Result {
        valid(!object.is_null())?;
        let (count, mut held) = (checked(count)?, self.objects.lock());
        let Some(total) = held.0.get_mut(&object).filter(|total| **total >= count) else {
            return Ok(());
        };
        *total -= count;
        if *total == 0 {
            held.0.remove(&object);
        }
        drop(held);
        object.subtract(count);
        Ok(())
    }
}
