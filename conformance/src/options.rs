//! What the suites of executables share: their options, and the loop over GPUs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use wavehost_device::Profile;

use crate::expectations::{BuildFacts, Configuration, Expectations};
use crate::report::{NO_NVIDIA_GPU, Outcome};
use crate::stack::{Invocation, Launcher};
use crate::workspace::beside_manifest;
use crate::{Report, Stack, Toolchain, built_libraries, cores, has_nvidia_gpu};

/// One GPU of each family that clang 21 can build for, which leaves out gfx1250.
pub const ALL_GPUS: [&str; 9] =
    ["gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];

pub fn expand(gpus: &[String]) -> Vec<String> {
    if gpus == ["all"] { ALL_GPUS.map(str::to_owned).into() } else { gpus.to_vec() }
}

#[derive(clap::Args)]
pub struct RunOptions {
    /// Run only what has one of these in its name, such as isa/ or streams::callback
    filters: Vec<String>,
    /// The GPUs to run on, one after another, or `all` for one of each family
    #[arg(long = "gpu", value_delimiter = ',', default_value = "gfx1100")]
    pub gpus: Vec<String>,
    /// Run on a machine with this WAVEHOST_PROFILE. Repeat it for several, or give `all`
    #[arg(long = "profile", conflicts_with = "kfd")]
    profiles: Vec<String>,
    #[command(flatten)]
    pub stack: Stack,
    /// A library to load into each program, such as another emulator of /dev/kfd
    #[arg(long, requires = "kfd")]
    preload: Option<String>,
    /// The folder with our libraries [default: this checkout's, built first]
    #[arg(long)]
    libraries: Option<PathBuf>,
    /// The table of known failures, or a folder of them
    #[arg(long, default_value_os_t = beside_manifest("expectations"), hide_default_value = true)]
    expectations: PathBuf,
    /// The seconds that one process may take
    #[arg(long, default_value_t = 300)]
    time_limit: u64,
    /// How many programs to compile or run at once
    #[arg(long, short, default_value_t = cores())]
    pub jobs: usize,
}

impl RunOptions {
    /// Adds to `report` what `run` gives on each GPU and profile in turn.
    pub fn on_each_gpu(
        &self,
        mut report: Report,
        build: Option<BuildFacts>,
        mut run: impl FnMut(&Configuration, &Expectations) -> Result<Vec<Outcome>>,
    ) -> Result<Report> {
        let expectations = Expectations::read(&self.expectations)?;
        let profiles = match &self.profiles[..] {
            [] => vec![None],
            [all] if all == "all" => Profile::names().into_iter().map(Some).collect(),
            some => some.iter().cloned().map(Some).collect(),
        };
        let on_each_machine =
            |gpu: String| profiles.iter().map(move |it| (gpu.clone(), it.clone()));
        for (gpu, profile) in expand(&self.gpus).into_iter().flat_map(on_each_machine) {
            let this = Configuration { gpu, profile, stack: self.stack, build };
            eprintln!("Running {this}");
            let known_failure = |name: &str| expectations.known_failure(name, &this);
            report.add(this.to_string(), run(&this, &expectations)?, known_failure);
        }
        Ok(report)
    }

    pub fn libraries(&self) -> Result<&Path> {
        self.libraries.as_deref().map_or_else(|| built_libraries(), Ok)
    }

    pub fn launcher<'a>(&self, stack: Stack, tools: Option<&'a Toolchain>) -> Result<Launcher<'a>> {
        Launcher::new(stack, self.libraries()?, tools)
    }

    /// Why nothing can run on the stack here, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        (self.stack.nvidia && !has_nvidia_gpu()).then_some(NO_NVIDIA_GPU)
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Whether a filter can select any case of this program.
    pub fn selects_part_of(&self, program: &str) -> bool {
        let mut programs = self.filters.iter().filter_map(|filter| filter.split_once("::"));
        self.selects(program) || programs.any(|(end, _)| program.ends_with(end))
    }

    pub fn invocation<'a>(
        &self,
        executable: &'a Path,
        run: &Configuration,
        count: usize,
    ) -> Invocation<'a> {
        let mut invocation =
            Invocation::new(executable, &run.gpu, count, Duration::from_secs(self.time_limit));
        let settings = [("WAVEHOST_PROFILE", &run.profile), ("LD_PRELOAD", &self.preload)];
        let given = settings
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value.clone()?)));
        invocation.environment.extend(given);
        invocation
    }
}
