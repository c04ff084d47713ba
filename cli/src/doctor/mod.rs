//! `wavehost doctor`: which device a program would get and why, and whether it works.
//!
//! Each step runs in a process of its own, so that one that hangs or crashes is only a line in the
//! report.

mod hardware;
mod privacy;
pub mod steps;

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use wavehost_host::settings;
use wavehost_select::DeviceKind;

use crate::installation::{HIP, HSA, library_folder};
use crate::launch::{Device, Gpus};
use steps::Step;

/// The beginnings of the environment variables that can bear on the runtime.
const SETTINGS: [&str; 7] =
    ["WAVEHOST_", "HSA_", "HIP_", "ROCR_", "AMD_", "GPU_", "CUDA_VISIBLE_DEVICES"];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    gpus: Gpus,
    /// Where to write the report, which holds no names of users, hosts or home folders
    #[arg(long, short, value_name = "FILE", default_value = "wavehost-doctor.txt")]
    output: PathBuf,
    /// The seconds that each step may take
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = seconds)]
    time_limit: Duration,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// What has been shown so far.
#[derive(Default)]
struct Report {
    text: String,
    has_failure: bool,
}

impl Report {
    fn line(&mut self, label: &str, text: &str) {
        let line = format!("{label:<11}{}\n", text.trim_end().replace('\n', "\n           "));
        // The file is still worth writing if nobody is reading.
        let _ = std::io::stdout().write_all(line.as_bytes());
        self.text += &line;
    }

    fn failure(&mut self, label: &str, why: &str) {
        self.has_failure = true;
        self.line(label, &format!("FAILED: {why}"));
    }
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let mut report = Report::default();
    describe_host(&mut report);
    report.line("Real GPU", &hardware::diagnosis());
    let (_, chosen) = arguments.step_command(Step::List, 0)?;
    report.line(
        "Device",
        match (chosen, DeviceKind::detected()) {
            (Some(DeviceKind::Kfd), _) => "the real GPU, as asked",
            (Some(DeviceKind::Nvidia), _) => "the virtual GPU on an NVIDIA card, as asked",
            (Some(DeviceKind::Cpu), _) => "the virtual GPU, as asked",
            (None, DeviceKind::Kfd) => "the real GPU, because /dev/kfd exists",
            (None, _) => "the virtual GPU, because there is no /dev/kfd",
        },
    );
    test_gpus(&arguments, &mut report)?;

    let path = arguments.output.display();
    std::fs::write(&arguments.output, privacy::redact(&report.text))
        .with_context(|| format!("cannot write {path}"))?;
    report.line("Report", &format!("{path}, to attach to a bug"));
    Ok(if report.has_failure { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn describe_host(report: &mut Report) {
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version = env!("CARGO_PKG_VERSION");
    report.line(
        "Wavehost",
        &format!("{version} on Linux {}, {}", kernel.trim(), std::env::consts::ARCH),
    );
    match library_folder(&[HIP, HSA]) {
        Ok(_) => report.line("Libraries", "found"),
        Err(error) => report.failure("Libraries", &error.to_string()),
    }
    for (name, value) in settings::all() {
        if name.to_str().is_some_and(|name| SETTINGS.iter().any(|start| name.starts_with(start))) {
            report.line("Setting", &format!("{}={}", name.display(), value.display()));
        }
    }
}

fn test_gpus(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let names = match arguments.run_step(Step::List, 0)? {
        Ok(names) => names,
        Err(why) => {
            report.failure("Start", &why);
            return Ok(());
        }
    };
    for (index, name) in names.lines().enumerate() {
        report.line(&format!("GPU {index}"), name);
        for &step in Step::value_variants().iter().filter(|step| !matches!(step, Step::List)) {
            let label = format!("  {step}");
            let start = Instant::now();
            match arguments.run_step(step, index)? {
                Ok(_) => report.line(&label, &format!("ok, {} ms", start.elapsed().as_millis())),
                Err(why) => report.failure(&label, &why),
            }
        }
    }
    Ok(())
}

impl Arguments {
    fn step_command(&self, step: Step, gpu: usize) -> Result<(Command, Option<DeviceKind>)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["doctor-step", &step.to_string(), &gpu.to_string()]);
        self.gpus.apply(&mut command);
        let chosen = self.device.apply(&mut command, self.gpus.is_given())?;
        Ok((command, chosen))
    }

    /// What the step printed, or why it failed.
    fn run_step(&self, step: Step, gpu: usize) -> Result<Result<String, String>> {
        let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
        let (mut command, _) = self.step_command(step, gpu)?;
        let mut child = command
            .stdin(Stdio::null())
            .stdout(files[0].try_clone()?)
            .stderr(files[1].try_clone()?)
            .spawn()?;
        let start = Instant::now();
        let failure = loop {
            match child.try_wait()? {
                Some(status) => break (!status.success()).then(|| status.to_string()),
                None if start.elapsed() < self.time_limit => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                None => {
                    // It is not waited for: a process that is stuck in the driver may never die.
                    child.kill()?;
                    break Some(format!("no answer within {:?}", self.time_limit));
                }
            }
        };
        let mut text = Vec::new();
        let file = &mut files[usize::from(failure.is_some())];
        file.rewind()?;
        file.read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text).into_owned();
        Ok(match failure {
            None => Ok(text),
            Some(ending) => Err(format!("{ending}\n{text}")),
        })
    }
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
