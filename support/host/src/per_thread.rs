//! A thread's own state, which is there whenever the thread can call us.
//!
//! An ordinary thread-local value is gone for good once it has been destroyed, and the program's
//! destructors, which may run later, still call us. This state hangs on a POSIX key instead: `exit`
//! leaves it alone, and a destructor that wants it after its thread has dropped it gets a new one.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;
use std::thread::LocalKey;

/// Declares a [`PerThread`]: `per_thread!(static NAME: Type);`.
#[macro_export]
macro_rules! per_thread {
    ($(#[$attribute:meta])* static $name:ident: $type:ty) => {
        $(#[$attribute])*
        const $name: $crate::PerThread<$type> = {
            ::std::thread_local! {
                static SLOT: ::std::cell::Cell<*const $type> =
                    const { ::std::cell::Cell::new(::std::ptr::null()) };
            }
            // SAFETY: nothing else can name the slot.
            unsafe { $crate::PerThread::new(&SLOT) }
        };
    };
}

type Slot<T> = &'static LocalKey<Cell<*const T>>;

/// A value that each thread makes from its default at first use, and drops as it ends.
pub struct PerThread<T: 'static>(Slot<T>);

impl<T: Default> PerThread<T> {
    /// # Safety
    /// `slot` must start null, and be used for nothing else.
    #[doc(hidden)]
    pub const unsafe fn new(slot: Slot<T>) -> Self {
        Self(slot)
    }

    #[inline]
    pub fn with<R>(&self, action: impl FnOnce(&T) -> R) -> R {
        let value = Some(self.0.get()).filter(|value| !value.is_null());
        // SAFETY: the value is this thread's, and only the thread's end frees it.
        action(unsafe { &*value.unwrap_or_else(|| self.attach()) })
    }

    #[cold]
    fn attach(&self) -> *const T {
        let (slot, value) = (self.0, Box::into_raw(Box::<T>::default()));
        slot.set(value);
        at_thread_end(Box::new(move || {
            slot.set(ptr::null());
            // SAFETY: it came from a box, and the slot was the only way to it.
            drop(unsafe { Box::from_raw(value) });
        }));
        value
    }
}

/// What a thread has to do as it ends, latest first.
struct Chore {
    run: Box<dyn FnOnce()>,
    next: *mut Chore,
}

/// If the process has run out of keys, the chore is never done.
fn at_thread_end(run: Box<dyn FnOnce()>) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `do_chores` stays loaded, as none of our libraries is ever unmapped.
        (unsafe { libc::pthread_key_create(&mut key, Some(do_chores)) } == 0).then_some(key)
    };
    let Some(key) = *KEY.get_or_init(create) else { return };
    // SAFETY: the key is live, and its value is what `do_chores` expects.
    unsafe {
        let next = libc::pthread_getspecific(key).cast();
        libc::pthread_setspecific(key, Box::into_raw(Box::new(Chore { run, next })).cast());
    }
}

/// The C library has cleared the key, and calls this again if a chore sets it.
unsafe extern "C" fn do_chores(first: *mut c_void) {
    let mut chore = first.cast::<Chore>();
    crate::enter(|| {
        while !chore.is_null() {
            // SAFETY: `at_thread_end` made it from a box, and only this list refers to it.
            let Chore { run, next } = *unsafe { Box::from_raw(chore) };
            _ = catch_unwind(AssertUnwindSafe(run));
            chore = next;
        }
    });
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn a_late_destructor_finds_state_and_all_of_it_is_dropped() {
        static DROPPED: AtomicU32 = AtomicU32::new(0);
        #[derive(Default)]
        struct Worth(Cell<u32>);
        impl Drop for Worth {
            fn drop(&mut self) {
                DROPPED.fetch_add(self.0.get(), Ordering::Relaxed);
            }
        }
        per_thread!(static WORTH: Worth);

        let body = || {
            at_thread_end(Box::new(|| WORTH.with(|worth| worth.0.update(|old| old + 10))));
            WORTH.with(|worth| worth.0.set(1));
        };
        crate::thread::spawn("ends", body).unwrap().join();
        assert_eq!(DROPPED.load(Ordering::Relaxed), 11);
        assert_eq!(WORTH.with(|worth| worth.0.get()), 0);
    }
}
