//! The ROCm installation that compiles test programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wavehost_host::settings;

use crate::{output_of, workspace_root};

#[derive(Clone, Debug)]
pub struct Toolchain {
    prefix: PathBuf,
}

impl Toolchain {
    /// `WAVEHOST_ROCM`, else `target/rocm`, else the prefix of the `hipcc` on `PATH`.
    pub fn find() -> Result<Self> {
        let on_path = || {
            let path = settings::exact("PATH")?;
            let hipcc = std::env::split_paths(&path)
                .find_map(|folder| folder.join("hipcc").canonicalize().ok())?;
            hipcc.ancestors().nth(2).map(Path::to_owned)
        };
        let prefix = settings::path("WAVEHOST_ROCM")
            .or_else(|| workspace_root().join("target/rocm").canonicalize().ok())
            .or_else(on_path)
            .context("no hipcc: run scripts/toolchain, or set WAVEHOST_ROCM to a ROCm prefix")?;
        Self::at(&prefix)
    }

    pub fn at(prefix: &Path) -> Result<Self> {
        ensure!(prefix.join("bin/hipcc").exists(), "{} has no bin/hipcc", prefix.display());
        Ok(Self { prefix: std::path::absolute(prefix)? })
    }

    /// The folder above `bin/hipcc` and `include/hip`.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// A command such as `hipcc`, `llvm-mc` or `in-sysroot`.
    pub fn tool(&self, name: &str) -> Command {
        let folders = ["bin", "llvm/bin"].map(|folder| self.prefix.join(folder).join(name));
        Command::new(folders.iter().find(|path| path.exists()).unwrap_or(&folders[0]))
    }

    /// HIP's major version, from the headers.
    pub fn hip_major(&self) -> Result<u32> {
        let path = self.prefix.join("include/hip/hip_version.h");
        let header = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let major = header.lines().find_map(|line| line.strip_prefix("#define HIP_VERSION_MAJOR"));
        Ok(major.context("hip_version.h states no version")?.trim().parse()?)
    }

    /// Text that changes whenever the compiler's output may.
    pub(crate) fn identity(&self) -> Result<String> {
        std::fs::read_to_string(self.prefix.join("packages.txt"))
            .or_else(|_| output_of(self.tool("hipcc").arg("--version")))
    }
}
