//! ELF tables, through goblin, each checked against the file before it is read.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::{EI_CLASS, EI_DATA, ELFCLASS64, ELFDATA2LSB, ELFMAG};
use goblin::elf::section_header::{SHN_XINDEX, SHT_NOBITS, SHT_NULL};
use goblin::elf::{Elf, Header, ProgramHeader, SectionHeader};
use goblin::elf64;

use crate::source::Source;
use crate::{Error, Result, limits};

pub(crate) const MAGIC: &[u8] = ELFMAG;
/// How a code object starts: 64-bit, little-endian, version 1, and for HSA.
pub(crate) const AMDGPU_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
const SECTION_SIZE: u64 = elf64::section_header::SIZEOF_SHDR as u64;
pub(crate) const CONTEXT: Ctx = Ctx { container: Container::Big, le: Endian::Little };

pub(crate) fn malformed(why: impl ToString) -> Error {
    Error::malformed("ELF file", why)
}

pub(crate) fn header<'a>(source: &mut impl Source<'a>) -> Result<Header> {
    if source.prefix(MAGIC.len()) != MAGIC {
        return Err(Error::UnknownFormat);
    }
    let bytes = source.bytes("the ELF header", 0, elf64::header::SIZEOF_EHDR as u64)?;
    if (bytes[EI_CLASS], bytes[EI_DATA]) != (ELFCLASS64, ELFDATA2LSB) {
        return Err(Error::Unsupported("ELF file: it is not 64-bit and little-endian".into()));
    }
    Elf::parse_header(bytes).map_err(malformed)
}

pub(crate) fn segments<'a>(
    source: &mut impl Source<'a>,
    header: &Header,
) -> Result<Vec<ProgramHeader>> {
    let count = limits::SEGMENTS.check(header.e_phnum.into())?;
    let size = count * elf64::program_header::SIZEOF_PHDR;
    let table = source.bytes("the segment table", header.e_phoff, size as u64)?;
    ProgramHeader::parse(table, 0, count, CONTEXT).map_err(malformed)
}

pub(crate) fn sections<'a>(
    source: &mut impl Source<'a>,
    header: &Header,
) -> Result<Vec<SectionHeader>> {
    const WHAT: &str = "the section table";
    let count = match header.e_shnum {
        // A number too large for the header is kept as the first section's size.
        0 if header.e_shoff != 0 => source.integer(WHAT, header.e_shoff.saturating_add(32), 8)?,
        count => count.into(),
    };
    if count == 0 {
        return Ok(Vec::new());
    }
    let table = source.bytes(WHAT, header.e_shoff, count.saturating_mul(SECTION_SIZE))?;
    SectionHeader::parse_from(table, 0, count as usize, CONTEXT).map_err(malformed)
}

/// A file's sections, to be found by name.
pub(crate) struct NamedSections<'a> {
    pub file: &'a [u8],
    headers: Vec<SectionHeader>,
    names: &'a [u8],
}

impl<'a> NamedSections<'a> {
    pub fn of(mut file: &'a [u8]) -> Result<Self> {
        let header = header(&mut file)?;
        let headers = sections(&mut file, &header)?;
        let index = match (header.e_shstrndx.into(), headers.first()) {
            (SHN_XINDEX, Some(first)) => first.sh_link,
            (index, _) => index,
        };
        let names = headers.get(index as usize).filter(|_| index != 0);
        let names = names.map_or(Ok(&[][..]), |names| section_bytes(file, names))?;
        Ok(Self { file, headers, names })
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Those that have bytes in the file, each with the string table from the end of `prefix` on.
    pub fn starting_with(&self, prefix: &[u8]) -> impl Iterator<Item = (&'a [u8], &SectionHeader)> {
        let stored = self.headers.iter().filter(|section| section.sh_type != SHT_NOBITS);
        stored.filter_map(move |it| Some((self.names.get(it.sh_name..)?.strip_prefix(prefix)?, it)))
    }

    pub fn find(&self, name: &[u8]) -> Option<&SectionHeader> {
        let mut candidates = self.starting_with(name);
        candidates.find(|(rest, _)| rest.starts_with(b"\0")).map(|(_, section)| section)
    }

    pub fn bytes(&self, name: &[u8]) -> Result<Option<&'a [u8]>> {
        self.find(name).map(|section| section_bytes(self.file, section)).transpose()
    }
}

/// The end of whichever table, segment or section ends last.
pub(crate) fn size<'a>(source: &mut impl Source<'a>) -> Result<u64> {
    let header = header(source)?;
    let segments = segments(source, &header)?;
    let sections = sections(source, &header)?;
    let tables = [
        (0, elf64::header::SIZEOF_EHDR as u64),
        (header.e_phoff, (segments.len() * elf64::program_header::SIZEOF_PHDR) as u64),
        (header.e_shoff, sections.len() as u64 * SECTION_SIZE),
    ];
    let segments = segments.iter().map(|segment| (segment.p_offset, segment.p_filesz));
    let sections = sections
        .iter()
        .filter(|section| !matches!(section.sh_type, SHT_NULL | SHT_NOBITS))
        .map(|section| (section.sh_offset, section.sh_size));
    let parts = tables.into_iter().chain(segments).chain(sections);
    Ok(parts.fold(0, |end, (offset, size)| end.max(offset.saturating_add(size))))
}

pub(crate) fn section_bytes<'a>(mut file: &'a [u8], section: &SectionHeader) -> Result<&'a [u8]> {
    file.bytes("a section", section.sh_offset, section.sh_size)
}

/// The string at `offset` in a string table.
pub(crate) fn name(table: &[u8], offset: usize) -> Result<&str> {
    let name = table.get(offset..).and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
    let name = name.ok_or_else(|| malformed("a name lies outside its string table"))?;
    limits::NAME_LENGTH.check(name.count_bytes() as u64)?;
    name.to_str().map_err(malformed)
}

/// The numbers of the symbols that a System V hash table files with `name`.
pub(crate) fn hash_chain(mut table: &[u8], name: &str) -> Result<Vec<usize>> {
    let hash = name.bytes().fold(0u32, |hash, byte| {
        let mixed = (hash << 4).wrapping_add(byte.into());
        (mixed ^ mixed >> 24 & 0xf0) & 0x0fff_ffff
    });
    let words = table.len() / 4;
    let mut word = |index: u64| table.integer("the hash table", 4 * index, 4);
    let buckets = word(0)?;
    let bucket =
        u64::from(hash).checked_rem(buckets).ok_or_else(|| malformed("it has no hash bucket"))?;
    let (mut chain, mut next) = (Vec::new(), word(2 + bucket)?);
    while next != 0 {
        if chain.len() == words {
            return Err(malformed("a hash chain has no end"));
        }
        chain.push(next as usize);
        next = word(2 + buckets + next)?;
    }
    Ok(chain)
}
