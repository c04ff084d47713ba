//! What a host file asks of the HIP and HSA libraries, against what ours export.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::section_header::{SHT_GNU_VERNEED, SHT_GNU_VERSYM};
use goblin::elf::{Elf, SectionHeader, VerneedSection, VersymSection};
use serde::Serialize;

use crate::installation::{HIP, HSA, library_folder};

#[derive(Default, Serialize)]
pub struct Imports {
    /// The major version of the HIP library that it was linked with.
    pub hip_version: Option<u32>,
    /// How many HIP and HSA functions it imports.
    pub imported_functions: usize,
    pub missing_functions: BTreeSet<String>,
}

impl Imports {
    pub fn of(file: &[u8]) -> Result<Self> {
        let mut elf = Elf::parse(file)?;
        if elf.section_headers.is_empty() {
            find_versions(&mut elf, file)?;
        }
        let major = |library: &&str| library.strip_prefix(HIP)?.strip_prefix('.')?.parse().ok();
        let imported = imported_functions(&elf);
        let working = if imported.is_empty() { BTreeSet::new() } else { working_functions()? };
        Ok(Self {
            hip_version: elf.libraries.iter().find_map(major),
            imported_functions: imported.len(),
            missing_functions: imported.difference(&working).cloned().collect(),
        })
    }
}

/// goblin looks for symbol versions only through section headers, so this makes up the two.
fn find_versions<'a>(elf: &mut Elf<'a>, file: &'a [u8]) -> Result<()> {
    let Some(info) = elf.dynamic.as_ref().map(|it| &it.info).filter(|it| it.verneed != 0) else {
        return Ok(());
    };
    let to_the_end = |sh_type, sh_offset| SectionHeader {
        sh_type,
        sh_offset,
        sh_size: (file.len() as u64).saturating_sub(sh_offset),
        sh_info: info.verneednum as u32,
        ..SectionHeader::default()
    };
    let sections =
        [to_the_end(SHT_GNU_VERNEED, info.verneed), to_the_end(SHT_GNU_VERSYM, info.versym)];
    let context = Ctx::new(Container::Big, Endian::Little);
    elf.verneed = VerneedSection::parse(file, &sections, context)?;
    elf.versym = VersymSection::parse(file, &sections, context)?;
    Ok(())
}

/// Symbol versions tell these from the like-named functions of hipBLAS and the other libraries.
fn imported_functions(elf: &Elf<'_>) -> BTreeSet<String> {
    let mut library_of_version = HashMap::new();
    for need in elf.verneed.iter().flatten() {
        let library = elf.dynstrtab.get_at(need.vn_file).unwrap_or_default();
        library_of_version.extend(need.iter().map(|version| (version.vna_other, library)));
    }
    let is_ours = |version| {
        library_of_version
            .get(&version)
            .is_some_and(|library| library.starts_with(HIP) || library.starts_with(HSA))
    };
    let symbols = elf.dynsyms.iter().zip(elf.versym.iter().flatten());
    let ours = symbols.filter(|(_, version)| is_ours(version.version()));
    ours.filter_map(|(symbol, _)| elf.dynstrtab.get_at(symbol.st_name)).map(str::to_owned).collect()
}

fn working_functions() -> Result<BTreeSet<String>> {
    let folder = library_folder(&[HIP, HSA])?;
    let mut working = BTreeSet::new();
    for library in [HIP, HSA] {
        working.extend(wavehost_loader::working_exports(&super::map(&folder.join(library))?)?);
    }
    Ok(working)
}
