//! The `stat` family, to which our device nodes are character devices.

use std::ffi::{c_char, c_int, c_uint};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use wavehost_kfd::DeviceNode;

use crate::calls::redirected;
use crate::device::node_of;
use crate::lookup::next;
use crate::tree::{DRM_MAJOR, DriverPath};
use crate::{export, set_errno};

/// Linux gives `/dev/kfd` whichever major number is free; this one is typical.
const KFD_MAJOR: u32 = 235;
const DEVICE_MODE: u32 = libc::S_IFCHR | 0o666;

/// The major and minor numbers of what a call examined, if it is one of our devices.
///
/// # Safety
/// `path` must be null or a C string.
unsafe fn device_numbers(folder: c_int, path: *const c_char, links: u64) -> Option<(u32, u32)> {
    // SAFETY: passed on to the caller.
    let node = unsafe {
        if path.is_null() || *path == 0 {
            (links == 0).then(|| node_of(folder)).flatten()
        } else {
            DriverPath::new(path)?.node()
        }
    };
    Some(match node? {
        DeviceNode::Kfd => (KFD_MAJOR, 0),
        DeviceNode::Render { minor } => (DRM_MAJOR, minor),
    })
}

/// # Safety
/// As for `fstatat`.
unsafe fn examine(
    folder: c_int,
    path: *const c_char,
    status: *mut libc::stat,
    flags: c_int,
) -> c_int {
    // SAFETY: passed on to the caller; after a success, `status` has been filled in.
    unsafe {
        let fstatat = next!(fstatat or SYS_newfstatat as fn(
            folder: c_int, path: *const c_char, status: *mut libc::stat, flags: c_int
        ) -> c_int);
        let result = redirected(path, -1, |path| fstatat(folder, path, status, flags));
        if result == 0
            && let Some((major, minor)) = device_numbers(folder, path, (*status).st_nlink as _)
        {
            let status = &mut *status;
            (status.st_mode, status.st_rdev, status.st_size) =
                (DEVICE_MODE, libc::makedev(major, minor), 0);
        }
        result
    }
}

/// # Safety
/// As for `fstat`.
unsafe fn examine_descriptor(file: c_int, status: *mut libc::stat) -> c_int {
    if file < 0 {
        // `fstatat` would take one negative number for the working directory.
        set_errno(libc::EBADF);
        return -1;
    }
    // SAFETY: passed on to the caller.
    unsafe { examine(file, c"".as_ptr(), status, AT_EMPTY_PATH) }
}

// Programs built against glibc before 2.33 call the `__xstat` forms, with a version first.
export! {
    fn [stat stat64] (path: *const c_char, status: *mut libc::stat) -> c_int {
        examine(AT_FDCWD, path, status, 0)
    }

    fn [__xstat __xstat64] (_: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
        examine(AT_FDCWD, path, status, 0)
    }

    fn [lstat lstat64] (path: *const c_char, status: *mut libc::stat) -> c_int {
        examine(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
    }

    fn [__lxstat __lxstat64] (_: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
        examine(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
    }

    fn [fstat fstat64] (file: c_int, status: *mut libc::stat) -> c_int {
        examine_descriptor(file, status)
    }

    fn [__fxstat __fxstat64] (_: c_int, file: c_int, status: *mut libc::stat) -> c_int {
        examine_descriptor(file, status)
    }

    fn [fstatat fstatat64] (folder: c_int, path: *const c_char, status: *mut libc::stat, flags: c_int) -> c_int {
        examine(folder, path, status, flags)
    }

    fn [__fxstatat __fxstatat64] (
        _: c_int, folder: c_int, path: *const c_char, status: *mut libc::stat, flags: c_int
    ) -> c_int {
        examine(folder, path, status, flags)
    }

    fn [statx] (folder: c_int, path: *const c_char, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int {
        let statx = next!(statx or SYS_statx as fn(
            folder: c_int, path: *const c_char, flags: c_int, mask: c_uint, status: *mut libc::statx
        ) -> c_int);
        let result = redirected(path, -1, |path| statx(folder, path, flags, mask, status));
        if result == 0
            && let Some(numbers) = device_numbers(folder, path, (*status).stx_nlink.into())
        {
            let status = &mut *status;
            (status.stx_rdev_major, status.stx_rdev_minor) = numbers;
            (status.stx_mode, status.stx_size) = (DEVICE_MODE as u16, 0);
        }
        result
    }
}
