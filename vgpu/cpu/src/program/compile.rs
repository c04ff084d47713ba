//! Decides when a block is worth compiling, and keeps its code.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use wavehost_host::sync::Mutex;
use wavehost_isa::ir::{Block, Exit, Lanes};

use super::{Lifted, NodeId, Program};
use crate::host::Avx2;
use crate::jit::{self, Entry, Links, Native, Speculation};
use crate::machine::Machine;
use crate::rank;
use crate::settings::Backend;

/// By this many runs, interpreting a block has cost a good part of what compiling it will.
const HOT: u32 = 200;
/// A block is compiled anew for waves that its code keeps declining, the last time assuming nothing.
const SPECULATIONS: &[Speculation] = {
    use Speculation::{Addresses, None, Path};
    &[Path, Path, Path, Addresses, Addresses, None]
};
const VARIANTS: usize = SPECULATIONS.len();

/// The code for one version of a block.
#[derive(Default)]
pub struct Compiled {
    /// Each variant falls back on the next. The last entry is never set.
    entries: [Entry; VARIANTS + 1],
    variants: Mutex<Vec<Native>, rank::Variants>,
    /// Interpreted runs since the last variant. Threads may lose each other's counts.
    heat: AtomicU32,
}

impl Compiled {
    pub fn entry(&self) -> &Entry {
        &self.entries[0]
    }
}

pub struct Compiler {
    avx2: Avx2,
    threshold: u32,
    sites: AtomicU32,
    /// The host would not give executable memory.
    refused: AtomicBool,
}

impl Compiler {
    pub fn new(backend: Backend) -> Option<Self> {
        let threshold = match backend {
            Backend::Auto => HOT,
            Backend::Jit => 0,
            Backend::Interpreter | Backend::Portable => return None,
        };
        Some(Self { avx2: Avx2::detect()?, threshold, sites: 0.into(), refused: false.into() })
    }
}

fn can_compile(block: &Block) -> bool {
    !matches!(block.exit, Exit::GlobalBarrier { .. } | Exit::Halt | Exit::Illegal(_))
}

impl Program {
    /// Counts a run of the block that the machine's wave is at. True if there is now new code for it.
    #[inline]
    pub(super) fn compile_if_hot(
        &self,
        at: NodeId,
        compiled: &Compiled,
        lifted: &Lifted,
        machine: &mut Machine,
    ) -> bool {
        let Some(compiler) = &self.compiler else { return false };
        let heat = compiled.heat.load(Relaxed);
        if heat < compiler.threshold {
            compiled.heat.store(heat + 1, Relaxed);
            return false;
        }
        let hopeless = !can_compile(&lifted.block)
            || compiled.entries[VARIANTS - 1].is_set()
            || compiler.refused.load(Relaxed);
        !hopeless && self.add_variant(compiler, at, compiled, lifted, machine)
    }

    #[cold]
    fn add_variant(
        &self,
        compiler: &Compiler,
        at: NodeId,
        compiled: &Compiled,
        lifted: &Lifted,
        machine: &mut Machine,
    ) -> bool {
        // Rather than wait for another thread to compile it, go on interpreting.
        let Some(mut variants) = compiled.variants.try_lock().filter(|it| it.len() < VARIANTS)
        else {
            return false;
        };
        let (started, gpu) = (Instant::now(), machine.memory.gpu);
        let (variant, speculation) = (variants.len(), SPECULATIONS[variants.len()]);
        let mut lifted = self.link(if speculation == Speculation::Path {
            let start = (at != NodeId::ENTRY).then(|| self.node(at).location);
            jit::trace(start, &lifted.block, machine, |location, lanes| {
                let block = &self.lifted(gpu, self.node_at(location), lanes).ok()?.block;
                can_compile(block).then_some(block)
            })
        } else {
            lifted.block.clone()
        });
        let live = self.live_after(gpu, &lifted);
        lifted.block.prune(live);
        let block = &lifted.block;
        self.report_approximate(block);

        let entries =
            |node| [Lanes::All, Lanes::Any].map(|lanes| self.version(node, lanes).compiled.entry());
        let links = Links {
            node: at.0,
            fallback: &compiled.entries[variant + 1],
            next: lifted.next.map(|node| (node.0, entries(node))),
            cost: lifted.cost,
            sites: &compiler.sites,
        };
        match Native::compile(block, &links, machine, speculation, compiler.avx2) {
            Ok(native) => {
                // SAFETY: the code and the entries that it links to all live as long as the program.
                unsafe { compiled.entries[variant].set(&native) };
                variants.push(native);
                compiled.heat.store(0, Relaxed);
                let (count, time) = (block.instructions.len(), started.elapsed().as_nanos());
                let pc = self.node(at).location.pc;
                log::debug!(
                    "compiled {count} instructions in {time} ns: {pc:#x}, variant {variant}"
                );
                log::trace!("{:?} lanes\n{block}", block.lanes);
                true
            }
            Err(error) => {
                log::warn!("kernels will be interpreted, for lack of executable memory: {error}");
                compiler.refused.store(true, Relaxed);
                false
            }
        }
    }
}
