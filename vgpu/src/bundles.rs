//! Picks a virtual GPU that the running program has code for.

use std::fs::File;
use std::path::{Path, PathBuf};

use wavehost_device::Model;
use wavehost_host::objects;
use wavehost_loader::kpack::Search;
use wavehost_loader::{Container, EntryTarget, Fit, Processor, TargetId, containers};

/// What some of a file's device code was built for.
#[derive(Clone)]
struct Build {
    file: PathBuf,
    targets: Vec<TargetId>,
    is_openmp: bool,
}

/// The GPU to use when `WAVEHOST_GPUS` names none. It is one that `suits`, if there is a choice.
pub fn best_gpu(suits: fn(&Model) -> bool) -> Model {
    let search = Search::from_environment();
    let files = objects::filter_map(|object| object.file());
    let (mut files, mut seen) = (files.iter(), Vec::new());
    let builds = files.by_ref().filter_map(|file| builds_in(file, &search, false));
    let lists = builds.flat_map(|builds| {
        seen.extend_from_slice(&builds);
        builds.into_iter().map(|build| build.gpus())
    });
    let gpu = choose(lists, suits);
    log::debug!("the default GPU is {gpu}");
    // HIP refuses a launch that has no code, but OpenMP's runtimes fall back without a word.
    let runs = |build: &Build| build.gpus().iter().any(|other| gpu.narrowed_to(other).is_some());
    seen.extend(files.filter_map(|file| builds_in(file, &search, true)).flatten());
    for build in seen.iter().filter(|build| build.is_openmp && !runs(build)) {
        let targets = Vec::from_iter(build.targets.iter().map(TargetId::to_string));
        log::warn!(
            "{} has OpenMP device code for {}, but the virtual GPU is a {gpu}, so its target \
             regions will run on the host. Rebuild it for {gpu}, or set WAVEHOST_GPUS.",
            build.file.display(),
            targets.join(", ")
        );
    }
    gpu
}

impl Build {
    /// The virtual GPUs that run it: those that it names, and then the rest of a generic target's.
    fn gpus(&self) -> Vec<Model> {
        let named = self.targets.iter().filter_map(|code| Model::named(&code.to_string()));
        let others = self.targets.iter().flat_map(|code| {
            let gpus = Processor::all().map(|processor| TargetId { processor, ..*code });
            let fitting = gpus.filter(|gpu| code.fit(gpu) == Some(Fit::Generic));
            fitting.filter_map(|gpu| Model::named(&gpu.to_string()))
        });
        named.chain(others).collect()
    }
}

/// Each list in turn narrows the choice, unless it would leave none.
fn choose(lists: impl Iterator<Item = Vec<Model>>, suits: fn(&Model) -> bool) -> Model {
    let mut candidates = Vec::new();
    for list in lists {
        if candidates.is_empty() {
            candidates = list;
        } else {
            let shared = |model: &Model| list.iter().find_map(|other| model.narrowed_to(other));
            let narrowed = Vec::from_iter(candidates.iter().filter_map(shared));
            if !narrowed.is_empty() {
                candidates = narrowed;
            }
        }
        if candidates.len() == 1 {
            break;
        }
    }
    // Left to itself, a GPU has XNACK off.
    candidates.sort_by_key(|model| (!suits(model), model.xnack == Some(true)));
    let preferred = Model::default();
    let chosen = candidates.first().filter(|_| !candidates.contains(&preferred));
    // `HSA_XNACK` still decides for a program that has code for either mode.
    chosen.map_or(preferred, |&model| model.allowing_xnack())
}

fn builds_in(path: &Path, search: &Search, only_openmp: bool) -> Option<Vec<Build>> {
    // SAFETY: the process is running this file, so changing it in place would already be fatal.
    let file = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
    let build = |container: Container<'_>| {
        let is_openmp = container.is_unbundled();
        // A container's other units are built alike.
        let first = container.open(path, search, None).ok()?.units.next()?.ok()?;
        let targets = Vec::from_iter(first.targets().filter_map(EntryTarget::gpu).copied());
        (!targets.is_empty()).then(|| Build { file: path.to_owned(), targets, is_openmp })
    };
    let all = containers(&file).ok()?.into_iter();
    Some(all.filter(|it| it.is_unbundled() || !only_openmp).filter_map(build).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen_if(suits: fn(&Model) -> bool, lists: &[&[&str]]) -> String {
        let gpus = |names: &&[&str]| {
            let targets = names.iter().map(|name| name.parse().unwrap()).collect();
            Build { file: PathBuf::new(), targets, is_openmp: false }.gpus()
        };
        choose(lists.iter().map(gpus), suits).to_string()
    }

    fn chosen(lists: &[&[&str]]) -> String {
        chosen_if(|_| true, lists)
    }

    #[test]
    fn a_gpu_that_suits_the_engine_comes_first() {
        assert_eq!(chosen(&[&["gfx942", "gfx1030"]]), "gfx942");
        assert_eq!(chosen_if(Model::has_wave32, &[&["gfx942", "gfx1030"]]), "gfx1030");
        assert_eq!(chosen_if(Model::has_wave32, &[&["gfx942", "gfx906"]]), "gfx942");
    }

    #[test]
    fn the_executable_decides_and_libraries_narrow() {
        assert_eq!(chosen(&[]), "gfx1100");
        assert_eq!(chosen(&[&["gfx90a", "gfx1100"]]), "gfx1100");
        assert_eq!(chosen(&[&["gfx906"], &["gfx1100"]]), "gfx906");
        assert_eq!(chosen(&[&["gfx1100", "gfx90a:xnack-"], &["gfx942"], &["gfx90a"]]), "gfx90a");
        assert_eq!(chosen(&[&["gfx90a:xnack+"], &["gfx90a"]]), "gfx90a:xnack+");
        assert_eq!(chosen(&[&["gfx90a:xnack+", "gfx90a:xnack-"]]), "gfx90a");
        assert_eq!(chosen(&[&["gfx906:sramecc+:xnack-"]]), "gfx906:sramecc+");
        assert_eq!(chosen(&[&["gfx803"], &["gfx12-generic"]]), "gfx1201");
    }

    #[test]
    fn generic_code_counts_for_its_whole_family() {
        assert_eq!(chosen(&[&["gfx11-generic"], &["gfx1151"]]), "gfx1151");
        assert_eq!(chosen(&[&["gfx942", "gfx1151"], &["gfx11-generic"]]), "gfx1151");
        assert_eq!(chosen(&[&["gfx10-3-generic"]]), "gfx1030");
    }
}
