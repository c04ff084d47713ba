//! The checkout and what Cargo builds from it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use walkdir::WalkDir;
use wavehost_host::settings;

use crate::output_of;

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the workspace")
}

pub(crate) fn beside_manifest(name: &str) -> PathBuf {
    workspace_root().join("conformance").join(name)
}

/// The files in a folder and its subfolders, sorted, by absolute paths. A file gives itself.
pub(crate) fn files_below(path: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(std::path::absolute(path)?).sort_by_file_name().into_iter();
    let entries = entries.collect::<Result<Vec<_>, _>>()?.into_iter();
    Ok(entries.map(|entry| entry.into_path()).filter(|path| !path.is_dir()).collect())
}

pub(crate) fn executables_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
    Ok(files_below(folder)?.into_iter().filter(runs).collect())
}

/// Cargo's output folder for the running test or command, such as `target/debug`.
fn profile_folder() -> Result<PathBuf> {
    let mut folder = std::env::current_exe()?;
    folder.pop();
    if folder.ends_with("deps") || folder.ends_with("examples") {
        folder.pop();
    }
    Ok(folder)
}

/// Where compiled programs are kept between runs.
pub(crate) fn cache_folder() -> Result<PathBuf> {
    match settings::path("WAVEHOST_TEST_CACHE") {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => Ok(profile_folder()?.with_file_name("conformance-cache")),
    }
}

/// Keeps from `command` our own variables whose names start with one of `prefixes`.
pub fn withhold(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in settings::all() {
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}

/// Brings the shared libraries and the `wavehost` command up to date, in the caller's own profile,
/// and gives their folder. `cargo test` alone does not build them.
pub fn built_libraries() -> Result<&'static Path> {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    if let Some(folder) = BUILT.get() {
        return Ok(folder);
    }
    let folder = profile_folder()?;
    let name = folder.file_name().context("not run from Cargo's output folder")?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace_root()).args(["build", "--workspace", "--quiet", "--profile"]);
    cargo.arg(if name == "debug" { "dev".as_ref() } else { name });
    cargo.arg("--target-dir").args(folder.parent());
    // Cargo describes the running package in variables that build scripts watch.
    withhold(&mut cargo, &["CARGO_PKG_", "CARGO_MANIFEST_"]);
    output_of(&mut cargo)?;
    Ok(BUILT.get_or_init(|| folder))
}
