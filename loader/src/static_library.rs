//! Static libraries, as `ar` makes them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::ArchiveFile;

use crate::{Error, Result};

/// A file in a static library.
pub struct LibraryMember<'a> {
    pub name: &'a Path,
    /// A thin library holds none: `name` then leads to the file, from the library's folder.
    pub bytes: Option<&'a [u8]>,
}

/// The members of `file`, if it is a static library.
pub fn library_members(file: &[u8]) -> Result<Option<Vec<LibraryMember<'_>>>> {
    if !file.starts_with(&MAGIC) && !file.starts_with(&THIN_MAGIC) {
        return Ok(None);
    }
    let malformed = |why| Error::malformed("static library", why);
    let members = ArchiveFile::parse(file).map_err(malformed)?.members().map(|member| {
        let member = member?;
        let bytes = (!member.is_thin()).then(|| member.data(file)).transpose()?;
        Ok(LibraryMember { name: Path::new(OsStr::from_bytes(member.name())), bytes })
    });
    members.collect::<Result<_, _>>().map(Some).map_err(malformed)
}
