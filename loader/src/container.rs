//! Every place in which compilers leave device code.

use std::path::Path;

use goblin::elf::header::EM_AMDGPU;
use goblin::elf::program_header::PT_LOAD;
use memchr::memmem;

use crate::kpack::{Archives, Reference, Search};
use crate::offload_binary::Part;
use crate::source::Source;
use crate::{EntryTarget, Error, Format, Image, Result, TargetId, Unit};
use crate::{bundle, compressed, elf, host, images, kpack, limits, measure, offload_binary};

/// Followed by a bundle entry's id, it names a section of an object built with `-fgpu-rdc`.
const UNBUNDLED_SECTION: &[u8] = bundle::MAGIC;
const OFFLOAD_SECTION: &[u8] = b".llvm.offloading";
/// GCC's, and that of LLVM before version 15. The code itself lies among the program's data.
const OPENMP_TABLES: [&[u8]; 2] = [b".gnu.offload_funcs", b"omp_offloading_entries"];
const GCC_OBJECT_SECTION: &[u8] = b".gnu.offload_lto_.opts";

/// Units of device code that were built together, and so usually for the same targets.
pub struct Container<'a>(Kind<'a>);

enum Kind<'a> {
    /// Bundles or code objects, one after another.
    Images(&'a [u8]),
    /// One unit, each part of which stands alone.
    Parts(Vec<Part<'a>>),
    Reference(Reference),
    /// The file is itself a kpack archive.
    Archive,
}

/// What [`Container::open`] finds.
pub struct Opened<'a> {
    /// Each is read when it is reached. An error ends the list.
    pub units: Box<dyn Iterator<Item = Result<Unit<'a>>> + 'a>,
    /// The kpack archives that hold them, if any do.
    pub archives: Archives,
}

/// Whether `file` is a program, library or object file for the host.
pub fn is_host_file(mut file: &[u8]) -> bool {
    elf::header(&mut file).is_ok_and(|header| header.e_machine != EM_AMDGPU)
}

/// Those of a host file, or the one that any other file is. Given section headers, this reads little
/// more than them, so a mapped file costs a few pages.
pub fn containers(file: &[u8]) -> Result<Vec<Container<'_>>> {
    let kinds = if file.starts_with(kpack::MAGIC) {
        vec![Kind::Archive]
    } else if file.starts_with(offload_binary::MAGIC) {
        vec![Kind::Parts(offload_binary::parts(file)?)]
    } else if is_host_file(file) {
        in_host_file(file)?
    } else {
        Format::of(file).map(|_| vec![Kind::Images(file)])?
    };
    let is_empty = |kind: &Kind| matches!(kind, Kind::Parts(parts) if parts.is_empty());
    Ok(kinds.into_iter().filter(|kind| !is_empty(kind)).map(Container).collect())
}

impl<'a> Container<'a> {
    /// In a program, such code is OpenMP's. HIP's is always in a bundle or an archive.
    pub fn is_unbundled(&self) -> bool {
        matches!(self.0, Kind::Parts(_))
    }

    /// Whether [`Self::open`] will read files.
    pub fn is_in_archives(&self) -> bool {
        matches!(self.0, Kind::Reference(_) | Kind::Archive)
    }

    /// `path` is that of its file. With a `gpu`, the archives of other GPUs are left unopened.
    pub fn open(self, path: &Path, search: &Search, gpu: Option<&TargetId>) -> Result<Opened<'a>> {
        let (reference, mut archives) = match self.0 {
            Kind::Images(section) => {
                let units = images(section).map(|image| Image::parse(image?).map(Unit::of_image));
                return Ok(Opened { units: Box::new(units), archives: Archives::default() });
            }
            Kind::Parts(parts) => {
                let units = Box::new(std::iter::once(Ok(Unit::of_parts(&parts))));
                return Ok(Opened { units, archives: Archives::default() });
            }
            Kind::Reference(reference) => {
                let archives = search.find(&reference, path, gpu);
                (Some(reference), archives)
            }
            Kind::Archive => (None, Archives { files: vec![search.open(path)?], problems: vec![] }),
        };
        let keys = archives.keys(reference.as_ref());
        if let Some(reference) = reference.filter(|_| keys.is_empty()) {
            archives.note_lack_of(&reference.key(0));
        }
        let source = archives.clone();
        let units = keys.into_iter().map(move |key| Ok(Unit::in_archives(&source, &key)));
        Ok(Opened { units: Box::new(units), archives })
    }
}

fn in_host_file(file: &[u8]) -> Result<Vec<Kind<'_>>> {
    let sections = elf::NamedSections::of(file)?;
    if sections.is_empty() {
        let images = [bundle::MAGIC, compressed::MAGIC, offload_binary::MAGIC, elf::AMDGPU_START];
        return scan(loaded_part(file)?, &[&images[..], &Reference::STARTS].concat());
    }

    let (mut kinds, mut parts) = (Vec::new(), Vec::new());
    if let Some(reference) = sections.bytes(host::KPACK_SECTION)? {
        kinds.push(Kind::Reference(Reference::parse(reference)?));
    }
    kinds.extend(host::fat_binaries(&sections)?.map(|it| Kind::Images(&file[it.file_range])));
    for (rest, section) in sections.starting_with(UNBUNDLED_SECTION) {
        limits::BUNDLE_ENTRIES.check(parts.len() as u64 + 1)?;
        let target = bundle::entry_target(elf::name(rest, 0)?);
        parts.extend(target.zip(Some(elf::section_bytes(file, section)?)));
    }
    if let Some(section) = sections.bytes(OFFLOAD_SECTION)? {
        parts.extend(offload_binary::parts(section)?);
    } else if let Some(options) = sections.bytes(GCC_OBJECT_SECTION)? {
        parts.push((EntryTarget::Undecided, options));
    } else if OPENMP_TABLES.iter().any(|name| sections.find(name).is_some()) {
        kinds.extend(scan(loaded_part(file)?, &[elf::AMDGPU_START])?);
    }
    kinds.push(Kind::Parts(parts));
    Ok(kinds)
}

/// A host file without the debugging information at its end. An object file is all kept.
fn loaded_part(mut file: &[u8]) -> Result<&[u8]> {
    let header = elf::header(&mut file)?;
    let segments = elf::segments(&mut file, &header)?;
    let loaded = segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let end = loaded.map(|segment| segment.p_offset.saturating_add(segment.p_filesz)).max();
    end.map_or(Ok(file), |end| file.bytes("a segment", 0, end))
}

/// Finds containers by how they start, where nothing says where they are.
fn scan<'a>(data: &'a [u8], magics: &[&[u8]]) -> Result<Vec<Kind<'a>>> {
    let mut starts = Vec::from_iter(magics.iter().flat_map(|magic| memmem::find_iter(data, magic)));
    starts.sort_unstable();
    let (mut kinds, mut parts) = (Vec::new(), Vec::new());
    let (mut end, mut false_starts) = (0, 0);
    for start in starts {
        // What lies within one container is not another.
        if start >= end {
            match recognise(&data[start..], &mut kinds, &mut parts) {
                Ok(size) => end = start + size,
                Err(_) => false_starts = limits::FALSE_STARTS.check(false_starts as u64 + 1)?,
            }
        }
    }
    // The splitter leaves the ends of the bundles that it has moved out.
    if kinds.iter().any(|kind| matches!(kind, Kind::Reference(_))) {
        kinds.retain(|kind| matches!(kind, Kind::Reference(_)));
        parts.clear();
    }
    kinds.push(Kind::Parts(parts));
    Ok(kinds)
}

/// Adds what `bytes` start with to one of the lists, and gives the size to pass over.
fn recognise<'a>(
    mut bytes: &'a [u8],
    kinds: &mut Vec<Kind<'a>>,
    parts: &mut Vec<Part<'a>>,
) -> Result<usize> {
    if bytes.starts_with(offload_binary::MAGIC) {
        return offload_binary::read(bytes, parts);
    }
    if Reference::STARTS.iter().any(|start| bytes.starts_with(start)) {
        kinds.push(Kind::Reference(Reference::parse(bytes)?));
        // A binary has only one.
        return Ok(bytes.len());
    }
    let bytes = measure(|length| bytes.prefix(length))?;
    let image = Image::parse(bytes)?;
    match (image.format(), image.entries()) {
        (_, []) => return Err(Error::UnknownFormat),
        (Format::Elf, [code, ..]) => parts.push((code.target.clone(), bytes)),
        _ => kinds.push(Kind::Images(bytes)),
    }
    Ok(bytes.len())
}
