//! The edges of a compiled block: on to the next block or the next wave, and back to Rust.

use std::mem::offset_of;

use iced_x86::Code;
use iced_x86::Register::{EAX, ECX, RAX, RCX, RDX};
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{Block, Exit, ScalarRegister};

use super::runtime::{CONTEXT, Context, Entry, FUEL, SHARED_WORDS_ASSURED, Status, WAVE_AREA};
use super::x86::{Argument, Assembler, Condition, Label, Listing, allocate};
use crate::file::{Layout, Row};
use crate::memory::Sites;
use crate::wave::{State, Wave};

/// A block's place in its program. The entries must outlive the code, which holds their addresses.
pub struct Links<'a> {
    pub node: u32,
    /// The variant to try if this one declines.
    pub fallback: &'a Entry,
    /// Each successor's node, and its entries for all lanes and for any.
    pub next: [(u32, [&'a Entry; 2]); 2],
    /// The fuel that the block burns.
    pub cost: u32,
    pub sites: &'a Sites,
}

/// Gives the code, and where in it to start. `taken` is set if the listing ends by comparing.
pub fn assemble(
    listing: Listing,
    taken: Option<Condition>,
    block: &Block,
    links: &Links,
    layout: Layout,
) -> (Vec<u8>, usize) {
    let mut allocated = allocate(listing, taken.is_some());
    let assembler = &mut allocated.assembler;
    let interpret = assembler.label();
    let mut edges = Edges { assembler, block, links, layout, interpret };

    if let Some(taken) = taken {
        let otherwise = edges.assembler.label();
        edges.assembler.jump_if(!taken, otherwise);
        edges.go_to(0);
        edges.assembler.place(otherwise);
        edges.go_to(1);
    } else {
        edges.exit();
    }

    edges.assembler.place(allocated.decline);
    edges.assembler.set(RAX, links.node.into());
    edges.jump_through(links.fallback);
    edges.assembler.place(interpret);
    edges.leave(Status::Interpret);
    edges.assembler.place(allocated.failed);
    edges.leave(Status::Failed);
    let (mut entry, start) = allocated.start;
    if allocated.shared_words > SHARED_WORDS_ASSURED {
        entry = edges.check_room(allocated.shared_words, start);
    }
    allocated.write_detours();
    (allocated.assembler.finish(), entry)
}

struct Edges<'a> {
    assembler: &'a mut Assembler,
    block: &'a Block,
    links: &'a Links<'a>,
    layout: Layout,
    /// Returns, for the node in `eax` to be interpreted.
    interpret: Label,
}

impl Edges<'_> {
    fn leave(&mut self, status: Status) {
        self.assembler.set(RDX, status as u64);
        self.assembler.emit(Code::Retnq, &[]);
    }

    fn burn_fuel(&mut self) {
        let cost = self.links.cost as i32;
        self.assembler.emit(Code::Sub_rm64_imm32, &[FUEL.into(), cost.into()]);
    }

    /// Jumps to the code of the entry that `rcx` points to, which is for the node in `eax`.
    fn jump_through_rcx(&mut self) {
        self.assembler.emit(Code::Mov_r64_rm64, &[RCX.into(), Argument::at(RCX, 0)]);
        self.assembler.emit(Code::Test_rm64_r64, &[RCX.into(), RCX.into()]);
        self.assembler.jump_if(Condition::Equal, self.interpret);
        self.assembler.emit(Code::Jmp_rm64, &[RCX.into()]);
    }

    fn jump_through(&mut self, entry: &Entry) {
        self.assembler.set(RCX, entry.address() as u64);
        self.jump_through_rcx();
    }

    fn exit(&mut self) {
        let status = match self.block.exit {
            Exit::Jump(_) => return self.go_to(0),
            Exit::Barrier(_) => Status::Barrier,
            Exit::Sleep(_) => Status::Sleep,
            Exit::Yield(_) => Status::Yield,
            Exit::End => Status::Ended,
            Exit::JumpTo { .. } => Status::JumpTo,
            ref exit => unreachable!("a block that ends in {exit:?} is not compiled"),
        };
        self.burn_fuel();
        if let Status::Barrier | Status::Ended = status {
            self.pass_to_next_wave(matches!(status, Status::Barrier));
        }
        self.assembler.set(RAX, self.links.next[0].0.into());
        self.leave(status);
    }

    /// Runs the next wave, if there is one and it is ready. After the last comes the first, if all
    /// have had their turn since compiled code was entered, for then the barrier is complete.
    fn pass_to_next_wave(&mut self, at_barrier: bool) {
        let in_context = |offset: usize| Argument::at(CONTEXT, offset as i64);
        let in_wave = |offset: usize| Argument::at(RDX, offset as i64);
        let [running, last] =
            [offset_of!(Context, wave), offset_of!(Context, last_wave)].map(in_context);
        let [state, at, entry] =
            [offset_of!(Wave, state), offset_of!(Wave, at), offset_of!(Wave, entry)].map(in_wave);
        let [chosen, run, wrap, cannot] = [(); 4].map(|()| self.assembler.label());
        let require_ready = |x: &mut Assembler| {
            x.emit(Code::Cmp_rm32_imm8, &[state, (State::Ready as i32).into()]);
            x.jump_if(Condition::NotEqual, cannot);
        };

        self.assembler.emit(Code::Mov_r64_rm64, &[RDX.into(), running]);
        if at_barrier {
            self.for_lanes_on_exit(0, |this, entry| {
                this.assembler.set(RCX, entry.address() as u64);
                this.assembler.jump(chosen);
            });
            self.assembler.place(chosen);
            self.assembler.emit(Code::Mov_rm64_r64, &[entry, RCX.into()]);
            self.assembler.emit(Code::Mov_rm32_imm32, &[at, (self.links.next[0].0 as i32).into()]);
        } else {
            self.assembler.emit(Code::Mov_rm32_imm32, &[state, (State::Ended as i32).into()]);
        }

        let area_size = self.layout.rows_per_wave() * size_of::<Row>();
        let x = &mut *self.assembler;
        x.emit(Code::Cmp_r64_rm64, &[RDX.into(), last]);
        x.jump_if(Condition::Equal, if at_barrier { wrap } else { cannot });
        x.emit(Code::Add_rm64_imm32, &[RDX.into(), (size_of::<Wave>() as i32).into()]);
        require_ready(x);
        x.emit(Code::Add_rm64_imm32, &[WAVE_AREA.into(), (area_size as i32).into()]);
        x.place(run);
        x.emit(Code::Mov_rm64_r64, &[running, RDX.into()]);
        x.emit(Code::Mov_r32_rm32, &[EAX.into(), at]);
        x.emit(Code::Mov_r64_rm64, &[RCX.into(), entry]);
        self.jump_through_rcx();

        let x = &mut *self.assembler;
        if at_barrier {
            x.place(wrap);
            x.emit(Code::Mov_r64_rm64, &[RDX.into(), in_context(offset_of!(Context, first_wave))]);
            for register in [RDX, FUEL] {
                x.emit(Code::Test_rm64_r64, &[register.into(), register.into()]);
                x.jump_if(Condition::LessOrEqual, cannot);
            }
            require_ready(x);
            let first_area = in_context(offset_of!(Context, first_area));
            x.emit(Code::Mov_r64_rm64, &[WAVE_AREA.into(), first_area]);
            x.jump(run);
        }
        x.place(cannot);
    }

    fn go_to(&mut self, successor: usize) {
        self.assembler.set(RAX, self.links.next[successor].0.into());
        self.burn_fuel();
        self.assembler.jump_if(Condition::LessOrEqual, self.interpret);
        self.for_lanes_on_exit(successor, Self::jump_through);
    }

    /// Emits `jump` for whichever of a successor's entries suits `EXEC`. Destroys `rcx`.
    fn for_lanes_on_exit(&mut self, successor: usize, jump: impl Fn(&mut Self, &Entry)) {
        let entries = self.links.next[successor].1;
        if let Some(lanes) = self.block.lanes_on_exit(self.layout.wave_size) {
            return jump(self, entries[lanes as usize]);
        }
        let word = |register: ScalarRegister| Argument::at(WAVE_AREA, i64::from(register.0) * 4);
        self.assembler.emit(Code::Mov_r32_rm32, &[ECX.into(), word(ScalarRegister::EXEC_LO)]);
        if self.layout.wave_size == WaveSize::Wave64 {
            self.assembler.emit(Code::And_r32_rm32, &[ECX.into(), word(ScalarRegister::EXEC_HI)]);
        }
        self.assembler.emit(Code::Cmp_rm32_imm8, &[ECX.into(), (-1).into()]);
        let some_inactive = self.assembler.label();
        self.assembler.jump_if(Condition::NotEqual, some_inactive);
        jump(self, entries[0]);
        self.assembler.place(some_inactive);
        jump(self, entries[1]);
    }

    /// An entry point that first makes sure of room for the block's temporaries.
    fn check_room(&mut self, words: u32, start: Label) -> usize {
        let entry = self.assembler.position();
        let arguments = [
            Argument::at(CONTEXT, offset_of!(Context, shared_words) as i64),
            (words as i32).into(),
        ];
        self.assembler.emit(Code::Cmp_rm32_imm32, &arguments);
        self.assembler.jump_if(Condition::AboveOrEqual, start);
        self.assembler.emit(Code::Mov_rm32_imm32, &arguments);
        self.assembler.set(RAX, self.links.node.into());
        self.leave(Status::Grow);
        entry
    }
}
