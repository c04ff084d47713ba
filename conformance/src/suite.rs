//! The two suites: our own programs, and a folder of finished rocm-examples.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;

use crate::cases::{run_cases, run_whole};
use crate::compile::{Build, Compiler};
use crate::examples::{Examples, Group};
use crate::expectations::{BuildFacts, Configuration, Expectations, read_toml};
use crate::process::{cores, parallel_map};
use crate::program::{Program, files_below};
use crate::report::{Outcome, Verdict};
use crate::stack::{Invocation, Launcher};
use crate::{Report, Stack, Toolchain, Vendor, built_libraries, workspace_root};

/// One GPU of each family.
const ALL_GPUS: [&str; 7] =
    ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];

fn expand(gpus: &[String]) -> Vec<String> {
    if gpus == ["all"] { ALL_GPUS.map(str::to_owned).into() } else { gpus.to_vec() }
}

pub(crate) fn beside_manifest(name: &str) -> PathBuf {
    workspace_root().join("conformance").join(name)
}

#[derive(clap::Args)]
pub struct RunOptions {
    /// Run only what has one of these in its name, such as isa/ or streams::callback
    filters: Vec<String>,
    /// The GPUs to run on, one after another, or `all` for one of each family
    #[arg(long = "gpu", value_delimiter = ',', default_value = "gfx1100")]
    gpus: Vec<String>,
    #[command(flatten)]
    pub(crate) stack: Stack,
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
    pub(crate) jobs: usize,
}

impl RunOptions {
    /// Adds to `report` what `run` gives on each GPU in turn.
    pub(crate) fn on_each_gpu(
        &self,
        report: &mut Report,
        build: Option<BuildFacts>,
        mut run: impl FnMut(&Configuration, &Expectations) -> Result<Vec<Outcome>>,
    ) -> Result<()> {
        let expectations = Expectations::read(&self.expectations)?;
        for gpu in expand(&self.gpus) {
            let configuration = Configuration { gpu, stack: self.stack, build };
            eprintln!("Running {configuration}");
            report.add(&configuration, run(&configuration, &expectations)?, &expectations);
        }
        Ok(())
    }

    pub(crate) fn libraries(&self) -> Result<&Path> {
        self.libraries.as_deref().map_or_else(|| built_libraries(), Ok)
    }

    pub(crate) fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Whether a filter can select any case of this program.
    pub(crate) fn selects_part_of(&self, program: &str) -> bool {
        let names_a_case = |filter: &String| {
            filter.split_once("::").is_some_and(|(end, _)| program.ends_with(end))
        };
        self.selects(program) || self.filters.iter().any(names_a_case)
    }

    pub(crate) fn invocation<'a>(
        &self,
        executable: &'a Path,
        folder: &'a Path,
        gpu: &str,
        count: usize,
    ) -> Invocation<'a> {
        Invocation {
            executable,
            folder,
            environment: vec![("WAVEHOST_GPUS".to_owned(), vec![gpu; count].join(","))],
            needs_sysroot: false,
            limit: Duration::from_secs(self.time_limit),
        }
    }
}

/// What stops one program from being built or run fails that program only.
pub(crate) fn could_not_run(name: &str, error: &anyhow::Error) -> Outcome {
    Outcome::untimed(name, Verdict::Failed(format!("{}\n{error}", error.root_cause())))
}

#[derive(clap::Args)]
pub struct ProgramSuite {
    #[command(flatten)]
    options: RunOptions,
    /// The optimisation levels to build at
    #[arg(short = 'O', value_delimiter = ',', default_value = "3")]
    levels: Vec<u8>,
    /// Build for waves of 64 lanes, where 32 is the default. HIP 6's headers refuse that
    #[arg(long)]
    wave64: bool,
    /// Build for these GPUs, to reuse the executables of a wider run [default: those of --gpu]
    #[arg(long, value_delimiter = ',', value_name = "GPUS")]
    build_for: Option<Vec<String>>,
    /// Also link each executable and code object from this folder, for other tools to read
    #[arg(long, value_name = "DIR")]
    collect: Option<PathBuf>,
    /// The folder of programs
    #[arg(long, default_value_os_t = beside_manifest("programs"), hide_default_value = true)]
    programs: PathBuf,
}

struct ProgramRun<'a> {
    options: &'a RunOptions,
    compiler: &'a Compiler<'a>,
    launcher: &'a Launcher<'a>,
    /// AMD's two libraries, if the stack has either.
    referee: Option<&'a Launcher<'a>>,
    expectations: &'a Expectations,
    build: &'a Build,
    configuration: &'a Configuration,
    collection: Option<&'a Path>,
}

impl ProgramSuite {
    pub fn run(&self) -> Result<Report> {
        self.run_folder(&self.programs)
    }

    pub(crate) fn run_folder(&self, folder: &Path) -> Result<Report> {
        let options = &self.options;
        let toolchain = Toolchain::find()?;
        let hip_major = toolchain.hip_major()?;
        let compiler = &Compiler::new(&toolchain, options.libraries()?)?;
        let launcher = &Launcher::new(options.stack, options.libraries()?, Some(&toolchain))?;
        let amd = || Launcher::new(Stack::of(Vendor::Amd), options.libraries()?, Some(&toolchain));
        let referee = options.stack.has_amds().then(amd).transpose()?;
        let mut programs = Program::all(folder)?;
        programs.retain(|program| options.selects_part_of(&program.name));

        let mut report = Report::default();
        for &optimisation in &self.levels {
            let gpus = expand(self.build_for.as_ref().unwrap_or(&options.gpus));
            let takers = programs.iter().filter(|program| program.takes_prelude).count();
            let prelude = (takers > 1).then(OnceLock::new);
            let build = &Build { gpus, optimisation, wave64: self.wave64, prelude };
            let facts = BuildFacts { hip_major, optimisation, wave64: self.wave64 };
            options.on_each_gpu(&mut report, Some(facts), |configuration, expectations| {
                let run = ProgramRun {
                    options,
                    compiler,
                    launcher,
                    referee: referee.as_ref(),
                    expectations,
                    build,
                    configuration,
                    collection: self.collect.as_deref(),
                };
                let outcomes = parallel_map(&programs, options.jobs, |program| {
                    if hip_major < program.oldest_hip {
                        let why = format!("it needs HIP {}", program.oldest_hip);
                        return vec![Outcome::untimed(&program.name, Verdict::Skipped(why))];
                    }
                    run.outcomes(program)
                        .unwrap_or_else(|error| vec![could_not_run(&program.name, &error)])
                });
                let mut outcomes = Vec::from_iter(outcomes.into_iter().flatten());
                outcomes.extend(too_many_without_referee(&outcomes));
                Ok(outcomes)
            })?;
        }
        Ok(report)
    }
}

impl ProgramRun<'_> {
    fn collect(&self, built: &Path) -> Result<()> {
        let Some((folder, name)) = self.collection.zip(built.file_name()) else { return Ok(()) };
        std::fs::create_dir_all(folder)?;
        match symlink(std::path::absolute(built)?, folder.join(name)) {
            // The cache names a file after what it is built from, so that is the same one.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => Ok(linked?),
        }
    }

    fn outcomes(&self, program: &Program) -> Result<Vec<Outcome>> {
        let skipped = RefCell::new(Vec::new());
        let is_runnable = |name: &str| {
            let cause = self.expectations.cause_of_skip(name, self.configuration);
            let skip =
                cause.map(|cause| Outcome::untimed(name, Verdict::Skipped(cause.to_owned())));
            skipped.borrow_mut().extend(skip);
            cause.is_none()
        };
        if let Some(verdict) = self.options.stack.obstacle() {
            return Ok(vec![Outcome::untimed(&program.name, verdict)]);
        }
        if !is_runnable(&program.name) {
            return Ok(skipped.take());
        }

        let gpu = &self.configuration.gpu;
        let executable = self.compiler.executable(program, self.build)?;
        self.collect(&executable)?;
        let folder = tempfile::tempdir()?;
        for code in &program.device_code {
            let built = self.compiler.device_code(code, self.build, gpu)?;
            self.collect(&built)?;
            symlink(built, folder.path().join(&code.file_name))?;
        }
        let mut invocation =
            self.options.invocation(&executable, folder.path(), gpu, program.gpu_count);
        invocation.environment.extend(program.environment.iter().cloned());
        invocation.needs_sysroot = program.needs_sysroot;
        let run = |launcher, is_wanted: &dyn Fn(&str) -> bool| match program.has_cases {
            true => run_cases(launcher, &invocation, &program.name, is_wanted),
            false => Ok(vec![run_whole(launcher, &invocation, &program.name)?]),
        };
        let mut outcomes =
            run(self.launcher, &|case| self.options.selects(case) && is_runnable(case))?;
        for Outcome { name, verdict, .. } in &mut outcomes {
            if let (Verdict::Failed(why), Some(referee)) = (&verdict, self.referee)
                && self.expectations.known_failure(name, self.configuration).is_none()
            {
                let fails = |again: &Outcome| matches!(again.verdict, Verdict::Failed(_));
                if self.options.stack == Stack::of(Vendor::Amd)
                    || run(referee, &|case| case == name)?.iter().all(fails)
                {
                    *verdict = Verdict::NoReferee(why.clone());
                }
            }
        }
        outcomes.extend(skipped.take());
        Ok(outcomes)
    }
}

/// AMD's libraries run on our virtual GPU, which is the likelier cause when many cases fail.
fn too_many_without_referee(outcomes: &[Outcome]) -> Option<Outcome> {
    const MOST: usize = 8;
    let count = outcomes.iter().filter(|it| matches!(it.verdict, Verdict::NoReferee(_))).count();
    let why = format!("{count} cases fail on AMD's libraries alone: suspect `wavehost emulate`");
    (count > MOST).then(|| Outcome::untimed("referee", Verdict::Failed(why)))
}

#[derive(clap::Args)]
pub struct ExampleSuite {
    /// A folder with the executables anywhere below it, such as a CMake build tree
    folder: PathBuf,
    #[command(flatten)]
    options: RunOptions,
}

impl ExampleSuite {
    pub fn run(&self) -> Result<Report> {
        let options = &self.options;
        let toolchain = Toolchain::find().ok();
        let launcher = Launcher::new(options.stack, options.libraries()?, toolchain.as_ref())?;
        let examples: Examples = read_toml(&beside_manifest("examples.toml"))?;
        let files = files_below(&std::path::absolute(&self.folder)?)?;
        let groups = examples.group.iter();
        let all = groups.flat_map(|group| group.executables.iter().map(move |name| (name, group)));
        let wanted = Vec::from_iter(all.filter(|(name, _)| options.selects(name)));

        let run_one = |name: &str, group: &Group, gpu: &str| {
            if let Some(verdict) = options.stack.obstacle() {
                return Ok(Outcome::untimed(name, verdict));
            }
            let Some(executable) = files.iter().find(|file| file.ends_with(name)) else {
                return Ok(Outcome::untimed(
                    name,
                    Verdict::Skipped("not in the folder".to_owned()),
                ));
            };
            let folder = executable.with_file_name("");
            let mut invocation =
                options.invocation(executable, &folder, gpu, group.gpus.unwrap_or(1));
            invocation.environment.extend(group.environment.clone());
            invocation.needs_sysroot = group.sysroot;
            let finished = launcher.run(&invocation, &[])?;
            let verdict = examples.judge(group, &finished)?;
            Ok(Outcome { name: name.to_owned(), verdict, time: finished.time })
        };
        let mut report = Report::default();
        options.on_each_gpu(&mut report, None, |Configuration { gpu, .. }, _| {
            Ok(parallel_map(&wanted, options.jobs, |(name, group)| {
                run_one(name, group, gpu).unwrap_or_else(|error| could_not_run(name, &error))
            }))
        })?;
        Ok(report)
    }
}
