//! The tables of functions that tools are given.

use std::mem::{offset_of, transmute_copy};
use std::sync::atomic::{AtomicPtr, Ordering};

/// A table of function pointers as tools expect it. They replace entries in place.
#[repr(C)]
pub struct Table<const N: usize> {
    major_version: u32,
    size: u32,
    step_version: u32,
    reserved: u32,
    entries: [AtomicPtr<()>; N],
    /// Beyond the size that tools are told of.
    originals: [AtomicPtr<()>; N],
}

impl<const N: usize> Table<N> {
    pub const fn new(major_version: u32, step_version: u32, functions: [*mut (); N]) -> Self {
        // SAFETY: an atomic pointer is laid out as a plain one.
        let (entries, originals) =
            unsafe { (transmute_copy(&functions), transmute_copy(&functions)) };
        let size = offset_of!(Self, originals) as u32;
        Self { major_version, size, step_version, reserved: 0, entries, originals }
    }

    #[inline]
    pub fn get(&self, slot: usize) -> *mut () {
        self.entries[slot].load(Ordering::Relaxed)
    }

    /// Undoes what tools have replaced.
    pub fn restore(&self) {
        for (entry, original) in self.entries.iter().zip(&self.originals) {
            entry.store(original.load(Ordering::Relaxed), Ordering::Relaxed);
        }
    }
}
