//! The words that nearly every module uses.

pub use std::ffi::{c_char, c_int, c_uint, c_void};
pub use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
pub use std::sync::{Arc, OnceLock, Weak};

pub use wavehost_abi::hip::*;
pub use wavehost_host::sync::parking::{Mutex, MutexGuard, RwLock};

pub use crate::error::{Error, Result, ensure, refuse_unbuilt, valid};
pub use crate::ffi::*;
pub use crate::handle::*;
pub(crate) use crate::rank;
pub use crate::release::*;
