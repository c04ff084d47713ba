//! Compiling programs, through a cache whose key is everything that the output depends on.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::prelude::Prelude;
use crate::program::{DeviceCode, Language, Program, leave_headers_alone, with_local_headers};
use crate::workspace::{cache_folder, files_below};
use crate::{Toolchain, output_of, workspace_root};

/// One way to build the programs.
#[derive(Debug)]
pub struct Build {
    /// An executable holds code for all of these, so that they share the host's compilation.
    pub gpus: Vec<String>,
    pub optimisation: u8,
    pub wave64: bool,
    /// Filled when first needed. Without one, each program parses HIP's headers for itself.
    pub prelude: Option<OnceLock<Result<Prelude>>>,
}

impl Build {
    fn device_flags(&self) -> Vec<String> {
        let mut flags = vec!["-std=c++17".to_owned(), "-Wall".to_owned()];
        flags.extend(self.wave64.then(|| "-mwavefrontsize64".to_owned()));
        flags.push(format!("-O{}", self.optimisation));
        flags
    }

    fn prelude_flags(&self, toolchain: &Toolchain, is_wanted: bool) -> Result<&[String]> {
        let Some(prelude) = self.prelude.as_ref().filter(|_| is_wanted) else { return Ok(&[]) };
        match prelude.get_or_init(|| Prelude::compile(toolchain, &self.device_flags(), &self.gpus))
        {
            Ok(prelude) => Ok(&prelude.flags),
            Err(error) => Err(anyhow!("precompiling HIP's headers: {error:#}")),
        }
    }
}

pub struct Compiler<'a> {
    toolchain: &'a Toolchain,
    toolchain_identity: String,
    libraries: &'a Path,
    cache: PathBuf,
}

fn offload_arch(gpu: impl AsRef<str>) -> String {
    format!("--offload-arch={}", gpu.as_ref())
}

impl<'a> Compiler<'a> {
    pub fn new(toolchain: &'a Toolchain, libraries: &'a Path) -> Result<Self> {
        let cache = cache_folder()?;
        fs::create_dir_all(&cache)?;
        Ok(Self { toolchain, toolchain_identity: toolchain.identity()?, libraries, cache })
    }

    pub fn executable(&self, program: &Program, build: &Build) -> Result<PathBuf> {
        let (compiler, standard) = match program.language {
            Language::Hip => {
                let mut flags = build.device_flags();
                flags.extend(build.gpus.iter().map(offload_arch));
                flags.extend(program.flags.iter().cloned());
                let shortcut = || build.prelude_flags(self.toolchain, program.takes_prelude);
                return self.hipcc_with(&program.source, &flags, shortcut);
            }
            Language::C => ("cc", "-std=gnu11"),
            Language::Cpp => ("c++", "-std=c++17"),
        };
        let include = workspace_root().join("include");
        let headers: Vec<_> =
            files_below(&include)?.iter().map(fs::read).collect::<Result<_, _>>()?;
        let mut command = Command::new(compiler);
        command.args([standard, "-O1", "-Wall", "-pthread", "-I"]).arg(include);
        command.arg(&program.source).args(&program.flags).arg("-L").arg(self.libraries);
        command.args(["-Wl,--as-needed", "-lhsa-runtime64", "-lamdhip64", "-lm"]);
        self.cached(&program.source, (headers, &program.flags), || Ok(command))
    }

    /// A bare code object if the file's name ends in `.co`, else a bundle.
    pub fn device_code(&self, code: &DeviceCode, build: &Build, gpu: &str) -> Result<PathBuf> {
        let mut flags = build.device_flags();
        // Without -c, HIP 5's hipcc goes on to link.
        flags.extend(["--genco", "-c"].map(str::to_owned));
        flags.extend(code.file_name.ends_with(".co").then(|| "--no-gpu-bundle-output".to_owned()));
        let names_gpu = code.flags.iter().any(|flag| flag.starts_with("--offload-arch"));
        flags.extend((!names_gpu).then(|| offload_arch(gpu)));
        flags.extend(code.flags.iter().cloned());
        let includes_nothing = !fs::read_to_string(&code.source)?.contains("#include");
        flags.extend(includes_nothing.then(|| "-nogpuinc".to_owned()));
        let takes_prelude = !includes_nothing
            && leave_headers_alone(&code.flags)
            && build.gpus.iter().any(|built| built == gpu);
        self.hipcc_with(&code.source, &flags, || build.prelude_flags(self.toolchain, takes_prelude))
    }

    /// One file of a larger program, compiled against the toolchain's headers.
    pub(crate) fn object(&self, part: &Program, gpu: &str) -> Result<PathBuf> {
        let common = ["-std=c++20", "-Wall", "-Wno-deprecated-declarations", "-c"];
        let language = match part.language {
            Language::Hip => ["-O2".to_owned(), offload_arch(gpu)],
            Language::C | Language::Cpp => ["-O0", "-xc++"].map(str::to_owned),
        };
        let flags = common.map(str::to_owned).into_iter().chain(language);
        let flags = Vec::from_iter(flags.chain(part.flags.iter().cloned()));
        self.cached(&part.source, (&self.toolchain_identity, &flags), || {
            let mut command = self.toolchain.tool("clang++");
            command.arg("-D__HIP_PLATFORM_AMD__").args(&flags).arg(&part.source);
            Ok(command)
        })
    }

    /// The program whose `main` is in the source file `main`.
    pub(crate) fn link(&self, main: &Path, objects: &[PathBuf]) -> Result<PathBuf> {
        self.cached(main, objects, || {
            let mut command = self.toolchain.tool("clang++");
            command.args(objects).args(["-pthread", "-Wl,--as-needed"]);
            command.args(["-lamdhip64", "-lhsa-runtime64", "-lhiprtc"]);
            Ok(command)
        })
    }

    pub fn hipcc(&self, source: &Path, flags: &[String]) -> Result<PathBuf> {
        self.hipcc_with(source, flags, || Ok(&[]))
    }

    /// `shortcut` gives more flags, which change only how long the compilation takes.
    fn hipcc_with<'f>(
        &self,
        source: &Path,
        flags: &[String],
        shortcut: impl FnOnce() -> Result<&'f [String]>,
    ) -> Result<PathBuf> {
        self.cached(source, (&self.toolchain_identity, flags), || {
            let mut command = self.toolchain.tool("hipcc");
            // hipcc hands its arguments to a shell, which would split a checkout's path at a space.
            command.current_dir(source.with_file_name("")).args(source.file_name());
            command.args(flags).args(shortcut()?);
            Ok(command)
        })
    }

    fn cached(
        &self,
        source: &Path,
        settings: impl Hash,
        command: impl FnOnce() -> Result<Command>,
    ) -> Result<PathBuf> {
        let mut key = DefaultHasher::new();
        settings.hash(&mut key);
        with_local_headers(source)?.values().for_each(|text| text.hash(&mut key));
        let stem = source.file_stem().unwrap_or_default().display();
        let output = self.cache.join(format!("{stem}-{:016x}", key.finish()));
        if output.exists() {
            return Ok(output);
        }
        // Whoever else wants this output waits for it rather than compiling it too.
        let lock = File::create(output.with_extension("lock"))?;
        lock.lock()?;
        if !output.exists() {
            let scratch = tempfile::tempdir()?;
            let fresh = scratch.path().join("output");
            output_of(command()?.arg("-o").arg(&fresh))?;
            // Copied by a child: a file that we held open for writing while another thread forks
            // could not be executed.
            let staged = output.with_extension("new");
            output_of(Command::new("cp").args([&fresh, &staged]))?;
            fs::rename(staged, &output)?;
        }
        Ok(output)
    }
}
