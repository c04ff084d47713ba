//! Building a C program that a test runs many times over, in ways that the runner does not.

use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use wavehost_conformance::{Toolchain, built_libraries, output_of, workspace_root};

/// A folder with `source`, which lies below `tests`, built as `program`; and the kernels `basic.co`.
pub fn build(source: &str) -> Result<TempDir> {
    let (folder, conformance) = (tempfile::tempdir()?, workspace_root().join("conformance"));
    let mut cc = Command::new("cc");
    cc.arg("-I").arg(workspace_root().join("include")).arg("-L").arg(built_libraries()?);
    cc.arg(conformance.join("tests").join(source)).args(["-lhsa-runtime64", "-lamdhip64"]);
    output_of(cc.args(["-o", "program"]).current_dir(&folder))?;
    let kernels = conformance.join("programs/hsa/kernels/basic.hip");
    std::fs::copy(kernels, folder.path().join("basic.hip"))?;
    let flags = "--genco --no-gpu-bundle-output --offload-arch=gfx1100 -O2 -DVERSION=1 -c basic.hip -o basic.co";
    output_of(Toolchain::find()?.tool("hipcc").args(flags.split(' ')).current_dir(&folder))?;
    Ok(folder)
}
