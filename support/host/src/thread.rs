//! Threads of our own.
//!
//! A library's constructor may wait for one of these while it holds the dynamic loader's lock, so
//! they never take that lock. A thread of the standard library does, to size its stack and to
//! register its thread-local destructors, and so these are plain POSIX threads. For the thread-local
//! values of other crates, see `wavehost_shim_build::link_as_guest`.

use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, ptr};

use crate::{sanitizer, stack};

/// Enough for the program's callbacks, which expect a main thread's stack, and for our compilers.
const STACK_SIZE: usize = 16 << 20;
/// Linux keeps this many bytes of a thread's name.
const NAME_LENGTH: usize = 15;

/// A thread raises these itself, and blocking them would hide a crash from the program's handler.
/// `SIGPROF` is how a profiler sees the time that the thread takes.
const OWN_SIGNALS: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGPROF,
];

/// Tells a running thread from every other that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId(libc::pthread_t);

impl ThreadId {
    pub fn current() -> Self {
        // SAFETY: it has no preconditions.
        Self(unsafe { libc::pthread_self() })
    }
}

/// Dropping it lets the thread run on.
#[derive(Debug)]
pub struct Thread(ThreadId);

impl Thread {
    pub fn id(&self) -> ThreadId {
        self.0
    }

    pub fn join(self) {
        let ThreadId(thread) = mem::ManuallyDrop::new(self).0;
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_join(thread, ptr::null_mut()) };
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: as in `join`.
        unsafe { libc::pthread_detach(self.0.0) };
    }
}

thread_local! {
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this library started the calling thread.
pub fn is_ours() -> bool {
    IS_OURS.get()
}

struct Start {
    name: CString,
    body: Box<dyn FnOnce() + Send>,
}

/// Starts a thread that takes none of the program's signals, and has the default floating-point
/// modes whatever the program's are. A panic ends the thread alone.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let name = CString::new(&name.as_bytes()[..name.len().min(NAME_LENGTH)])?;
    let start = Box::into_raw(Box::new(Start { name, body: Box::new(body) }));
    // Before glibc 2.35, the first thread to use a library's thread-local data takes the lock.
    stack::touch_thread_local_data();
    let (mut thread, mut attributes) = (0, MaybeUninit::uninit());
    // SAFETY: the attributes are initialised first, and `start` is the new thread's if there is one.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_SIZE);
        let error = with_signals_blocked(|| {
            libc::pthread_create(&mut thread, attributes.as_ptr(), run, start.cast())
        });
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if error != 0 {
            drop(Box::from_raw(start));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(Thread(ThreadId(thread)))
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    const FE_DFL_ENV: *const c_void = ptr::without_provenance(usize::MAX);
    unsafe extern "C" {
        fn fesetenv(environment: *const c_void) -> c_int;
    }
    let _unseen = sanitizer::Unseen::begin();
    // SAFETY: `spawn` gave this thread the box. The other calls change only this thread.
    let start = unsafe {
        let start = Box::from_raw(start.cast::<Start>());
        libc::pthread_setname_np(libc::pthread_self(), start.name.as_ptr());
        fesetenv(FE_DFL_ENV);
        start
    };
    IS_OURS.set(true);
    // The panic has been printed already.
    _ = catch_unwind(AssertUnwindSafe(start.body));
    ptr::null_mut()
}

/// A thread inherits its creator's mask, and so is never without it.
fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before they are read, and the old mask is put back.
    unsafe {
        let (mut blocked, mut previous) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for signal in OWN_SIGNALS {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        result
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn is_blocked(signal: c_int) -> bool {
        // SAFETY: the first call fills the set.
        unsafe {
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            libc::sigismember(&mask, signal) == 1
        }
    }

    #[test]
    fn only_the_new_thread_blocks_the_programs_signals() {
        let (tell, told) = mpsc::channel();
        let look = move || tell.send([libc::SIGUSR1, libc::SIGSEGV].map(is_blocked)).unwrap();
        spawn("a name that is too long for Linux", look).unwrap().join();
        assert_eq!(told.try_recv(), Ok([true, false]));
        assert!(!is_blocked(libc::SIGUSR1));
    }

    #[test]
    fn a_panic_drops_what_the_thread_held_and_spares_the_process() {
        let (tell, told) = mpsc::channel::<()>();
        let fail = move || {
            let _held = tell;
            panic!("as the test intends");
        };
        spawn("panics", fail).unwrap().join();
        assert_eq!(told.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }
}
