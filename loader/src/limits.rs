//! The most that an input may ask for. Each limit is checked before the work that it bounds.

pub use crate::error::Limit;

const GIB: u64 = 1 << 30;

/// A bundle, compressed bundle or code object as it is stored.
pub const IMAGE_SIZE: Limit = Limit { what: "the image's size", most: 8 * GIB };
/// A compressed bundle's contents. Only the chosen entry is ever held in memory.
pub const DECOMPRESSED_SIZE: Limit = Limit { what: "the decompressed size", most: 8 * GIB };
/// One entry of a bundle.
pub const CODE_OBJECT_SIZE: Limit = Limit { what: "the code object's size", most: 2 * GIB };
/// A code object in memory, zero-filled variables included.
pub const LOADED_SIZE: Limit = Limit { what: "the loaded size", most: 16 * GIB };
pub const BUNDLE_ENTRIES: Limit = Limit { what: "the number of bundle entries", most: 1024 };
pub const ENTRY_ID_LENGTH: Limit = Limit { what: "the length of a bundle entry's id", most: 1024 };
pub const OFFLOAD_STRINGS: Limit =
    Limit { what: "the number of an offload image's keys", most: 64 };
/// Places that only look like the start of device code, in a file that has to be searched for it.
pub const FALSE_STARTS: Limit = Limit { what: "the number of damaged images", most: 1024 };
pub const KPACK_REFERENCE_SIZE: Limit = Limit { what: "the kpack reference's size", most: 1 << 16 };
pub const KPACK_TABLE_SIZE: Limit = Limit { what: "the archive's table's size", most: GIB / 4 };
pub const KPACK_MEMBERS: Limit = Limit { what: "the number of archive members", most: 1 << 20 };
pub const KPACK_KEY_LENGTH: Limit = Limit { what: "the length of an archive's key", most: 4096 };
pub const SEGMENTS: Limit = Limit { what: "the number of ELF segments", most: 256 };
/// Any number of symbols can share one name, so its length bounds the time to read them all.
pub const NAME_LENGTH: Limit = Limit { what: "the length of a symbol's name", most: 1 << 20 };
pub const KERNELS: Limit = Limit { what: "the number of kernels", most: 1 << 20 };
pub const ARGUMENTS: Limit = Limit { what: "the number of kernel arguments", most: 1 << 14 };
pub const KERNARG_SIZE: Limit = Limit { what: "the size of a kernel's arguments", most: 1 << 24 };
/// Arrays and maps within a metadata value that we skip. Bundles do not nest at all.
pub const METADATA_DEPTH: Limit = Limit { what: "the metadata's nesting", most: 16 };
