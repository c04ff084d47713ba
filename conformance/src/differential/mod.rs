//! The differential tester: seeded sequences of calls, run on our libraries and on AMD's.
//!
//! The calls are made by the C++ under `conformance/differential`, which expects nothing and only
//! records. Here sequences are made up, the two records compared, and differences shrunk.

mod trial;
mod compare;
mod allowed;
mod driver;
mod reach;
mod record;
mod sequence;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wavehost_device::{Model, Settings};

use allowed::Allowance;
use compare::Comparison;
use driver::Driver;
use reach::Reach;
use sequence::Sequence;
use trial::{Case, Trial};

use crate::process::{cores, parallel_map};
use crate::report::{Outcome, Verdict};
use crate::stack::{HIP, HSA};
use crate::workspace::beside_manifest;
use crate::{Report, Toolchain, built_libraries};

/// Each API's folder of operations, and its library.
const APIS: [(&str, &str); 2] = [("hip", HIP), ("hsa", HSA)];

#[derive(clap::Args)]
pub struct DifferentialSuite {
    /// Use only the operations whose names start so, such as hsa or hip/copies
    filters: Vec<String>,
    /// How many sequences to make for each API and release
    #[arg(long, default_value_t = 200)]
    count: u64,
    /// The seed of the first; the others follow it
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Run just this sequence, as a report gives it, and show both records
    #[arg(long, value_name = "STEPS")]
    replay: Option<Sequence>,
    /// The toolchains whose runtimes are the referees [default: the one that compiles the tests]
    #[arg(long = "rocm", value_delimiter = ',', value_name = "DIRS")]
    toolchains: Vec<PathBuf>,
    /// Fail unless this percentage of each library's exports is reached, and name the others
    #[arg(long, value_name = "PERCENT")]
    reach: Option<f64>,
    /// Report each difference without running it again in fresh processes
    #[arg(long)]
    unconfirmed: bool,
    /// The GPU to run on
    #[arg(long, default_value = "gfx1100")]
    gpu: String,
    /// The folder with our libraries [default: this checkout's, built first]
    #[arg(long)]
    libraries: Option<PathBuf>,
    /// How many processes to run at once
    #[arg(long, short, default_value_t = cores())]
    jobs: usize,
}

impl DifferentialSuite {
    pub fn run(&self) -> Result<Report> {
        let libraries = self.libraries.as_deref().map_or_else(|| built_libraries(), Ok)?;
        let toolchains = match &self.toolchains[..] {
            [] => vec![Toolchain::find()?],
            named => named.iter().map(|prefix| Toolchain::at(prefix)).collect::<Result<_>>()?,
        };
        let mut report = Report::default();
        for (api, library) in APIS {
            let names_it = |filter: &String| filter.split('/').next() == Some(api);
            if !self.filters.is_empty() && !self.filters.iter().any(names_it) {
                continue;
            }
            let mut reach = Reach::of(&libraries.join(library))?;
            for toolchain in &toolchains {
                let title = format!("{api} against AMD's release {}", toolchain.hip_major()?);
                println!("{title}");
                let outcomes = self.run_api(api, toolchain, libraries, &mut reach)?;
                report.add(title, outcomes, |_| None);
            }
            println!("{api}: {reach}\n");
            if let Some(least) = self.reach {
                println!("Not reached: {}\n", Vec::from_iter(reach.missed.clone()).join(" "));
                let is_enough = reach.percent() >= least;
                let verdict =
                    if is_enough { Verdict::Passed } else { Verdict::Failed(reach.to_string()) };
                let outcomes = vec![Outcome::untimed("reach", verdict)];
                report.add(format!("{api}'s exports"), outcomes, |_| None);
            }
        }
        Ok(report)
    }

    fn run_api(
        &self,
        api: &str,
        toolchain: &Toolchain,
        libraries: &Path,
        reach: &mut Reach,
    ) -> Result<Vec<Outcome>> {
        let sources = beside_manifest("differential");
        let driver = &Driver::build(&sources, api, toolchain, libraries, &self.gpu, self.jobs)?;
        let gpu = Model::named(&self.gpu).with_context(|| format!("no GPU is {}", self.gpu))?;
        let (major, profile) =
            (toolchain.hip_major()?, Settings::from_environment(|| gpu)?.profile);
        let allowances = &Allowance::read_all(&sources.join("allowed"), major, profile)?;
        let trial = Trial { driver, allowances, jobs: self.jobs };
        let mut operations = driver.operations()?;
        if let Some(sequence) = &self.replay {
            ensure!(sequence.uses_only(&operations), "{api} lacks a step of {sequence}");
            return replay(&trial, api, sequence).map(|outcome| vec![outcome]);
        }
        operations.retain(|operation| {
            let name = format!("{api}/{}", operation.name);
            self.filters.is_empty() || self.filters.iter().any(|filter| name.starts_with(filter))
        });
        ensure!(!operations.is_empty(), "{api} has no such operation");

        let start = Instant::now();
        let seeds = self.seed..self.seed + self.count;
        let mut sequences = Vec::from_iter(seeds.map(|seed| Sequence::generate(seed, &operations)));
        let comparisons = trial.compare(&mut sequences)?;
        comparisons.iter().for_each(|comparison| reach.add(&comparison.reached));
        summarise(&comparisons, allowances);
        let cases = trial.shrink(&sequences, &comparisons)?;
        let failures = parallel_map(&cases, self.jobs, |case| self.judge(&trial, api, case));
        let agreed = comparisons.iter().filter(|it| it.difference.is_none()).count();
        let name = format!("{api}::{agreed} sequences agree");
        let agreement = Outcome { name, verdict: Verdict::Passed, time: start.elapsed() };
        failures.into_iter().chain((agreed > 0).then_some(Ok(agreement))).collect()
    }

    /// A difference counts once it has been seen in fresh processes, with time to spare.
    fn judge(&self, trial: &Trial<'_>, api: &str, case: &Case) -> Result<Outcome> {
        let Case { sequence, difference, count } = case;
        let text = format!("{difference}\n{count} like it; {api} --replay '{sequence}'");
        let verdict = if self.unconfirmed || trial.replay(sequence)?.1.difference.is_some() {
            Verdict::Failed(text)
        } else {
            Verdict::Skipped(format!("not seen alone: {text}"))
        };
        Ok(Outcome::untimed(&format!("{api}::difference"), verdict))
    }
}

fn replay(trial: &Trial<'_>, api: &str, sequence: &Sequence) -> Result<Outcome> {
    let ([ours, amd], comparison) = trial.replay(sequence)?;
    println!("Ours:\n{ours}AMD's:\n{amd}");
    let verdict =
        comparison.difference.map_or(Verdict::Passed, |it| Verdict::Failed(it.to_string()));
    Ok(Outcome::untimed(api, verdict))
}

fn summarise(comparisons: &[Comparison], allowances: &[Allowance]) {
    let calls: usize = comparisons.iter().map(|it| it.calls).sum();
    println!("  {} sequences, in which {calls} calls had the same status", comparisons.len());
    let (mut allowed, mut crashes) = (BTreeMap::new(), BTreeMap::new());
    for comparison in comparisons {
        comparison.allowed.iter().for_each(|index| *allowed.entry(*index).or_insert(0) += 1);
        if let Some(crash) = &comparison.amd_crash {
            crashes.entry(crash.split('(').next()).or_insert((0, crash)).0 += 1;
        }
    }
    for (index, count) in allowed {
        println!("  {count:>6} allowed. {}", allowances[index]);
    }
    for (count, example) in crashes.into_values() {
        println!("  {count:>6} lost their referee, as at {example}");
    }
}
