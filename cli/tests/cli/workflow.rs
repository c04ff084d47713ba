//! The GitHub action, the workflow in `docs/guide/ci.md`, and the toolchain script that they use.

use std::fs;
use std::process::Command;

use wavehost_conformance::{Toolchain, workspace_root};

use crate::packages::built_profile;
use crate::{Judged, command};

/// The commands of each `run: |` block in a file of the checkout.
fn run_blocks(file: &str) -> String {
    let text = fs::read_to_string(workspace_root().join(file)).unwrap();
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let blocks = text.split("run: |\n").skip(1).flat_map(|rest| {
        rest.lines().take_while(move |line| indentation(line) >= indentation(rest))
    });
    blocks.collect::<Vec<_>>().join("\n")
}

fn step(script: &str) -> Command {
    let mut bash = command("bash");
    bash.args(["-eo", "pipefail", "-c", script]);
    bash
}

#[test]
fn the_action_sets_up_the_guides_workflow_which_survives_test_discovery() {
    let runner = tempfile::tempdir().unwrap();
    let (target, profile) = built_profile();
    let rocm = Toolchain::find().unwrap().prefix().to_owned();
    let mut action = step(&run_blocks("action.yml"));
    action.env("GITHUB_ACTION_PATH", workspace_root()).env("RUNNER_TEMP", runner.path());
    action.envs(
        ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT"].map(|it| (it, runner.path().join(it))),
    );
    action.env("LIBRARIES", "").env("PROFILE", profile).env("CARGO_TARGET_DIR", target);
    action.env("WAVEHOST_ROCM", &rocm).exits_with(0, &[]);
    let written = |name| fs::read_to_string(runner.path().join(name)).unwrap();
    assert_eq!(written("GITHUB_OUTPUT"), format!("rocm={}\n", rocm.display()));

    let project = workspace_root().join("cmake/tests/discovery");
    command("cp").arg("-R").arg(project).arg(runner.path()).exits_with(0, &[]);
    let commands = run_blocks("docs/guide/ci.md").replace("${{ matrix.gpu }}", "gfx942");
    let mut workflow = step(&format!("PATH=$ADDED:$PATH\n{commands}"));
    workflow.current_dir(runner.path().join("discovery"));
    workflow.env("ADDED", written("GITHUB_PATH").trim());
    workflow.envs(written("GITHUB_ENV").lines().map(|line| line.split_once('=').unwrap()));
    workflow.exits_with(0, &["Wave.HasAsManyLanesAsTheDeviceSays", "0 tests failed out of 1"]);
}

#[test]
fn libraries_are_named_as_people_type_them_and_leave_another_rocm_alone() {
    let rocm = tempfile::tempdir().unwrap();
    fs::create_dir(rocm.path().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/true", rocm.path().join("bin/hipcc")).unwrap();
    let toolchain = |arguments: &[&str]| {
        let mut script = command(workspace_root().join("scripts/toolchain"));
        script.args(arguments).env("WAVEHOST_ROCM", rocm.path());
        script
    };
    assert_eq!(toolchain(&["--unpack"]).exits_with(0, &[]), format!("{}\n", rocm.path().display()));
    // Names are checked first.
    toolchain(&["rocBLAS, roc::rocthrust\nlibhipcub-dev", "Thrust", "OpenCL"])
        .exits_with(1, &["was not unpacked by this script"]);
    toolchain(&["rocblas", "cuBLAS"]).exits_with(1, &["no library 'cuBLAS'", "hipblas"]);
    toolchain(&["--library"]).exits_with(2, &["usage: toolchain"]);
}
