//! Whether launches, the interpreter and kernels that run once are as fast as in an earlier build.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::bench::{Bench, Figures};
use crate::kernels::{KERNELS, ROUNDS};
use crate::runtime::GPU;
use crate::table::{Table, geometric_mean};

/// Two builds that do the same differ by this much from run to run.
const NOISE: f64 = 1.05;
/// For a time too short to try more than once in a process.
const MANY_ROUNDS: usize = 15;

struct Builds<'a> {
    bench: &'a Bench,
    earlier: PathBuf,
}

impl Builds<'_> {
    /// This build's figures and the earlier one's.
    fn compare(
        &self,
        rounds: usize,
        program: &Path,
        arguments: &[&str],
        engine: Option<&str>,
    ) -> Result<[Figures; 2]> {
        let commands = [&self.bench.libraries, &self.earlier].map(|libraries| {
            let mut command = self.bench.command(program);
            command.args(arguments).env("LD_LIBRARY_PATH", libraries);
            command.envs(engine.map(|engine| ("WAVEHOST_ENGINE", engine)));
            command
        });
        Figures::compared(rounds, commands)
    }
}

fn table(title: &str) -> Table {
    Table::new(&[title, "This build", "The earlier", "Ratio", "Target"])
}

pub fn against(bench: &Bench, baseline: Option<&Path>) -> Result<Vec<Table>> {
    let Some(baseline) = baseline else {
        println!("\nSkipped: an earlier build, for want of --baseline.");
        return Ok(Vec::new());
    };
    let builds = Builds { bench, earlier: std::path::absolute(baseline)? };
    let brief = bench.compile("kernels.cpp", GPU, &["-xhip", "-DBRIEF"])?;
    let arguments = |tries| [&[tries], &KERNELS[..]].concat();
    let interpreted = builds.compare(ROUNDS, &brief, &arguments("5"), Some("interpreter"))?;
    let once = builds.compare(MANY_ROUNDS, &brief, &arguments("0"), None)?;
    Ok(vec![
        launches(&builds)?,
        kernels("Interpreted, ms", &interpreted)?,
        kernels("A brief kernel's first run, ms", &once)?,
    ])
}

fn launches(builds: &Builds) -> Result<Table> {
    let program = builds.bench.compile("runtime.hip", GPU, &[])?;
    let mut table = table("Host time, ns");
    let rows = [("launch", "launch", "A launch"), ("graph", "node", "A node of a chain")];
    for (measure, name, title) in rows {
        let [now, before] = builds.compare(MANY_ROUNDS, &program, &[measure], None)?;
        table.ratio(title, now.value(name)? * 1e9, before.value(name)? * 1e9, NOISE);
    }
    Ok(table)
}

fn kernels(title: &str, [now, before]: &[Figures; 2]) -> Result<Table> {
    let (mut table, mut times) = (table(title), [const { Vec::new() }; 2]);
    for kernel in KERNELS {
        let (now, before) = (now.value(kernel)? * 1e3, before.value(kernel)? * 1e3);
        table.row(kernel, &[now, before, now / before]);
        times[0].push(now);
        times[1].push(before);
    }
    let [now, before] = times.map(|times| geometric_mean(&times));
    table.ratio("Geometric mean", now, before, NOISE);
    Ok(table)
}
