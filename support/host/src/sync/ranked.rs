//! A rank, added to a lock of either kind.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::order::{Held, Rank};

/// A lock `L` of rank `R`.
pub struct Ranked<L, R> {
    pub(super) lock: L,
    rank: PhantomData<R>,
}

impl<L, R: Rank> Ranked<L, R> {
    pub(super) const fn around(lock: L) -> Self {
        Self { lock, rank: PhantomData }
    }

    #[inline]
    #[track_caller]
    pub(super) fn wait_for<'a, G>(&'a self, take: impl FnOnce(&'a L) -> G) -> Guard<G, R> {
        Guard { held: Held::in_order(), guard: take(&self.lock) }
    }
}

impl<L: Default, R: Rank> Default for Ranked<L, R> {
    fn default() -> Self {
        Self::around(L::default())
    }
}

impl<L: fmt::Debug, R> fmt::Debug for Ranked<L, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lock.fmt(f)
    }
}

/// The guard `G` of a lock of rank `R`. Guards may be dropped in any order.
#[must_use = "dropping it unlocks"]
pub struct Guard<G, R: Rank> {
    pub(super) guard: G,
    pub(super) held: Held<R>,
}

impl<G, R: Rank> Guard<G, R> {
    #[inline]
    #[track_caller]
    pub(super) fn without_waiting(guard: G) -> Self {
        Self { guard, held: Held::in_any_order() }
    }
}

impl<G: Deref, R: Rank> Deref for Guard<G, R> {
    type Target = G::Target;

    #[inline]
    fn deref(&self) -> &G::Target {
        &self.guard
    }
}

impl<G: DerefMut, R: Rank> DerefMut for Guard<G, R> {
    #[inline]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.guard
    }
}
