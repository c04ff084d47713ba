//! Telling a forked child from its parent.
//!
//! A child has none of its parent's threads or GPU mappings, and any lock that another thread held
//! stays held. So nothing is locked round `fork`, and nothing is repaired after it: the child leaves
//! its parent's state untouched, and either starts afresh or refuses.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

/// Grows in each child.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// One process in a line of descent. Unlike a process id, it costs no system call to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u64);

impl Process {
    #[expect(clippy::disallowed_methods, reason = "this is the one place")]
    pub fn current() -> Self {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Ordering::Relaxed);
        }
        // Not a `Once`, which a child could find half done. Registering twice does no harm.
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only touches an atomic, which is safe in a forked child.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            IS_WATCHING.store(true, Ordering::Release);
        }
        Self(GENERATION.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == GENERATION.load(Ordering::Relaxed)
    }
}

/// A value that each process makes for itself at first use, from its default, and never drops.
pub struct ProcessLocal<T>(AtomicPtr<(Process, T)>);

impl<T: Default + Sync + 'static> ProcessLocal<T> {
    #[allow(clippy::new_without_default, reason = "only statics have a use for it")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> &'static T {
        let known = self.0.load(Ordering::Acquire);
        // SAFETY: the pointer is null or comes from a box that is never freed.
        match unsafe { known.as_ref() } {
            Some((owner, value)) if owner.is_current() => value,
            _ => self.replace(known),
        }
    }

    /// The value, if this process has asked for it before. It allocates nothing.
    pub fn peek(&self) -> Option<&'static T> {
        // SAFETY: as in `get`.
        let (owner, value) = unsafe { self.0.load(Ordering::Acquire).as_ref() }?;
        owner.is_current().then_some(value)
    }

    #[cold]
    fn replace(&self, old: *mut (Process, T)) -> &'static T {
        let fresh = Box::into_raw(Box::new((Process::current(), T::default())));
        if self.0.compare_exchange(old, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread's value won, so nothing has seen this one.
            drop(unsafe { Box::from_raw(fresh) });
        }
        self.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::Mutex;

    #[test]
    fn a_child_starts_afresh_though_its_parent_holds_the_lock() {
        static COUNT: ProcessLocal<Mutex<u32>> = ProcessLocal::new();
        let (parent, mut held) = (Process::current(), COUNT.get().lock());
        *held = 7;
        // SAFETY: the child leaves by `_exit`, and `status` is a place for the result.
        let status = unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                let is_fresh = COUNT.get().try_lock().is_some_and(|count| *count == 0);
                libc::_exit((!is_fresh || parent.is_current()).into());
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!(status, 0);
        drop(held);
        assert!(parent.is_current());
        assert_eq!(*COUNT.get().lock(), 7);
    }
}
