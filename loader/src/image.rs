//! Whatever a program hands the runtime as device code, and the choice of an entry for a GPU.

use std::borrow::Cow;

use crate::bundle::{Entry, EntryTarget};
use crate::source::{Prefixes, Source};
use crate::{Error, Fit, Result, TargetId, bundle, code_object, compressed, elf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One bare code object.
    Elf,
    Bundle,
    CompressedBundle,
}

impl Format {
    /// How many bytes [`Self::of`] looks at.
    pub const MAGIC_SIZE: usize = 4;

    pub fn of(start: &[u8]) -> Result<Self> {
        match start.get(..Self::MAGIC_SIZE) {
            Some(elf::MAGIC) => Ok(Self::Elf),
            Some(compressed::MAGIC) => Ok(Self::CompressedBundle),
            Some(magic) if bundle::MAGIC.starts_with(magic) => Ok(Self::Bundle),
            _ => Err(Error::UnknownFormat),
        }
    }
}

/// Finds the end of an image of which only the start is known, and returns all of it.
///
/// `prefix(n)` gives the image's first `n` bytes, or fewer if it knows that there are no more. For
/// an intact image, `n` never exceeds its size.
pub fn measure<'a>(prefix: impl FnMut(usize) -> &'a [u8]) -> Result<&'a [u8]> {
    let source = &mut Prefixes(prefix);
    let size = match Format::of(source.prefix(Format::MAGIC_SIZE))? {
        Format::Elf => elf::size(source)?,
        Format::Bundle => plain_contents(source)?.size,
        Format::CompressedBundle => compressed::Header::read(source)?.size(source)?,
    };
    source.bytes("the image", 0, size)
}

fn plain_contents<'a>(source: &mut impl Source<'a>) -> Result<bundle::Contents> {
    let mut end = 0;
    bundle::contents(|size| {
        end += size;
        source.bytes(bundle::WHAT, end - size, size)
    })
}

/// A bundle, a compressed bundle or a bare code object, as a list of entries.
#[derive(Clone)]
pub struct Image<'a> {
    bytes: &'a [u8],
    format: Format,
    entries: Vec<Entry>,
}

impl<'a> Image<'a> {
    /// Reads the table of contents and nothing more; at most one block is decompressed.
    /// `bytes` may run on past the image's end.
    pub fn parse(mut bytes: &'a [u8]) -> Result<Self> {
        let format = Format::of(bytes)?;
        let (contents, available) = match format {
            Format::Elf => {
                let target = EntryTarget::Gpu(code_object::identify(&elf::header(&mut bytes)?)?.0);
                let size = elf::size(&mut bytes)?;
                let entries = vec![Entry { target, offset: 0, size }];
                (bundle::Contents { entries, size }, bytes.len() as u64)
            }
            Format::Bundle => (plain_contents(&mut bytes)?, bytes.len() as u64),
            Format::CompressedBundle => {
                let header = compressed::Header::read(&mut bytes)?;
                let mut stream = header.open(bytes)?;
                (bundle::contents(|size| stream.next(size))?, header.plain_size)
            }
        };
        if contents.size > available {
            return Err(Error::Truncated { what: "the image", end: contents.size, available });
        }
        Ok(Self { bytes, format, entries: contents.entries })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The entries that hold device code, in the image's order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The best machine code for `gpu`: the best [`Fit`], then the most features stated.
    pub fn choose(&self, gpu: &TargetId) -> Option<(&Entry, Fit)> {
        bundle::best(&self.entries, |entry| &entry.target, gpu)
    }

    pub fn spirv(&self) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.target == EntryTarget::Spirv)
    }

    /// The bytes of one of this image's entries.
    pub fn code(&self, entry: &Entry) -> Result<Cow<'a, [u8]>> {
        let mut bytes = self.bytes;
        if self.format != Format::CompressedBundle {
            return bytes.bytes("the entry", entry.offset, entry.size).map(Cow::Borrowed);
        }
        let mut stream = compressed::Header::read(&mut bytes)?.open(bytes)?;
        stream.skip(entry.offset)?;
        stream.next(entry.size).map(Cow::Owned)
    }
}
