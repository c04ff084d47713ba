//! Shared virtual memory: the process's own pages, which GPUs use at the same addresses.

/// Values of [`Svm::op`].
pub mod svm_operation {
    pub const SET: u32 = 0;
    pub const GET: u32 = 1;
}

/// Values of [`SvmAttribute::kind`].
pub mod svm_attribute {
    /// These two take a GPU's id or an [`svm_location`](super::svm_location).
    pub const PREFERRED_LOCATION: u32 = 0;
    pub const PREFETCH_LOCATION: u32 = 1;
    /// These three take a GPU's id. A query asks with the first, and is answered in its kind.
    pub const ACCESS: u32 = 2;
    pub const ACCESS_IN_PLACE: u32 = 3;
    pub const NO_ACCESS: u32 = 4;
    /// A query gives the flags that are set, or clear, in every page.
    pub const SET_FLAGS: u32 = 5;
    pub const CLEAR_FLAGS: u32 = 6;
    /// The logarithm of how many pages migrate together.
    pub const GRANULARITY: u32 = 7;
}

pub mod svm_location {
    pub const HOST: u32 = 0;
    pub const UNDEFINED: u32 = u32::MAX;
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SvmFlags: u32 {
        const HOST_ACCESS = 1 << 0;
        const COHERENT = 1 << 1;
        const HIVE_LOCAL = 1 << 2;
        const READ_ONLY = 1 << 3;
        const EXECUTABLE = 1 << 4;
        const READ_MOSTLY = 1 << 5;
        const ALWAYS_MAPPED = 1 << 6;
        const EXT_COHERENT = 1 << 7;
    }
}

structures! {
    /// The attributes follow it, and their size is added to the request's.
    struct Svm [24] { start_addr: u64, size: u64, op: u32, nattr: u32 }

    struct SvmAttribute [8] { kind: u32, value: u32 }
}

requests! { b'K';
    0x20 InOut SVM Svm with pointers;
}
