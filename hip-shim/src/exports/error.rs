//! The last error, and the names of errors.

use std::ptr;

use super::declare::*;
use crate::error::{Texts, status};
use crate::prelude::*;
use crate::thread;

exports! {
    hipDrvGetErrorName(error: hipError_t, name: Out<*const c_char>) =>
        name.set(Texts::of(error).ok_or(Error::InvalidValue)?.name.as_ptr());
    hipDrvGetErrorString(error: hipError_t, description: Out<*const c_char>) =>
        description.set(Texts::of(error).ok_or(Error::InvalidValue)?.description.as_ptr());
}

plain_exports! {
    hipGetLastError() -> hipError_t =>
        Ok(status(thread::with(|thread| thread.last_error.take()))),
        else hipErrorUnknown;
    hipExtGetLastError() -> hipError_t =>
        Ok(status(thread::with(|thread| thread.last_error.take_latest()))),
        else hipErrorUnknown;
    hipPeekAtLastError() -> hipError_t =>
        Ok(status(thread::with(|thread| thread.last_error.peek()))),
        else hipErrorUnknown;
    hipGetErrorName(error: hipError_t) -> *const c_char =>
        Ok(Texts::or_unknown(error).name.as_ptr()), else ptr::null();
    hipGetErrorString(error: hipError_t) -> *const c_char =>
        Ok(Texts::or_unknown(error).description.as_ptr()), else ptr::null();
}
