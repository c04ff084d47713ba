//! The same device code, built for each of several targets, in whatever container it came.

use std::borrow::Cow;
use std::sync::Arc;

use goblin::elf::header::ET_REL;

use crate::bundle::best;
use crate::kpack::{ArchiveFile, Archives, Member};
use crate::offload_binary::Part;
use crate::{Entry, EntryTarget, Fit, Image, Result, TargetId, elf};

/// That of one translation unit, or of several that were linked together.
pub struct Unit<'a> {
    pub variants: Vec<Variant<'a>>,
}

/// A unit's code for one target. It is read or decompressed only when asked for.
pub struct Variant<'a> {
    pub target: EntryTarget,
    place: Place<'a>,
}

enum Place<'a> {
    Bytes(&'a [u8]),
    Image(Arc<Image<'a>>, Entry),
    Archive(Arc<ArchiveFile>, Member),
}

impl<'a> Unit<'a> {
    pub fn of_image(image: Image<'a>) -> Self {
        let image = Arc::new(image);
        let variant = |entry: &Entry| Variant {
            target: entry.target.clone(),
            place: Place::Image(image.clone(), entry.clone()),
        };
        Self { variants: image.entries().iter().map(variant).collect() }
    }

    /// All that `archives` hold under `key`.
    pub fn in_archives(archives: &Archives, key: &str) -> Self {
        let variants = archives.files.iter().flat_map(|file| {
            file.contents.members(key).iter().map(|member| Variant {
                target: member.target.clone(),
                place: Place::Archive(file.clone(), member.clone()),
            })
        });
        Self { variants: variants.collect() }
    }

    pub(crate) fn of_parts(parts: &[Part<'a>]) -> Self {
        let variant = |(target, bytes): &Part<'a>| Variant {
            target: target.clone(),
            place: Place::Bytes(bytes),
        };
        Self { variants: parts.iter().map(variant).collect() }
    }

    pub fn targets(&self) -> impl Iterator<Item = &EntryTarget> {
        self.variants.iter().map(|variant| &variant.target)
    }

    /// The best machine code for `gpu`, as in [`Image::choose`].
    pub fn choose(&self, gpu: &TargetId) -> Option<(&Variant<'a>, Fit)> {
        best(&self.variants, |variant| &variant.target, gpu)
    }
}

impl<'a> Variant<'a> {
    pub fn code(&self) -> Result<Cow<'a, [u8]>> {
        match &self.place {
            Place::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
            Place::Image(image, entry) => image.code(entry),
            Place::Archive(file, member) => file.code(member).map(Cow::Owned),
        }
    }
}

/// Whether `code` is LLVM's bitcode or an object file, of which a linker has yet to make kernels.
pub fn is_unlinked(mut code: &[u8]) -> bool {
    code.starts_with(b"BC\xc0\xde") || elf::header(&mut code).is_ok_and(|it| it.e_type == ET_REL)
}
