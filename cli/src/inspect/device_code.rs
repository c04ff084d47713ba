//! The kernels and instructions of each target, over all of a file's device code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wavehost_host::demangle;
use wavehost_isa::Target;
use wavehost_loader::kpack::{Problem, Search};
use wavehost_loader::{
    CodeObject, Container, EntryTarget, Opened, SymbolKind, TargetId, Unit, is_unlinked,
};
use wavehost_select::Model;

#[derive(Default, Serialize)]
pub struct DeviceCode {
    /// The kpack archives that were read.
    pub archives: Vec<String>,
    pub archive_problems: Vec<String>,
    pub targets: Vec<TargetCode>,
}

#[derive(Default, Serialize)]
pub struct TargetCode {
    pub target: String,
    /// The virtual GPU that runs this code, if there is one.
    pub virtual_gpu: Option<String>,
    pub code_object_versions: BTreeSet<u8>,
    pub kernels: Vec<Kernel>,
    /// How many parts of it have yet to be linked, and so have no kernels or instructions to list.
    pub unlinked_objects: usize,
    /// What that virtual GPU lacks.
    pub missing_instructions: BTreeMap<String, Sighting>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub symbol: String,
    pub wave_size: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
}

#[derive(Serialize)]
pub struct Sighting {
    pub count: usize,
    /// The exported function at or before the first of them.
    pub near: String,
}

pub struct Survey {
    gpu: Option<TargetId>,
    search: Search,
    targets: BTreeMap<String, TargetCode>,
    passed_over: BTreeSet<String>,
    found: DeviceCode,
}

impl Survey {
    pub fn new(gpu: Option<TargetId>) -> Self {
        let (targets, passed_over, found) = Default::default();
        Self { gpu, search: Search::from_environment(), targets, passed_over, found }
    }

    pub fn add_file(&mut self, containers: Vec<Container<'_>>, path: &Path) -> Result<()> {
        for container in containers {
            let Opened { units, archives } =
                container.open(path, &self.search, self.gpu.as_ref())?;
            self.found.archives.extend(archives.paths().map(|path| path.display().to_string()));
            self.found.archive_problems.extend(archives.problems.iter().map(Problem::to_string));
            for unit in units {
                self.add(&unit?)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, unit: &Unit<'_>) -> Result<()> {
        let chosen = self.gpu.map(|gpu| unit.choose(&gpu).map(|(variant, _)| &variant.target));
        for variant in &unit.variants {
            let name = variant.target.to_string();
            if chosen.is_some_and(|chosen| chosen != Some(&variant.target)) {
                self.passed_over.insert(name);
                continue;
            }
            let model = Model::named(&name);
            let code = self.targets.entry(name.clone()).or_insert_with(|| TargetCode {
                target: name.clone(),
                virtual_gpu: model.map(|model| model.allowing_xnack().to_string()),
                ..TargetCode::default()
            });
            if variant.target == EntryTarget::Undecided {
                code.unlinked_objects += 1;
            } else if variant.target.gpu().is_some() {
                code.add(&variant.code()?, model)
                    .with_context(|| format!("the code for {name}"))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<DeviceCode> {
        if self.gpu.is_some() && self.targets.is_empty() {
            let problems = self.found.archive_problems.join("; ");
            ensure!(problems.is_empty(), "no code for that GPU: {problems}");
            let others = Vec::from_iter(self.passed_over).join(", ");
            ensure!(others.is_empty(), "no code for that GPU, only for {others}");
        }
        Ok(DeviceCode { targets: self.targets.into_values().collect(), ..self.found })
    }
}

impl TargetCode {
    fn add(&mut self, code: &[u8], model: Option<Model>) -> Result<()> {
        if is_unlinked(code) {
            self.unlinked_objects += 1;
            return Ok(());
        }
        let object = CodeObject::parse(code)?;
        self.code_object_versions.insert(object.version());
        self.kernels.extend(object.metadata()?.kernels.into_iter().map(|kernel| Kernel {
            name: demangle(&kernel.name),
            symbol: kernel.name,
            wave_size: kernel.wave_size,
            vgprs: kernel.vgpr_count,
            agprs: kernel.agpr_count,
            sgprs: kernel.sgpr_count,
            lds_bytes: kernel.group_segment_size,
            scratch_bytes: kernel.private_segment_size,
            dynamic_stack: kernel.uses_dynamic_stack,
        }));
        model.map_or(Ok(()), |model| self.find_gaps(&object, model.target))
    }

    /// Decodes the executable segments from end to end, because most functions are not exported.
    fn find_gaps(&mut self, object: &CodeObject<'_>, target: Target) -> Result<()> {
        let mut functions = object.symbols()?;
        functions.retain(|symbol| symbol.kind == SymbolKind::Function);
        for segment in object.segments().iter().filter(|segment| segment.executable) {
            for gap in wavehost_isa::gaps(target, segment.bytes) {
                let before = functions
                    .iter()
                    .filter(|function| function.offset <= segment.offset + gap.offset as u64);
                let near = before
                    .max_by_key(|function| function.offset)
                    .map_or("?", |function| function.name);
                let first = || Sighting { count: 0, near: demangle(near) };
                self.missing_instructions.entry(gap.name).or_insert_with(first).count += gap.count;
            }
        }
        Ok(())
    }
}
