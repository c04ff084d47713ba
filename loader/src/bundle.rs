//! The table of contents of a clang offload bundle.

use std::fmt;

use crate::source::little_endian;
use crate::{Error, Fit, Result, TargetId, limits};

pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const WHAT: &str = "the bundle's table of contents";

/// What an entry was built for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EntryTarget {
    Gpu(TargetId),
    /// Portable code, which needs a compiler before it can run.
    Spirv,
    /// GCC's intermediate code, whose GPU is chosen when it is linked.
    Undecided,
    /// A processor newer than this crate, or not AMD's.
    Unknown(String),
}

impl EntryTarget {
    pub(crate) fn named(name: &str) -> Self {
        match name.parse() {
            Ok(target) => Self::Gpu(target),
            Err(_) if name == "amdgcnspirv" => Self::Spirv,
            Err(_) => Self::Unknown(name.to_owned()),
        }
    }

    pub fn gpu(&self) -> Option<&TargetId> {
        if let Self::Gpu(target) = self { Some(target) } else { None }
    }
}

impl fmt::Display for EntryTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu(target) => target.fmt(f),
            Self::Spirv => f.write_str("amdgcnspirv"),
            Self::Undecided => f.write_str("undecided"),
            Self::Unknown(name) => name.escape_debug().fmt(f),
        }
    }
}

/// The code for one target within an [`Image`](crate::Image).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub target: EntryTarget,
    /// Where the code starts in the image, once that is decompressed.
    pub offset: u64,
    pub size: u64,
}

pub(crate) struct Contents {
    /// The entries that hold device code.
    pub entries: Vec<Entry>,
    /// Where the last entry ends. A bundle does not state its size.
    pub size: u64,
}

/// Reads the table from `next`, which gives the bundle's next so many bytes.
pub(crate) fn contents<B: AsRef<[u8]>>(mut next: impl FnMut(u64) -> Result<B>) -> Result<Contents> {
    const HEADER_SIZE: u64 = MAGIC.len() as u64 + 8;
    const ENTRY_SIZE: u64 = 3 * 8;

    let header = next(HEADER_SIZE)?;
    let count = header.as_ref().strip_prefix(MAGIC).ok_or(Error::UnknownFormat)?;
    let mut entries = Vec::new();
    let (mut table_end, mut code_end) = (HEADER_SIZE, 0);
    for _ in 0..limits::BUNDLE_ENTRIES.check(little_endian(count))? {
        let fields = next(ENTRY_SIZE)?;
        let [offset, size, id_length] =
            std::array::from_fn(|i| little_endian(&fields.as_ref()[8 * i..][..8]));
        limits::CODE_OBJECT_SIZE.check(size)?;
        limits::ENTRY_ID_LENGTH.check(id_length)?;
        let id = next(id_length)?;
        let id = str::from_utf8(id.as_ref()).map_err(|why| Error::malformed("entry id", why))?;
        table_end += ENTRY_SIZE + id_length;
        code_end = code_end.max(offset.saturating_add(size));
        entries.extend(entry_target(id).map(|target| Entry { target, offset, size }));
    }
    Ok(Contents { entries, size: table_end.max(code_end) })
}

/// Reads an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. The host's entry has no target.
pub(crate) fn entry_target(id: &str) -> Option<EntryTarget> {
    let (kind, rest) = id.split_once('-').unwrap_or((id, id));
    if kind == "host" {
        return None;
    }
    if rest.starts_with("spirv") {
        return Some(EntryTarget::Spirv);
    }
    // Compilers have written the triple with and without its empty fourth field.
    let name =
        rest.strip_prefix("amdgcn-amd-amdhsa-").map_or(id, |name| name.trim_start_matches('-'));
    Some(EntryTarget::named(name))
}

/// The first of the `items` whose machine code suits `gpu` best.
pub(crate) fn best<'a, T>(
    items: &'a [T],
    target: impl Fn(&T) -> &EntryTarget,
    gpu: &TargetId,
) -> Option<(&'a T, Fit)> {
    let ranked = items.iter().filter_map(|item| Some((item, target(item).gpu()?.rank(gpu)?)));
    ranked.min_by_key(|&(_, rank)| rank).map(|(item, (fit, _))| (item, fit))
}
