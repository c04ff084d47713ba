//! `wavehost emulate`, for clients that reach the C library in unusual ways.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use goblin::elf::Elf;
use wavehost_conformance::{built_libraries, output_of, workspace_root};

use crate::{Judged, shared_folder, wavehost};

const MAPPED: &str = "mapped the doorbells";

fn cc(name: &str, arguments: &[&Path]) -> PathBuf {
    let source = workspace_root().join("cli/tests/cli").join(name).with_extension("c");
    let (mut cc, output) = (Command::new("cc"), shared_folder().join(name));
    output_of(cc.arg("-fPIC").arg(source).args(arguments).args(["-ldl", "-o"]).arg(&output))
        .unwrap();
    output
}

fn library(name: &str) -> PathBuf {
    cc(name, &["-shared".as_ref()])
}

fn client() -> Command {
    static CLIENT: LazyLock<PathBuf> =
        LazyLock::new(|| cc("kfd_client", &[&library("mapping_hooks")]));
    let mut command = wavehost(&["emulate"]);
    command.arg(&*CLIENT);
    command
}

#[test]
fn functions_found_on_the_c_librarys_handle_reach_the_device() {
    client().arg("libc.so.6").exits_with(0, &[MAPPED]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the hook writes x86-64 code")]
fn hooks_in_the_c_librarys_code_see_every_mapping() {
    client().env("HOOKS", "code").exits_with(0, &[MAPPED]);
    client().env("HOOKS", "code").arg("libc.so.6").exits_with(0, &[MAPPED]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "we write x86-64 code")]
fn hooks_in_relocations_see_every_mapping_and_lead_to_the_device() {
    client().env("HOOKS", "relocations").exits_with(0, &[MAPPED]);
}

/// UCX rewrites only the first, so a second would give memory back to the wrong allocator.
#[test]
fn our_libraries_have_one_relocation_of_free() {
    for name in ["libamdhip64.so.6", "libhsa-runtime64.so.1", "libwavehost_preload.so"] {
        let bytes = std::fs::read(built_libraries().unwrap().join(name)).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        let relocations = elf.dynrelas.iter().chain(&elf.pltrelocs);
        let symbols = relocations.filter_map(|relocation| elf.dynsyms.get(relocation.r_sym));
        let uses = symbols.filter(|symbol| elf.dynstrtab.get_at(symbol.st_name) == Some("free"));
        assert_eq!(uses.count(), 1, "{name}");
    }
}

#[test]
fn a_library_preloaded_behind_ours_is_not_led_back_to_it() {
    client().env("LD_PRELOAD", library("chained")).exits_with(0, &["opening /", MAPPED]);
}
