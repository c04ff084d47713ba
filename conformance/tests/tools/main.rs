//! The tools interface, as a profiler that was compiled against AMD's headers sees it.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use wavehost_conformance::{
    Toolchain, Vendor, built_libraries, output_of, run_within, workspace_root,
};

/// As in `subject.c`.
const ROUNDS: usize = 70;
const TOOL: (&str, &str) = ("HSA_TOOLS_LIB", "./profiler.so");

fn compile(folder: &Path, source: &str, library: &str) -> Result<()> {
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-shared", "-fPIC", "-DAMD_INTERNAL_BUILD", "-o", library]);
    let include = Toolchain::find()?.prefix().join("include");
    compiler.arg("-I").arg(include.join("hsa")).arg("-I").arg(include);
    compiler.arg(workspace_root().join("conformance/tests/tools").join(source));
    output_of(compiler.current_dir(folder)).map(drop)
}

/// What a case of `subject.c` and its tool print, but for the case's verdict.
fn run(folder: &Path, hsa: Vendor, case: &str, settings: &[(&str, &str)]) -> Result<Vec<String>> {
    // The folder has a link to our HIP library.
    let search_path = match hsa {
        Vendor::Ours => std::env::join_paths([folder, built_libraries()?])?,
        Vendor::Amd => folder.into(),
    };
    let mut command = Command::new(built_libraries()?.join("wavehost"));
    command.args(["emulate", "--"]).arg(Toolchain::find()?.tool("in-sysroot").get_program());
    command.args(["./program", case]).current_dir(folder).env("LD_LIBRARY_PATH", search_path);
    command.envs([("WAVEHOST_GPUS", "gfx1100"), ("WAVEHOST_STRICT", "1"), ("PADDING", "0")]);
    let finished = run_within(command.envs(settings.iter().copied()), Duration::from_secs(120))?;
    let output = finished.into_output().with_context(|| format!("{hsa} HSA"))?;
    Ok(output.lines().filter(|line| !line.starts_with("PASS")).map(str::to_owned).collect())
}

fn record(serial: usize, kernel: &str, packet: usize, items: usize) -> String {
    let counters = format!("counters {} and {}", 100 + serial, 200 + serial);
    let dispatch = format!("{kernel}.kd, packet {packet}, {items} items");
    format!("record {serial}: {dispatch}, {counters}, marked, in turn")
}

fn records_are_the_same_over_either_library(folder: &Path) -> Result<()> {
    let mut expected = vec!["loaded: version 3, after no failure".to_owned()];
    expected.extend((1..ROUNDS - 1).map(|round| record(round, "count", round - 1, round)));
    expected.extend([
        record(ROUNDS - 1, "count", 0, ROUNDS - 1),
        record(ROUNDS, "count", ROUNDS - 2, ROUNDS),
        // A wave's 32 lanes have 112 bytes each, and 96 compute units hold 32 waves each.
        format!("scratch: {} bytes, flags 0", 32 * 112 * 96 * 32),
        record(ROUNDS + 1, "private_25", 1, 64),
        format!("unloaded after {} dispatches", ROUNDS + 1),
    ]);
    // The ring holds 64 packets. AMD's 6.4 crashes if a doorbell rings while a rewrite fills all
    // of it, so only ours is given the next dispatch that early.
    let (few, most, more) = (("PADDING", "0"), ("PADDING", "40"), ("PADDING", "200"));
    let both = [Vendor::Ours, Vendor::Amd];
    for (settings, libraries) in [
        (&[TOOL, few][..], &both[..]),
        (&[TOOL, most], &both),
        (&[TOOL, more, ("ONE_BY_ONE", "1")], &both),
        (&[TOOL, more], &[Vendor::Ours]),
    ] {
        for &hsa in libraries {
            let printed = run(folder, hsa, "hsa", settings)?;
            let difference = printed.iter().zip(&expected).find(|(line, wanted)| line != wanted);
            assert_eq!(difference, None, "{hsa} HSA, with {settings:?}");
            assert_eq!(printed.len(), expected.len());
        }
    }
    Ok(())
}

fn our_hip_is_profiled_too(folder: &Path) -> Result<()> {
    let printed = run(folder, Vendor::Ours, "hip", &[TOOL, ("PADDING", "3")])?;
    let counts = |line: &&String| line.contains("count.kd") && line.ends_with(", marked, in turn");
    assert_eq!(printed.iter().filter(counts).count(), ROUNDS, "{printed:#?}");
    Ok(())
}

fn a_tool_starts_once_in_each_session_however_it_is_found(folder: &Path) -> Result<()> {
    let session =
        |after| [format!("loaded: version 3, after {after}"), "unloaded after 0 dispatches".into()];
    let twice = |after| [session(after), session(after)].concat();
    std::fs::copy(folder.join("profiler.so"), folder.join("with space.so"))?;
    let list = [("HSA_TOOLS_LIB", r#"absent.so "./with space.so" ./with\ space.so"#)];
    let lines = run(folder, Vendor::Ours, "twice", &list)?.into_iter();
    let (complaints, printed): (Vec<_>, Vec<_>) =
        lines.partition(|it| it.starts_with("wavehost: "));
    assert_eq!(printed, twice("absent.so"));
    assert_eq!(complaints.len(), 2, "{complaints:?}");
    assert!(complaints[0].contains("absent.so: cannot open"), "{complaints:?}");
    let preloaded = run(folder, Vendor::Ours, "twice", &[("LD_PRELOAD", "./profiler.so")])?;
    assert_eq!(preloaded, twice("no failure"));
    Ok(())
}

fn rocprofiler_register_comes_before_other_tools(folder: &Path) -> Result<()> {
    compile(folder, "register.cpp", "librocprofiler-register.so.0")?;
    let offer = "offered hsa 12100: 1 table of version 3";
    assert_eq!(run(folder, Vendor::Ours, "twice", &[TOOL, ("ANSWER", "0")])?, [offer, offer]);
    let declined = run(folder, Vendor::Ours, "twice", &[TOOL, ("ANSWER", "1")])?;
    assert_eq!(declined[..2], [offer, "loaded: version 3, after no failure"]);
    Ok(())
}

/// One test, because the programs take longer to build than to run.
#[test]
fn a_profiler_works() -> Result<()> {
    let folder = support::build("tools/subject.c")?;
    let folder = folder.path();
    compile(folder, "profiler.cpp", "profiler.so")?;
    let hip = "libamdhip64.so.7";
    std::os::unix::fs::symlink(built_libraries()?.join(hip), folder.join(hip))?;
    records_are_the_same_over_either_library(folder)?;
    our_hip_is_profiled_too(folder)?;
    a_tool_starts_once_in_each_session_however_it_is_found(folder)?;
    rocprofiler_register_comes_before_other_tools(folder)
}
