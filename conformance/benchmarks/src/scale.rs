//! Whether time and memory grow faster than the work.

use std::path::Path;

use anyhow::Result;
use wavehost_conformance::Vendor;

use crate::bench::{Bench, Figures};
use crate::runtime::{GPU, emulated};
use crate::table::Table;
use crate::table::Target::AtMost;

/// For ten times the work.
const MOST_GROWTH: f64 = 15.0;
const GRAPH_PHASES: [&str; 7] =
    ["build", "clone", "find", "edit", "instantiate", "launch", "destroy"];

pub fn all(bench: &Bench) -> Result<Vec<Table>> {
    let program = bench.compile("scale.hip", GPU, &[])?;
    Ok(vec![growth(bench, &program)?, reserved(bench, &program)?])
}

fn growth(bench: &Bench, program: &Path) -> Result<Table> {
    let mut table =
        Table::new(&["Ten times the work", "A tenth, ms", "All, ms", "Ratio", "Target"]);
    let measure = |name: &str, count: usize| {
        let commands = [count / 10, count].map(|count| {
            let mut command = bench.command(program);
            command.arg(name).arg(count.to_string());
            command
        });
        Figures::compared(5, commands)
    };
    let row = |[tenth, all]: &[Figures; 2], names: &[&str]| -> Result<[f64; 3]> {
        let total = |it: &Figures| names.iter().map(|name| it.value(name)).sum::<Result<f64>>();
        let (tenth, all) = (total(tenth)? * 1e3, total(all)? * 1e3);
        Ok([tenth, all, all / tenth])
    };
    let shapes = [("chain", "A chain of 100,000 nodes"), ("fan", "100,000 nodes side by side")];
    for (shape, title) in shapes {
        let figures = measure(shape, 100_000)?;
        table.judged(title, &row(&figures, &GRAPH_PHASES)?, AtMost(MOST_GROWTH));
        for phase in GRAPH_PHASES {
            table.row(&format!("… of which to {phase}"), &row(&figures, &[phase])?);
        }
    }
    let pool = row(&measure("pool", 1_000_000)?, &["pool"])?;
    table.judged("A million allocations and frees in a pool", &pool, AtMost(MOST_GROWTH));
    Ok(table)
}

fn reserved(bench: &Bench, program: &Path) -> Result<Table> {
    let mut table =
        Table::new(&["Most reserved by a pool, MiB", "Wavehost", "AMD's", "Ratio", "Target"]);
    let commands = [Vendor::Ours, Vendor::Amd].map(|it| emulated(bench, it, program, "grow"));
    let [ours, amd] = Figures::compared(1, commands)?;
    let rows = [
        ("replaced", "A buffer that grows to 100 MiB, freed before each step"),
        ("copied", "One that grows to 12.5 MiB, copied at each step"),
    ];
    for (name, title) in rows {
        let mebibytes = |it: &Figures| it.value(name).map(|bytes| bytes / f64::from(1 << 20));
        table.ratio(title, mebibytes(&ours)?, mebibytes(&amd)?, 2.0);
    }
    Ok(table)
}
