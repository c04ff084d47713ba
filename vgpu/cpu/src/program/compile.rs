//! Decides when a block is worth compiling, and keeps its code.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use wavehost_compiler::specialize::{VARIANTS, trace};
use wavehost_isa::ir::{Block, Exit, Lanes};

use super::graph::{Lifted, Program};
use super::variants::{Compiled, Compiler, Variants};
use crate::jit::{Links, Native};
use crate::machine::Machine;
use crate::wave::NodeId;

fn can_compile(block: &Block) -> bool {
    !matches!(block.exit, Exit::GlobalBarrier { .. } | Exit::Halt | Exit::Illegal(_))
}

impl Program {
    /// Notes that the kernel has run this many more instructions, or is about to.
    #[inline]
    pub fn add_work(&self, instructions: u64) {
        if self.compiler.as_ref().is_some_and(|compiler| compiler.add_work(instructions)) {
            self.versions().for_each(|version| version.compiled.reconsider());
        }
    }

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
        if !compiler.is_hot(heat, machine) {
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
        let turn = (!compiler.is_proven()).then(|| compiler.turn.try_lock());
        if let Some(None) = turn {
            return false;
        }
        let Some(mut variants) = compiled.variants.try_lock().filter(|it| it.count < VARIANTS)
        else {
            return false;
        };
        let (started, gpu) = (Instant::now(), machine.memory.gpu);
        let Variants { count, code, history } = &mut *variants;
        history.is_thrifty = !compiler.is_proven();
        let (variant, start) = (*count, (at != NodeId::ENTRY).then(|| self.node(at).location));
        let mut covered = vec![compiled];
        let block_at = |location, lanes| {
            let node = self.node_at(location);
            covered.extend(turn.is_some().then(|| &self.version(node, lanes).compiled));
            let block = &self.lifted(gpu, node, lanes).ok()?.block;
            can_compile(block).then_some(block)
        };
        let mut lifted = self.link(trace(
            start,
            &lifted.block,
            self.layout.wave_size,
            machine,
            history,
            block_at,
        ));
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
        match Native::compile(block, &links, machine, history, compiler.extensions) {
            Ok(native) => {
                // SAFETY: the code and the entries that it links to all live as long as the program.
                unsafe { compiled.entries[variant].set(native.address()) };
                code.push(native);
                *count += 1;
                history.finish_variant();
                covered.iter().for_each(|block| block.heat.store(0, Relaxed));
                let (count, time) = (block.instructions.len(), started.elapsed().as_nanos());
                let pc = self.node(at).location.pc;
                log::debug!(
                    "compiled {count} instructions in {time} ns: {pc:#x}, variant {variant}"
                );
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
