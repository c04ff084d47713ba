//! Finding the archives that a binary refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use log::Level;
use wavehost_host::settings::{self, Setting, parse_switch};
use wavehost_host::sync::Mutex;

use super::archive_file::ArchiveFile;
use super::reference::Reference;
use crate::{Error, TargetId};

/// Stands for a target in a binary's search paths.
const PLACEHOLDER: &str = "@GFXARCH@";

/// Why some code may not have been found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("ROCM_KPACK_DISABLE is set, so no kpack archive is read")]
    Disabled,
    #[error("the archive {} is missing: install {package}", path.display())]
    NotInstalled { path: PathBuf, package: String },
    #[error("cannot read the archive {0}")]
    Unreadable(Error),
    #[error("the archive {} lacks {key:?}, so it may be from another release", path.display())]
    LacksKey { path: PathBuf, key: String },
}

/// The user's settings, and the tables of contents that have been read so far.
#[derive(Default)]
pub struct Search {
    /// Archives that the user has named, which come first.
    given: Vec<PathBuf>,
    only_given: bool,
    is_disabled: bool,
    is_verbose: bool,
    /// A library's thousands of translation units share one archive.
    opened: Mutex<BTreeMap<PathBuf, Arc<ArchiveFile>>>,
}

/// What a [`Search`] has found for one binary.
#[derive(Clone, Default)]
pub struct Archives {
    pub(crate) files: Vec<Arc<ArchiveFile>>,
    pub problems: Vec<Problem>,
}

impl Search {
    pub fn from_environment() -> Self {
        let list = |name| {
            let mut paths = Vec::from_iter(std::env::split_paths(&settings::path(name)?));
            paths.retain(|path| path != Path::new(""));
            (!paths.is_empty()).then_some(paths)
        };
        // To AMD's runtime, all that does not start with 0 is on.
        let switch = |name| {
            let is_on = |text: &str| parse_switch(text).or(Some(!text.starts_with('0')));
            Setting::read(name).parse("", is_on) == Ok(Some(true))
        };
        let replacement = list("ROCM_KPACK_PATH");
        Self {
            only_given: replacement.is_some(),
            given: replacement.or_else(|| list("ROCM_KPACK_PATH_PREFIX")).unwrap_or_default(),
            is_disabled: switch("ROCM_KPACK_DISABLE"),
            is_verbose: switch("ROCM_KPACK_DEBUG"),
            opened: Mutex::default(),
        }
    }

    /// The archives of the file `binary`. With a `gpu`, those of other GPUs are left unopened.
    pub fn find(&self, reference: &Reference, binary: &Path, gpu: Option<&TargetId>) -> Archives {
        let mut found = Archives::default();
        if self.is_disabled {
            found.problems.push(Problem::Disabled);
            return found;
        }
        // A link's own folder plays no part.
        let binary = binary.canonicalize().unwrap_or_else(|_| binary.to_owned());
        let mut paths = self.given.clone();
        for pattern in reference.patterns.iter().filter(|_| !self.only_given) {
            let pattern = Pattern::new(pattern, binary.parent().unwrap_or(&binary));
            let installed = pattern.installed(gpu);
            if installed.is_empty() {
                found.problems.push(pattern.absence(gpu));
            }
            paths.extend(installed);
        }
        let mut seen = BTreeSet::new();
        for path in paths.iter().filter(|path| seen.insert(*path)) {
            match self.open(path) {
                Ok(file) => found.files.push(file),
                Err(error) => found.problems.push(Problem::Unreadable(error)),
            }
        }

        let (level, binary) =
            (if self.is_verbose { Level::Warn } else { Level::Debug }, binary.display());
        found.paths().for_each(|path| log::log!(level, "kpack: {binary}: {}", path.display()));
        found.problems.iter().for_each(|problem| log::log!(level, "kpack: {binary}: {problem}"));
        found
    }

    pub(crate) fn open(&self, path: &Path) -> Result<Arc<ArchiveFile>, Error> {
        let known = self.opened.lock().get(path).cloned();
        if let Some(file) = known.filter(|file| file.is_current()) {
            return Ok(file);
        }
        let file = Arc::new(ArchiveFile::open(path).map_err(|error| error.in_file(path))?);
        self.opened.lock().insert(path.to_owned(), file.clone());
        Ok(file)
    }
}

impl Archives {
    /// In the order in which they are tried.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| file.path.as_path())
    }

    /// Adds a problem for each archive that has nothing under `key`.
    pub fn note_lack_of(&mut self, key: &str) {
        let lacking = self.files.iter().filter(|file| file.contents.members(key).is_empty());
        let problem = |path| Problem::LacksKey { path, key: key.to_owned() };
        self.problems.extend(lacking.map(|file| problem(file.path.clone())));
    }

    /// The keys of `reference`'s translation units, or of all that there are.
    pub(crate) fn keys(&self, reference: Option<&Reference>) -> BTreeSet<String> {
        let keys = self.files.iter().flat_map(|file| file.contents.keys());
        keys.filter(|key| reference.is_none_or(|it| it.owns(key))).map(str::to_owned).collect()
    }
}

/// A search path, as a folder and a path within it whose first part may hold the placeholder.
struct Pattern<'a> {
    folder: PathBuf,
    before: &'a str,
    /// Nothing if there is no placeholder.
    after: Option<&'a str>,
}

impl<'a> Pattern<'a> {
    /// `start` holds no link, so `..` leads to its parent.
    fn new(mut text: &'a str, mut start: &Path) -> Self {
        while let Some((rest, parent)) = text.strip_prefix("../").zip(start.parent()) {
            (text, start) = (rest.trim_start_matches('/'), parent);
        }
        let (before, after) = text.split_once(PLACEHOLDER).unzip();
        let before = before.unwrap_or(text);
        let (folder, before) = before.split_at(before.rfind('/').map_or(0, |slash| slash + 1));
        Self { folder: start.join(folder), before, after }
    }

    fn path(&self, target: &str) -> PathBuf {
        let rest = self.after.map(|after| [target, after].concat()).unwrap_or_default();
        self.folder.join([self.before, &rest].concat())
    }

    /// The files that match, with `gpu`'s best first.
    fn installed(&self, gpu: Option<&TargetId>) -> Vec<PathBuf> {
        let Some(after) = self.after else {
            return Vec::from_iter(Some(self.path("")).filter(|path| path.exists()));
        };
        let ending = after.split('/').next().unwrap_or(after);
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let mut matches = Vec::from_iter(entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let target = name.strip_prefix(self.before)?.strip_suffix(ending)?;
            let rank = match gpu {
                Some(gpu) => Some(target.parse::<TargetId>().ok()?.rank(gpu)?),
                // The archives of `blas` are not those of `blas_test`.
                None if target.starts_with("gfx") => None,
                None => return None,
            };
            Some((rank, self.path(target))).filter(|(_, path)| path.exists())
        }));
        matches.sort();
        matches.into_iter().map(|(_, path)| path).collect()
    }

    /// AMD names its packages after the archives in them, but nothing in a binary says so.
    fn absence(&self, gpu: Option<&TargetId>) -> Problem {
        let gpu = gpu.map_or("<GPU>", |gpu| gpu.processor.name());
        let group = self.before.split(['_', '.']).next().unwrap_or_default();
        let is_under = |start| self.folder.iter().any(|it| it.to_string_lossy().starts_with(start));
        let package = if is_under("_rocm_sdk_") {
            format!("the Python package rocm-sdk-device-{gpu}")
        } else if group.starts_with("torch") {
            format!("the Python package amd-{group}-device-{gpu}")
        } else if is_under("rocm") {
            format!("ROCm's {group} package for {gpu}, amdrocm-{group}<VERSION>-{gpu}")
        } else {
            format!("this binary's device package for {gpu}")
        };
        Problem::NotInstalled { path: self.path(gpu), package }
    }
}
