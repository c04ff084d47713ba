//! Debian's llama.cpp on its HIP back end, against its CPU back end on the same cores.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wavehost_conformance::{Toolchain, cores, output_of};

use crate::bench::{Bench, output_in_time};
use crate::kernels::ROUNDS;
use crate::profile::{Profile, SAMPLE};
use crate::table::Table;
use crate::table::Target::AtMost;

/// The back ends round differently, so they agree only where the model is sure what comes next.
const PROMPT: &str = "1, 2, 3, 4, 5,";
const OPTIONS: &str = "--predict 64 --temp 0 --ctx-size 256 --n-gpu-layers all --no-conversation";

struct Llama<'a> {
    bench: &'a Bench,
    sysroot: Toolchain,
}

impl Llama<'_> {
    /// ggml looks for its back ends in the current folder, when they are not where Debian puts them.
    fn tool(&self, name: &str) -> Result<Command> {
        let theirs = self.sysroot.prefix().join("root/usr/lib/x86_64-linux-gnu");
        let libraries = std::env::join_paths([&self.bench.libraries, &theirs.join("llama")])?;
        let mut command = self.bench.command(self.sysroot.tool("in-sysroot").get_program());
        command.arg(name).current_dir(theirs.join("ggml/backends0"));
        command.env("LD_LIBRARY_PATH", libraries).env("WAVEHOST_GPUS", "gfx1100");
        Ok(command)
    }

    /// Naming the device makes it an error if llama.cpp cannot use it.
    fn completion(&self, model: &Path, device: &str) -> Result<Command> {
        let mut command = self.tool("llama-completion")?;
        command.arg("--model").arg(model).args(["--device", device, "--prompt", PROMPT]);
        command.args(OPTIONS.split(' ')).args(["--threads", &cores().to_string()]);
        Ok(command)
    }
}

/// The line of text that a run made, and its milliseconds for each token after the prompt.
fn generate(command: &mut Command) -> Result<(String, f64)> {
    let output = output_in_time(command)?;
    let text = output.lines().find(|line| line.starts_with(PROMPT));
    let timing = output.lines().find(|line| line.contains("  eval time"));
    let time = timing.and_then(|line| line.split_once('(')?.1.split_whitespace().next());
    let (text, time) = text.zip(time).with_context(|| format!("{command:?} printed:\n{output}"))?;
    Ok((text.to_owned(), time.parse()?))
}

pub fn against_cpu(
    bench: &Bench,
    sysroot: Option<&Path>,
    model: Option<&Path>,
) -> Result<Vec<Table>> {
    let Some(model) = model else {
        println!("\nSkipped: llama.cpp, for want of --model.");
        return Ok(Vec::new());
    };
    let sysroot = Toolchain::at(sysroot.context("llama.cpp needs --sysroot")?)?;
    let llama = Llama { bench, sysroot };
    let folder = tempfile::tempdir()?;
    let (half, quantised) = (std::path::absolute(model)?, folder.path().join("q4_0.gguf"));
    output_of(llama.tool("llama-quantize")?.args([&half, &quantised]).arg("Q4_0"))?;

    let mut each = Table::profiled(&["A generated token", "Wavehost, ms", "CPU back end, ms"]);
    let mut all = Table::new(&["llama.cpp over its CPU back end", "Measured", "Target"]);
    for (format, model, target) in [("F16", &half, 4.0), ("Q4_0", &quantised, 5.0)] {
        let (mut ours, mut native) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..ROUNDS {
            let (text, time) = generate(&mut llama.completion(model, "ROCm0")?)?;
            let (expected, native_time) = generate(&mut llama.completion(model, "none")?)?;
            ensure!(text == expected, "{format} gave {text:?}, and on the CPU {expected:?}");
            (ours, native) = (ours.min(time), native.min(native_time));
        }
        let mut profile = Profile::default();
        let log = output_in_time(llama.completion(model, "ROCm0")?.envs([SAMPLE]))?;
        log.lines().for_each(|line| profile.note(line));
        each.profiled_row(format, &[ours, native], &profile);
        all.judged(format, &[ours / native], AtMost(target));
    }
    Ok(vec![each, all])
}
