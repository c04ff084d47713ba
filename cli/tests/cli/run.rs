//! `wavehost run`.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use wavehost_conformance::{Ending, built_libraries};

use crate::{Judged, SAXPY, SAXPY_PASSED, command, finish, hipcc, wavehost, wavehost_path};

#[test]
fn the_library_path_alone_is_enough() {
    let mut saxpy = command(&*SAXPY);
    saxpy
        .env("LD_LIBRARY_PATH", built_libraries().unwrap())
        .env("WAVEHOST_DEVICE", "cpu")
        .exits_with(0, &[SAXPY_PASSED]);
}

#[test]
fn exit_status_and_signals_are_the_programs() {
    wavehost(&["run", "sh", "-c", "exit 42"]).exits_with(42, &[]);
    let killed = finish(&mut wavehost(&["run", "--", "sh", "-c", "kill -TERM $$"]));
    assert!(
        matches!(killed.ending, Ending::Exited(status) if status.signal() == Some(libc::SIGTERM))
    );
    wavehost(&["run", "./absent"]).exits_with(127, &["cannot run ./absent"]);
    wavehost(&["run", "/"]).exits_with(126, &["cannot run /"]);
}

#[test]
fn a_missing_compiler_library_is_given_its_package() {
    let folder = tempfile::tempdir().unwrap();
    let build = r#"
        cc -shared -xc /dev/null -Wl,-soname,libhiprtc.so.99 -o absent
        echo 'int main() {}' | cc -xc - -xnone -Wl,--no-as-needed ./absent -o linked
        cc -shared -Wl,--no-as-needed ./absent -o plugin"#;
    command("sh").args(["-ec", build]).current_dir(&folder).exits_with(0, &[]);
    let advice = "sudo apt install libhiprtc99";
    wavehost(&["run", "./linked"]).current_dir(&folder).exits_with(127, &[advice]);
    let open = |name: &str| {
        let script = format!("import ctypes; ctypes.CDLL('{name}')");
        wavehost(&["run", "python3", "-c", &script])
            .current_dir(&folder)
            .exits_with(1, &["OSError"])
    };
    assert!(open("./plugin").contains(advice));
    assert!(!open("libhiprtc.so.99").contains(advice), "a probe for another release is no mistake");
}

#[test]
fn settings_as_people_type_them() {
    for (gpus, chosen) in [
        ("GFX1100", "gfx1100"),
        ("gfx90a:xnack-", "gfx90a"),
        ("gfx90a, gfx1100", "gfx90a"),
        ("", "gfx1100"),
    ] {
        let texts = [SAXPY_PASSED, chosen];
        wavehost(&["run", "--device", "CPU", "--gpu", gpus]).arg(&*SAXPY).exits_with(0, &texts);
        wavehost(&["run", "--device", "cpu"])
            .arg(&*SAXPY)
            .env("WAVEHOST_GPUS", gpus)
            .exits_with(0, &texts);
    }
    wavehost(&["run", "--gpu", "gfx1100"])
        .arg(&*SAXPY)
        .env("WAVEHOST_DEVICE", "")
        .exits_with(0, &[SAXPY_PASSED]);
}

#[test]
fn wrong_settings_are_refused_with_the_choices() {
    wavehost(&["run", "--gpu", "rtx4090", "true"]).exits_with(2, &["rtx4090", "gfx942", "gfx1201"]);
    wavehost(&["run", "--device", "gpu", "true"]).exits_with(2, &["kfd", "cpu"]);
    wavehost(&["run", "--device", "cpu"])
        .arg(&*SAXPY)
        .env("WAVEHOST_GPUS", "gfx11")
        .exits_with(1, &["gfx942"]);
}

#[test]
fn every_library_reads_a_variable_alike() {
    let saxpy = |settings: &[(&str, &str)]| {
        let mut saxpy = wavehost(&["run", "--device", "cpu"]);
        saxpy.arg(&*SAXPY).envs(settings.iter().copied());
        saxpy
    };
    let as_typed = [
        ("WAVEHOST_ON_FAULT", "ERROR"),
        ("WAVEHOST_VRAM", " 1.5 GiB\r"),
        ("WAVEHOST_STRICT", "Yes"),
        ("WAVEHOST_ENGINE", "\"Auto\""),
        ("WAVEHOST_LOG", "Warning"),
        ("HIP_VISIBLE_DEVICES", "'0'"),
        ("HIP_LAUNCH_BLOCKING", "true"),
        ("HSA_ENABLE_SDMA", "OFF"),
        ("HSA_SCRATCH_SINGLE_LIMIT", "64m"),
    ];
    let output = saxpy(&as_typed).exits_with(0, &[SAXPY_PASSED]);
    assert!(!output.contains("wavehost:"), "{output}");

    let refusal = "WAVEHOST_ON_FAULT holds `ignore`; expected abort or error";
    saxpy(&[("WAVEHOST_ON_FAULT", "ignore")]).exits_with(1, &[refusal]);

    // AMD's runtime starts whatever these hold.
    let odd =
        [("GPU_MAX_HW_QUEUES", "2x"), ("HSA_XNACK", "maybe"), ("HSA_SCRATCH_SINGLE_LIMIT", "lots")];
    let output = saxpy(&odd).exits_with(0, &[SAXPY_PASSED]);
    for (name, value) in odd {
        assert!(output.contains(&format!("{name} holds `{value}`; expected")), "{output}");
    }
}

#[test]
fn missing_code_names_the_kernel_the_targets_and_the_flag() {
    let texts =
        ["saxpy(float, float const*, float*, int)", "gfx90a", "gfx1100", "--offload-arch=gfx942"];
    wavehost(&["run", "--gpu", "gfx942"]).arg(&*SAXPY).exits_with(1, &texts);
}

/// Builds C source text.
pub fn cc(source: &str, output: &Path, flags: &[&str]) {
    let file = output.with_extension("c");
    fs::write(&file, source).unwrap();
    command("cc").arg(file).args(flags).arg("-o").arg(output).exits_with(0, &[]);
}

/// A library in ROCm's place, which ends any process that loads it with status 99.
pub fn decoy(path: &Path) {
    cc(
        "#include <unistd.h>\n__attribute__((constructor)) void end(void) { _exit(99); }",
        path,
        &["-shared", "-fPIC"],
    );
}

#[test]
fn rpath_is_overridden_in_child_processes_too() {
    let rocm = tempfile::tempdir().unwrap();
    for major in 5..=7 {
        decoy(&rocm.path().join(format!("libamdhip64.so.{major}")));
    }
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", rocm.path().display());
    let saxpy = hipcc("examples/saxpy.hip", "saxpy-rpath", &["--offload-arch=gfx1100", &rpath]);
    command(&saxpy).env("LD_LIBRARY_PATH", built_libraries().unwrap()).exits_with(99, &[]);
    wavehost(&["run", "--device", "cpu", "sh", "-c", "\"$0\" && true"])
        .arg(&saxpy)
        .exits_with(0, &[SAXPY_PASSED]);
}

#[test]
fn dlopen_by_path_is_overridden() {
    let rocm = tempfile::tempdir().unwrap();
    let (library, program) =
        (rocm.path().join("libamdhip64.so.6.4.43483"), rocm.path().join("opener"));
    decoy(&library);
    let source = r#"
        #include <dlfcn.h>
        int main(int argc, char **argv) {
            int count = 0, (*get)(int *) = dlsym(dlopen(argv[1], RTLD_NOW), "hipGetDeviceCount");
            return get(&count) ? 1 : 10 + count;
        }"#;
    cc(source, &program, &["-ldl"]);
    command(&program).arg(&library).exits_with(99, &[]);
    wavehost(&["run", "--gpu", "gfx1100,gfx1100"]).args([&program, &library]).exits_with(12, &[]);
}

#[test]
fn libraries_with_static_thread_local_data_start_and_leave_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let libraries = [4 << 10, 1 << 20].map(|size| {
        let library = folder.path().join(format!("lib{size}.so"));
        let source = format!(
            "static __thread char data[{size}]; char *data_{size}(void) {{ return data; }}"
        );
        cc(&source, &library, &["-shared", "-fPIC", "-ftls-model=initial-exec"]);
        library.display().to_string()
    });
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            printf("%d [%s] [%s] [%s]\n", count, words[1], words[2], getenv("GLIBC_TUNABLES"));
        }"#;
    let program = folder.path().join("program");
    cc(source, &program, &["-Wl,--no-as-needed", &libraries[0], &libraries[1]]);
    // Each `run` adds an audit library.
    let mut in_a_child = wavehost(&["run"]);
    in_a_child.arg(wavehost_path()).args(["run", "sh", "-c", "\"$0\" '' 'two words' && true"]);
    in_a_child.arg(&program).env("GLIBC_TUNABLES", "glibc.malloc.perturb=1");
    in_a_child.exits_with(0, &["3 [] [two words] [glibc.malloc.perturb=1]"]);
}

#[test]
fn a_stray_copy_says_where_it_looked_and_a_link_works() {
    let folder = tempfile::tempdir().unwrap();
    let (copy, link) = (folder.path().join("copy"), folder.path().join("link"));
    command("cp").arg(wavehost_path()).arg(&copy).exits_with(0, &[]);
    let texts =
        [folder.path().to_str().unwrap(), "lib/wavehost has no libamdhip64.so", "scripts/install"];
    command(copy).args(["run", "true"]).exits_with(125, &texts);
    std::os::unix::fs::symlink(wavehost_path(), &link).unwrap();
    command(link).args(["run", "true"]).exits_with(0, &[]);
}
