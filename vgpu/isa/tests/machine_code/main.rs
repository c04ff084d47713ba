//! The decoder against LLVM's, and the translator against arbitrary bytes.
//!
//! `WAVEHOST_REGENERATE=1` rewrites the opcode table and the coverage page instead of checking them.

mod division;
mod generated;
mod libraries;
mod llvm;
mod properties;
mod samples;

use wavehost_isa::ir::{Exit, Lanes, Location};
use wavehost_isa::{Family, Kernel, Target, WaveSize, lift};

/// One processor for each column of the opcode table.
fn targets() -> [Target; 10] {
    let gfx9 = [(9, 0, 6), (9, 0, 8), (9, 0, 10), (9, 4, 2), (9, 5, 0)];
    let later = [(10, 3, 0), (11, 0, 0), (11, 5, 1), (12, 0, 1), (12, 5, 0)];
    let target = |(major, minor, stepping)| Target::new(major, minor, stepping).unwrap();
    std::array::from_fn(|column| target([gfx9, later][column / 5][column % 5]))
}

/// A target, and a wave size that it has.
#[derive(Clone, Copy, Debug)]
struct Machine {
    target: Target,
    wave_size: WaveSize,
}

impl Machine {
    /// The target in each of its wave sizes, the usual one first.
    fn all(target: Target) -> Vec<Self> {
        let sizes = [WaveSize::Wave32, WaveSize::Wave64];
        let sizes = match target.family() {
            Family::Cdna5 => &sizes[..1],
            family => &sizes[usize::from(family < Family::Rdna2)..],
        };
        sizes.iter().map(|&wave_size| Self { target, wave_size }).collect()
    }

    /// A kernel that has scratch memory and every register.
    fn kernel(self) -> Kernel {
        let mut descriptor = [0; Kernel::DESCRIPTOR_SIZE];
        (descriptor[44], descriptor[48], descriptor[52]) = (0x3f, 0x3f, 1);
        descriptor[57] = if self.wave_size == WaveSize::Wave32 { 4 } else { 0 };
        Kernel::new(self.target, 0, &descriptor)
    }

    /// Why the translator refuses the code, if it does.
    fn refusal(self, code: &[u8], mode: u32, lanes: Lanes) -> Option<String> {
        match lift(&self.kernel(), Location { pc: 0x1000, mode }, lanes, code).exit {
            Exit::Illegal(reason) => Some(reason),
            _ => None,
        }
    }
}

/// Rounding to nearest with denormals, as compilers ask for.
const USUAL_MODE: u32 = 0x3f0;

#[track_caller]
fn assert_none(problems: &[String]) {
    // A run over real libraries takes too long to repeat for each kind of problem.
    let shown = Vec::from_iter(problems.iter().step_by(problems.len() / 200 + 1).cloned());
    assert!(problems.is_empty(), "{} problems, among them:\n{}", problems.len(), shown.join("\n"));
}
