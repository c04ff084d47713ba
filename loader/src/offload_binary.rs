//! LLVM's offload binaries, which hold OpenMP's device code and that of clang's new driver.

use std::ffi::CStr;

use crate::source::{Source, little_endian};
use crate::{EntryTarget, Error, Result, limits};

pub(crate) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const WHAT: &str = "the offload binary";
const ENTRY_SIZE: u64 = 40;

/// Some code, and what it is for.
pub(crate) type Part<'a> = (EntryTarget, &'a [u8]);

/// The parts of all the binaries in a section.
pub(crate) fn parts(mut section: &[u8]) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some(padding) = section.iter().position(|&byte| byte != 0) {
        let size = read(&section[padding..], &mut parts)?;
        section = &section[padding + size..];
    }
    Ok(parts)
}

/// Adds the parts of the binary with which `bytes` start, and gives its size.
pub(crate) fn read<'a>(mut bytes: &'a [u8], parts: &mut Vec<Part<'a>>) -> Result<usize> {
    if !bytes.starts_with(MAGIC) {
        return Err(Error::malformed("offload binary", "it lacks the magic"));
    }
    let (version, size) = (bytes.integer(WHAT, 4, 4)?, bytes.integer(WHAT, 8, 8)?);
    let mut binary = Source::bytes(&mut bytes, WHAT, 0, size)?;
    let [table, count] = words(binary.bytes(WHAT, 16, 16)?);
    // Version 1 has one entry, and does not give its strings' lengths.
    let (count, string_size) = match version {
        1 => (1, 16),
        2 => (limits::BUNDLE_ENTRIES.check(count)? as u64, 24),
        _ => return Err(Error::Unsupported(format!("offload binary version {version}"))),
    };
    for entry in binary.bytes(WHAT, table, count * ENTRY_SIZE)?.chunks(ENTRY_SIZE as usize) {
        let [_kinds, strings, count, offset, size] = words(entry);
        let count = limits::OFFLOAD_STRINGS.check(count)? as u64;
        let strings = binary.bytes(WHAT, strings, count * string_size)?;
        let value = |name| {
            let mut pairs = strings.chunks(string_size as usize).map(words);
            let [_, value] = pairs.find(|&[key, _]| string(binary, key) == Some(name))?;
            string(binary, value).filter(|value| !value.is_empty())
        };
        let target = match value("triple") {
            Some(triple) if triple.starts_with("spirv") => EntryTarget::Spirv,
            triple => EntryTarget::named(value("arch").or(triple).unwrap_or("unstated")),
        };
        parts.push((target, binary.bytes(WHAT, offset, size)?));
    }
    Ok(binary.len())
}

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| little_endian(&bytes[8 * index..][..8]))
}

fn string(binary: &[u8], offset: u64) -> Option<&str> {
    let text = binary.get(offset as usize..)?.prefix(limits::ENTRY_ID_LENGTH.most as usize);
    CStr::from_bytes_until_nul(text).ok()?.to_str().ok()
}
