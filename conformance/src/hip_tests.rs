//! Ready-made executables of AMD's hip-tests, with AMD's runtime as the referee of each failure.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use regex::bytes::Regex;

use crate::expectations::Configuration;
use crate::process::parallel_map;
use crate::program::files_below;
use crate::report::{Outcome, Verdict};
use crate::stack::Launcher;
use crate::suite::{RunOptions, could_not_run};
use crate::{Ending, Finished, Report, Stack, Toolchain, Vendor};

const LIST: &str = "--list-test-names-only";
/// How the titles of cases begin, unlike the other lines of a list.
const TITLES: [&str; 2] = ["Unit_", "test_"];
/// What a case prints when it does not apply.
const SKIP: &str = "HIP_SKIP_THIS_TEST";
const GPU_COUNT: usize = 2;

#[derive(clap::Args)]
pub struct HipTestSuite {
    /// A folder with the executables anywhere below it, each in the folder of its group
    folder: PathBuf,
    #[command(flatten)]
    options: RunOptions,
}

struct Case<'a> {
    executable: &'a Path,
    title: String,
    /// `group::title`
    name: String,
}

impl HipTestSuite {
    pub fn run(&self) -> Result<Report> {
        let options = &self.options;
        let toolchain = Toolchain::find()?;
        let [launcher, referee] = [options.stack, Stack::of(Vendor::Amd)]
            .map(|stack| Launcher::new(stack, options.libraries()?, Some(&toolchain)));
        let (launcher, referee) = (launcher?, referee?);
        let mut executables = files_below(&std::path::absolute(&self.folder)?)?;
        let lists_cases = Regex::new(LIST)?;
        executables.retain(|path| {
            path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0)
                && fs::read(path).is_ok_and(|bytes| lists_cases.is_match(&bytes))
        });

        let mut report = Report::default();
        options.on_each_gpu(&mut report, None, |Configuration { gpu, .. }, _| {
            let mut cases = Vec::new();
            for executable in &executables {
                cases.extend(self.cases_of(executable, gpu, &launcher)?);
            }
            // Some executables are built from the same sources.
            let mut seen = BTreeSet::new();
            cases.retain(|case| options.selects(&case.name) && seen.insert(case.name.clone()));
            ensure!(!cases.is_empty(), "{} has no such case", self.folder.display());
            Ok(parallel_map(&cases, options.jobs, |case| {
                let outcome = self.judge(case, gpu, &launcher, &referee);
                outcome.unwrap_or_else(|error| could_not_run(&case.name, &error))
            }))
        })?;
        Ok(report)
    }

    fn cases_of<'a>(
        &self,
        executable: &'a Path,
        gpu: &str,
        launcher: &Launcher<'_>,
    ) -> Result<Vec<Case<'a>>> {
        let group = executable.parent().and_then(Path::file_name).unwrap_or_default().display();
        let list = self.start(launcher, executable, gpu, LIST)?;
        let titles =
            list.output.lines().filter(|line| TITLES.iter().any(|it| line.starts_with(it)));
        let case = |title: &str| Case {
            executable,
            name: format!("{group}::{title}"),
            title: title.into(),
        };
        let cases = Vec::from_iter(titles.map(case));
        ensure!(!cases.is_empty(), "{} lists no case:\n{}", executable.display(), list.output);
        Ok(cases)
    }

    fn judge(
        &self,
        case: &Case<'_>,
        gpu: &str,
        launcher: &Launcher<'_>,
        referee: &Launcher<'_>,
    ) -> Result<Outcome> {
        // Catch2 reads these characters as the syntax of a filter.
        let escape = |c| "\\,[]*\"".contains(c).then_some('\\').into_iter().chain([c]);
        let filter = String::from_iter(case.title.chars().flat_map(escape));
        let ours = self.start(launcher, case.executable, gpu, &filter)?;
        let verdict = match verdict_of(&ours) {
            Verdict::Failed(why) => {
                let theirs = self.start(referee, case.executable, gpu, &filter)?;
                match (verdict_of(&theirs), ours.ending, theirs.ending) {
                    (Verdict::Passed, ..) => Verdict::Failed(why),
                    (_, Ending::TimedOut(_), Ending::TimedOut(_)) => {
                        Verdict::Skipped(format!("{} on either runtime", ours.ending))
                    }
                    (Verdict::Skipped(_), ..) => {
                        Verdict::NoReferee(format!("AMD's skips it; {why}"))
                    }
                    _ => Verdict::NoReferee(format!("AMD's ends with {}; {why}", theirs.ending)),
                }
            }
            verdict => verdict,
        };
        Ok(Outcome { name: case.name.clone(), verdict, time: ours.time })
    }

    fn start(
        &self,
        launcher: &Launcher<'_>,
        executable: &Path,
        gpu: &str,
        argument: &str,
    ) -> Result<Finished> {
        let folder = executable.with_file_name("");
        let mut invocation = self.options.invocation(executable, &folder, gpu, GPU_COUNT);
        invocation.needs_sysroot = true;
        launcher.run(&invocation, &[argument.to_owned()])
    }
}

fn verdict_of(Finished { ending, output, .. }: &Finished) -> Verdict {
    if output.contains(SKIP) {
        Verdict::Skipped("it skips itself".to_owned())
    } else if ending.is_success() && !output.contains("No test cases matched") {
        Verdict::Passed
    } else {
        Verdict::Failed(format!("{ending}\n{output}"))
    }
}
