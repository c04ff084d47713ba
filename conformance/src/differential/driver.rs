//! The program that runs one API's operations, on our libraries or on AMD's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempDir};

use super::record::Record;
use super::sequence::{Operation, Sequence};
use crate::compile::{Build, Compiler};
use crate::process::parallel_map;
use crate::program::Program;
use crate::stack::{Invocation, Launcher};
use crate::{Finished, Stack, Toolchain, Vendor};

/// The driver ends itself when a step hangs, so this is only a backstop.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

pub struct Driver<'a> {
    executable: PathBuf,
    /// Where it runs, with the device code that it loads.
    folder: TempDir,
    gpu: &'a str,
    parts: Vec<Program>,
    ours: Launcher<'a>,
    amd: Launcher<'a>,
}

impl<'a> Driver<'a> {
    /// Builds `sources/driver.cpp` with the files in `sources/api`.
    pub fn build(
        sources: &Path,
        api: &str,
        toolchain: &'a Toolchain,
        libraries: &Path,
        gpu: &'a str,
        jobs: usize,
    ) -> Result<Self> {
        let compiler = Compiler::new(toolchain, libraries)?;
        let mut parts = Program::all(sources)?;
        parts.retain(|part| part.name.split_once('/').is_none_or(|(folder, _)| folder == api));
        let objects = parallel_map(&parts, jobs, |part| compiler.object(part, gpu));
        let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;

        let folder = tempfile::tempdir()?;
        let build = Build { gpus: Vec::new(), optimisation: 2, wave64: false, prelude: None };
        for code in parts.iter().flat_map(|part| &part.device_code) {
            symlink(compiler.device_code(code, &build, gpu)?, folder.path().join(&code.file_name))?;
        }
        let launcher = |vendor| Launcher::new(Stack::of(vendor), libraries, Some(toolchain));
        let (ours, amd) = (launcher(Vendor::Ours)?, launcher(Vendor::Amd)?);
        let executable = compiler.link(&sources.join("driver.cpp"), &objects)?;
        Ok(Self { executable, folder, gpu, parts, ours, amd })
    }

    pub fn operations(&self) -> Result<Vec<Operation>> {
        let list = self.start(Vendor::Ours, &["--list"])?.into_output();
        let list = list.context("the driver has no list")?;
        let operation = |line: &str| {
            let (name, weight) = line.strip_prefix("OPERATION ")?.split_once(' ')?;
            Some(Operation { name: name.to_owned(), weight: weight.parse().ok()? })
        };
        Ok(list.lines().filter_map(operation).collect())
    }

    /// A record for each sequence. They share a process until one of them ends it. A call that
    /// takes longer than `patience` is taken to be waiting.
    pub fn run(
        &self,
        vendor: Vendor,
        sequences: &[Sequence],
        patience: Duration,
    ) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        while records.len() < sequences.len() {
            let (input, output) = (NamedTempFile::new()?, NamedTempFile::new()?);
            let lines = sequences[records.len()..].iter().map(|sequence| format!("{sequence}\n"));
            fs::write(&input, String::from_iter(lines))?;
            let paths = [&input, &output].map(|it| it.path().to_string_lossy());
            let patience = patience.as_millis().to_string();
            let finished = self.start(vendor, &[&paths[0], &paths[1], &patience])?;
            let Finished { ending, output: printed, .. } = &finished;
            let last_words = if ending.code().is_none() { finished.last_line() } else { "" };
            let text = String::from_utf8_lossy(&fs::read(&output)?).into_owned();
            let more = Record::parse_all(&text, format!("{ending} {last_words}").trim_end());
            ensure!(!more.is_empty(), "{vendor} runtime did not start ({ending})\n{printed}");
            records.extend(more);
        }
        Ok(records)
    }

    fn start(&self, vendor: Vendor, arguments: &[&str]) -> Result<Finished> {
        let gpu_count = self.parts.iter().map(|part| part.gpu_count).max().unwrap_or(1);
        let mut invocation = Invocation::new(&self.executable, self.gpu, gpu_count, TIME_LIMIT);
        invocation.folder = self.folder.path();
        // An emulated doorbell is polled, and must not seem to make a call wait.
        invocation.environment.push(("WAVEHOST_POLL_US".to_owned(), "100".to_owned()));
        invocation.environment.extend(self.parts.iter().flat_map(|it| it.environment.clone()));
        if vendor == Vendor::Ours { &self.ours } else { &self.amd }.run(&invocation, arguments)
    }
}
