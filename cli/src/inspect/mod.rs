//! `wavehost inspect`: what a binary holds, and what it needs that Wavehost lacks.

mod device_code;
mod imports;
mod text;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use goblin::elf::Elf;
use goblin::elf::header::EM_AMDGPU;
use memmap2::Mmap;
use serde::Serialize;
use wavehost_loader::{FatBinarySection, Format, TargetId, images};

use device_code::{Survey, TargetCode};
use imports::Imports;

#[derive(clap::Args)]
pub struct Arguments {
    /// A program, library, object file, offload bundle or code object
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
    targets: Vec<TargetCode>,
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
    let file = map(&arguments.file)?;
    let is_host_file = Format::of(&file)? == Format::Elf
        && Elf::parse_header(&file).is_ok_and(|header| header.e_machine != EM_AMDGPU);
    let (device_code, imports) = if is_host_file {
        let section = FatBinarySection::find(&file)?;
        (section.map_or(&[][..], |section| &file[section.file_range]), Imports::of(&file)?)
    } else {
        (&file[..], Imports::default())
    };
    let mut survey = Survey::new(arguments.gpu);
    for image in images(device_code) {
        survey.add(image?)?;
    }
    Ok(Inspection { imports, targets: survey.finish()? })
}

/// ROCm's libraries run to gigabytes, of which we may need little.
fn map(path: &Path) -> Result<Mmap> {
    // Opening a pipe would wait for a writer.
    ensure!(path.metadata()?.is_file(), "not a regular file");
    // SAFETY: the bytes are only parsed, with bounds checks; at worst, a file that shrinks
    // meanwhile ends this command with SIGBUS.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}
