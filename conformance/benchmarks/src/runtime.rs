//! What the two libraries cost, apart from kernels.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use wavehost_conformance::{Vendor, output_of};

use crate::bench::{Bench, Figures};
use crate::table::Table;
use crate::table::Target::AtMost;

pub const GPU: &str = "gfx1100";
/// A shell's arguments that run the rest with the time of day added.
const STAMPED: [&str; 3] = ["-c", r#"exec "$@" "$(date +%s.%N)""#, "sh"];

/// `program` under `wavehost emulate`, started through the `wrapper`'s words.
pub fn on_libraries_of(bench: &Bench, vendor: Vendor, wrapper: &[&str], program: &Path) -> Command {
    let mut command = bench.command(bench.libraries.join("wavehost"));
    command.args(["emulate", "--"]).args(wrapper);
    command.arg(bench.toolchain.tool("in-sysroot").get_program()).arg(program);
    if vendor == Vendor::Amd {
        command.env_remove("LD_LIBRARY_PATH");
    }
    command
}

/// One measure of `program` on one vendor's libraries, with a device that never sleeps.
pub fn emulated(bench: &Bench, vendor: Vendor, program: &Path, measure: &str) -> Command {
    let wrapper = if measure == "start" { [&["sh"][..], &STAMPED].concat() } else { Vec::new() };
    let mut command = on_libraries_of(bench, vendor, &wrapper, program);
    command.arg(measure).env("WAVEHOST_POLL_US", "0").env("WAVEHOST_GPUS", GPU);
    command
}

pub fn against_amd(bench: &Bench) -> Result<Vec<Table>> {
    let program = bench.compile("runtime.hip", GPU, &[])?;
    let mut table = Table::new(&["Runtime", "Wavehost", "Baseline", "Ratio", "Target"]);
    let mut compare = |measure: &str, rounds, rows: &[(&str, &str, f64, f64)]| -> Result<()> {
        let commands = [Vendor::Ours, Vendor::Amd].map(|it| emulated(bench, it, &program, measure));
        let [ours, amd] = Figures::compared(rounds, commands)?;
        for &(name, title, unit, limit) in rows {
            table.ratio(title, ours.value(name)? / unit, amd.value(name)? / unit, limit);
        }
        Ok(())
    };
    let launches = [
        ("launch", "Host time for a launch, µs", 1e-6, 0.5),
        ("wait", "Launch and wait, µs", 1e-6, 0.8),
    ];
    compare("launch", 3, &launches)?;
    compare("run", 3, &[("run", "Each of 20,000 one-thread kernels, to the end, µs", 1e-6, 0.4)])?;
    compare("graph", 3, &[("node", "Host time for a graph node, µs", 1e-6, 0.5)])?;
    let start = [
        ("start", "Process start to first result, ms", 1e-3, 0.1),
        ("memory", "Peak memory by then, MB", 1e6, 0.25),
    ];
    compare("start", 7, &start)?;

    let copies = Figures::of(bench.command(&program).arg("copy"))?;
    let memcpy = copies.value("memcpy")? * 1e3;
    for name in ["to-device", "on-device", "to-host"] {
        let title = format!("Copying 256 MiB {} against `memcpy`, ms", name.replace('-', " "));
        table.ratio(&title, copies.value(name)? * 1e3, memcpy, 1.2);
    }
    Ok(vec![table])
}

pub fn footprint(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new(&["Footprint", "Measured", "Target"]);
    let stripped = tempfile::NamedTempFile::new()?;
    let mut bytes = 0;
    for library in ["libamdhip64.so", "libhsa-runtime64.so"] {
        let paths = [stripped.path(), &bench.libraries.join(library)];
        output_of(Command::new("strip").arg("-o").args(paths))?;
        bytes += stripped.path().metadata()?.len();
    }
    table.judged("Both libraries, stripped, MB", &[bytes as f64 / 1e6], AtMost(12.0));

    let start = |flags| -> Result<Command> {
        let mut command = bench.command("sh");
        command.args(STAMPED).arg(bench.compile("runtime.hip", GPU, flags)?).arg("start");
        Ok(command)
    };
    let [plain, laden] =
        Figures::compared(15, [start(&[][..])?, start(&["-DIDLE_KERNELS=5000"])?])?;
    let (plain, laden) = (plain.value("start")? * 1e3, laden.value("start")? * 1e3);
    table.row("Process start to first result on the linked-in GPU, ms", &[plain]);
    let title = "What 5,000 kernels that are never launched add, ms";
    table.judged(title, &[laden - plain], AtMost(10.0));
    Ok(vec![table])
}
