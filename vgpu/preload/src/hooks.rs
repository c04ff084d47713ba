//! Libraries that watch the process's mappings, such as UCX. They hook `mmap` in one of two ways:
//!
//! | The hook | Where that leaves us |
//! |---|---|
//! | Overwrites the start of the C library's function | Above it: calls still come to us, and we pass them on. |
//! | Rewrites every library's relocations, and calls the C library's function itself | Nowhere, until we get below it by overwriting the start of that function. |

use std::ffi::{c_int, c_void};
use std::io::{Error, Result, Write};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use wavehost_host::pages::PAGE_SIZE;

pub type Mmap =
    unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, libc::off_t) -> *mut c_void;

/// What the dynamic loader bound calls of `mmap` to. Null once there is no more to do.
static BOUND: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn look_up() {
        // SAFETY: the name is a C string.
        BOUND
            .store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"mmap".as_ptr()) }, Ordering::Relaxed);
    }
    look_up
};

/// If relocations have been rewritten, makes `plain` lead to `ours`.
///
/// # Safety
/// `plain` must be the C library's `mmap`, and `ours` must do its work without calling it.
pub unsafe fn get_below(plain: Mmap, ours: Mmap) {
    // This address comes from a relocation of our own.
    let is_rewritten = libc::mmap as *mut c_void != BOUND.load(Ordering::Relaxed);
    if is_rewritten && !BOUND.swap(null_mut(), Ordering::Relaxed).is_null() {
        // SAFETY: passed on to the caller.
        if let Err(error) = unsafe { write_jump(plain as *mut u64, ours as *mut u64) } {
            let text = "another library has hooked mmap, so the virtual GPU cannot be mapped";
            drop(writeln!(std::io::stderr(), "wavehost: {text}: {error}"));
        }
    }
}

/// Writes with one store, since other threads may be calling the function.
///
/// # Safety
/// Both must be functions, of the same type and effect.
unsafe fn write_jump(from: *mut u64, to: *mut u64) -> Result<()> {
    const JUMP: u64 = 0xe9;
    const LENGTH: i64 = 5;
    let distance = i32::try_from(to as i64 - from as i64 - LENGTH).ok();
    let distance = distance.filter(|_| cfg!(target_arch = "x86_64") && from.is_aligned());
    let distance = distance.ok_or(Error::from_raw_os_error(libc::ENOTSUP))?;
    let page = (from as u64 / PAGE_SIZE * PAGE_SIZE) as *mut c_void;
    // SAFETY: the page is code, and stays executable throughout.
    let allow = |more| match unsafe {
        libc::mprotect(page, PAGE_SIZE as usize, libc::PROT_READ | libc::PROT_EXEC | more)
    } {
        0 => Ok(()),
        _ => Err(Error::last_os_error()),
    };
    allow(libc::PROT_WRITE)?;
    // SAFETY: the word is aligned, and now writable.
    let code = unsafe { AtomicU64::from_ptr(from) };
    let kept = code.load(Ordering::Relaxed) & u64::MAX << (8 * LENGTH);
    code.store(kept | u64::from(distance as u32) << 8 | JUMP, Ordering::Release);
    allow(0)
}
