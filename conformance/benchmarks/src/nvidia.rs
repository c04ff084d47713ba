//! How fast AMD's code runs on an NVIDIA GPU.

use std::process::Command;

use anyhow::Result;
use wavehost_conformance::{has_nvidia_gpu, output_of};

use crate::bench::{Bench, Figures, source};
use crate::kernels::{KERNELS, ROUNDS, TRIES};
use crate::table::Target::AtMost;
use crate::table::{Table, geometric_mean, worst};

pub fn against_nvcc(bench: &Bench) -> Result<Vec<Table>> {
    let on_nvidia = |name, flags| -> Result<Command> {
        let mut command = bench.command(bench.compile(name, "gfx1100", flags)?);
        command.env("WAVEHOST_DEVICE", "nvidia");
        Ok(command)
    };
    let mut translated = on_nvidia("kernels.cpp", &["-xhip", "-DLARGE"][..])?;
    let mut launches = on_nvidia("runtime.hip", &[])?;
    if !has_nvidia_gpu() {
        println!("\nSkipped: there is no NVIDIA GPU.");
        return Ok(Vec::new());
    }
    let query = ["--query-gpu=name,driver_version", "--format=csv,noheader"];
    print!("\n{}", output_of(Command::new("nvidia-smi").args(query))?);

    let folder = tempfile::tempdir()?;
    let (program, mut nvcc) = (folder.path().join("kernels"), Command::new("nvcc"));
    nvcc.args(["-std=c++17", "-O3", "-arch=native", "-x", "cu", "-DLARGE", "-o"]);
    output_of(nvcc.arg(&program).arg(source("kernels.cpp")))?;
    let mut native = Command::new(program);
    for command in [&mut native, &mut translated] {
        command.arg(TRIES).args(KERNELS);
    }
    let [native, translated] = Figures::compared(ROUNDS, [native, translated])?;

    let mut each = Table::new(&["Kernel", "nvcc, µs", "gfx1100 code over nvcc's"]);
    let mut ratios = Vec::new();
    for kernel in KERNELS {
        let baseline = native.value(kernel)?;
        let ratio = translated.value(kernel)? / baseline;
        each.row(kernel, &[baseline * 1e6, ratio]);
        ratios.push(ratio);
    }
    let mut all = Table::new(&["On an NVIDIA GPU", "Measured", "Target"]);
    all.judged("Over nvcc, geometric mean", &[geometric_mean(&ratios)], AtMost(1.3));
    all.judged("Over nvcc, worst", &[worst(&ratios)], AtMost(2.5));
    let launch = Figures::of(launches.arg("run"))?.value("run")?;
    all.judged("A launch in a long run, µs", &[launch * 1e6], AtMost(10.0));
    Ok(vec![each, all])
}
