//! `wavehost inspect`.

use std::io::Write;

use serde_json::{Value, json};
use wavehost_conformance::Toolchain;

use crate::{Judged, SAXPY, command, hipcc, wavehost, wavehost_path};

#[test]
fn a_program_that_needs_what_we_lack() {
    let program = hipcc(
        "cli/tests/cli/inspected.hip",
        "inspected",
        &["--offload-arch=gfx1100", "--offload-arch=gfx803"],
    );
    let report: Value =
        serde_json::from_str(&wavehost(&["inspect", "--json"]).arg(&program).exits_with(0, &[]))
            .unwrap();
    assert_eq!(report["hip_version"], Toolchain::find().unwrap().hip_major().unwrap());
    assert_eq!(report["missing_functions"], json!(["hipGraphicsUnregisterResource"]));

    let [gfx1100, gfx803] = &report["targets"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&gfx803["target"], &gfx803["virtual_gpu"]), (&json!("gfx803"), &Value::Null));
    let missing: Vec<_> = gfx1100["missing_instructions"].as_object().unwrap().values().collect();
    assert!(
        !missing.is_empty() && missing.iter().all(|seen| seen["near"] == "draw"),
        "{missing:?}"
    );
    let mut kernels = gfx1100["kernels"].as_array().unwrap().iter();
    let stage = kernels.find(|kernel| kernel["name"] == "void stage<100>(int*)").unwrap();
    assert_eq!((&stage["lds_bytes"], &stage["wave_size"]), (&json!(400), &json!(32)));
    assert!(stage["scratch_bytes"].as_u64() >= Some(400) && stage["vgprs"].as_u64() > Some(0));

    let texts = [
        "Targets: gfx1100, gfx803",
        "  hipGraphicsUnregisterResource",
        "near draw",
        "void stage<100>(int*)",
    ];
    wavehost(&["inspect"]).arg(&program).exits_with(0, &texts);
}

#[test]
fn a_program_that_needs_nothing_more() {
    let texts = ["Wavehost lacks 0", "Targets: gfx90a\n", "has all its instructions"];
    wavehost(&["inspect", "--gpu", "gfx90a"]).arg(&*SAXPY).exits_with(0, &texts);
    wavehost(&["inspect", "--gpu", "gfx942"])
        .arg(&*SAXPY)
        .exits_with(125, &["only for gfx1100, gfx90a"]);
}

#[test]
fn other_files() {
    wavehost(&["inspect", "/bin/sh"]).exits_with(0, &["Targets: none"]);
    wavehost(&["inspect", "Cargo.toml"]).exits_with(125, &["Cargo.toml: not an offload bundle"]);
    wavehost(&["inspect", "src"]).exits_with(125, &["src: not a regular file"]);
    wavehost(&["inspect", "absent"]).exits_with(125, &["absent: No such file"]);
}

/// A bundle that claims `count` entries, and whose first claims `size` bytes.
fn bundle(count: u64, size: u64) -> Vec<u8> {
    const ID: &[u8] = b"hipv4-amdgcn-amd-amdhsa--gfx1100";
    let numbers = [count, 4096, size, ID.len() as u64].map(u64::to_le_bytes).concat();
    [b"__CLANG_OFFLOAD_BUNDLE__", &numbers[..], ID].concat()
}

/// `plain` as one stored block of a zstd frame, in a header that claims `size` bytes.
fn compressed(plain: &[u8], size: u64) -> Vec<u8> {
    let block = (plain.len() as u32 * 8 + 1).to_le_bytes();
    let frame = [b"\x28\xb5\x2f\xfd\0\x50", &block[..3], plain].concat();
    let sizes = [32 + frame.len() as u64, size, 0].map(u64::to_le_bytes).concat();
    [b"CCOB\x03\0\x01\0", &sizes[..], &frame].concat()
}

#[test]
fn oversized_files_are_refused_under_a_memory_cap() {
    let files = [
        (
            bundle(1 << 40, 0),
            "the number of bundle entries is 1099511627776, past the limit of 1024",
        ),
        (bundle(1, 1 << 40), "the code object's size is 1099511627776, past the limit"),
        (
            compressed(&bundle(1, 0), 1 << 40),
            "the decompressed size is 1099511627776, past the limit",
        ),
        (compressed(&compressed(&bundle(1, 0), 100), 200), "not an offload bundle"),
        (
            compressed(&[bundle(1, 1 << 30), vec![0; 5000]].concat(), 1 << 31),
            "no memory for 1073741824 bytes",
        ),
    ];
    for (bytes, why) in files {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&bytes).unwrap();
        // 200 MB of address space and 5 s of processor time.
        let mut capped = command("sh");
        capped.args(["-c", "ulimit -v 200000; ulimit -t 5; exec \"$0\" inspect \"$1\""]);
        capped.arg(wavehost_path()).arg(file.path()).exits_with(125, &[why]);
    }
}
