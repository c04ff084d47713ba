//! Finding functions: those that ours hide, and those that the program asks `dlsym` for.
//!
//! Given a library's handle, as by Python's ctypes, `dlsym` passes preloaded libraries by. So a search
//! on the C library's own handle is answered with our function. A search on any other is not: that is
//! how hooks find the code to patch, which must be what `malloc` calls.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::{RTLD_DEFAULT, RTLD_NEXT};

type Search = unsafe extern "C" fn(handle: *mut c_void, name: *const c_char) -> *mut c_void;

/// The first version of `dlsym`, which every glibc keeps.
const VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

static PLAIN_SEARCH: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// The function that ours hides: `next!(name as fn(arguments) -> result)`. With `if known` before
/// the name it is an `Option`, which is empty until something in the process has called `dlsym`.
/// With `or SYS_NAME` after it, that system call stands in where the C library is too old to have it.
macro_rules! next {
    ($name:ident as fn $arguments:tt -> $result:ty) => {
        next!(@find $name $arguments $result, true).expect(concat!("the C library has ", stringify!($name)))
    };
    ($name:ident or $number:ident as fn($($argument:ident: $type:ty),*) -> c_int) => {
        |$($argument: $type),*| match next!(@find $name ($($type),*) c_int, true) {
            Some(function) => function($($argument),*),
            None => libc::syscall(libc::$number, $($argument),*) as c_int,
        }
    };
    (if known $name:ident as fn $arguments:tt -> $result:ty) => {
        next!(@find $name $arguments $result, crate::lookup::has_searched())
    };
    (@find $name:ident ($($argument:ty),*) $result:ty, $may_look_up:expr) => {{
        use std::ffi::c_void;
        use std::sync::atomic::{AtomicPtr, Ordering};
        // Not a `OnceLock`, which a signal handler or a forked child could find half-made.
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        extern "C" fn look_up() {
            let name = concat!(stringify!($name), "\0");
            // SAFETY: the name is a C string.
            let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
            ADDRESS.store(address, Ordering::Relaxed);
        }
        // Later on, `dlsym` may wait for a `dlopen` whose constructors are waiting for this thread.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static AT_LOAD: extern "C" fn() = look_up;
        // Another library's constructor may have come first.
        if ADDRESS.load(Ordering::Relaxed).is_null() && $may_look_up {
            look_up();
        }
        type Function = unsafe extern "C" fn($($argument),*) -> $result;
        std::mem::transmute::<*mut c_void, Option<Function>>(ADDRESS.load(Ordering::Relaxed))
    }};
}

pub(crate) use next;

/// A process's first search may allocate, so that one must not be made for an allocator's `mmap`.
pub fn has_searched() -> bool {
    !PLAIN_SEARCH.load(Ordering::Relaxed).is_null()
}

/// The C library's `dlsym`.
fn plain_search() -> Search {
    if !has_searched() {
        // SAFETY: both names are C strings.
        let address = unsafe { libc::dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), VERSION.as_ptr()) };
        PLAIN_SEARCH.store(address, Ordering::Relaxed);
    }
    // SAFETY: that is the type of `dlsym`.
    let search: Option<Search> =
        unsafe { std::mem::transmute(PLAIN_SEARCH.load(Ordering::Relaxed)) };
    search.expect("the C library has dlsym")
}

/// Jumps to the search that `choose` picks. A call would not do: the C library learns from its
/// return address whose `RTLD_NEXT` is meant.
// SAFETY: both arguments and the stack are as the caller left them when the jump is made.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {choose}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        choose = sym choose,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
        "bl {choose}", "mov x16, x0",
        "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
        "br x16",
        choose = sym choose,
    );
}

/// # Safety
/// As for `dlsym`.
unsafe extern "C" fn choose(handle: *mut c_void, name: *const c_char) -> Search {
    let plain = plain_search();
    // SAFETY: passed on to the caller.
    let wants_ours =
        handle != RTLD_DEFAULT && handle != RTLD_NEXT && unsafe { should_find_ours(handle, name) };
    if wants_ours { global_search } else { plain }
}

/// Finds what the program's own calls are bound to.
///
/// # Safety
/// `name` must be a C string.
unsafe extern "C" fn global_search(_handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: passed on to the caller.
    unsafe { plain_search()(RTLD_DEFAULT, name) }
}

/// # Safety
/// As for `dlsym`.
unsafe fn should_find_ours(handle: *mut c_void, name: *const c_char) -> bool {
    // SAFETY: passed on to the caller.
    let search = |scope| unsafe { plain_search()(scope, name) };
    let (found, global) = (search(handle), search(RTLD_DEFAULT));
    // If another library stands between us and the C library, it may be the one that asks, for the
    // function that its own is to call. Ours would lead back to it.
    !found.is_null()
        && found != global
        && found == search(RTLD_NEXT)
        && library_of(found) == handle
        && library_of(global) == library_of(choose as *mut c_void)
}

/// The handle of the library that holds an address, or null.
fn library_of(address: *mut c_void) -> *mut c_void {
    const RTLD_DL_LINKMAP: i32 = 2;
    let (mut details, mut library) = (MaybeUninit::uninit(), null_mut());
    // SAFETY: both results have room, and the address is only compared.
    unsafe { libc::dladdr1(address, details.as_mut_ptr(), &mut library, RTLD_DL_LINKMAP) };
    library
}
