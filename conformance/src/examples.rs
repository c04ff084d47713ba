//! rocm-examples' executables, several of which exit with 0 whatever happens.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use regex::RegexBuilder;
use serde::Deserialize;

use crate::expectations::{Configuration, read_toml};
use crate::options::RunOptions;
use crate::report::{Outcome, Verdict};
use crate::workspace::{beside_manifest, files_below};
use crate::{Finished, Report, Toolchain, parallel_map};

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
        let launcher = options.launcher(options.stack, toolchain.as_ref())?;
        let examples: Examples = read_toml(&beside_manifest("examples.toml"))?;
        let files = files_below(&self.folder)?;
        let groups = examples.group.iter();
        let all = groups.flat_map(|group| group.executables.iter().map(move |name| (name, group)));
        let wanted = Vec::from_iter(all.filter(|(name, _)| options.selects(name)));

        let run_one = |name: &str, group: &Group, configuration: &Configuration| {
            if let Some(why) = options.obstacle() {
                return Ok(Outcome::skipped(name, why));
            }
            let Some(executable) = files.iter().find(|file| file.ends_with(name)) else {
                return Ok(Outcome::skipped(name, "not in the folder"));
            };
            let mut invocation =
                options.invocation(executable, configuration, group.gpus.unwrap_or(1));
            invocation.environment.extend(group.environment.clone());
            invocation.needs_sysroot = group.sysroot;
            let finished = launcher.run(&invocation, &[])?;
            let verdict = examples.judge(group, &finished)?;
            Ok(Outcome { name: name.to_owned(), verdict, time: finished.time })
        };
        options.on_each_gpu(Report::default(), None, |configuration, _| {
            Ok(parallel_map(&wanted, options.jobs, |(name, group)| {
                run_one(name, group, configuration)
                    .unwrap_or_else(|error| Outcome::not_run(name, &error))
            }))
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Examples {
    /// Output that fails any example.
    never_prints: Vec<String>,
    group: Vec<Group>,
}

/// Examples that are run and judged alike.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    executables: Vec<String>,
    /// Regular expressions, each of which the output must match.
    prints: Vec<String>,
    #[serde(default)]
    environment: BTreeMap<String, String>,
    gpus: Option<usize>,
    /// Whether they need the toolchain's own libraries.
    #[serde(default)]
    sysroot: bool,
    /// Output by which they say that the GPU lacks what they show.
    skips_with: Option<String>,
}

impl Examples {
    fn judge(&self, group: &Group, finished: &Finished) -> Result<Verdict> {
        let find = |pattern: &str| {
            let pattern = RegexBuilder::new(pattern).multi_line(true).build()?;
            anyhow::Ok(pattern.find(&finished.output).map(|found| found.as_str()))
        };
        let fail = |why: String| Ok(Verdict::Failed(format!("{why}\n{}", finished.output)));
        if !finished.ending.is_success() {
            return fail(finished.ending.to_string());
        }
        if let Some(why) = group.skips_with.as_deref().map(find).transpose()?.flatten() {
            return Ok(Verdict::Skipped(why.to_owned()));
        }
        for pattern in &self.never_prints {
            if let Some(found) = find(pattern)? {
                return fail(format!("it printed `{found}`"));
            }
        }
        for pattern in &group.prints {
            if find(pattern)?.is_none() {
                return fail(format!("it did not print /{pattern}/"));
            }
        }
        Ok(Verdict::Passed)
    }
}
