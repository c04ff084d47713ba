//! What one of Wavehost's own libraries implements.

use std::collections::BTreeSet;

use goblin::elf::Elf;

use crate::{Error, Result};

/// The section in which they name the exports that only report "not supported".
const UNSUPPORTED: &str = "wavehost_unsupported";

/// The functions that `library` exports, but for those that it only has so that programs load.
pub fn working_exports(library: &[u8]) -> Result<BTreeSet<String>> {
    let elf = Elf::parse(library).map_err(|error| Error::malformed("library", error))?;
    let mut sections = elf.section_headers.iter();
    let section = sections.find(|it| elf.shdr_strtab.get_at(it.sh_name) == Some(UNSUPPORTED));
    let unsupported = section.and_then(|it| library.get(it.file_range()?)).unwrap_or_default();
    let unsupported = BTreeSet::from_iter(unsupported.split(|byte| *byte == b'\n'));
    let defined = elf.dynsyms.iter().filter(|it| it.is_function() && !it.is_import());
    let names = defined.filter_map(|symbol| elf.dynstrtab.get_at(symbol.st_name));
    Ok(names.filter(|name| !unsupported.contains(name.as_bytes())).map(str::to_owned).collect())
}
