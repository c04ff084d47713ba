//! A test program's source file, and the directives in its comments.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::workspace::files_below;

/// The header that splits a program into cases.
const HARNESS: &str = "harness.h";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// Built by hipcc.
    #[default]
    Hip,
    /// Built by the host's compiler, against our headers.
    C,
    Cpp,
}

/// A device-only build that a program opens at run time.
#[derive(Debug)]
pub struct DeviceCode {
    pub file_name: String,
    pub source: PathBuf,
    pub flags: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Program {
    /// The path below the programs' folder, without its extension.
    pub name: String,
    pub source: PathBuf,
    pub language: Language,
    pub has_cases: bool,
    /// Whether HIP's headers mean the same to it as to any other, and so can be precompiled.
    pub takes_prelude: bool,
    pub flags: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub gpu_count: usize,
    /// The oldest HIP major version whose headers can build it.
    pub oldest_hip: u32,
    /// Whether it needs the toolchain's own libraries, such as hiprtc.
    pub needs_sysroot: bool,
    pub device_code: Vec<DeviceCode>,
}

impl Program {
    /// Every program below `root`, by name. Folders named `kernels` hold none.
    pub fn all(root: &Path) -> Result<Vec<Self>> {
        let (root, mut programs) = (std::path::absolute(root)?, Vec::new());
        for source in files_below(&root)? {
            let relative = source.strip_prefix(&root)?;
            let language = match source.extension().and_then(|extension| extension.to_str()) {
                _ if relative.iter().any(|part| part == "kernels") => continue,
                Some("hip") => Language::Hip,
                Some("c") => Language::C,
                Some("cpp") => Language::Cpp,
                _ => continue,
            };
            let name = relative.with_extension("").display().to_string();
            let program = Self::read(name, &source, language);
            programs.push(program.with_context(|| source.display().to_string())?);
        }
        Ok(programs)
    }

    fn read(name: String, source: &Path, language: Language) -> Result<Self> {
        let has_cases = with_local_headers(source)?.keys().any(|path| path.ends_with(HARNESS));
        let mut program = Self { name, language, has_cases, gpu_count: 1, ..Self::default() };
        program.source = source.to_owned();
        let text = fs::read_to_string(source)?;
        let directives = text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(": "));
        for (directive, value) in directives {
            let mut words = value.split_whitespace().map(str::to_owned);
            let number = value.trim().parse::<u32>();
            match directive {
                "flags" => program.flags.extend(words),
                "gpus" => program.gpu_count = number.context("gpus: takes a number")? as usize,
                "hip" => program.oldest_hip = number.context("hip: takes a major version")?,
                "needs" if value.trim() == "sysroot" => program.needs_sysroot = true,
                "env" => {
                    let (name, value) = value.split_once('=').context("env: takes NAME=VALUE")?;
                    program.environment.push((name.to_owned(), value.to_owned()));
                }
                "code" => {
                    let (Some(file_name), Some(path)) = (words.next(), words.next()) else {
                        bail!("code: takes OUTPUT SOURCE [FLAG...]");
                    };
                    let (source, flags) = (source.with_file_name(path), words.collect());
                    program.device_code.push(DeviceCode { file_name, source, flags });
                }
                _ => {}
            }
        }
        let includes = &text[..text.rfind("#include").unwrap_or(0)];
        program.takes_prelude = language == Language::Hip
            && program.has_cases
            && !includes.contains("#define")
            && leave_headers_alone(&program.flags);
        Ok(program)
    }
}

/// Whether these flags change only what is made of the headers once they have been parsed.
pub fn leave_headers_alone(flags: &[String]) -> bool {
    const HARMLESS: &[&str] = &[
        "-W",
        "-l",
        "--offload-compress",
        "-fwrapv",
        "-ffp-contract=",
        "-fgpu-allow-device-init",
        "-mprintf-kind=",
        "-mcode-object-version=",
    ];
    flags.iter().all(|flag| HARMLESS.iter().any(|start| flag.starts_with(start)))
}

/// The text of a source file and of all that it reaches through `#include "..."`.
pub fn with_local_headers(source: &Path) -> Result<BTreeMap<PathBuf, String>> {
    let mut files = BTreeMap::new();
    let mut pending = vec![source.canonicalize().with_context(|| source.display().to_string())?];
    while let Some(path) = pending.pop() {
        if files.contains_key(&path) {
            continue;
        }
        let text = fs::read_to_string(&path)?;
        let included =
            text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
        pending.extend(included.filter_map(|name| path.with_file_name(name).canonicalize().ok()));
        files.insert(path, text);
    }
    Ok(files)
}
