//! Takes a block through each pass, from IR to code that can run.

use wavehost_compiler::specialize::{self, History};
use wavehost_isa::ir::Block;

use super::link::{self, Links};
use super::runtime::Pinned;
use super::select;
use super::target::Vectors;
use crate::code::Executable;
use crate::host::Extensions;
use crate::machine::Machine;

/// A compiled block.
pub struct Native {
    code: Executable,
    entry: usize,
    /// The code holds pointers to these.
    _helpers: Vec<Pinned>,
}

impl Native {
    /// Compiles a trace, which the wave of `machine` is about to run. Fails only if the host will
    /// not give executable memory.
    pub fn compile(
        block: &Block,
        links: &Links,
        machine: &mut Machine,
        history: &mut History,
        extensions: Extensions,
    ) -> std::io::Result<Self> {
        let (layout, x) = (machine.file.layout, Vectors::for_host(extensions));
        let block = &*wavehost_compiler::legalize(block, layout.wave_size, |op| x.claims(op));
        let plan = specialize::plan(block, layout.wave_size, x.lanes(), machine, history);
        log::trace!("{:?}\n{}", plan.regions, plan.block);
        let selected = select::select(&plan, layout, links.sites, x, extensions);
        let (code, entry) =
            link::assemble(selected.listing, selected.exit, &plan.block, links, layout);
        let executable = Executable::new(&code)?;
        log::trace!("machine code at {:#x}, from byte {entry}: {code:02x?}", executable.address());
        Ok(Self { code: executable, entry, _helpers: selected.helpers })
    }

    pub fn address(&self) -> usize {
        self.code.address() + self.entry
    }
}
