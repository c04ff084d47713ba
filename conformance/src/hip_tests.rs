//! Ready-made executables of AMD's hip-tests, with AMD's runtime as the referee of each failure.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use regex::bytes::Regex;

use crate::options::RunOptions;
use crate::report::{Outcome, Verdict};
use crate::stack::Launcher;
use crate::workspace::executables_below;
use crate::{Ending, Finished, Report, Toolchain, parallel_map};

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

/// Runs an executable with one argument.
type Start<'a> = &'a (dyn Fn(&Path, &str) -> Result<Finished> + Sync);

impl HipTestSuite {
    pub fn run(&self) -> Result<Report> {
        let options = &self.options;
        let toolchain = Toolchain::find()?;
        let launcher = options.launcher(options.stack, Some(&toolchain))?;
        let referee = options.launcher(options.stack.referee(), Some(&toolchain))?;
        let mut executables = executables_below(&self.folder)?;
        let lists_cases = Regex::new(LIST)?;
        executables.retain(|path| fs::read(path).is_ok_and(|bytes| lists_cases.is_match(&bytes)));

        options.on_each_gpu(Report::default(), None, |configuration, _| {
            let [ours, amds] = [&launcher, &referee].map(|launcher: &Launcher<'_>| {
                move |executable: &Path, argument: &str| {
                    launcher
                        .run(&options.invocation(executable, configuration, GPU_COUNT), &[argument])
                }
            });
            let mut cases = Vec::new();
            for executable in &executables {
                cases.extend(cases_in(executable, &ours(executable, LIST)?.output)?);
            }
            // Some executables are built from the same sources.
            let mut seen = BTreeSet::new();
            cases.retain(|case| options.selects(&case.name) && seen.insert(case.name.clone()));
            ensure!(!cases.is_empty(), "{} has no such case", self.folder.display());
            Ok(parallel_map(&cases, options.jobs, |case| {
                judge(case, &ours, &amds).unwrap_or_else(|why| Outcome::not_run(&case.name, &why))
            }))
        })
    }
}

fn cases_in<'a>(executable: &'a Path, list: &str) -> Result<Vec<Case<'a>>> {
    let group = executable.parent().and_then(Path::file_name).unwrap_or_default().display();
    let titles = list.lines().filter(|line| TITLES.iter().any(|it| line.starts_with(it)));
    let case = |it: &str| Case { executable, name: format!("{group}::{it}"), title: it.into() };
    let cases = Vec::from_iter(titles.map(case));
    ensure!(!cases.is_empty(), "{} lists no case:\n{list}", executable.display());
    Ok(cases)
}

fn judge(case: &Case<'_>, start: Start<'_>, start_referee: Start<'_>) -> Result<Outcome> {
    // Catch2 reads these characters as the syntax of a filter.
    let escape = |c| "\\,[]*\"".contains(c).then_some('\\').into_iter().chain([c]);
    let filter = String::from_iter(case.title.chars().flat_map(escape));
    let ours = start(case.executable, &filter)?;
    let mut verdict = verdict_of(&ours);
    if let Verdict::Failed(why) = &verdict {
        let theirs = start_referee(case.executable, &filter)?;
        verdict = match (verdict_of(&theirs), ours.ending, theirs.ending) {
            (Verdict::Passed, ..) => verdict,
            (_, Ending::TimedOut(_), Ending::TimedOut(_)) => {
                Verdict::Skipped(format!("{} on either runtime", ours.ending))
            }
            (Verdict::Skipped(_), ..) => Verdict::NoReferee(format!("AMD's skips it; {why}")),
            _ => Verdict::NoReferee(format!("AMD's ends with {}; {why}", theirs.ending)),
        };
    }
    Ok(Outcome { name: case.name.clone(), verdict, time: ours.time })
}

fn verdict_of(finished @ Finished { ending, output, .. }: &Finished) -> Verdict {
    if output.contains(SKIP) {
        Verdict::Skipped("it skips itself".to_owned())
    } else if ending.is_success() && !output.contains("No test cases matched") {
        Verdict::Passed
    } else {
        Verdict::failure_of(finished)
    }
}
