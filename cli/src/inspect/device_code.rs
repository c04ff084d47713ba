//! The kernels and instructions of each target, over all of a file's images.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use wavehost_host::demangle;
use wavehost_isa::Target;
use wavehost_loader::{CodeObject, EntryTarget, Image, SymbolKind, TargetId};
use wavehost_select::Model;

#[derive(Default, Serialize)]
pub struct TargetCode {
    pub target: String,
    /// The virtual GPU that runs this code, if there is one.
    pub virtual_gpu: Option<String>,
    pub code_object_versions: BTreeSet<u8>,
    pub kernels: Vec<Kernel>,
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
    targets: BTreeMap<String, TargetCode>,
    passed_over: BTreeSet<String>,
}

impl Survey {
    pub fn new(gpu: Option<TargetId>) -> Self {
        Self { gpu, targets: BTreeMap::new(), passed_over: BTreeSet::new() }
    }

    pub fn add(&mut self, image: &[u8]) -> Result<()> {
        let image = Image::parse(image)?;
        let chosen = self.gpu.map(|gpu| image.choose(&gpu).map(|(entry, _)| entry));
        for entry in image.entries() {
            let name = entry.target.to_string();
            if chosen.is_some_and(|chosen| chosen != Some(entry)) {
                self.passed_over.insert(name);
                continue;
            }
            let model = Model::named(&name);
            let code = self.targets.entry(name.clone()).or_insert_with(|| TargetCode {
                target: name.clone(),
                virtual_gpu: model.map(|model| model.allowing_xnack().to_string()),
                ..TargetCode::default()
            });
            if let EntryTarget::Gpu(_) = entry.target {
                code.add(&image.code(entry)?, model)
                    .with_context(|| format!("the code for {name}"))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<TargetCode>> {
        let others = Vec::from_iter(self.passed_over).join(", ");
        ensure!(
            !self.targets.is_empty() || others.is_empty(),
            "no code for that GPU, only for {others}"
        );
        Ok(self.targets.into_values().collect())
    }
}

impl TargetCode {
    fn add(&mut self, code: &[u8], model: Option<Model>) -> Result<()> {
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
