//! An implementation that disagrees with its header does not compile, and rustc blames its line.

use std::fs;
use std::process::Command;

use anyhow::Result;
use wavehost_conformance::workspace_root;
use wavehost_shim_build::{Api, Exports, HIP, HSA};

// Each library's own macros and pointer types, with nothing behind them.
const HIP_CRATE: &str = r#"
    #[path = "ROOT/support/abi/src/hip.rs"] pub mod hip;
    #[path = "ROOT/hip-shim/src/error.rs"] mod error;
    #[path = "ROOT/hip-shim/src/ffi.rs"] mod ffi;
    #[path = "ROOT/hip-shim/src/exports/declare.rs"] mod declare;
    mod exports { pub mod entry {
        pub fn call(_: &str, _: impl FnOnce() -> crate::error::Result) -> u32 { 0 }
        pub fn guard<T>(_: &str, body: impl FnOnce() -> Result<T, ()>) -> Result<T, ()> { body() }
    } }
    use {declare::*, ffi::*, hip::*};
"#;
const HSA_CRATE: &str = r#"
    #[path = "ROOT/support/abi/src/hsa.rs"] pub mod hsa;
    #[path = "ROOT/hsa-shim/src/convert.rs"] mod convert;
    #[path = "ROOT/hsa-shim/src/declare.rs"] mod declare;
    extern crate self as smallvec;
    pub type SmallVec<A> = Vec<<A as IntoIterator>::Item>;
    mod status {
        pub type Result<T = ()> = std::result::Result<T, u32>;
        pub const INVALID_ARGUMENT: u32 = 1;
        pub fn require(_: bool) -> Result { Ok(()) }
        pub fn call_back(_: impl FnOnce() -> u32) -> Result { Ok(()) }
    }
    mod entry { pub fn call(_: &str, _: impl FnOnce(crate::Blame) -> Result<(), u32>) -> u32 { 0 } }
    use {convert::*, declare::*, hsa::*};
"#;

/// Compiles `head` and the declarations. Only those that come with a complaint may draw an error.
fn expect(api: &Api, head: &str, declarations: &[(&str, &str)]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    Exports { api, call_of: str::to_owned, tables: &[], listed_as: str::to_owned, data: &[] }
        .write(folder.path())?;
    let lines = String::from_iter(declarations.iter().map(|(line, _)| format!("{line}\n")));
    let head = head.replace("ROOT", &workspace_root().to_string_lossy());
    fs::write(folder.path().join("lib.rs"), lines + "extern crate self as wavehost_abi;" + &head)?;
    let mut rustc = Command::new(std::path::Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.args(["lib.rs", "--crate-type=lib", "--edition=2024", "--emit=metadata", "-Awarnings"]);
    rustc.arg("--error-format=short").env("OUT_DIR", folder.path()).current_dir(&folder);
    let errors = String::from_utf8(rustc.output()?.stderr)?;
    for (number, (line, complaint)) in (1..).zip(declarations) {
        let error = errors.lines().find(|it| it.starts_with(&format!("lib.rs:{number}:")));
        let is_right = error
            .map_or(complaint.is_empty(), |it| !complaint.is_empty() && it.contains(complaint));
        assert!(is_right, "{line}\n{errors}");
    }
    Ok(())
}

#[test]
fn a_hip_call_takes_what_its_header_gives() -> Result<()> {
    let (count, kind) = ("CallsOfArity", "cannot stand for");
    let declarations = [
        ("exports! { hipMalloc(a: Out<Address>, b: usize) => Ok(()); }", ""),
        ("exports! { hipMemcpy(a: Address, b: In<u8>, ..) => Ok(()); }", ""),
        ("exports! { hipMallocHost(a: Out<Address>) => Ok(()); }", count),
        ("exports! { hipInit(a: u32, b: u32) => Ok(()); }", count),
        ("exports! { hipMemAllocHost(a: Out<Address>, b: u32) => Ok(()); }", kind),
        ("exports! { hipFree(a: usize) => Ok(()); }", kind),
        ("exports! { hipSetDevice(a: f32) => Ok(()); }", kind),
        ("exports! { hipConfigureCall(a: [u32; 3], ..) => Ok(()); }", kind),
        ("exports! { hipMemGetInfo(a: Out<u32>, b: Out<usize>) => Ok(()); }", kind),
        ("exports! { hipMemcpy3D(a: In<HIP_MEMCPY3D>) => Ok(()); }", kind),
        ("exports! { hipMemcpyParam2D(a: Out<hip_Memcpy2D>) => Ok(()); }", kind),
        ("exports! { hipSetupArgument(a: Out<u8>, ..) => Ok(()); }", kind),
        ("plain_exports! { hipGetLastError() -> u64 => Ok(0), else 0; }", kind),
        ("exports! { hipUnheardOf() => Ok(()); }", "hipUnheardOf"),
    ];
    expect(&HIP, HIP_CRATE, &declarations)
}

#[test]
fn an_hsa_call_takes_what_its_header_gives() -> Result<()> {
    let (count, kind) = ("expected to take", "FromC<");
    let declarations = [
        ("exports! { hsa_memory_copy => |_: Address, _: Address, _: Size| Ok(()); }", ""),
        ("exports! { hsa_memory_free => || Ok(()); }", count),
        ("exports! { hsa_shut_down => |_: u32| Ok(()); }", count),
        ("exports! { hsa_memory_register => |_: Address, _: u32| Ok(()); }", kind),
        ("exports! { hsa_signal_destroy => |_: hsa_agent_t| Ok(()); }", kind),
        ("exports! { hsa_status_string => |_: u32, _: Out<u32>| Ok(()); }", kind),
        ("exports! { hsa_isa_from_name => |_: Out<i8>, _: Out<hsa_isa_t>| Ok(()); }", kind),
    ];
    expect(&HSA, HSA_CRATE, &declarations)
}
