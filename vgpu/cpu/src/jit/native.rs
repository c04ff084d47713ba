//! Takes a block through each pass, from IR to code that can run.

use wavehost_isa::ir::Block;

use super::link::{self, Links};
use super::runtime::Pinned;
use super::{Speculation, select, speculate};
use crate::code::Executable;
use crate::host::Avx2;
use crate::machine::Machine;

/// A compiled block.
pub struct Native {
    code: Executable,
    entry: usize,
    /// The code holds pointers to these.
    _helpers: Vec<Pinned>,
}

impl Native {
    /// Compiles `block`, which the wave of `machine` is about to run. Fails only if the host will
    /// not give executable memory.
    pub fn compile(
        block: &Block,
        links: &Links,
        machine: &mut Machine,
        speculation: Speculation,
        avx2: Avx2,
    ) -> std::io::Result<Self> {
        let layout = machine.file.layout;
        let block = &*wavehost_compiler::legalize(block, layout.wave_size, select::claims);
        let plan = speculate::plan(block, machine, speculation);
        let selected = select::select(&plan, layout, links.sites, avx2);
        let (code, entry) =
            link::assemble(selected.listing, selected.exit, &plan.block, links, layout);
        Ok(Self { code: Executable::new(&code)?, entry, _helpers: selected.helpers })
    }

    pub fn address(&self) -> usize {
        self.code.address() + self.entry
    }
}
