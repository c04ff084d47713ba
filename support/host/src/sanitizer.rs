//! What ThreadSanitizer needs to be told, when the program was built with it.
//!
//! It sees our calls of `malloc` and `memcpy`, but not the atomics and futexes that order them. So
//! it is told to ignore what our code touches, and that control passes between that code and the
//! program's as if through one lock. The program's own accesses, in its callbacks too, stay checked.

use std::ffi::{c_char, c_int, c_void};

type Annotation = unsafe extern "C" fn(file: *const c_char, line: c_int);
type Edge = unsafe extern "C" fn(object: *const c_void);

#[repr(C)]
struct Hooks {
    acquire: Option<Edge>,
    release: Option<Edge>,
    begin_ignoring: Option<Annotation>,
    end_ignoring: Option<Annotation>,
}

// Weak references, which Rust cannot yet declare. `dlsym` would take the dynamic loader's lock.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.wavehost_sanitizer_hooks, \"aw\"",
    ".balign 8",
    ".weak wavehost_sanitizer_hooks",
    ".hidden wavehost_sanitizer_hooks",
    "wavehost_sanitizer_hooks:",
    ".irp hook, __tsan_acquire, __tsan_release, AnnotateIgnoreWritesBegin, AnnotateIgnoreWritesEnd",
    ".weak \\hook",
    ".quad \\hook",
    ".endr",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "wavehost_sanitizer_hooks"]
    safe static HOOKS: Hooks;
}

/// Its address stands for the lock.
static BOUNDARY: u8 = 0;

#[inline]
fn is_present() -> bool {
    HOOKS.acquire.is_some()
}

#[derive(Clone, Copy)]
enum Side {
    Ours,
    Program,
}

#[cold]
fn cross_to(side: Side) {
    // Despite their names, the annotations cover reads too.
    let (edge, annotation) = match side {
        Side::Ours => (HOOKS.release, HOOKS.begin_ignoring),
        Side::Program => (HOOKS.acquire, HOOKS.end_ignoring),
    };
    if let (Some(edge), Some(annotation)) = (edge, annotation) {
        // SAFETY: neither function reads through its arguments.
        unsafe {
            edge((&raw const BOUNDARY).cast());
            annotation(c"wavehost".as_ptr(), 0);
        }
    }
}

/// While it lives, this thread is running our code.
pub struct Unseen(());

impl Unseen {
    #[inline]
    pub fn begin() -> Self {
        if is_present() {
            cross_to(Side::Ours);
        }
        Self(())
    }
}

impl Drop for Unseen {
    #[inline]
    fn drop(&mut self) {
        if is_present() {
            cross_to(Side::Program);
        }
    }
}

/// Runs `function` as the program's code, in the midst of ours.
pub(crate) fn seen<T>(function: impl FnOnce() -> T) -> T {
    struct Return;
    impl Drop for Return {
        fn drop(&mut self) {
            cross_to(Side::Ours);
        }
    }
    cross_to(Side::Program);
    let _return = Return;
    function()
}
