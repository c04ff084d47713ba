//! Finding the code that a program hands over, in a file or in its own memory.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, slice};

use wavehost_loader::{self as loader, Wrapper};

use crate::code::Refusal;
use crate::device::current_device;
use crate::prelude::*;
use crate::process;

/// A code object or a bundle of them.
pub struct Image<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// What messages call it.
    pub subject: String,
}

impl Image<'_> {
    pub fn from_file(path: &CStr) -> Result<Self> {
        valid(!path.is_empty())?;
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        let bytes = fs::read(path).map_err(|_| Error::FileNotFound)?;
        Ok(Self { bytes: bytes.into(), subject: format!("the module {}", path.display()) })
    }

    /// Takes an image, or the wrapper that the compiler puts round one.
    pub fn in_memory(start: Address) -> Result<Self> {
        let wrapper = readable(start.non_null()?, Wrapper::SIZE);
        let start = match Wrapper::parse(wrapper) {
            Ok(Wrapper::Embedded { image }) => Address(image as usize),
            _ => start,
        };
        let subject = format!("the module at {start:?}");
        match loader::measure(|size| readable(start, size)) {
            Ok(bytes) => Ok(Self { bytes: bytes.into(), subject }),
            Err(damage) => Err(Refusal::from(damage).report(&subject, current_device()?)),
        }
    }

    pub fn into_owned(self) -> Image<'static> {
        Image { bytes: self.bytes.into_owned().into(), subject: self.subject }
    }
}

/// As much of the `size` bytes at `start` as is there. An image comes with no length, and a
/// truncated one claims more than it has.
pub fn readable<'a>(start: Address, size: usize) -> &'a [u8] {
    // SAFETY: the range is mapped, and the program leaves its image alone during the call.
    unsafe { slice::from_raw_parts(start.pointer(), process::readable_length(start, size)) }
}
