//! Ranked locks over the standard library's.
#![expect(clippy::disallowed_types, reason = "it ranks them")]

use std::sync::{self, PoisonError, TryLockError};
use std::time::Instant;

use super::order::{Leaf, Rank};
use super::ranked::{Guard, Ranked};

pub type Mutex<T, R = Leaf> = Ranked<sync::Mutex<T>, R>;
pub type MutexGuard<'a, T, R = Leaf> = Guard<sync::MutexGuard<'a, T>, R>;
pub type RwLock<T, R = Leaf> = Ranked<sync::RwLock<T>, R>;
pub type RwLockReadGuard<'a, T, R = Leaf> = Guard<sync::RwLockReadGuard<'a, T>, R>;
pub type RwLockWriteGuard<'a, T, R = Leaf> = Guard<sync::RwLockWriteGuard<'a, T>, R>;

impl<T, R: Rank> Mutex<T, R> {
    pub const fn new(value: T) -> Self {
        Self::around(sync::Mutex::new(value))
    }

    #[inline]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T, R> {
        self.wait_for(|lock| lock.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T, R>> {
        Some(Guard::without_waiting(match self.lock.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        }))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.lock.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.lock.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T, R: Rank> RwLock<T, R> {
    pub const fn new(value: T) -> Self {
        Self::around(sync::RwLock::new(value))
    }

    #[inline]
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T, R> {
        self.wait_for(|lock| lock.read().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T, R> {
        self.wait_for(|lock| lock.write().unwrap_or_else(PoisonError::into_inner))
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
    #[track_caller]
    pub fn wait_while<'a, T, R: Rank>(
        &self,
        Guard { guard, mut held }: MutexGuard<'a, T, R>,
        deadline: Option<Instant>,
        must_wait: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T, R> {
        // `must_wait` runs under the lock, so only the taking again is checked here.
        held.suspend(|| ());
        let guard = match deadline {
            None => self.0.wait_while(guard, must_wait).unwrap_or_else(PoisonError::into_inner),
            Some(deadline) => {
                let timeout = deadline.saturating_duration_since(Instant::now());
                let woken = self.0.wait_timeout_while(guard, timeout, must_wait);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
        };
        Guard { guard, held }
    }
}
