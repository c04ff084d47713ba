//! kpack archives, and the search for them.

use std::fs::{self, File};
use std::io::{Cursor, Read, Seek};
use std::path::Path;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};
use wavehost_loader::kpack::{Archive, Archives, Problem, Reference, Search};
use wavehost_loader::{Error, Unit, limits};

use crate::exercise::unpack_all;
use crate::kpack_files::{Member, archive, edited_archive, reference};

const MEMBERS: [Member; 2] = [("lib#0", "gfx906", b"first"), ("lib#1", "gfx906", b"second")];

pub fn specimens() -> [Vec<u8>; 2] {
    [false, true].map(|zstd| archive(&MEMBERS, zstd))
}

/// Every member's key, target and code, in order.
fn contents(mut file: impl Read + Seek) -> Vec<(String, String, Vec<u8>)> {
    let (archive, mut all) = (Archive::read(&mut file).unwrap(), Vec::new());
    for key in archive.keys() {
        for member in archive.members(key) {
            let code = archive.code(&mut file, member).unwrap();
            all.push((key.to_owned(), member.target.to_string(), code));
        }
    }
    all.sort();
    all
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn members_come_back_as_they_went_in(
        members in btree_map(("lib[ab]#[0-2]", "gfx906|gfx90a:xnack-|gfx9999"), vec(any::<u8>(), 0..300), 0..8),
        zstd: bool,
    ) {
        let members = Vec::from_iter(members.into_iter().map(|((key, target), code)| (key, target, code)));
        let reversed = Vec::from_iter(members.iter().rev().map(|it| (&*it.0, &*it.1, &*it.2)));
        prop_assert_eq!(&contents(Cursor::new(archive(&reversed, zstd))), &members);
    }
}

#[test]
fn every_truncation_is_refused() {
    for (index, specimen) in specimens().iter().enumerate() {
        assert_eq!(unpack_all(specimen), Ok(()));
        assert!((0..specimen.len()).all(|length| unpack_all(&specimen[..length]).is_err()));
        // `scripts/fuzz` starts from these.
        fs::write(format!("{}/specimen-{index}.kpack", env!("CARGO_TARGET_TMPDIR")), specimen)
            .unwrap();
    }
}

#[test]
fn a_wrong_table_is_refused_with_the_reason() {
    let first = "/toc/lib#0/gfx906";
    let cases: [(bool, &str, Value, &str); 9] = [
        (true, &format!("{first}/original_size"), json!(6), "wrong size"),
        (true, &format!("{first}/original_size"), json!(4), "malformed kpack archive"),
        (true, &format!("{first}/original_size"), json!(1u64 << 40), "past the limit"),
        (false, &format!("{first}/ordinal"), json!(2), "has no data"),
        (false, first, json!({ "ordinal": 0 }), "has no original_size"),
        (false, "/blobs/0/offset", json!(u64::MAX), "truncated"),
        (true, "/zstd_size", json!(9), "overrun"),
        (true, "/zstd_offset", json!(0), limits::KPACK_MEMBERS.what),
        (true, "/compression_scheme", json!("lz4"), "unsupported kpack compression \"lz4\""),
    ];
    for (zstd, place, value, why) in cases {
        let bytes =
            edited_archive(&MEMBERS, zstd, |table| *table.pointer_mut(place).unwrap() = value);
        let file = &mut Cursor::new(bytes);
        let code = Archive::read(file).and_then(|it| it.code(file, &it.members("lib#0")[0]));
        let error = code.unwrap_err().to_string();
        assert!(error.contains(why), "{place}: {error}");
    }
}

#[test]
fn a_huge_table_is_refused_unread() {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, &specimens()[0]).unwrap();
    file.set_len(1 << 36).unwrap();
    let error = Archive::read(&mut file).unwrap_err();
    assert!(matches!(error, Error::PastLimit { limit: limits::KPACK_TABLE_SIZE, .. }), "{error}");
}

#[test]
fn a_reference_needs_a_name_and_a_path() {
    let padded = [reference("lib/a.so", &["x"]), vec![0xc1; 9]].concat();
    assert_eq!(Reference::parse(&padded).unwrap().key(12), "lib/a.so#12");
    assert!(Reference::parse(&reference("lib/a.so", &[])).is_err());
    assert!(Reference::parse(&reference(&"a".repeat(1 << 16), &["x"])).is_err());
}

/// A prefix with `lib/libfoo.so`, whose archives are `.kpack/foo_TARGET.kpack`.
struct Prefix(tempfile::TempDir, Search);

impl Prefix {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        ["lib", ".kpack"].iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
        fs::write(folder.path().join("lib/libfoo.so"), "").unwrap();
        Self(folder, Search::default())
    }

    fn write(&self, target: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(format!(".kpack/foo_{target}.kpack")), bytes).unwrap();
    }

    /// Each member's code is the name of its target.
    fn install(&self, target: &str, keys: &[&str]) {
        let members = Vec::from_iter(keys.iter().map(|&key| (key, target, target.as_bytes())));
        self.write(target, &archive(&members, true));
    }

    fn find(&self, binary: &str, gpu: &str) -> Archives {
        let reference = Reference::parse(&reference("foo", &["../.kpack/foo_@GFXARCH@.kpack"]));
        self.1.find(&reference.unwrap(), &self.0.path().join(binary), Some(&gpu.parse().unwrap()))
    }

    fn chosen(&self, gpu: &str, key: &str) -> Option<String> {
        let unit = Unit::in_archives(&self.find("lib/libfoo.so", gpu), key);
        let code = unit.choose(&gpu.parse().unwrap())?.0.code().unwrap();
        Some(String::from_utf8(code.into()).unwrap())
    }
}

#[test]
fn a_gpu_takes_the_most_specific_archive_that_has_the_key() {
    let order = [
        "gfx942:sramecc+:xnack-",
        "gfx942:sramecc+",
        "gfx942:xnack-",
        "gfx942",
        "gfx9-4-generic:xnack-",
        "gfx9-4-generic",
    ];
    let (prefix, keys) = (Prefix::new(), ["foo#0", "foo#1", "foo#2", "foo#3", "foo#4", "foo#5"]);
    order.iter().enumerate().for_each(|(index, target)| prefix.install(target, &keys[..=index]));
    prefix.install("gfx942:xnack+", &["foo#6"]);
    for (key, target) in keys.iter().zip(order) {
        assert_eq!(prefix.chosen(order[0], key).as_deref(), Some(target));
    }
    assert_eq!(prefix.chosen(order[0], "foo#6"), None);
}

#[test]
fn a_damaged_archive_is_passed_over_and_other_gpus_are_not_opened() {
    let prefix = Prefix::new();
    prefix.install("gfx11-generic", &["foo#0"]);
    prefix.write("gfx1100", b"KPAK");
    prefix.write("gfx942", b"KPAK");
    assert_eq!(prefix.chosen("gfx1100", "foo#0").as_deref(), Some("gfx11-generic"));
    let problems = prefix.find("lib/libfoo.so", "gfx1100").problems;
    let [problem] = &problems[..] else { panic!("{problems:?}") };
    assert!(problem.to_string().contains("/.kpack/foo_gfx1100.kpack: truncated"), "{problem}");
}

#[test]
fn archives_lie_beside_the_file_that_a_link_leads_to() {
    let prefix = Prefix::new();
    std::os::unix::fs::symlink("lib/libfoo.so", prefix.0.path().join("link.so")).unwrap();
    let problems = prefix.find("link.so", "gfx90a:xnack-").problems;
    let expected = prefix.0.path().canonicalize().unwrap().join(".kpack/foo_gfx90a.kpack");
    assert!(matches!(&problems[..], [Problem::NotInstalled { path, .. }] if *path == expected));
}

#[test]
fn a_replaced_archive_is_never_read_by_its_old_table() {
    let prefix = Prefix::new();
    prefix.install("gfx906", &["foo#0"]);
    let before = Unit::in_archives(&prefix.find("lib/libfoo.so", "gfx906"), "foo#0");
    prefix.install("gfx906", &["foo#1", "foo#2"]);
    assert!(before.variants[0].code().unwrap_err().to_string().contains("has changed"));
    assert_eq!(prefix.chosen("gfx906", "foo#2").as_deref(), Some("gfx906"));
}

#[test]
fn a_missing_archive_names_its_package() {
    for (binary, path, package) in [
        ("/v/_rocm_sdk_libraries/lib/a.so", "../.kpack/blas_lib_", "rocm-sdk-device-gfx942"),
        ("/v/torch/lib/a.so", "../.kpack/torch_", "amd-torch-device-gfx942"),
        ("/v/torchvision/a.so", ".kpack/torchvision_", "amd-torchvision-device-gfx942"),
        ("/opt/rocm/core-10.0/lib/a.so", "../.kpack/fft_lib_", "amdrocm-fft<VERSION>-gfx942"),
    ] {
        let reference = Reference::parse(&reference("a", &[&format!("{path}@GFXARCH@.kpack")]));
        let gpu = "gfx942:sramecc+:xnack-".parse().unwrap();
        let found = Search::default().find(&reference.unwrap(), binary.as_ref(), Some(&gpu));
        assert!(found.problems[0].to_string().ends_with(package), "{}", found.problems[0]);
    }
}

/// The values are those that the repository's generator puts in: a label, and runs of bytes.
#[test]
#[ignore = "it needs runtime/tests/test_assets of ROCm/rocm-kpack, as WAVEHOST_TEST_KPACK"]
fn amds_test_archives_are_read() {
    let folder = wavehost_host::settings::path("WAVEHOST_TEST_KPACK").expect("a folder");
    let read = |name| contents(File::open(Path::new(&folder).join(name)).unwrap());
    let member = |key: &str, target: &str, label: &str, runs: &[(u8, usize)]| {
        let runs = runs.iter().flat_map(|&(byte, count)| vec![byte; count]);
        (key.to_owned(), target.to_owned(), label.bytes().chain(runs).collect::<Vec<_>>())
    };
    let plain = [
        member("bin/testapp#0", "gfx900", "KERNEL3_APP_GFX900", &[(0xff, 150)]),
        member("lib/libtest.so#0", "gfx900", "KERNEL1_GFX900_DATA", &[(0, 100)]),
        member("lib/libtest.so#0", "gfx906", "KERNEL2_GFX906_DATA", &[(0, 200)]),
    ];
    let compressed = [
        member("bin/hiptest#0", "gfx1100", "TEST_APP_KERNEL___", &[(b'B', 1000)]),
        member("lib/libhip.so#0", "gfx1100", "HIP_KERNEL_GFX1100_", &[(b'A', 500), (b'B', 500)]),
        member("lib/libhip.so#0", "gfx1101", "HIP_KERNEL_GFX1101_", &[(b'X', 300), (b'Y', 300)]),
    ];
    assert_eq!(read("test_noop.kpack"), plain);
    assert_eq!(read("test_zstd.kpack"), compressed);
}
