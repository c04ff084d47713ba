//! Where a host program keeps its device code.

use std::ops::Range;

use crate::source::Source;
use crate::{Error, Result, elf, measure};

const FAT_BINARY_SECTION: &[u8] = b".hip_fatbin";
pub(crate) const KPACK_SECTION: &[u8] = b".rocm_kpack_ref";

/// The structure that `__hipRegisterFatBinary` is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    /// The address of an image.
    Embedded { image: u64 },
    /// The address of the binary's [kpack reference](crate::kpack::Reference), and which of the
    /// binary's wrappers this is.
    Packed { reference: u64, index: u32 },
}

impl Wrapper {
    pub const SIZE: usize = 24;

    pub fn parse(mut bytes: &[u8]) -> Result<Self> {
        const WHAT: &str = "fat binary wrapper";
        const EMBEDDED: u64 = 0x4849_5046;
        const PACKED: u64 = 0x4b50_4948;
        let mut field = |offset, size| bytes.integer(WHAT, offset, size);
        match (field(0, 4)?, field(4, 4)?) {
            (EMBEDDED, 1) => Ok(Self::Embedded { image: field(8, 8)? }),
            (PACKED, 1) => {
                Ok(Self::Packed { reference: field(8, 8)?, index: field(16, 4)? as u32 })
            }
            (magic, version) => {
                Err(Error::malformed(WHAT, format!("magic {magic:#x}, version {version}")))
            }
        }
    }
}

/// The `.hip_fatbin` section of a host program, library or object file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FatBinarySection {
    /// Where it is in the file.
    pub file_range: Range<usize>,
    /// Where it is in memory, from the object's load address.
    pub address: u64,
}

impl FatBinarySection {
    /// Looks at the section table and its names only, so a mapped file costs a few pages.
    pub fn find(file: &[u8]) -> Result<Option<Self>> {
        fat_binaries(&elf::NamedSections::of(file)?)
    }
}

pub(crate) fn fat_binaries(sections: &elf::NamedSections<'_>) -> Result<Option<FatBinarySection>> {
    // Only scraps are left of code that has moved to kpack archives.
    let is_whole = sections.find(KPACK_SECTION).is_none();
    let Some(section) = sections.find(FAT_BINARY_SECTION).filter(|_| is_whole) else {
        return Ok(None);
    };
    let (start, size) =
        (section.sh_offset as usize, elf::section_bytes(sections.file, section)?.len());
    Ok(Some(FatBinarySection { file_range: start..start + size, address: section.sh_addr }))
}

/// The images in a `.hip_fatbin` section, one for each translation unit. An error ends the list.
pub fn images(mut section: &[u8]) -> impl Iterator<Item = Result<&[u8]>> {
    std::iter::from_fn(move || {
        let padding = section.iter().position(|&byte| byte != 0)?;
        let mut rest = &section[padding..];
        let image = measure(|length| rest.prefix(length));
        section = image.as_ref().map_or(&[], |image| &rest[image.len()..]);
        Some(image)
    })
}
