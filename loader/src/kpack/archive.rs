//! An archive's table of contents, and its code objects one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, SeekFrom};
use std::sync::OnceLock;

use crate::message_pack::Reader;
use crate::source::{little_endian, reserve};
use crate::{EntryTarget, Error, Result, limits};

pub(crate) const MAGIC: &[u8] = b"KPAK";
const HEADER_SIZE: u64 = 16;
/// That of the count of zstd frames, and of the length before each.
const LENGTH_SIZE: u64 = 4;

fn malformed(why: impl ToString) -> Error {
    Error::malformed("kpack archive", why)
}

/// One code object in an [`Archive`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub target: EntryTarget,
    ordinal: usize,
    /// Its size once decompressed.
    pub size: u64,
}

/// The table of contents. The code stays in the file, which is passed in for each read.
#[derive(Debug)]
pub struct Archive {
    members: BTreeMap<String, Vec<Member>>,
    storage: Storage,
}

/// Where the members are, in the order of their ordinals.
#[derive(Debug)]
enum Storage {
    Plain(Vec<Span>),
    /// Finding the frames touches the whole region, so that waits until one is wanted.
    Zstd {
        region: Span,
        frames: OnceLock<Vec<Span>>,
    },
}

impl Archive {
    pub fn read(file: &mut (impl Read + Seek)) -> Result<Self> {
        let header = Span { offset: 0, size: HEADER_SIZE }.read(file, "the archive's header")?;
        let fields = header.strip_prefix(MAGIC).ok_or_else(|| malformed("it lacks the magic"))?;
        let (version, offset) = (little_endian(&fields[..4]), little_endian(&fields[4..]));
        if version != 1 {
            return Err(Error::Unsupported(format!("kpack archive version {version}")));
        }
        // The table runs to the end of the file, and has at least a byte.
        let size = file.seek(SeekFrom::End(0))?.saturating_sub(offset).max(1);
        limits::KPACK_TABLE_SIZE.check(size)?;
        Self::from_table(&Span { offset, size }.read(file, "the table of contents")?)
    }

    fn from_table(table: &[u8]) -> Result<Self> {
        let (mut targets, mut rows, mut blobs) = (BTreeSet::new(), Vec::new(), Vec::new());
        let (mut scheme, mut region) = ("none", Span::default());
        Reader(table).map(|reader, field| match field {
            b"gfx_arches" => (0..reader.array()?).try_for_each(|_| {
                targets.insert(reader.string()?);
                limits::BUNDLE_ENTRIES.check(targets.len() as u64).map(drop)
            }),
            b"toc" => reader.map(|reader, key| {
                reader.map(|reader, target| {
                    let place = integers(reader, ["ordinal", "original_size"])?;
                    push(&mut rows, (key, target, place))
                })
            }),
            b"blobs" => (0..reader.array()?).try_for_each(|_| {
                let [offset, size] = integers(reader, ["offset", "size"])?;
                push(&mut blobs, Span { offset, size })
            }),
            b"compression_scheme" => reader.string().map(|name| scheme = name),
            b"zstd_offset" => reader.integer().map(|offset| region.offset = offset),
            b"zstd_size" => reader.integer().map(|size| region.size = size),
            _ => reader.skip(),
        })?;
        let storage = match scheme {
            "none" => Storage::Plain(blobs),
            "zstd-per-kernel" => Storage::Zstd { region, frames: OnceLock::new() },
            other => return Err(Error::Unsupported(format!("kpack compression {other:?}"))),
        };

        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (key, target, [ordinal, size]) in rows {
            limits::KPACK_KEY_LENGTH.check(key.len() as u64)?;
            let [key, target] = [key, target].map(|text| str::from_utf8(text).map_err(malformed));
            let (key, target) = (key?, target?);
            // AMD's runtime asks an archive only for the targets that it lists.
            if targets.contains(target) {
                let ordinal = limits::KPACK_MEMBERS.check(ordinal)?;
                let alternatives = members.entry(key.to_owned()).or_default();
                alternatives.push(Member { target: EntryTarget::named(target), ordinal, size });
                limits::BUNDLE_ENTRIES.check(alternatives.len() as u64)?;
            }
        }
        Ok(Self { members, storage })
    }

    /// Each stands for one translation unit of one binary.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// That unit's code for each target.
    pub fn members(&self, key: &str) -> &[Member] {
        self.members.get(key).map_or(&[], Vec::as_slice)
    }

    /// Reads one of this archive's members from `file`.
    pub fn code(&self, file: &mut (impl Read + Seek), member: &Member) -> Result<Vec<u8>> {
        let size = limits::CODE_OBJECT_SIZE.check(member.size)?;
        let spans = match &self.storage {
            Storage::Plain(blobs) => blobs,
            Storage::Zstd { region, frames } => match frames.get() {
                Some(frames) => frames,
                None => find_frames(file, *region).map(|found| frames.get_or_init(|| found))?,
            },
        };
        let span = spans.get(member.ordinal).ok_or_else(|| malformed("a member has no data"))?;
        limits::CODE_OBJECT_SIZE.check(span.size)?;
        let mut code = span.read(file, "a code object")?;
        if let Storage::Zstd { .. } = self.storage {
            let frame = std::mem::replace(&mut code, reserve(size)?);
            let mut decoder = zstd::bulk::Decompressor::new()?;
            decoder.decompress_to_buffer(&frame, &mut code).map_err(malformed)?;
        }
        if code.len() == size { Ok(code) } else { Err(malformed("a member has the wrong size")) }
    }
}

/// The values of the fields `names` of a map, which must have them all.
fn integers<const N: usize>(reader: &mut Reader<'_>, names: [&str; N]) -> Result<[u64; N]> {
    let mut values = [None; N];
    reader.map(|reader, field| match names.iter().position(|name| name.as_bytes() == field) {
        Some(index) => reader.integer().map(|value| values[index] = Some(value)),
        None => reader.skip(),
    })?;
    match values.iter().position(Option::is_none) {
        Some(index) => Err(malformed(format!("an entry has no {}", names[index]))),
        None => Ok(values.map(Option::unwrap_or_default)),
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    limits::KPACK_MEMBERS.check(list.len() as u64 + 1).map(|_| list.push(item))
}

fn find_frames(file: &mut (impl Read + Seek), mut region: Span) -> Result<Vec<Span>> {
    let mut length = |region: &mut Span| {
        region.take(LENGTH_SIZE)?.read(file, "the zstd region").map(|bytes| little_endian(&bytes))
    };
    let count = limits::KPACK_MEMBERS.check(length(&mut region)?)?;
    (0..count).map(|_| length(&mut region).and_then(|size| region.take(size))).collect()
}

/// A part of the file.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    offset: u64,
    size: u64,
}

impl Span {
    /// Splits off the first `size` bytes.
    fn take(&mut self, size: u64) -> Result<Self> {
        let rest = self.size.checked_sub(size);
        let rest = rest.ok_or_else(|| malformed("its frames overrun the zstd region"))?;
        let offset = self.offset;
        *self = Self { offset: offset.saturating_add(size), size: rest };
        Ok(Self { offset, size })
    }

    fn read(self, file: &mut (impl Read + Seek), what: &'static str) -> Result<Vec<u8>> {
        let (end, available) =
            (self.offset.saturating_add(self.size), file.seek(SeekFrom::End(0))?);
        if end > available {
            return Err(Error::Truncated { what, end, available });
        }
        let mut bytes = reserve(self.size as usize)?;
        bytes.resize(self.size as usize, 0);
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
