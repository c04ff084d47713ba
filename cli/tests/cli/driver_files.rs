//! What `run`, `check` and `trace` show of the virtual GPU in `/dev` and `/sys`.

use std::fs;
use std::path::Path;

use crate::run::cc;
use crate::{Judged, SAXPY, SAXPY_PASSED, hipcc, wavehost, wavehost_path};

const SEES_KFD: &str =
    "test -c /dev/kfd && grep -q Wavehost /sys/class/kfd/kfd/topology/nodes/1/name";

#[test]
fn hip_and_the_device_node_reach_one_device_which_is_not_polled() {
    let program = hipcc("cli/tests/cli/one_device.hip", "one-device", &["--offload-arch=gfx1100"]);
    let trace = tempfile::NamedTempFile::new().unwrap();
    let trace = trace.path().to_str().unwrap();
    for launcher in [&["run"][..], &["check"], &["trace", "-o", trace]] {
        let mut command = wavehost(launcher);
        command.args(["--gpu", "gfx1100"]).arg(&program).exits_with(0, &["the device sleeps"]);
    }
    let mut emulated = wavehost(&["emulate"]);
    emulated.arg(wavehost_path()).arg("run").arg(&program).exits_with(0, &["the device"]);
}

/// These are the paths that RCCL and the SMI libraries take. RCCL wants 177 and 24 at the least.
#[test]
fn each_card_has_its_render_node_and_firmware_version() {
    let script = "for card in /sys/class/drm/card0 /sys/class/drm/card1; do
        echo $(ls $card/..) $(($(cat $card/device/fw_version/mec_fw_version)))
    done";
    wavehost(&["run", "--gpu", "gfx942,gfx950", "sh", "-c", script])
        .exits_with(0, &["card0 renderD128 192\ncard1 renderD129 24\n"]);
}

#[test]
fn the_real_driver_is_never_hidden() {
    wavehost(&["run", "--device", "cpu", "sh", "-c", SEES_KFD]).exits_with(0, &[]);
    wavehost(&["run", "--device", "kfd", "sh", "-c", SEES_KFD]).exits_with(1, &[]);
    wavehost(&["run", "--device", "cpu", "env", "WAVEHOST_DEVICE=kfd", "sh", "-c", SEES_KFD])
        .exits_with(1, &[]);
    let mut emulated = wavehost(&["run", "--device", "cpu"]);
    emulated.arg(wavehost_path()).args(["emulate", "sh", "-c", SEES_KFD]).exits_with(0, &[]);
}

#[test]
fn the_shown_node_is_not_taken_for_a_real_gpu() {
    let mut saxpy = wavehost(&["run"]);
    saxpy.arg(wavehost_path()).arg("run").arg(&*SAXPY).env_remove("WAVEHOST_DEVICE");
    let output = saxpy.exits_with(0, &[SAXPY_PASSED]);
    let notices = output.matches("there is no /dev/kfd").count();
    assert_eq!(notices, usize::from(!Path::new("/dev/kfd").exists()), "{output}");
}

#[test]
fn a_program_that_reads_no_driver_file_has_none_written() {
    let temporary = tempfile::tempdir().unwrap();
    let mut saxpy = wavehost(&["run", "--device", "cpu"]);
    saxpy.arg(&*SAXPY).env("TMPDIR", temporary.path()).exits_with(0, &[SAXPY_PASSED]);
    let folders = fs::read_dir(temporary.path()).unwrap().map(|entry| entry.unwrap().path());
    // An installation with a space in its path has a link there.
    let mut entries = folders.flat_map(|folder| fs::read_dir(folder).unwrap());
    assert!(entries.all(|entry| entry.unwrap().path().is_symlink()));
}

#[test]
fn a_program_that_looks_for_no_gpu_makes_no_device_and_keeps_its_own_libgcc() {
    let folder = tempfile::tempdir().unwrap();
    let [libgcc, plugin, program] =
        ["libgcc_s.so.1", "plugin.so", "program"].map(|name| folder.path().join(name));
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libgcc_s.so.1"];
    cc("int newer(void) { return 42; }", &libgcc, &flags);
    let flags = ["-shared", "-fPIC", "-Wl,-rpath,$ORIGIN", libgcc.to_str().unwrap()];
    cc("int newer(void); int call(void) { return newer(); }", &plugin, &flags);
    let source = r#"
        #include <dlfcn.h>
        int main(int argc, char **argv) {
            int (*call)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "call");
            return call();
        }"#;
    cc(source, &program, &["-ldl"]);
    let mut run = wavehost(&["run", "--device", "cpu"]);
    run.args([program, plugin]).env("WAVEHOST_GPUS", "none-such");
    assert_eq!(run.exits_with(42, &[]), "");
}
