//! Opening files, and the calls that reach the device.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 and AArch64 Linux, their last argument is passed
//! just as a named one is.

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::ptr::null_mut;

use libc::{AT_FDCWD, DIR, FILE, mode_t, off_t};
use wavehost_kfd::{DeviceFile, Driver, Errno};

use crate::device::{device, node_of, note_unmapped, within_device};
use crate::hooks::{self, Mmap};
use crate::lookup::next;
use crate::tree::DriverPath;
use crate::{export, or_errno};

/// The second byte of KFD's and of DRM's request numbers.
const GROUPS: [u8; 2] = *b"Kd";

/// Calls `call` with `path`, or with its stand-in if it belongs to the driver.
///
/// # Safety
/// `path` must be null or a C string.
pub unsafe fn redirected<T>(
    path: *const c_char,
    failure: T,
    call: impl FnOnce(*const c_char) -> T,
) -> T {
    // SAFETY: passed on to the caller.
    let Some(path) = (unsafe { DriverPath::new(path) }) else { return call(path) };
    or_errno(None, || path.in_tree().map(Some)).map_or(failure, |path| call(path.as_ptr()))
}

/// # Safety
/// As for `openat`.
unsafe fn open_any(folder: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe {
        match DriverPath::new(path).and_then(|path| path.node()) {
            Some(node) => or_errno(-1, || Ok(device()?.open(node)?.0)),
            None => redirected(path, -1, |path| {
                next!(openat as fn(c_int, *const c_char, c_int, mode_t) -> c_int)(
                    folder, path, flags, mode,
                )
            }),
        }
    }
}

/// Whoever else watches `mmap`, such as a sanitizer or UCX, or else the C library. None is missed
/// before it can be looked up, since they too start with `dlsym`.
fn next_mmap() -> Mmap {
    // SAFETY: that is the type of `mmap`.
    let known = unsafe {
        next!(if known mmap as fn(*mut c_void, usize, c_int, c_int, c_int, off_t) -> *mut c_void)
    };
    known.unwrap_or(system_mmap)
}

/// Stands where Linux does, below all others.
///
/// # Safety
/// As for `mmap`.
unsafe extern "C" fn system_mmap(
    at: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: passed on to the caller.
    unsafe {
        map_device(at, size, protection, flags, file, offset).unwrap_or_else(|| {
            let [protection, flags, file] = [protection, flags, file].map(i64::from);
            libc::syscall(libc::SYS_mmap, at, size, protection, flags, file, offset) as _
        })
    }
}

/// Gives `None` if no device is being mapped.
///
/// # Safety
/// As for `mmap`.
unsafe fn map_device(
    at: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> Option<*mut c_void> {
    if flags & libc::MAP_ANONYMOUS != 0 || node_of(file).is_none() {
        return None;
    }
    let is_fixed = flags & libc::MAP_FIXED != 0;
    let placeholder = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags & libc::MAP_FIXED_NOREPLACE;
    // SAFETY: the addresses are the caller's to replace, or have just been reserved.
    Some(or_errno(libc::MAP_FAILED, || unsafe {
        let device = device()?;
        if size == 0 || flags & libc::MAP_SHARED == 0 {
            return Err(Errno(libc::EINVAL));
        }
        let start =
            if is_fixed { at } else { next_mmap()(at, size, libc::PROT_NONE, placeholder, -1, 0) };
        if start == libc::MAP_FAILED {
            return Ok(start);
        }
        let mapped = device.map_with_protection(
            DeviceFile(file),
            offset as u64,
            start as u64,
            size as u64,
            protection,
        );
        if mapped.is_err() && !is_fixed {
            libc::munmap(start, size);
        }
        mapped.map(|()| start)
    }))
}

export! {
    fn [open open64] (path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
        open_any(AT_FDCWD, path, flags, mode)
    }

    fn [__open_2 __open64_2] (path: *const c_char, flags: c_int) -> c_int {
        open_any(AT_FDCWD, path, flags, 0)
    }

    fn [openat openat64] (folder: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
        open_any(folder, path, flags, mode)
    }

    fn [__openat_2 __openat64_2] (folder: c_int, path: *const c_char, flags: c_int) -> c_int {
        open_any(folder, path, flags, 0)
    }

    fn [fopen fopen64] (path: *const c_char, mode: *const c_char) -> *mut FILE {
        let fopen = next!(fopen as fn(*const c_char, *const c_char) -> *mut FILE);
        redirected(path, null_mut(), |path| fopen(path, mode))
    }

    fn [opendir] (path: *const c_char) -> *mut DIR {
        redirected(path, null_mut(), |path| next!(opendir as fn(*const c_char) -> *mut DIR)(path))
    }

    fn [access] (path: *const c_char, mode: c_int) -> c_int {
        redirected(path, -1, |path| next!(access as fn(*const c_char, c_int) -> c_int)(path, mode))
    }

    fn [euidaccess eaccess] (path: *const c_char, mode: c_int) -> c_int {
        faccessat(AT_FDCWD, path, mode, libc::AT_EACCESS)
    }

    fn [faccessat] (folder: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int {
        let faccessat = next!(faccessat as fn(c_int, *const c_char, c_int, c_int) -> c_int);
        redirected(path, -1, |path| faccessat(folder, path, mode, flags))
    }

    fn [readlink] (path: *const c_char, target: *mut c_char, size: usize) -> isize {
        let readlink = next!(readlink as fn(*const c_char, *mut c_char, usize) -> isize);
        redirected(path, -1, |path| readlink(path, target, size))
    }

    fn [getxattr] (path: *const c_char, name: *const c_char, value: *mut c_void, size: usize) -> isize {
        let getxattr = next!(getxattr as fn(*const c_char, *const c_char, *mut c_void, usize) -> isize);
        redirected(path, -1, |path| getxattr(path, name, value, size))
    }

    fn [lgetxattr] (path: *const c_char, name: *const c_char, value: *mut c_void, size: usize) -> isize {
        let lgetxattr = next!(lgetxattr as fn(*const c_char, *const c_char, *mut c_void, usize) -> isize);
        redirected(path, -1, |path| lgetxattr(path, name, value, size))
    }

    fn [ioctl] (file: c_int, request: c_ulong, arguments: *mut c_void) -> c_int {
        if GROUPS.contains(&((request >> 8) as u8)) && node_of(file).is_some() {
            // A client learns what to map from an ioctl, so this is in time.
            hooks::get_below(next_mmap(), system_mmap);
            let call = || device()?.ioctl(DeviceFile(file), request as u32, arguments);
            or_errno(-1, || within_device(call).map(|()| 0))
        } else {
            next!(ioctl as fn(c_int, c_ulong, *mut c_void) -> c_int)(file, request, arguments)
        }
    }

    fn [mmap mmap64] (
        at: *mut c_void, size: usize, protection: c_int, flags: c_int, file: c_int, offset: off_t
    ) -> *mut c_void {
        if flags & libc::MAP_FIXED != 0 {
            note_unmapped(at as u64, size as u64);
        }
        map_device(at, size, protection, flags, file, offset)
            .unwrap_or_else(|| next_mmap()(at, size, protection, flags, file, offset))
    }

    fn [munmap] (start: *mut c_void, size: usize) -> c_int {
        note_unmapped(start as u64, size as u64);
        match next!(if known munmap as fn(*mut c_void, usize) -> c_int) {
            Some(munmap) => munmap(start, size),
            None => libc::syscall(libc::SYS_munmap, start, size) as c_int,
        }
    }
}
