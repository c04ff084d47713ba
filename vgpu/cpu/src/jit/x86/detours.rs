//! The rare paths of a block. Each calls a helper with every register saved, and then rejoins.

use iced_x86::Code::*;
use iced_x86::Register::{self, AL, RDI, RSI, RSP};

use super::assembler::{Argument, Assembler, Label};
use super::codes::Width;
use super::listing::{Class, Condition};
use super::registers::{self, KEPT_BY_CALLS, Set, in_file};
use crate::file::Slot;
use crate::jit::runtime::{CONTEXT, Context, FUEL, run_helper};

pub struct Detour {
    pub start: Label,
    pub helper: usize,
    /// Where the helper finds what the first register holds, and leaves what the second gets.
    pub exchange: Option<(Slot, [Register; 2])>,
    pub rejoin: Label,
    pub failed: Label,
    /// The registers that are in use.
    pub live: Set,
}

/// Runs the helper that RSI points to, and sets the zero flag if it fails.
pub fn call_helper(x: &mut Assembler) {
    let fuel = Argument::at(CONTEXT, std::mem::offset_of!(Context, fuel) as i64);
    x.emit(Mov_r64_rm64, &[RDI.into(), CONTEXT.into()]);
    x.emit(Mov_rm64_r64, &[fuel, FUEL.into()]);
    // The helper may be SSE code.
    x.emit(VEX_Vzeroupper, &[]);
    x.call(run_helper as *const () as usize);
    x.emit(Mov_r64_rm64, &[FUEL.into(), fuel]);
    x.emit(Test_rm8_r8, &[AL.into(), AL.into()]);
}

pub fn write(x: &mut Assembler, detours: &[Detour], width: Width) {
    let Some(live) = detours.iter().map(|it| it.live).reduce(|a, b| a | b) else { return };
    let saving = x.label();
    for detour in detours {
        x.place(detour.start);
        if let Some((slot, [given, _])) = detour.exchange {
            x.emit(Mov_rm64_r64, &[in_file(slot), given.into()]);
        }
        x.emit(Push_r64, &[RSI.into()]);
        x.set(RSI, detour.helper as u64);
        x.call_label(saving);
        x.emit(Pop_r64, &[RSI.into()]);
        x.jump_if(Condition::Equal, detour.failed);
        if let Some((slot, [_, answer])) = detour.exchange {
            x.emit(Mov_r64_rm64, &[answer.into(), in_file(slot)]);
        }
        x.jump(detour.rejoin);
    }

    // Two pushes since the block began, and a frame of whole vectors, keep the stack's alignment.
    let room = |class| if class == Class::Vector { 4 * width.words() as i64 } else { 16 };
    let saved = || registers::members(live & !KEPT_BY_CALLS);
    let frame: i64 = saved().map(|register| room(register.class())).sum();
    let move_all = |x: &mut Assembler, is_store: bool| {
        let mut offset = 0;
        for register in saved().collect::<Vec<_>>().into_iter().rev() {
            let class = register.class();
            let mut arguments =
                [register.name(class.view(), width).into(), Argument::at(RSP, offset)];
            arguments.rotate_left(is_store.into());
            x.emit(registers::moves(class, width)[usize::from(is_store)], &arguments);
            offset += room(class);
        }
    };
    x.place(saving);
    x.emit(Lea_r64_m, &[RSP.into(), Argument::at(RSP, -frame)]);
    move_all(x, true);
    call_helper(x);
    move_all(x, false);
    x.emit(Lea_r64_m, &[RSP.into(), Argument::at(RSP, frame)]);
    x.emit(Retnq, &[]);
}
