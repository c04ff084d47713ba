//! The other containers that compilers make, under `inspect` and in the choice of the default GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use wavehost_conformance::{Toolchain, built_libraries};

use crate::run::cc;
use crate::{Judged, SAXPY, command, hipcc, shared_folder, wavehost};

/// An object file with bitcode for gfx90a and gfx1030.
static RELOCATABLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let flags = ["-c", "-fgpu-rdc", "--offload-arch=gfx90a,gfx1030"];
    hipcc("examples/saxpy.hip", "saxpy-rdc.o", &flags)
});

fn inspect(file: &Path, texts: &[&str]) -> String {
    wavehost(&["inspect"]).arg(file).exits_with(0, texts)
}

fn strip_section_headers(file: &Path, folder: &Path) -> PathBuf {
    let stripped = folder.join("stripped");
    let mut objcopy = Toolchain::find().unwrap().tool("llvm-objcopy");
    objcopy.arg("--strip-sections").args([file, &stripped]).exits_with(0, &[]);
    stripped
}

#[test]
fn objects_that_are_not_yet_linked_show_their_targets() {
    inspect(&RELOCATABLE, &["Targets: gfx1030, gfx90a", "gfx90a, objects yet to be linked: 1"]);
}

#[test]
fn static_libraries_show_all_their_members() {
    let linked = hipcc("examples/saxpy.hip", "saxpy.o", &["-c", "--offload-arch=gfx906"]);
    fs::write(shared_folder().join("notes.txt"), "Not an object file.").unwrap();
    for (flags, name) in [("qc", "whole.a"), ("qcT", "thin.a")] {
        let library = shared_folder().join(name);
        _ = fs::remove_file(&library);
        let mut ar = command("ar");
        ar.current_dir(shared_folder()).args([flags, name, "notes.txt"]);
        ar.args([&linked, &*RELOCATABLE].map(|it| it.file_name().unwrap())).exits_with(0, &[]);
        inspect(&library, &["Targets: gfx1030, gfx906, gfx90a", "saxpy(float"]);
    }
}

#[test]
fn a_program_without_section_headers_shows_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let whole = inspect(&SAXPY, &["Imported HIP", "Targets: gfx1100, gfx90a"]);
    assert_eq!(inspect(&strip_section_headers(&SAXPY, folder.path()), &[]), whole);
}

/// An empty kernel for `gpu`, as a bare code object.
fn code_object(gpu: &str, folder: &Path) -> PathBuf {
    let (source, output) = (folder.join("kernel.cl"), folder.join(gpu));
    fs::write(&source, "kernel void region(void) {}").unwrap();
    let mut clang = Toolchain::find().unwrap().tool("clang");
    clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", &format!("-mcpu={gpu}")]);
    clang.arg(source).arg("-o").arg(&output).exits_with(0, &[]);
    output
}

/// The same in an offload binary that LLVM's own tool has made.
fn offload_binary(gpu: &str, folder: &Path) -> PathBuf {
    let (toolchain, code) = (Toolchain::find().unwrap(), code_object(gpu, folder));
    let mut packager = toolchain.tool("in-sysroot");
    packager.arg(toolchain.prefix().join("llvm/bin/clang-offload-packager"));
    packager.arg(format!("--image=file={},triple=amdgcn-amd-amdhsa,arch={gpu}", code.display()));
    packager.arg("-o").arg(code.with_extension("bin")).exits_with(0, &[]);
    code.with_extension("bin")
}

/// A program that starts HSA as OpenMP's runtimes do, with each file's bytes in a section.
fn program_with(sections: &[(&str, &Path)], folder: &Path) -> PathBuf {
    let include = |(name, file): &(&str, &Path)| {
        format!(r#"asm(".pushsection {name},\"a\"\n.incbin \"{}\"\n.popsection");"#, file.display())
    };
    let source = String::from_iter(sections.iter().map(include))
        + "int hsa_init(void); int main(void) { return hsa_init(); }";
    let (program, hsa) =
        (folder.join("program"), built_libraries().unwrap().join("libhsa-runtime64.so"));
    cc(&source, &program, &[hsa.to_str().unwrap()]);
    program
}

fn start(program: &Path, texts: &[&str]) -> String {
    let mut run = wavehost(&["run", "--device", "cpu"]);
    run.arg(program).env("WAVEHOST_LOG", "wavehost_select=debug").exits_with(0, texts)
}

#[test]
fn an_openmp_program_gets_its_own_gpu() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let llvm = ["gfx803", "gfx942"].map(|gpu| offload_binary(gpu, folder));
    let gcc = code_object("gfx906", folder);
    for (sections, gpu) in [
        ([(".llvm.offloading", &*llvm[0]), (".llvm.offloading", &llvm[1])], "gfx942"),
        ([(".rodata", &gcc), (".gnu.offload_funcs", &folder.join("kernel.cl"))], "gfx906"),
    ] {
        let program = program_with(&sections, folder);
        for file in [strip_section_headers(&program, folder), program] {
            inspect(&file, &[&format!("the virtual {gpu} has all"), "region"]);
            assert!(!start(&file, &[&format!("GPU is {gpu}")]).contains("on the host"));
        }
    }
    let program = program_with(&[(".llvm.offloading", &llvm[0])], folder);
    start(&program, &["has OpenMP device code for gfx803", "will run on the host"]);
}
