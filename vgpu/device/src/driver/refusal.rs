//! Failed system calls, with the reason that Linux would keep to itself.

use std::ffi::c_int;

use wavehost_kfd::Errno;

pub type Result<T = ()> = std::result::Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub errno: Errno,
    /// Absent where a correct client may get the error too, as when memory runs out.
    pub reason: Option<String>,
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self { errno, reason: None }
    }
}

/// Makes a [`Refusal`] from an error's name and a formatted reason.
macro_rules! refusal {
    ($errno:ident, $($reason:tt)+) => {
        $crate::driver::refusal::Refusal {
            errno: wavehost_kfd::Errno(libc::$errno),
            reason: Some(format!($($reason)+)),
        }
    };
}

/// Returns a [`Refusal`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $errno:ident) => {
        if !$condition {
            return Err(wavehost_kfd::Errno(libc::$errno).into());
        }
    };
    ($condition:expr, $errno:ident, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::driver::refusal::refusal!($errno, $($reason)+));
        }
    };
}

pub(crate) use {refusal, require};

macro_rules! named {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

const ERRNO_NAMES: &[(c_int, &str)] = named! {
    EACCES EADDRINUSE EAGAIN EBADF EBUSY EEXIST EFAULT EINTR EINVAL EIO ENODEV ENOENT ENOMEM ENOSPC
    ENOTTY EPERM ETIMEDOUT
};

pub fn errno_named(name: &str) -> Option<c_int> {
    ERRNO_NAMES.iter().find(|known| known.1 == name).map(|known| known.0)
}

pub fn errno_name(errno: Errno) -> String {
    let known = ERRNO_NAMES.iter().find(|known| known.0 == errno.0);
    known.map_or_else(|| errno.to_string(), |known| known.1.into())
}
