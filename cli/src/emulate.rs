//! `wavehost emulate`: a program and its children see the virtual GPU as `/dev/kfd`, render nodes
//! and sysfs. Their libraries are not changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use wavehost_select::UNDER_RUN;
use wavehost_select::emulation::private_folder;

use crate::installation::library_folder;
use crate::launch::{Program, prepend, replace_process};

const PRELOAD: &str = "libwavehost_preload.so";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    program: Program,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let mut command = arguments.program.command();
    preload(&mut command)?;
    command.env("WAVEHOST_DEVICE", "kfd").env_remove(UNDER_RUN);
    Ok(replace_process(command))
}

/// Adds the library that shows the virtual GPU.
pub fn preload(command: &mut Command) -> Result<()> {
    let mut library = library_folder(&[PRELOAD])?.join(PRELOAD);
    // `LD_PRELOAD` splits at spaces.
    if library.to_string_lossy().contains(' ') {
        library = link_to(&library).context("cannot link to the preload library from TMPDIR")?;
    }
    prepend(command, "LD_PRELOAD", &library)?;
    // The library sets this default, but a program may have defaults of its own.
    prepend(command, "ASAN_OPTIONS", Path::new("verify_asan_link_order=0"))
}

/// A symbolic link to `library`, whose own path has no space.
fn link_to(library: &Path) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let link = private_folder()?.join(format!("{:016x}-{PRELOAD}", hasher.finish()));
    match std::os::unix::fs::symlink(library, &link) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(link),
    }
}
