//! Compiles hot blocks to x86-64 with AVX2.
//!
//! A wave is cut into *slices* of eight lanes, one YMM register wide. `schedule` orders a block
//! into phases, each of which runs once for the wave or once for each slice, so that a slice's
//! values stay in registers from one instruction to the next.
//!
//! `trace` first joins to a block those that follow it for the wave that made it hot.
//!
//! Addresses are where the time would go. `speculate` looks at that same wave's; where they
//! step evenly from lane to lane, it works them out in scalar code and checks
//! their bounds once. All such guards come before the block's first effect, so a block that fails
//! one simply declines, and the next variant or the interpreter runs instead.
//!
//! Whatever `select` has no instructions for calls the interpreter's own step.

mod link;
mod runtime;
mod sample;
mod schedule;
mod select;
mod speculate;
mod trace;
mod x86;

use memmap2::{Mmap, MmapOptions};
use wavehost_isa::ir::Block;

pub use link::Links;
pub use runtime::{Entry, Return, enter};
pub use trace::trace;

use crate::host::Avx2;
use crate::machine::Machine;
use runtime::Helper;

/// The lanes in a YMM register.
const SLICE: usize = 8;

/// How much a block's code may assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Speculation {
    None,
    /// That other waves' addresses will follow the pattern of this one's.
    Addresses,
    /// And that they will take the same branches, with the same lanes.
    Path,
}

/// A compiled block.
pub struct Native {
    /// Its own, so that adding more code never disturbs a thread that is running this.
    pages: Mmap,
    entry: usize,
    /// The code holds pointers to these.
    _helpers: Vec<std::pin::Pin<Box<Helper>>>,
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
        let plan = speculate::plan(block, machine, speculation);
        let selected = select::select(&plan, layout, links.sites, avx2);
        let (code, entry) =
            link::assemble(selected.listing, selected.exit, &plan.block, links, layout);
        // The pages are never writable and executable at once.
        let mut pages = MmapOptions::new().len(code.len()).populate().map_anon()?;
        pages.copy_from_slice(&code);
        Ok(Self { pages: pages.make_exec()?, entry, _helpers: selected.helpers })
    }

    pub fn address(&self) -> usize {
        self.pages.as_ptr().addr() + self.entry
    }
}
