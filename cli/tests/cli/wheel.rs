//! A library whose kernels are in kpack archives, laid out as in AMD's Python packages.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use goblin::elf::Elf;
use serde_json::{Value, json};
use wavehost_conformance::{Toolchain, built_libraries, workspace_root};
use wavehost_loader::{FatBinarySection, Image, Wrapper, images};

use crate::kpack_files::{archive, reference};
use crate::run::{cc, decoy};
use crate::{Judged, command, hipcc, shared_folder, wavehost};

const NAME: &str = "stage/lib/libsums.so";
const LIBRARY: &str = "_rocm_sdk_libraries/lib/libsums.so";
const RIGHT: &str = "sums: 20 30";
/// `hipErrorInvalidImage`, twice.
const REFUSED: &str = "sums: -200 -200";

/// The library as it was built, from two translation units.
static WHOLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let objects = [("twos", 2), ("threes", 3)].map(|(name, step)| {
        let flags = format!("-c -fPIC --offload-arch=gfx90a,gfx1030 -DNAME={name} -DSTEP={step}");
        hipcc("cli/tests/cli/packed.hip", &format!("{name}.o"), &Vec::from_iter(flags.split(' ')))
    });
    let (library, toolchain) = (shared_folder().join("libsums.so"), Toolchain::find().unwrap());
    let mut link = command("c++");
    link.args(objects).args(["-shared", "-lamdhip64", "-L"]).arg(toolchain.prefix().join("lib"));
    link.arg("-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../_rocm_sdk_core/lib");
    link.arg("-o").arg(&library).exits_with(0, &[]);
    fs::read(library).unwrap()
});

/// Where each of its images starts, and the image.
fn units() -> impl Iterator<Item = (usize, &'static [u8])> {
    let section = FatBinarySection::find(&WHOLE).unwrap().unwrap().file_range;
    images(&WHOLE[section]).flatten().map(|it| (it.as_ptr().addr() - WHOLE.as_ptr().addr(), it))
}

/// The library with a reference in the place of each image, where its wrappers already point.
fn split() -> Vec<u8> {
    let (mut file, elf) = (WHOLE.clone(), Elf::parse(&WHOLE).unwrap());
    let reference = reference(NAME, &["../.kpack/sums_lib_@GFXARCH@.kpack"]);
    let mut sections = elf.section_headers.iter();
    let wrappers = sections.find(|it| &elf.shdr_strtab[it.sh_name] == ".hipFatBinSegment").unwrap();
    for (index, (start, image)) in units().enumerate() {
        file[start..][..image.len()].fill(0);
        file[start..][..reference.len()].copy_from_slice(&reference);
        let wrapper = &mut file[wrappers.sh_offset as usize + index * Wrapper::SIZE..];
        wrapper[..4].copy_from_slice(b"HIPK");
        wrapper[16] = index as u8;
    }
    file
}

/// A `site-packages` whose runtime libraries end any process that loads them.
struct Site {
    folder: tempfile::TempDir,
    hip: PathBuf,
}

impl Site {
    fn new() -> Self {
        let (folder, toolchain) = (tempfile::tempdir().unwrap(), Toolchain::find().unwrap());
        for name in ["_rocm_sdk_core/lib", "_rocm_sdk_libraries/lib", "_rocm_sdk_libraries/.kpack"]
        {
            fs::create_dir_all(folder.path().join(name)).unwrap();
        }
        let core = folder.path().join("_rocm_sdk_core/lib");
        let hip = core.join(format!("libamdhip64.so.{}", toolchain.hip_major().unwrap()));
        decoy(&hip);
        fs::copy(&hip, core.join("libhsa-runtime64.so.1")).unwrap();
        fs::write(folder.path().join(LIBRARY), split()).unwrap();
        let mut rename = toolchain.tool("llvm-objcopy");
        rename.arg("--rename-section=.hip_fatbin=.rocm_kpack_ref");
        rename.arg(folder.path().join(LIBRARY)).exits_with(0, &[]);
        Self { folder, hip }
    }

    fn archive(&self, gpu: &str) -> PathBuf {
        let name = format!("_rocm_sdk_libraries/.kpack/sums_lib_{gpu}.kpack");
        self.folder.path().canonicalize().unwrap().join(name)
    }

    /// An archive of the units' code for `gpu`, which files each under one of `indices`.
    fn install(&self, gpu: &str, indices: &[u32], zstd: bool) {
        let members = Vec::from_iter(units().zip(indices).map(|((_, image), index)| {
            let image = Image::parse(image).unwrap();
            let (entry, _) = image.choose(&gpu.parse().unwrap()).unwrap();
            (format!("{NAME}#{index}"), image.code(entry).unwrap())
        }));
        let members = Vec::from_iter(members.iter().map(|(key, code)| (&**key, gpu, &**code)));
        fs::write(self.archive(gpu), archive(&members, zstd)).unwrap();
    }

    fn import_with(&self, mut python: Command) -> Command {
        python.current_dir(&self.folder).arg(workspace_root().join("cli/tests/cli/wheel.py"));
        python.arg(self.hip.with_file_name("libhsa-runtime64.so.1")).arg(&self.hip);
        // The path is relative, and the script leaves the folder before its first launch.
        python.arg(LIBRARY);
        python
    }

    fn import(&self, gpu: &str) -> Command {
        self.import_with(wavehost(&["run", "--device", "cpu", "--gpu", gpu, "python3"]))
    }

    fn inspect(&self, flags: &[&str]) -> Command {
        let mut inspect = wavehost(&["inspect", LIBRARY]);
        inspect.args(flags).current_dir(&self.folder);
        inspect
    }
}

#[test]
fn a_package_gets_our_runtime_and_the_gpu_whose_archive_is_installed() {
    for (gpu, zstd) in [("gfx90a", true), ("gfx1030", false)] {
        let site = Site::new();
        site.install(gpu, &[0, 1], zstd);
        let mut alone = site.import_with(command("python3"));
        alone.env("LD_LIBRARY_PATH", built_libraries().unwrap()).exits_with(99, &[]);
        site.import("").exits_with(0, &[RIGHT]);
    }
}

#[test]
fn what_is_missing_is_named() {
    let site = Site::new();
    site.install("gfx1030", &[0, 1], true);
    let missing = format!("{} is missing", site.archive("gfx90a").display());
    let texts = [&missing, "rocm-sdk-device-gfx90a", REFUSED, "add()", "WAVEHOST_GPUS=gfx1030"];
    site.import("gfx90a").exits_with(0, &texts);
    site.inspect(&["--gpu", "gfx90a"]).exits_with(125, &texts[..2]);

    site.install("gfx90a", &[0], true);
    let texts = ["sums: 20 -200", "sums_lib_gfx90a.kpack lacks", "libsums.so#1"];
    site.import("gfx90a").exits_with(0, &texts);
}

#[test]
fn amds_variables_steer_the_search() {
    let site = Site::new();
    let (moved, absent) = (site.folder.path().join("moved"), site.folder.path().join("absent"));
    site.install("gfx90a", &[0], true);
    fs::rename(site.archive("gfx90a"), &moved).unwrap();
    site.install("gfx90a", &[0, 1], true);
    let list = format!(":{}:{}", absent.display(), moved.display());
    let with = |settings: &[(&str, &str)], texts: &[&str]| {
        site.import("gfx90a").envs(settings.iter().copied()).exits_with(0, texts)
    };
    with(&[("ROCM_KPACK_PATH", &list)], &["sums: 20 -200", "absent: No such file", "moved lacks"]);
    with(&[("ROCM_KPACK_DISABLE", "2")], &[REFUSED, "ROCM_KPACK_DISABLE is set"]);
    let blank = [("ROCM_KPACK_DISABLE", "Off"), ("ROCM_KPACK_PATH", ""), ("ROCM_KPACK_DEBUG", "0")];
    assert!(!with(&blank, &[RIGHT]).contains("kpack"));

    // Only the prefix's archive has the first unit's code under its right key.
    site.install("gfx90a", &[7, 1], true);
    let prefixed = [("ROCM_KPACK_PATH_PREFIX", &*list), ("ROCM_KPACK_DEBUG", "1")];
    let log = with(&prefixed, &[RIGHT, "/moved", "/sums_lib_gfx90a.kpack"]);
    assert!(log.find("/moved") < log.find("/sums_lib_gfx90a.kpack"), "{log}");
}

#[test]
fn inspect_follows_the_reference() {
    let site = Site::new();
    let texts = ["sums_lib_<GPU>.kpack is missing", "rocm-sdk-device-<GPU>", "Targets: none"];
    site.inspect(&[]).exits_with(0, &texts);
    site.install("gfx90a", &[0, 1], true);
    site.install("gfx1030", &[0, 1], false);
    site.inspect(&[]).exits_with(0, &["Targets: gfx1030, gfx90a"]);
    let report = site.inspect(&["--json", "--gpu", "gfx90a"]).exits_with(0, &[]);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["archives"], json!([site.archive("gfx90a")]));
    assert_eq!(report["targets"][0]["kernels"].as_array().unwrap().len(), 2);
    wavehost(&["inspect"]).arg(site.archive("gfx1030")).exits_with(0, &["gfx1030\n", "add()"]);
}

#[test]
fn a_copy_that_auditwheel_has_renamed_is_overridden() {
    const RENAMED: &str = "libamdhip64-0123abcd.so.6.4.1";
    let folder = tempfile::tempdir().unwrap();
    let [copy, versions, program] = [RENAMED, "versions", "count"].map(|it| folder.path().join(it));
    fs::write(&versions, "hip_4.2 { hipGetDeviceCount; };").unwrap();
    let flags = format!("-Wl,-soname,{RENAMED},--version-script,{}", versions.display());
    cc("int hipGetDeviceCount(void) { return 99; }", &copy, &["-shared", "-fPIC", &flags]);
    let source = "int hipGetDeviceCount(int *);\n\
                  int main(void) { int count; return hipGetDeviceCount(&count) ?: 10 + count; }";
    cc(source, &program, &[copy.to_str().unwrap(), "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]);
    command(&program).exits_with(99, &[]);
    wavehost(&["run", "--gpu", "gfx1100,gfx1100"]).arg(&program).exits_with(12, &[]);
}
