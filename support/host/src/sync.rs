//! Locks for code that goes on working in a forked child. They ignore poisoning.
//!
//! These wrap the standard library's, which keep no state outside themselves. Those of `parking_lot`
//! share a table of sleepers, which a child would inherit with its parent's threads still in it.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{self, PoisonError, TryLockError};
pub use std::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use crate::thread::ThreadId;

#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub const fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each notification is a system call, whether or not a thread waits.
#[derive(Debug, Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    pub const fn new() -> Self {
        Self(sync::Condvar::new())
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// Sleeps while `must_wait` says so, but not past `deadline`.
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: Option<Instant>,
        must_wait: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        let Some(deadline) = deadline else {
            return self.0.wait_while(guard, must_wait).unwrap_or_else(PoisonError::into_inner);
        };
        let timeout = deadline.saturating_duration_since(Instant::now());
        let woken = self.0.wait_timeout_while(guard, timeout, must_wait);
        woken.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// A lock that its holder may take again, as it must if it calls the program meanwhile.
#[derive(Default)]
pub struct ReentrantMutex<T> {
    holder: Mutex<Option<Holder>>,
    released: Condvar,
    value: T,
}

// SAFETY: only one thread at a time can reach the value.
unsafe impl<T: Send> Sync for ReentrantMutex<T> {}

pub struct ReentrantGuard<'a, T> {
    lock: &'a ReentrantMutex<T>,
    _stays_on_its_thread: PhantomData<*const T>,
}

impl<T> ReentrantMutex<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: Mutex::new(None), released: Condvar::new(), value }
    }

    pub fn lock(&self) -> ReentrantGuard<'_, T> {
        let me = ThreadId::current();
        let is_anothers = |holder: &mut Option<Holder>| holder.is_some_and(|it| it.thread != me);
        let mut holder = self.released.wait_while(self.holder.lock(), None, is_anothers);
        holder.get_or_insert(Holder { thread: me, depth: 0 }).depth += 1;
        ReentrantGuard { lock: self, _stays_on_its_thread: PhantomData }
    }
}

#[derive(Clone, Copy)]
struct Holder {
    thread: ThreadId,
    depth: usize,
}

impl<T> Deref for ReentrantGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.lock.value
    }
}

impl<T> Drop for ReentrantGuard<'_, T> {
    fn drop(&mut self) {
        let mut holder = self.lock.holder.lock();
        let is_last = |holder: &mut Holder| {
            holder.depth -= 1;
            holder.depth == 0
        };
        if holder.take_if(is_last).is_some() {
            self.lock.released.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::thread;

    use super::*;

    #[test]
    fn a_reentrant_lock_admits_its_holder_and_nobody_else() {
        let count = ReentrantMutex::new(Cell::new(0));
        let add = || {
            let outer = count.lock();
            let seen = count.lock().get();
            thread::yield_now();
            outer.set(seen + 1);
        };
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| (0..50).for_each(|_| add()))));
        assert_eq!(count.lock().get(), 200);
    }
}
