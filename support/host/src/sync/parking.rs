//! Ranked locks over `parking_lot`'s, for code that never goes on in a forked child.
#![expect(clippy::disallowed_types, reason = "it ranks them")]

use std::time::Duration;

use parking_lot::WaitTimeoutResult;

use super::order::{Leaf, Rank};
use super::ranked::{Guard, Ranked};

pub type Mutex<T, R = Leaf> = Ranked<parking_lot::Mutex<T>, R>;
pub type MutexGuard<'a, T, R = Leaf> = Guard<parking_lot::MutexGuard<'a, T>, R>;
pub type RwLock<T, R = Leaf> = Ranked<parking_lot::RwLock<T>, R>;

impl<T, R: Rank> Mutex<T, R> {
    pub const fn new(value: T) -> Self {
        Self::around(parking_lot::Mutex::new(value))
    }

    #[inline]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T, R> {
        self.wait_for(|lock| lock.lock())
    }

    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T, R>> {
        Some(Guard::without_waiting(self.lock.try_lock()?))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.lock.get_mut()
    }
}

impl<T, R: Rank> MutexGuard<'_, T, R> {
    /// Runs `action` without the lock.
    #[track_caller]
    pub fn unlocked<U>(this: &mut Self, action: impl FnOnce() -> U) -> U {
        this.held.suspend(|| parking_lot::MutexGuard::unlocked(&mut this.guard, action))
    }
}

impl<T, R: Rank> RwLock<T, R> {
    pub const fn new(value: T) -> Self {
        Self::around(parking_lot::RwLock::new(value))
    }

    #[inline]
    #[track_caller]
    pub fn read(&self) -> Guard<parking_lot::RwLockReadGuard<'_, T>, R> {
        self.wait_for(|lock| lock.read())
    }

    #[inline]
    #[track_caller]
    pub fn write(&self) -> Guard<parking_lot::RwLockWriteGuard<'_, T>, R> {
        self.wait_for(|lock| lock.write())
    }
}

#[derive(Debug, Default)]
pub struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub const fn new() -> Self {
        Self(parking_lot::Condvar::new())
    }

    /// Says whether a thread was waiting.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    #[track_caller]
    pub fn wait<T, R: Rank>(&self, guard: &mut MutexGuard<'_, T, R>) {
        guard.held.suspend(|| self.0.wait(&mut guard.guard));
    }

    #[track_caller]
    pub fn wait_for<T, R: Rank>(
        &self,
        guard: &mut MutexGuard<'_, T, R>,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        guard.held.suspend(|| self.0.wait_for(&mut guard.guard, timeout))
    }
}
