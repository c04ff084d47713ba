//! Fails each ioctl of a workload in turn. That must give an error or a retry, and lose nothing.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wavehost_conformance::{built_libraries, run_within};

const ERRORS: [&str; 3] = ["ENOMEM", "EINTR", "EIO"];

/// The calls that take something from the driver, and the one that gives it back.
const RESOURCES: [(&[&str], &str); 3] = [
    (&["ALLOC_MEMORY_OF_GPU", "IMPORT_DMABUF"], "FREE_MEMORY_OF_GPU"),
    (&["MAP_MEMORY_TO_GPU"], "UNMAP_MEMORY_FROM_GPU"),
    (&["CREATE_QUEUE"], "DESTROY_QUEUE"),
];

/// A run that ended well.
struct Run {
    output: String,
    /// How often each request succeeded.
    calls: BTreeMap<String, usize>,
}

impl Run {
    fn new(folder: &Path, workload: &str, setting: (&str, &str)) -> Result<Self> {
        let mut command = Command::new(folder.join("program"));
        command.arg(workload).current_dir(folder).env("LD_LIBRARY_PATH", built_libraries()?);
        command.env("WAVEHOST_DEVICE", "cpu").env("WAVEHOST_GPUS", "gfx1100");
        command.env("WAVEHOST_STRICT", "1").env("WAVEHOST_LOG", "warn,ioctl=debug");
        // How many more HIP would make depends on timing.
        command.env("GPU_MAX_HW_QUEUES", "1").envs([setting]);
        let output = run_within(&mut command, Duration::from_secs(60))?.into_output()?;
        let mut calls = BTreeMap::new();
        for line in output.lines().filter(|line| line.ends_with("} = 0")) {
            let name = line.split(' ').nth(1).filter(|&name| name != "mmap");
            name.inspect(|&name| *calls.entry(name.to_owned()).or_default() += 1);
        }
        Ok(Self { output, calls })
    }

    /// The buffers, mappings, queues and descriptors that the process had at its end.
    fn held(&self) -> Vec<usize> {
        let count = |name: &&str| self.calls.get(*name).copied().unwrap_or(0);
        let net =
            |(takers, giver): (&[&str], _)| takers.iter().map(count).sum::<usize>() - count(&giver);
        let descriptors = self.output.lines().filter(|line| line.starts_with("open ")).count();
        RESOURCES.map(net).into_iter().chain([descriptors]).collect()
    }

    fn compare(&self, usual: &[usize], request: &str, ordinal: usize, error: &str) -> Result<()> {
        let was_injected = self.output.contains(&format!("injected {error} into {request}"));
        // How many events a run makes, and how often it waits, depends on timing.
        let came_to_it = self.calls.get(request).is_some_and(|&count| count >= ordinal);
        ensure!(was_injected || !came_to_it, "nothing failed");
        ensure!(error != "EINTR" || !self.output.contains("retried"), "the program saw it");
        let held = self.held();
        let leaks = held.iter().zip(usual).any(|(held, usual)| held > usual);
        ensure!(!leaks, "it ends with {held:?} and not {usual:?}");
        Ok(())
    }
}

/// `errors_for` picks the errors with which to fail the call of each number.
fn sweep(errors_for: fn(usize) -> &'static [&'static str]) -> Result<()> {
    let (folder, mut failures) = (support::build("failures/workload.c")?, Vec::new());
    for workload in ["hsa", "hip"] {
        let clean = Run::new(folder.path(), workload, ("HSA_ENABLE_SDMA", "1"))?;
        // Kernels stand in for a copy engine that fails to start, and their queue is larger.
        let fallback = Run::new(folder.path(), workload, ("HSA_ENABLE_SDMA", "0"))?;
        let usual: Vec<_> =
            clean.held().into_iter().zip(fallback.held()).map(|(a, b)| a.max(b)).collect();
        let calls: Vec<_> = (clean.calls.iter())
            .flat_map(|(request, &count)| (1..=count).map(move |ordinal| (request, ordinal)))
            .collect();
        ensure!(clean.calls.contains_key("CREATE_QUEUE"), "no ioctls in:\n{}", clean.output);
        for (number, (request, ordinal)) in calls.iter().enumerate() {
            for error in errors_for(number) {
                let failure = format!("{request}:{ordinal}:{error}");
                let outcome = Run::new(folder.path(), workload, ("WAVEHOST_FAIL_IOCTL", &failure))
                    .and_then(|run| run.compare(&usual, request, *ordinal, error))
                    .with_context(|| format!("{workload} with WAVEHOST_FAIL_IOCTL={failure}"));
                failures.extend(outcome.err().map(|error| without_ioctls(&format!("{error:#}"))));
            }
        }
        println!("{workload}: {} calls of {} requests", calls.len(), clean.calls.len());
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn without_ioctls(output: &str) -> String {
    output.split_inclusive('\n').filter(|line| !line.ends_with("} = 0\n")).collect()
}

#[test]
fn each_call_can_fail() -> Result<()> {
    sweep(|number| &ERRORS[number % ERRORS.len()..][..1])
}

#[test]
#[ignore = "it takes three times as long; scripts/test-long runs it"]
fn each_call_can_fail_in_each_way() -> Result<()> {
    sweep(|_| &ERRORS)
}
