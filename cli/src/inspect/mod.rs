//! `wavehost inspect`: what a binary holds, and what it needs that Wavehost lacks.

mod device_code;
mod imports;
mod text;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use serde::Serialize;
use wavehost_loader::{LibraryMember, TargetId, containers, is_host_file, library_members};

use device_code::{DeviceCode, Survey, TargetCode};
use imports::Imports;

#[derive(clap::Args)]
pub struct Arguments {
    /// A program, library, object file, static library, offload bundle, kpack archive or code object
    file: PathBuf,
    /// Show only the code that this GPU would run
    #[arg(long)]
    gpu: Option<TargetId>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Inspection {
    #[serde(flatten)]
    imports: Imports,
    #[serde(flatten)]
    code: DeviceCode,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let inspection = inspect(&arguments).with_context(|| arguments.file.display().to_string())?;
    let text = if arguments.json {
        serde_json::to_string_pretty(&inspection)? + "\n"
    } else {
        inspection.to_string()
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn inspect(arguments: &Arguments) -> Result<Inspection> {
    let (path, file) = (&arguments.file, map(&arguments.file)?);
    let mut survey = Survey::new(arguments.gpu);
    match library_members(&file)? {
        None => survey.add_file(containers(&file)?, path)?,
        Some(members) => members.iter().try_for_each(|member| {
            add_member(&mut survey, member, path).with_context(|| member.name.display().to_string())
        })?,
    }
    let imports = if is_host_file(&file) { Imports::of(&file)? } else { Imports::default() };
    Ok(Inspection { imports, code: survey.finish()? })
}

fn add_member(survey: &mut Survey, member: &LibraryMember<'_>, library: &Path) -> Result<()> {
    let path = library.parent().unwrap_or(library).join(member.name);
    let outside = member.bytes.is_none().then(|| map(&path)).transpose()?;
    match containers(member.bytes.or(outside.as_deref()).unwrap_or_default()) {
        // A library may hold any kind of file.
        Err(wavehost_loader::Error::UnknownFormat) => Ok(()),
        found => survey.add_file(found?, &path),
    }
}

/// ROCm's libraries run to gigabytes, of which we may need little.
fn map(path: &Path) -> Result<Mmap> {
    // Opening a pipe would wait for a writer.
    ensure!(path.metadata()?.is_file(), "not a regular file");
    // SAFETY: the bytes are only parsed, with bounds checks; at worst, a file that shrinks
    // meanwhile ends this command with SIGBUS.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}
