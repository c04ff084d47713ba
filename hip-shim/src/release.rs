//! Which major release of HIP the program was built for, and what differs between them.

use std::ffi::c_uint;
use std::sync::LazyLock;

use wavehost_abi::hip::*;

use crate::error::{Error, Result};
use crate::process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    Hip5,
    Hip6,
    Hip7,
}

/// Each memory type as HIP 6 numbers it, and as HIP 5 did.
const MEMORY_TYPES: [(hipMemoryType, hipMemoryType); 5] = [
    (hipMemoryTypeHost, hip5MemoryTypeHost),
    (hipMemoryTypeDevice, hip5MemoryTypeDevice),
    (hipMemoryTypeArray, hip5MemoryTypeArray),
    (hipMemoryTypeUnified, hip5MemoryTypeUnified),
    (hipMemoryTypeManaged, hip5MemoryTypeHost),
];

impl Release {
    /// The release that the program, or else the first of its libraries, was linked against.
    /// Failing that it is the one that we were opened as, and for an unversioned name the newest.
    pub fn current() -> Self {
        static CURRENT: LazyLock<Release> = LazyLock::new(|| {
            process::find_needed_library(Release::of_library)
                .or_else(|| process::find_loaded_library(Release::of_library))
                .unwrap_or(Release::Hip7)
        });
        *CURRENT
    }

    fn of_library(path: &str) -> Option<Self> {
        match path.rsplit('/').next()?.strip_prefix("libamdhip64.so.")?.split('.').next()? {
            "5" => Some(Self::Hip5),
            "6" => Some(Self::Hip6),
            "7" => Some(Self::Hip7),
            _ => None,
        }
    }

    /// This release's number for a memory type.
    pub fn encode_memory_type(self, memory_type: hipMemoryType) -> hipMemoryType {
        let old = MEMORY_TYPES.iter().find(|(new, _)| self == Self::Hip5 && *new == memory_type);
        old.map_or(memory_type, |(_, old)| *old)
    }

    /// The memory type that this release means by `number`.
    pub fn decode_memory_type(self, number: hipMemoryType) -> Result<hipMemoryType> {
        let mut types = MEMORY_TYPES.iter().map(|(new, _)| *new);
        types.find(|new| self.encode_memory_type(*new) == number).ok_or(Error::InvalidValue)
    }
}

#[inline]
pub fn from_hip_7() -> bool {
    Release::current() >= Release::Hip7
}

#[inline]
pub fn before_hip_7() -> bool {
    !from_hip_7()
}

/// Flags that earlier releases refuse.
pub fn flags_of_hip_7(flags: c_uint) -> c_uint {
    if from_hip_7() { flags } else { 0 }
}
