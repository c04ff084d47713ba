//! Ready-made GoogleTest executables, such as Debian's for rocPRIM and rocRAND.
//!
//! All their cases would take days, so a run samples them. Each executable's cases are shuffled,
//! and the executable that has had the least time goes next.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use wavehost_host::sync::Mutex;

use crate::expectations::{Configuration, Expectations};
use crate::options::RunOptions;
use crate::report::{Outcome, Verdict};
use crate::stack::{Invocation, Launcher};
use crate::workspace::executables_below;
use crate::{Ending, Finished, Report, Toolchain, parallel_map};

#[derive(clap::Args)]
pub struct GoogleTestSuite {
    /// A folder of test_* executables, in the sysroot that WAVEHOST_ROCM names
    folder: PathBuf,
    #[command(flatten)]
    options: RunOptions,
    /// The seconds for each GPU, after which only executables with no verdict yet start a case
    #[arg(long, default_value_t = 0)]
    budget: u64,
    /// Decides the order of each executable's cases
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// How many cases an executable may try for its first verdict, once the budget is spent.
const ATTEMPTS: usize = 3;

struct Executable {
    path: PathBuf,
    /// The cases that have not been started, the next one last.
    waiting: Vec<String>,
    started: usize,
    outcomes: Vec<Outcome>,
}

impl Executable {
    fn time(&self) -> Duration {
        self.outcomes.iter().map(|outcome| outcome.time).sum()
    }

    fn lacks_verdict(&self) -> bool {
        let is_skip = |outcome: &Outcome| matches!(outcome.verdict, Verdict::Skipped(_));
        self.started == self.outcomes.len() && self.outcomes.iter().all(is_skip)
    }
}

/// One GPU's share of the suite.
struct Run<'a> {
    suite: &'a GoogleTestSuite,
    launcher: &'a Launcher<'a>,
    expectations: &'a Expectations,
    configuration: &'a Configuration,
}

impl GoogleTestSuite {
    pub fn run(&self) -> Result<Report> {
        let options = &self.options;
        let toolchain = Toolchain::find()?;
        let launcher = &options.launcher(options.stack, Some(&toolchain))?;
        let mut paths = executables_below(&self.folder)?;
        let is_wanted = |name: &str| name.starts_with("test_") && options.selects_part_of(name);
        paths.retain(|path| is_wanted(&name_of(path)));
        ensure!(!paths.is_empty(), "{} has no such test_* executable", self.folder.display());

        let mut left_out = 0;
        let report =
            options.on_each_gpu(Report::default(), None, |configuration, expectations| {
                if let Some(why) = options.obstacle() {
                    return Ok(paths
                        .iter()
                        .map(|it| Outcome::skipped(&name_of(it), why))
                        .collect());
                }
                let run = Run { suite: self, launcher, expectations, configuration };
                let executables =
                    run.sample(parallel_map(&paths, options.jobs, |path| run.list(path)));
                left_out += executables.iter().map(|it| it.waiting.len()).sum::<usize>();
                Ok(executables.into_iter().flat_map(|it| it.outcomes).collect())
            })?;
        Ok(Report { left_out, ..report })
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Run<'_> {
    fn start(&self, path: &Path, argument: &str) -> Result<Finished> {
        let folder = tempfile::tempdir()?;
        let invocation = self.suite.options.invocation(path, self.configuration, 1);
        self.launcher.run(&Invocation { folder: folder.path(), ..invocation }, &[argument])
    }

    fn list(&self, path: &Path) -> Executable {
        let name = name_of(path);
        let listed = self.start(path, "--gtest_list_tests").and_then(Finished::into_output);
        let (mut waiting, outcomes) = match listed {
            Ok(list) => (cases_in(&list), Vec::new()),
            Err(error) => (Vec::new(), vec![Outcome::not_run(&name, &error)]),
        };
        waiting.retain(|case| self.suite.options.selects(&format!("{name}::{case}")));
        Rng::with_seed(self.suite.seed).shuffle(&mut waiting);
        Executable { path: path.to_owned(), waiting, started: outcomes.len(), outcomes }
    }

    fn sample(&self, executables: Vec<Executable>) -> Vec<Executable> {
        let (executables, start) = (Mutex::<_>::new(executables), Instant::now());
        let next = || {
            let has_time = start.elapsed().as_secs() < self.suite.budget;
            let may_go = |it: &Executable| has_time || it.lacks_verdict() && it.started < ATTEMPTS;
            let mut executables = executables.lock();
            let (index, executable) = (executables.iter_mut().enumerate())
                .filter(|(_, it)| !it.waiting.is_empty() && may_go(it))
                .min_by_key(|(_, it)| (it.started - it.outcomes.len(), it.time()))?;
            executable.started += 1;
            Some((index, executable.path.clone(), executable.waiting.pop()?))
        };
        let workers = vec![(); self.suite.options.jobs.max(1)];
        parallel_map(&workers, workers.len(), |()| {
            while let Some((index, path, case)) = next() {
                let outcome = self.outcome(&path, &case);
                executables.lock()[index].outcomes.push(outcome);
            }
        });
        executables.into_inner()
    }

    fn outcome(&self, path: &Path, case: &str) -> Outcome {
        let name = format!("{}::{case}", name_of(path));
        if let Some(cause) = self.expectations.cause_of_skip(&name, self.configuration) {
            return Outcome::skipped(&name, cause);
        }
        match self.start(path, &format!("--gtest_filter={case}")) {
            Ok(finished) => Outcome { name, verdict: judge(case, &finished), time: finished.time },
            Err(error) => Outcome::not_run(&name, &error),
        }
    }
}

/// Reads `--gtest_list_tests`: a suite ends in a full stop, and its cases are indented below it.
fn cases_in(list: &str) -> Vec<String> {
    let (mut suite, mut cases) = ("", Vec::new());
    for line in list.lines() {
        match line.split_whitespace().next() {
            Some(case) if line.starts_with("  ") && suite.ends_with('.') => {
                cases.push(format!("{suite}{case}"));
            }
            first => suite = first.unwrap_or_default(),
        }
    }
    cases.retain(|case| !case.contains("DISABLED_"));
    cases
}

/// A case that outlasts the time limit has no verdict: some take hours on a processor.
fn judge(case: &str, finished @ Finished { ending, output, .. }: &Finished) -> Verdict {
    let says = |verdict: &str| output.contains(&format!("[{verdict:>9} ] {case} "));
    match ending {
        Ending::TimedOut(_) if !says("OK") && !output.contains(": Failure\n") => {
            Verdict::Skipped(ending.to_string())
        }
        _ if ending.is_success() && says("OK") => Verdict::Passed,
        _ if ending.is_success() && says("SKIPPED") => Verdict::Skipped("it skips itself".into()),
        _ => Verdict::failure_of(finished),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_the_cases_that_are_enabled() {
        let list = "Running main() from gtest_main.cc\n  stray\nSort/0.  # TypeParam = int\n  Keys\n  \
                    DISABLED_Pairs\nScan.\n  Sum/1  # GetParam() = 4\n";
        assert_eq!(cases_in(list), ["Sort/0.Keys", "Scan.Sum/1"]);
    }

    #[test]
    fn a_pass_takes_both_the_line_and_the_exit_status() {
        let verdict = |output, ending| judge("A.b", &Finished::with(output, ending));
        let status = Ending::of_wait;
        let (passed, late) = ("[       OK ] A.b (1 ms)\n", Ending::TimedOut(Duration::ZERO));
        assert_eq!(verdict(passed, status(0)), Verdict::Passed);
        assert!(matches!(verdict(passed, status(libc::SIGABRT)), Verdict::Failed(_)));
        assert!(matches!(verdict("[  PASSED  ] 0 tests.\n", status(0)), Verdict::Failed(_)));
        assert!(matches!(verdict("[  SKIPPED ] A.b (0 ms)\n", status(0)), Verdict::Skipped(_)));
        assert!(matches!(verdict("", late), Verdict::Skipped(_)));
        assert!(matches!(verdict(passed, late), Verdict::Failed(_)));
        assert!(matches!(verdict("a.cpp:1: Failure\n", late), Verdict::Failed(_)));
    }
}
