//! A lock to hold while the program is called, which may call us again.

use std::ops::Deref;
use std::sync::PoisonError;

use super::order::{Held, Program};
use super::standard::{Condvar, Mutex};
use crate::thread::ThreadId;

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
    _held: Held<Program>,
}

impl<T> ReentrantMutex<T> {
    pub const fn new(value: T) -> Self {
        Self { holder: Mutex::new(None), released: Condvar::new(), value }
    }

    #[track_caller]
    pub fn lock(&self) -> ReentrantGuard<'_, T> {
        let (_held, me) = (Held::in_order(), ThreadId::current());
        let is_anothers = |holder: &mut Option<Holder>| holder.is_some_and(|it| it.thread != me);
        let mut holder = self.released.wait_while(self.holder.lock(), None, is_anothers);
        holder.get_or_insert(Holder { thread: me, depth: 0 }).depth += 1;
        ReentrantGuard { lock: self, _held }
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
        // Unchecked, since a guard may be dropped under a leaf. Nothing is locked under this one.
        let mut holder = self.lock.holder.lock.lock().unwrap_or_else(PoisonError::into_inner);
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
    #[expect(clippy::disallowed_methods, reason = "they stand for the program's")]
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
