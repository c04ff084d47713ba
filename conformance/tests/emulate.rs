//! `wavehost emulate`, as shell tools and Debian's `rocminfo` see it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use wavehost_conformance::{ALL_GPUS, Finished, Toolchain, built_libraries, run_within};

fn emulate(folder: &Path, gpus: &str) -> Command {
    let mut command = Command::new(folder.join("wavehost"));
    command.args(["emulate", "--"]).env("WAVEHOST_GPUS", gpus).env("WAVEHOST_STRICT", "1");
    command
}

fn run(command: &mut Command) -> Result<Finished> {
    run_within(command, Duration::from_secs(120))
}

fn output(command: &mut Command) -> Result<String> {
    run(command)?.into_output()
}

#[test]
fn a_shell_and_its_children_see_the_devices_and_the_topology() -> Result<()> {
    let script = "test -c /dev/kfd && ls /dev/dri && stat -c '%F %t:%T' /dev/dri/renderD129 \
                  && grep gfx_target_version /sys/class/kfd/kfd/topology/nodes/2/properties \
                  && ! test -e /dev/dri/renderD130";
    let mut command = emulate(built_libraries()?, "gfx1100,gfx942");
    let expected =
        "renderD128\nrenderD129\ncharacter special file e2:81\ngfx_target_version 90402\n";
    assert_eq!(output(command.env("LC_ALL", "C").args(["sh", "-c", script]))?, expected);
    Ok(())
}

#[test]
fn it_works_from_a_folder_with_a_space_in_its_name() -> Result<()> {
    let libraries = built_libraries()?;
    let folder = tempfile::Builder::new().prefix("with space").tempdir_in(libraries)?;
    for file in ["wavehost", "libwavehost_preload.so"] {
        std::fs::hard_link(libraries.join(file), folder.path().join(file))?;
    }
    assert_eq!(output(emulate(folder.path(), "").args(["test", "-c", "/dev/kfd"]))?, "");
    Ok(())
}

#[test]
fn a_wrong_setting_is_explained_when_the_gpu_is_first_wanted() -> Result<()> {
    let wrong = |program: &[&str]| {
        run(emulate(built_libraries()?, "").env("WAVEHOST_VRAM", "lots").args(program))
    };
    assert_eq!(wrong(&["true"])?.output, "");
    let finished = wrong(&["test", "-c", "/dev/kfd"])?;
    assert_eq!(finished.ending.code(), Some(1));
    assert!(finished.output.contains("WAVEHOST_VRAM holds `lots`"), "{}", finished.output);
    Ok(())
}

#[test]
fn rocminfo_lists_every_family_with_either_hsa_library() -> Result<()> {
    let (libraries, toolchain) = (built_libraries()?, Toolchain::find()?);
    for search_path in [Path::new(""), libraries] {
        let mut command = emulate(libraries, &ALL_GPUS.join(","));
        command.arg(toolchain.tool("in-sysroot").get_program()).arg("rocminfo");
        // The dynamic loader's log shows which library answered.
        let listing = output(command.env("LD_LIBRARY_PATH", search_path).env("LD_DEBUG", "libs"))?;
        let ours = format!("calling init: {}", libraries.join("libhsa-runtime64").display());
        assert_eq!(listing.contains(&ours), search_path == libraries);
        for gpu in ALL_GPUS {
            for line in [format!("Wavehost virtual {gpu}"), format!("amdgcn-amd-amdhsa--{gpu}")] {
                assert!(listing.contains(&line), "no `{line}` in:\n{listing}");
            }
        }
    }
    Ok(())
}
