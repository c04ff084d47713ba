//! Picks a virtual GPU that the running program has code for.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use wavehost_device::Model;
use wavehost_host::{mappings, objects};
use wavehost_loader::{FatBinarySection, Image};

/// The GPU to use when `WAVEHOST_GPUS` names none. It is one that `suits`, if there is a choice.
pub fn best_gpu(suits: fn(&Model) -> bool) -> Model {
    choose(loaded_objects().iter().filter_map(|path| gpus_of(path)), suits)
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

/// The GPUs that an object's first bundle has code for. Its other bundles are built alike.
fn gpus_of(path: &Path) -> Option<Vec<Model>> {
    // SAFETY: the process is running this file, so changing it in place would already be fatal.
    let file = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
    let section = &file[FatBinarySection::find(&file).ok()??.file_range];
    let image = Image::parse(&section[section.iter().position(|&byte| byte != 0)?..]).ok()?;
    Some(
        image
            .entries()
            .iter()
            .filter_map(|entry| Model::named(&entry.target.to_string()))
            .collect(),
    )
}

/// The files of the executable and then of its libraries.
fn loaded_objects() -> Vec<PathBuf> {
    objects::filter_map(|object| match object.name().to_bytes() {
        // It is not `/proc/self/exe` when it was started through `ld.so`.
        [] => mappings::file_at(object.headers_address() as u64),
        name => Some(OsStr::from_bytes(name).into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen_if(suits: fn(&Model) -> bool, lists: &[&[&str]]) -> String {
        let models = |names: &&[&str]| names.iter().filter_map(|name| Model::named(name)).collect();
        choose(lists.iter().map(models), suits).to_string()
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
    fn the_executable_comes_first() {
        assert_eq!(loaded_objects()[0], std::env::current_exe().unwrap());
    }
}
