//! CMake projects against the checkout.

use std::path::Path;
use std::process::Command;

use wavehost_conformance::{Toolchain, built_libraries, workspace_root};

use crate::{Judged, SAXPY_PASSED, command, wavehost};

/// Completes `cmake` to configure one of the projects under `cmake/tests`.
pub fn configure(
    mut cmake: Command,
    project: &str,
    build: &Path,
    definitions: &[String],
) -> Command {
    cmake.arg("-S").arg(workspace_root().join("cmake/tests").join(project)).arg("-B").arg(build);
    cmake.args(definitions.iter().map(|definition| format!("-D{definition}")));
    cmake
}

pub fn build_and_test_host_project(build: &Path) {
    command("cmake").arg("--build").arg(build).exits_with(0, &[]);
    command("ctest")
        .args(["--output-on-failure", "--test-dir"])
        .arg(build)
        .exits_with(0, &["0 tests failed out of 2"]);
}

fn through_the_module(build: &Path, definition: &str) -> Command {
    let definitions = [
        format!("CMAKE_MODULE_PATH={}/cmake", workspace_root().display()),
        format!("Wavehost_LIBRARY_DIR={}", built_libraries().unwrap().display()),
        "HOW=MODULE".to_owned(),
        definition.to_owned(),
    ];
    configure(command("cmake"), "host", build, &definitions)
}

#[test]
fn a_project_builds_through_the_find_module_and_runs() {
    let build = tempfile::tempdir().unwrap();
    through_the_module(build.path(), concat!("VERSION=", env!("CARGO_PKG_VERSION")))
        .exits_with(0, &[]);
    build_and_test_host_project(build.path());
    // Its RUNPATH is enough.
    command(build.path().join("host"))
        .env("WAVEHOST_DEVICE", "cpu")
        .exits_with(0, &["1 x gfx1100"]);
}

#[test]
fn versions_and_components_that_do_not_exist_are_not_found() {
    for (definition, why) in
        [("VERSION=99", "unsuitable version"), ("COMPONENTS=hip;blas", "missing: blas")]
    {
        through_the_module(tempfile::tempdir().unwrap().path(), definition).exits_with(1, &[why]);
    }
}

#[test]
fn a_rocm_project_detects_the_emulated_gpu_and_runs_unchanged() {
    let build = tempfile::tempdir().unwrap();
    let rocm = Toolchain::find().unwrap().prefix().display().to_string();
    let definitions =
        [format!("CMAKE_HIP_COMPILER={rocm}/bin/clang++"), format!("CMAKE_PREFIX_PATH={rocm}")];
    let cmake = wavehost(&["emulate", "--gpu", "gfx942", "--", "cmake"]);
    configure(cmake, "language", build.path(), &definitions).exits_with(0, &[]);
    command("cmake").arg("--build").arg(build.path()).exits_with(0, &[]);
    let mut ctest = wavehost(&["run", "--gpu", "gfx942", "ctest", "--verbose", "--test-dir"]);
    ctest.arg(build.path()).exits_with(0, &[SAXPY_PASSED]);
}
