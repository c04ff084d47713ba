//! Hardware registers, messages, clocks and traps.

use super::{Meaning, Mode, Step};
use crate::Family;
use crate::decode::Generation::{Gfx9, Gfx10, Gfx11, Gfx12};
use crate::decode::Op;
use crate::ir::{Exit, Input, LDS_APERTURE, Location, SCRATCH_APERTURE, ScalarRegister, Value};

/// 1 if the trap handler has asked for the wave to halt when it returns.
const HALT_REQUEST: ScalarRegister = ScalarRegister::FIRST_HARDWARE;
/// The pair that holds the address of the last `s_trap`, which is where a halted wave is reported.
const TRAP_PC: ScalarRegister = ScalarRegister::FIRST_HARDWARE.plus(1);

#[rustfmt::skip]
pub fn meaning(op: Op) -> Option<Meaning> {
    use Op::*;
    Some(match op {
        s_getreg_b32 => get_register,
        s_setreg_b32 => |s| set_register(s, s.word(s.instruction.destination.operand, 0)),
        s_setreg_imm32_b32 => |s| set_register(s, s.source(0)),
        s_round_mode => |s| set_mode_nibble(s, 0),
        s_denorm_mode => |s| set_mode_nibble(s, 4),
        s_set_gpr_idx_on => |s| set_indexing(s, Some(s.source(0)), Some(s.instruction.immediate)),
        s_set_gpr_idx_idx => |s| set_indexing(s, Some(s.source(0)), None),
        s_set_gpr_idx_mode => |s| set_indexing(s, None, Some(s.instruction.immediate)),
        s_set_gpr_idx_off => |s| s.set_mode(s.mode.with_indexed(0)),
        s_set_vgpr_msb => |s| s.set_mode(s.mode.with_banks(s.instruction.immediate as u8)),
        s_setvskip => set_skipping,
        s_get_shader_cycles_u64 => |s| s.write_result_bits(shader_clock(s)),
        s_sendmsg | s_sendmsghalt => send_message,
        s_sendmsg_rtn_b32 | s_sendmsg_rtn_b64 => ask,
        s_sethalt => set_halt,
        s_trap => trap,
        s_rfe_b64 | s_rfe_restore_b64 => return_from_trap,
        _ => return None,
    })
}

/// Runs at 2 GHz, as a multiple of the constant-rate clock: that has 25 MHz or 100 MHz.
pub fn shader_clock(s: &Step) -> Value {
    let ratio = if s.kernel.target().family() <= Family::Cdna2 { 80 } else { 20 };
    let clock = s.input(Input::Clock);
    let upper = s.mul(s.high(clock), ratio);
    s.add64(s.mul_wide_u(s.low(clock), ratio), s.pack(0, upper))
}

/// The hardware registers that hold something here. The others count events that the virtual
/// GPU does not have, and so read as zero and ignore writes.
enum Register {
    Mode,
    /// The places of the `SCC` and `HALT` bits.
    Status {
        scc: u32,
        halt: u32,
    },
    Place,
    Apertures,
    FlatScratch(u8),
    Cycles(u8),
    Inert,
}

/// The register that the immediate names, and the first bit and the width of the field in it.
fn addressed(s: &Step) -> (Register, u32, u32) {
    let immediate = u32::from(s.instruction.immediate);
    let register = match (immediate & 63, s.generation()) {
        (1, _) => Register::Mode,
        (2, Gfx9 | Gfx10 | Gfx11) => Register::Status { scc: 0, halt: 13 },
        (4, Gfx12) => Register::Status { scc: 9, halt: 14 },
        (4, Gfx9 | Gfx10) | (23, Gfx10 | Gfx11 | Gfx12) => Register::Place,
        (15, Gfx9 | Gfx10 | Gfx11) => Register::Apertures,
        (id @ (20 | 21), Gfx10 | Gfx11 | Gfx12) => Register::FlatScratch(id as u8 - 20),
        (29, Gfx10 | Gfx11 | Gfx12) => Register::Cycles(0),
        (30, Gfx12) => Register::Cycles(1),
        _ => Register::Inert,
    };
    let at = immediate >> 6 & 31;
    (register, at, ((immediate >> 11) + 1).min(32 - at))
}

fn mode_bits(s: &Step) -> u32 {
    Mode::register_bits(s.kernel.target().family())
}

fn contents(s: &Step, register: &Register) -> Value {
    match *register {
        Register::Mode => s.constant(s.mode.0 & mode_bits(s)),
        Register::Status { scc, .. } => s.select(s.read_scc(), 1u32 << scc, 0),
        Register::Place => place(s),
        Register::Apertures => s.constant((LDS_APERTURE >> 32 | SCRATCH_APERTURE >> 48) as u32),
        Register::FlatScratch(word) => s.read_scalar(ScalarRegister::FLAT_SCRATCH_LO.plus(word)),
        Register::Cycles(word) if s.generation() == Gfx12 => {
            s.split(shader_clock(s))[usize::from(word)]
        }
        Register::Cycles(_) => s.field(s.low(shader_clock(s)), 0, 20, false),
        Register::Inert => s.constant(0),
    }
}

/// `HW_ID`: the compute unit's number, spread over the unit and shader engine fields.
fn place(s: &Step) -> Value {
    let (unit_at, engine_at) = if s.generation() == Gfx9 { (8, 13) } else { (10, 18) };
    let unit = s.input(Input::ComputeUnit);
    s.or(s.shl(s.field(unit, 0, 4, false), unit_at), s.shl(s.field(unit, 4, 3, false), engine_at))
}

fn get_register(s: &Step) {
    let (register, at, width) = addressed(s);
    s.write_result_bits(s.field(contents(s, &register), at, width, false));
}

fn set_register(s: &Step, value: Value) {
    let (register, at, width) = addressed(s);
    let new = s.insert(contents(s, &register), value, at, width);
    match register {
        Register::Mode => {
            let mode = s.or(s.and(new, mode_bits(s)), s.mode.0 & !mode_bits(s));
            match s.known(mode) {
                Some(mode) => s.set_mode(Mode(mode as u32)),
                None => s.leave(Exit::JumpTo { pc: s.constant(s.next().pc), mode }),
            }
        }
        Register::Status { scc, halt } => {
            s.write_scc(s.has_bit(new, scc));
            s.write_scalar(HALT_REQUEST, s.field(new, halt, 1, false));
        }
        Register::FlatScratch(word) => {
            s.write_scalar(ScalarRegister::FLAT_SCRATCH_LO.plus(word), new)
        }
        _ => {}
    }
}

fn set_mode_nibble(s: &Step, at: u32) {
    s.set_mode(Mode(s.mode.0 & !(0xf << at) | u32::from(s.instruction.immediate & 0xf) << at));
}

/// Turns vector instructions off if a bit of the first source is set, and else on again.
fn set_skipping(s: &Step) {
    let [bits, place] = s.sources();
    let (condition, running) = (s.has_bit(s.shr(bits, place), 0), s.mode.0 & !Mode::SKIPS_VECTORS);
    let skipping = running | Mode::SKIPS_VECTORS;
    let next = |mode| Location { mode, ..s.next() };
    match s.known(condition) {
        Some(skips) => s.set_mode(Mode(if skips != 0 { skipping } else { running })),
        None => {
            s.leave(Exit::Branch { condition, taken: next(skipping), otherwise: next(running) })
        }
    }
}

/// gfx9's register indexing keeps the index in `M0`, and beside it the operands that take it.
fn set_indexing(s: &Step, index: Option<Value>, operands: Option<u16>) {
    if let Some(index) = index {
        s.write_scalar(ScalarRegister::M0, s.insert(s.m0(), index, 0, 8));
    }
    if let Some(operands) = operands.map(|operands| operands & 0xf) {
        let m0 = s.insert(s.m0(), s.constant(u32::from(operands)), 12, 4);
        s.write_scalar(ScalarRegister::M0, m0);
        if index.is_some() || s.mode != s.mode.with_indexed(0) {
            s.set_mode(s.mode.with_indexed(operands));
        }
    }
}

const UNKNOWN_MESSAGE: &str = "the virtual GPU has nothing that takes this message";

fn send_message(s: &Step) {
    const INTERRUPT: u16 = 1;
    const FREE_REGISTERS: u16 = 3;
    const GET_DOORBELL: u16 = 10;
    let mask = if s.generation() < Gfx11 { 0xf } else { 0xff };
    match (s.instruction.immediate & mask, s.generation()) {
        (INTERRUPT, _) => s.interrupt(s.m0()),
        (FREE_REGISTERS, Gfx11 | Gfx12) => {}
        (GET_DOORBELL, Gfx9 | Gfx10) => {
            s.write_scalar(ScalarRegister::EXEC_LO, s.input(Input::DoorbellId));
        }
        _ => return s.refuse(UNKNOWN_MESSAGE),
    }
    if s.op == Op::s_sendmsghalt {
        s.leave(Exit::Halt);
    }
}

fn ask(s: &Step) {
    const DOORBELL: u16 = 0x80;
    const TRAP_MEMORY: u16 = 0x82;
    const REAL_TIME: u16 = 0x83;
    const TRAP_HANDLER: u16 = 0x85;
    const SHADER_ENGINE: u16 = 0x87;
    const CLUSTER_BARRIER: u16 = 0x88;
    let answer = match s.instruction.immediate {
        DOORBELL => s.pack(s.input(Input::DoorbellId), 0),
        TRAP_MEMORY => s.input(Input::TrapMemory),
        REAL_TIME => s.input(Input::Clock),
        TRAP_HANDLER => s.input(Input::TrapHandler),
        SHADER_ENGINE => s.pack(s.shr(s.input(Input::ComputeUnit), 4), 0),
        CLUSTER_BARRIER => s.constant(0u64),
        _ => return s.refuse(UNKNOWN_MESSAGE),
    };
    s.write_result_bits(if s.op == Op::s_sendmsg_rtn_b64 { answer } else { s.low(answer) });
}

fn set_halt(s: &Step) {
    if s.instruction.immediate & 1 != 0 {
        s.leave(Exit::Halt);
    }
}

/// Enters the process's handler as the kernel driver's own would, or goes on if there is none.
fn trap(s: &Step) {
    let temporary = |number| ScalarRegister::TTMP0.plus(number);
    let (id_at, scc_at) = if s.generation() == Gfx12 { (60, 9) } else { (48, 0) };
    let id = u64::from(s.instruction.immediate & 0xff);
    s.write_pair(temporary(0), s.constant(s.pc | id << id_at));
    s.write_scalar(temporary(12), s.select(s.read_scc(), 1u32 << scc_at, 0));
    s.write_pair(temporary(14), s.input(Input::TrapMemory));
    // One of these has the bit that says that a debugger is attached.
    s.write_scalar(temporary(if s.kernel.target().family().is_gfx94() { 13 } else { 11 }), 0);
    s.write_pair(TRAP_PC, s.constant(s.pc));
    s.write_scalar(HALT_REQUEST, 0);
    let handler = s.input(Input::TrapHandler);
    let pc = s.select64(s.is_nonzero(handler), handler, s.next().pc);
    s.leave(Exit::JumpTo { pc, mode: s.constant(s.mode.0) });
}

fn return_from_trap(s: &Step) {
    const ADDRESS_BITS: u64 = (1 << 48) - 1;
    let halts = s.ne(s.read_scalar(HALT_REQUEST), 0);
    let pc = s.select64(halts, s.read_pair(TRAP_PC), s.and64(s.source(0), ADDRESS_BITS));
    s.leave(Exit::JumpTo { pc, mode: s.select(halts, s.mode.0 | Mode::HALTED, s.mode.0) });
}
