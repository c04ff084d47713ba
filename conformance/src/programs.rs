//! Our own programs, which are compiled and then run.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use crate::cases::{judge_whole, run_cases};
use crate::compile::{Build, Compiler};
use crate::expectations::{BuildFacts, Configuration, Expectations};
use crate::options::{RunOptions, expand};
use crate::program::Program;
use crate::report::{Outcome, Verdict};
use crate::stack::Launcher;
use crate::workspace::beside_manifest;
use crate::{Report, Toolchain, parallel_map};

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
    /// Let no failure be excused by AMD's libraries failing too
    #[arg(long)]
    no_referee: bool,
    /// The folder of programs
    #[arg(long, default_value_os_t = beside_manifest("programs"), hide_default_value = true)]
    programs: PathBuf,
}

struct ProgramRun<'a> {
    suite: &'a ProgramSuite,
    compiler: Compiler<'a>,
    launcher: Launcher<'a>,
    /// AMD's two libraries, which are asked if the stack has either or the machine is unusual.
    referee: Launcher<'a>,
}

impl ProgramSuite {
    pub fn run(&self) -> Result<Report> {
        self.run_folder(&self.programs)
    }

    pub(crate) fn run_folder(&self, folder: &Path) -> Result<Report> {
        let options = &self.options;
        let toolchain = Toolchain::find()?;
        let hip_major = toolchain.hip_major()?;
        let launcher = |stack| options.launcher(stack, Some(&toolchain));
        let run = ProgramRun {
            suite: self,
            compiler: Compiler::new(&toolchain, options.libraries()?)?,
            launcher: launcher(options.stack)?,
            referee: launcher(options.stack.referee())?,
        };
        let mut programs = Program::all(folder)?;
        programs.retain(|program| options.selects_part_of(&program.name));

        self.levels.iter().try_fold(Report::default(), |report, &optimisation| {
            let gpus = expand(self.build_for.as_ref().unwrap_or(&options.gpus));
            let takers = programs.iter().filter(|program| program.takes_prelude).count();
            let prelude = (takers > 1).then(OnceLock::new);
            let build = &Build { gpus, optimisation, wave64: self.wave64, prelude };
            let facts = BuildFacts { hip_major, optimisation, wave64: self.wave64 };
            options.on_each_gpu(report, Some(facts), |configuration, expectations| {
                let outcomes = parallel_map(&programs, options.jobs, |program| {
                    if hip_major < program.oldest_hip {
                        let why = format!("it needs HIP {}", program.oldest_hip);
                        return vec![Outcome::skipped(&program.name, &why)];
                    }
                    run.outcomes(program, build, configuration, expectations)
                        .unwrap_or_else(|error| vec![Outcome::not_run(&program.name, &error)])
                });
                let mut outcomes = Vec::from_iter(outcomes.into_iter().flatten());
                outcomes.extend(
                    too_many_without_referee(&outcomes)
                        .filter(|_| configuration.is_usual_machine()),
                );
                Ok(outcomes)
            })
        })
    }
}

impl ProgramRun<'_> {
    fn collect(&self, built: &Path) -> Result<()> {
        let Some((folder, name)) = self.suite.collect.as_ref().zip(built.file_name()) else {
            return Ok(());
        };
        std::fs::create_dir_all(folder)?;
        match symlink(std::path::absolute(built)?, folder.join(name)) {
            // The cache names a file after what it is built from, so that is the same one.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => Ok(linked?),
        }
    }

    fn outcomes(
        &self,
        program: &Program,
        build: &Build,
        configuration @ Configuration { gpu, .. }: &Configuration,
        expectations: &Expectations,
    ) -> Result<Vec<Outcome>> {
        let options = &self.suite.options;
        let cause_of_skip = |name: &str| expectations.cause_of_skip(name, configuration);
        if let Some(why) = options.obstacle().or(cause_of_skip(&program.name)) {
            return Ok(vec![Outcome::skipped(&program.name, why)]);
        }

        let executable = self.compiler.executable(program, build)?;
        self.collect(&executable)?;
        let folder = tempfile::tempdir()?;
        for code in &program.device_code {
            let built = self.compiler.device_code(code, build, gpu)?;
            self.collect(&built)?;
            symlink(built, folder.path().join(&code.file_name))?;
        }
        let mut invocation = options.invocation(&executable, configuration, program.gpu_count);
        invocation.folder = folder.path();
        invocation.environment.extend(program.environment.iter().cloned());
        invocation.needs_sysroot = program.needs_sysroot;
        let run = |launcher, is_wanted: &dyn Fn(&str) -> bool| match program.has_cases {
            true => run_cases(launcher, &invocation, &program.name, is_wanted),
            false => Ok(vec![judge_whole(&program.name, &launcher.run(&invocation, &[])?)]),
        };
        let skipped = RefCell::new(Vec::new());
        let is_runnable = |name: &str| {
            let skip = |why| skipped.borrow_mut().push(Outcome::skipped(name, why));
            cause_of_skip(name).map(skip).is_none()
        };
        let mut outcomes = run(&self.launcher, &|case| options.selects(case) && is_runnable(case))?;
        let on_amds = Configuration { stack: options.stack.referee(), ..configuration.clone() };
        for Outcome { name, verdict, .. } in &mut outcomes {
            if let Verdict::Failed(why) = &verdict
                && !self.suite.no_referee
                && may_be_excused(why, configuration)
                && expectations.known_failure(name, configuration).is_none()
                // A case that is not to be run on AMD's libraries cannot be excused by them.
                && expectations.cause_of_skip(name, &on_amds).is_none()
            {
                let fails = |again: &Outcome| matches!(again.verdict, Verdict::Failed(_));
                if options.stack == on_amds.stack
                    || run(&self.referee, &|case| case == name)?.iter().all(fails)
                {
                    *verdict = Verdict::NoReferee(why.clone());
                }
            }
        }
        outcomes.extend(skipped.take());
        Ok(outcomes)
    }
}

/// On a profile that lacks what a case needs, our libraries must still neither crash nor hang. On
/// another device than ours, either may be the device's doing.
fn may_be_excused(failure: &str, run: &Configuration) -> bool {
    let is_clean = failure.starts_with("exit status");
    run.stack.has_amds() || run.stack.kfd || run.profile.is_some() && is_clean
}

/// AMD's libraries run on our virtual GPU, which is the likelier cause when many cases fail.
fn too_many_without_referee(outcomes: &[Outcome]) -> Option<Outcome> {
    const MOST: usize = 8;
    let count = outcomes.iter().filter(|it| matches!(it.verdict, Verdict::NoReferee(_))).count();
    let why = format!("{count} cases fail on AMD's libraries alone: suspect `wavehost emulate`");
    (count > MOST).then(|| Outcome::untimed("referee", Verdict::Failed(why)))
}
