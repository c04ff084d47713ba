//! Runs a block as a list of steps, each a closure that does one operation for a whole wave.
//!
//! `lower` breaks a block's values into words and gives each a slot of the register file, reading
//! and writing guest registers in place where it can. `step` makes the closures.

mod allocate;
mod lower;
mod watched;
mod step;
mod routines;
mod memory_steps;
mod simd;

use wavehost_isa::ir::{Block, Instruction, Op};

pub use allocate::Interpreted;
pub use simd::{Simd, Step};
pub use step::{Clobber, Kind, operands};

use crate::file::Layout;
use crate::machine::Machine;
use crate::profile::{self, Activity};

impl Interpreted {
    pub fn new(block: &Block, layout: Layout, simd: Simd, is_watched: bool) -> Self {
        // A derived primitive's formula is compiled into its step.
        let claims = |op: &Op| matches!(op, Op::Apply(..));
        let block = &*wavehost_compiler::legalize(block, layout.wave_size, claims);
        let watched = if is_watched { &block.instructions[..] } else { &[] };
        allocate::allocate(lower::lower(block, layout), layout, simd, watched)
    }

    /// On failure, gives the place in the block of the machine instruction at fault.
    #[inline]
    pub fn run(&self, machine: &mut Machine) -> Result<(), u32> {
        self.run_then(machine, |_| {})
    }

    /// The same, telling the profile of each step. `instructions` are the block's.
    #[cold]
    pub fn run_sampled(
        &self,
        machine: &mut Machine,
        instructions: &[Instruction],
    ) -> Result<(), u32> {
        let origin = |step: usize| instructions.get(self.origins[step] as usize);
        self.run_then(machine, |step| profile::spent(Activity::Interpreted(origin(step))))
    }

    #[inline(always)]
    fn run_then(&self, machine: &mut Machine, after_step: impl Fn(usize)) -> Result<(), u32> {
        machine.file.reserve_shared(self.shared_words);
        for (index, step) in self.steps.iter().enumerate() {
            step(machine).map_err(|_| self.origins[index])?;
            after_step(index);
        }
        Ok(())
    }

    /// The exit's `n`th operand, once the block has run. A narrow one is repeated in the high half.
    #[inline]
    pub fn result(&self, machine: &Machine, n: usize) -> u64 {
        machine.file.pair(self.results[n])
    }
}
