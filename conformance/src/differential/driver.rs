//! The program that runs one API's operations, on our libraries or on AMD's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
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
    environment: Vec<(String, String)>,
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
        gpu: &str,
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
        let gpu_count = parts.iter().map(|part| part.gpu_count).max().unwrap_or(1);
        let mut environment = vec![
            ("WAVEHOST_GPUS".to_owned(), vec![gpu; gpu_count].join(",")),
            // An emulated doorbell is polled, and must not seem to make a call wait.
            ("WAVEHOST_POLL_US".to_owned(), "100".to_owned()),
        ];
        environment.extend(parts.iter().flat_map(|part| part.environment.iter().cloned()));
        let launcher = |vendor| Launcher::new(Stack::of(vendor), libraries, Some(toolchain));
        Ok(Self {
            executable: compiler.link(&sources.join("driver.cpp"), &objects)?,
            folder,
            environment,
            ours: launcher(Vendor::Ours)?,
            amd: launcher(Vendor::Amd)?,
        })
    }

    pub fn operations(&self) -> Result<Vec<Operation>> {
        let list = self.start(Vendor::Ours, &["--list".to_owned()])?.into_output();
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
            let [input_path, output_path] =
                [&input, &output].map(|it| it.path().display().to_string());
            let finished =
                self.start(vendor, &[input_path, output_path, patience.as_millis().to_string()])?;
            let last_words =
                finished.output.lines().next_back().filter(|_| finished.ending.code().is_none());
            let ending = format!("{} {}", finished.ending, last_words.unwrap_or_default());
            let text = String::from_utf8_lossy(&fs::read(&output)?).into_owned();
            let more = Record::parse_all(&text, ending.trim_end());
            more.first().with_context(|| {
                format!("{vendor} runtime did not start ({})\n{}", finished.ending, finished.output)
            })?;
            records.extend(more);
        }
        Ok(records)
    }

    fn start(&self, vendor: Vendor, arguments: &[String]) -> Result<Finished> {
        let invocation = Invocation {
            executable: &self.executable,
            folder: self.folder.path(),
            environment: self.environment.clone(),
            needs_sysroot: true,
            limit: TIME_LIMIT,
        };
        if vendor == Vendor::Ours { &self.ours } else { &self.amd }.run(&invocation, arguments)
    }
}
