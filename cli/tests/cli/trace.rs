//! `wavehost trace`. Perfetto's own Python package reads the traces.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use wavehost_conformance::{output_of, workspace_root};

use crate::{Judged, STREAMS, command, hipcc, shared_folder, wavehost, wavehost_path};

const KERNELS: [&str; 2] =
    ["void smooth<1>(float*, float const*)", "void smooth<2>(float*, float const*)"];

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = shared_folder().join("perfetto");
    if !folder.join("bin/pip").exists() {
        output_of(command("python3").args(["-m", "venv"]).arg(&folder)).unwrap();
    }
    let python = folder.join("bin/python");
    let install = ["-m", "pip", "install", "--quiet", "perfetto==0.59.*", "protobuf"];
    output_of(command(&python).args(install)).unwrap();
    python
});

/// Adds `trace` and its arguments to `wavehost`, and gives the slices and what was printed.
fn trace(mut wavehost: Command, options: &[&str], program: &Path) -> (Vec<Value>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    wavehost.args(["trace", "-o"]).arg(file.path()).args(options).arg(program);
    let output = wavehost.exits_with(0, &["wavehost trace: wrote"]);
    let script = workspace_root().join("cli/tests/cli/slices.py");
    let slices = output_of(command(&*PYTHON).arg(script).arg(file.path())).unwrap();
    (serde_json::from_str(&slices).unwrap(), output)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn check_streams(wavehost: Command, options: &[&str]) {
    // Timestamps are converted from the GPU's clock.
    const CLOCK_ERROR: u64 = 100_000;
    let before = wavehost_journal::now();
    let (slices, output) = trace(wavehost, options, &STREAMS);
    let on = |track: String| Vec::from_iter(slices.iter().filter(|it| it["track"] == track));
    let calls = on("thread".to_owned());
    let wait = calls.iter().find(|it| it["name"] == "hipDeviceSynchronize").unwrap();
    assert!(before < number(&calls[0]["start"]) && number(&wait["end"]) < wavehost_journal::now());
    assert_eq!(calls.iter().filter(|it| it["name"] == "hipMalloc").count(), 6);
    assert!(slices.iter().all(|it| it["process"] == "streams"));
    assert_eq!(slices.len(), calls.len() + 3 * 4);

    let mut latest_cause = 0;
    for stream in 1..=3 {
        let work = on(format!("GPU 0 stream {stream}"));
        let names = work.iter().map(|it| json!([it["name"], it["causes"][0]["name"]]));
        let expected = json!([
            ["copy host to device", "hipMemcpyAsync"],
            [KERNELS[0], "hipLaunchKernel"],
            [KERNELS[1], "hipLaunchKernel"],
            ["copy device to host", "hipMemcpyAsync"],
        ]);
        assert_eq!(Value::from_iter(names), expected);
        assert_eq!(work[0]["facts"]["bytes"], 4 << 20);
        assert_eq!(work[1]["facts"]["grid"], "[1048576, 1, 1]");
        for slice in work {
            let [cause, start, end] =
                [&slice["causes"][0]["start"], &slice["start"], &slice["end"]].map(number);
            assert!(std::mem::replace(&mut latest_cause, cause) < cause, "each has its own call");
            assert!(cause < start + CLOCK_ERROR && start < end, "{slice}");
            assert!(end < number(&wait["end"]) + CLOCK_ERROR, "{slice}");
        }
    }
    let has_row =
        |name| output.lines().any(|row| row.trim().starts_with("3 ") && row.ends_with(name));
    assert!(KERNELS.into_iter().all(has_row), "{output}");
}

#[test]
fn three_streams_have_their_tracks_flows_and_times() {
    check_streams(wavehost(&[]), &["--gpu", "gfx1100"]);
}

#[test]
fn the_same_comes_through_the_real_drivers_system_calls() {
    let mut emulated = wavehost(&["emulate", "--gpu", "gfx1100", "--"]);
    emulated.arg(wavehost_path());
    check_streams(emulated, &["--no-counts"]);
}

#[test]
fn counts_are_exact_and_deferred_work_keeps_its_cause() {
    let program = hipcc("cli/tests/cli/counted.hip", "counted", &["--offload-arch=gfx1100"]);
    let (slices, output) = trace(wavehost(&[]), &["--device", "cpu"], &program);
    let named = |name: &str| slices.iter().find(|it| it["name"] == name).expect(name);
    for (name, track, cause) in [
        ("void count<0>(int*)", "GPU 0 null stream", "hipLaunchKernel"),
        ("void count<10>(int*)", "GPU 0 stream 1", "hipGraphLaunch"),
        ("fill", "GPU 0 stream 1", "hipMemsetAsync"),
        ("copy device to host", "GPU 0 null stream", "hipMemcpy"),
    ] {
        assert_eq!([&named(name)["track"], &named(name)["causes"][0]["name"]], [track, cause]);
    }
    assert_eq!(named("hipFree")["facts"]["error"], "hipErrorInvalidValue");

    let [less, more] =
        ["void count<0>(int*)", "void count<10>(int*)"].map(|it| &named(it)["facts"]);
    let waves = 4 * 256 / 32;
    assert_eq!(less["waves"], waves);
    assert_eq!([&less["global written bytes"], &less["LDS written bytes"]], [4000, 4096]);
    let added = |fact: &str| number(&more[fact]) - number(&less[fact]);
    assert_eq!(
        [added("vector instructions"), added("scalar instructions")],
        [20 * waves, 10 * waves]
    );
    assert_eq!([added("lanes"), added("active lanes")], [20 * waves * 32, 20 * waves * 8]);
    assert!(output.contains("lane use"), "{output}");
}

#[test]
fn a_picture_is_well_formed_and_has_the_names_as_text() {
    const PRINT_TEXT: &str = "import sys, xml.etree.ElementTree as tree\n\
        print(*tree.parse(sys.argv[1]).getroot().itertext())";
    let folder = tempfile::tempdir().unwrap();
    let picture = folder.path().join("run.SVG");
    std::fs::write(&picture, "old ".repeat(1 << 16)).unwrap();
    wavehost(&["trace", "--no-counts", "-o"]).arg(&picture).arg(&*STREAMS).exits_with(0, &[]);
    let texts = [KERNELS[0], KERNELS[1], "GPU 0 stream 3", "hipDeviceSynchronize"];
    command("python3").args(["-c", PRINT_TEXT]).arg(&picture).exits_with(0, &texts);
}
