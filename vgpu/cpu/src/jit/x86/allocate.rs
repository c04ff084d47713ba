//! Chooses registers for a listing, and encodes it, in one pass.
//!
//! When registers run out, the value whose next use is furthest away gives one up. Most values have
//! a home to be read back from, such as the guest register that they were put in, and cost no store.

use iced_x86::{Code, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::listing::Line;
use super::{Argument, Assembler, Class, Escape, Home, Label, Listing, Operand, Temp, View};
use crate::file::{Area, Slot};
use crate::jit::SLICE;
use crate::jit::runtime::{CONTEXT, Context, FUEL, SHARED_AREA, WAVE_AREA, run_helper};
use crate::memory::Site;

/// Registers are numbered 0 to 15 for the general ones, and on from there for the vectors.
const FIRST_VECTOR: usize = 16;
/// Those that a call may destroy.
const GENERAL: u32 = 0b1111_1100_0111;
const VECTORS: u32 = u32::MAX << FIRST_VECTOR;
const NEVER: u32 = u32::MAX;

/// An [`Escape::Refill`] whose code is still to be written.
pub struct Detour {
    pub label: Label,
    pub address: Register,
    pub site: Site,
    pub size: u32,
}

pub struct Allocated {
    pub assembler: Assembler,
    /// The first instruction's offset and label.
    pub start: (usize, Label),
    /// Labels still to be placed: for a failed guard, and a failed helper.
    pub decline: Label,
    pub failed: Label,
    pub detours: Vec<Detour>,
    pub shared_words: u32,
}

/// `exit_reads_flags` keeps the listing's last comparison.
pub fn allocate(mut listing: Listing, exit_reads_flags: bool) -> Allocated {
    listing.remove_dead_lines(exit_reads_flags);
    let lines = std::mem::take(&mut listing.lines);

    // Walking back, each read learns where the one after it is.
    let mut next_use = vec![NEVER; listing.classes.len()];
    let mut later_uses = Vec::new();
    for (at, line) in lines.iter().enumerate().rev() {
        let first = later_uses.len();
        line.reads(|temp| later_uses.push((temp, next_use[temp.0 as usize])));
        later_uses[first..].iter().for_each(|(temp, _)| next_use[temp.0 as usize] = at as u32);
    }

    let mut assembler = Assembler::new(&listing.pool);
    let [start, decline, failed] = [(); 3].map(|()| assembler.label());
    assembler.place(start);
    let start = (assembler.position(), start);
    let unplaced = |next_use| State { next_use, ..State::default() };
    let mut allocator = Allocator {
        states: next_use.into_iter().map(unplaced).collect(),
        listing,
        later_uses,
        occupants: [None; 32],
        pinned: 0,
        residents: FxHashMap::default(),
        free_spills: Vec::new(),
        out: Allocated { assembler, start, decline, failed, detours: Vec::new(), shared_words: 0 },
    };
    for line in &lines {
        allocator.pinned = 0;
        allocator.line(line);
    }
    Allocated { shared_words: allocator.listing.shared_words, ..allocator.out }
}

#[derive(Clone, Copy, Default)]
struct State {
    register: Option<usize>,
    home: Option<Home>,
    /// The home is a spill slot, to be used again.
    spilled: bool,
    next_use: u32,
}

struct Allocator {
    listing: Listing,
    states: Vec<State>,
    /// For each read, the last first, the temporary's next one.
    later_uses: Vec<(Temp, u32)>,
    occupants: [Option<Temp>; 32],
    /// The registers that the current line uses.
    pinned: u32,
    /// The temporaries whose home is each slot, spill slots apart.
    residents: FxHashMap<Slot, SmallVec<[Temp; 2]>>,
    free_spills: Vec<Slot>,
    out: Allocated,
}

fn name(register: usize, view: View) -> Argument {
    let number = (register % FIRST_VECTOR) as u32;
    Argument::Register(match view {
        View::Byte if number < 4 => Register::AL + number,
        View::Byte => Register::SPL + (number - 4),
        View::Word => Register::EAX + number,
        View::Quad => Register::RAX + number,
        View::Xmm => Register::XMM0 + number,
        View::Ymm => Register::YMM0 + number,
    })
}

fn memory(home: Home) -> Option<Argument> {
    match home {
        Home::File(slot) => Some(in_file(slot)),
        Home::Context(offset) => Some(Argument::at(CONTEXT, offset as i64)),
        Home::Pool(entry) => Some(Argument::pooled(entry)),
        Home::Immediate(_) => None,
    }
}

fn in_file(slot: Slot) -> Argument {
    let area = if slot.area == Area::Wave { WAVE_AREA } else { SHARED_AREA };
    Argument::at(area, i64::from(slot.offset) * 4)
}

impl Allocator {
    fn state(&mut self, temp: Temp) -> &mut State {
        &mut self.states[temp.0 as usize]
    }

    fn emit(&mut self, code: Code, arguments: &[Argument]) {
        self.out.assembler.emit(code, arguments);
    }

    /// Copies a temporary, from wherever it is, to a register.
    fn copy_to(&mut self, register: usize, temp: Temp) {
        let (class, state) = (self.listing.class(temp), *self.state(temp));
        let source = match (state.register, state.home) {
            (Some(source), _) => name(source, class.view()),
            (None, Some(Home::Immediate(bits))) => {
                return self.out.assembler.set(Register::RAX + register as u32, bits);
            }
            (None, home) => home.and_then(memory).expect("a live temporary is somewhere"),
        };
        let code = match class {
            Class::Word => Code::Mov_r32_rm32,
            Class::Quad => Code::Mov_r64_rm64,
            Class::Vector => Code::VEX_Vmovups_ymm_ymmm256,
        };
        self.emit(code, &[name(register, class.view()), source]);
    }

    fn store(&mut self, slot: Slot, register: usize, class: Class) {
        let code = match class {
            Class::Word => Code::Mov_rm32_r32,
            Class::Quad => Code::Mov_rm64_r64,
            Class::Vector => Code::VEX_Vmovups_ymmm256_ymm,
        };
        self.emit(code, &[in_file(slot), name(register, class.view())]);
    }

    fn evict(&mut self, register: usize) {
        let Some(temp) = self.occupants[register].take() else { return };
        self.state(temp).register = None;
        if self.state(temp).home.is_none() {
            let slot = self.free_spills.pop().unwrap_or_else(|| self.listing.reserve(SLICE as u32));
            self.store(slot, register, self.listing.class(temp));
            let state = self.state(temp);
            (state.home, state.spilled) = (Some(Home::File(slot)), true);
        }
    }

    /// Frees a register of the temporary's class, and pins it.
    fn take_register(&mut self, temp: Temp) -> usize {
        let bank = if self.listing.class(temp) == Class::Vector { VECTORS } else { GENERAL };
        let mut choice = None;
        for register in crate::row::lanes_in(bank & !self.pinned) {
            let Some(occupant) = self.occupants[register] else {
                choice = Some((register, NEVER));
                break;
            };
            let next_use = self.state(occupant).next_use;
            if choice.is_none_or(|(_, furthest)| next_use > furthest) {
                choice = Some((register, next_use));
            }
        }
        let (register, _) = choice.expect("no instruction uses every register");
        self.evict(register);
        self.pinned |= 1 << register;
        register
    }

    fn assign(&mut self, temp: Temp, register: usize) {
        self.occupants[register] = Some(temp);
        self.state(temp).register = Some(register);
        self.pinned |= 1 << register;
    }

    fn in_register(&mut self, temp: Temp) -> usize {
        let register = self.state(temp).register.unwrap_or_else(|| {
            let register = self.take_register(temp);
            self.copy_to(register, temp);
            register
        });
        self.assign(temp, register);
        register
    }

    /// The temporary's memory, if it is not in a register.
    fn only_in_memory(&mut self, temp: Temp) -> Option<Argument> {
        let state = self.state(temp);
        state.home.filter(|_| state.register.is_none()).and_then(memory)
    }

    /// Moves past the line's reads, and gives the temporaries that it reads for the last time.
    fn pass(&mut self, line: &Line) -> SmallVec<[Temp; 4]> {
        let mut finished = SmallVec::new();
        line.reads(|_| {
            let (temp, next_use) = self.later_uses.pop().expect("an entry for each read");
            self.states[temp.0 as usize].next_use = next_use;
            finished.extend((next_use == NEVER).then_some(temp));
        });
        finished
    }

    fn free_register(&mut self, temp: Temp) {
        if let Some(register) = self.state(temp).register.take() {
            self.occupants[register] = None;
            self.pinned &= !(1 << register);
        }
    }

    fn release(&mut self, temp: Temp) {
        self.free_register(temp);
        let state =
            std::mem::replace(self.state(temp), State { next_use: NEVER, ..State::default() });
        if let (true, Some(Home::File(slot))) = (state.spilled, state.home) {
            self.free_spills.push(slot);
        }
    }

    fn finish_reads(&mut self, line: &Line) {
        self.pass(line).into_iter().for_each(|temp| self.release(temp));
    }

    fn settle(&mut self, temp: Temp, home: Home) {
        self.state(temp).home = Some(home);
        if let Home::File(slot) = home {
            self.residents.entry(slot).or_default().push(temp);
        }
    }

    /// Rescues what is still needed from a slot that is about to change.
    fn vacate(&mut self, slot: Slot) {
        for temp in self.residents.remove(&slot).unwrap_or_default() {
            if self.state(temp).next_use != NEVER {
                let pinned = self.pinned;
                self.in_register(temp);
                (self.state(temp).home, self.pinned) = (None, pinned);
            }
        }
    }

    fn line(&mut self, line: &Line) {
        match *line {
            Line::X86 { code, ref operands, .. } => self.instruction(line, code, operands),
            Line::Define(temp, home) => self.settle(temp, home),
            Line::Put(temp, slot) => {
                if self.state(temp).home != Some(Home::File(slot)) {
                    self.vacate(slot);
                    let register = self.in_register(temp);
                    self.store(slot, register, self.listing.class(temp));
                    if self.state(temp).home.is_none() {
                        self.settle(temp, Home::File(slot));
                    }
                }
                self.finish_reads(line);
            }
            Line::Broadcast { from, to } => {
                let register = self.take_register(to);
                let source = self.state(from).home.and_then(memory).unwrap_or_else(|| {
                    let word = name(self.in_register(from), View::Word);
                    self.emit(Code::VEX_Vmovd_xmm_rm32, &[name(register, View::Xmm), word]);
                    name(register, View::Xmm)
                });
                self.emit(Code::VEX_Vpbroadcastd_ymm_xmmm32, &[name(register, View::Ymm), source]);
                self.assign(to, register);
                self.finish_reads(line);
            }
            Line::EscapeIf(condition, Escape::Decline) => {
                self.out.assembler.jump_if(condition, self.out.decline);
            }
            Line::EscapeIf(condition, Escape::Refill { address, site, size }) => {
                let address = Register::RAX + self.in_register(address) as u32;
                let label = self.out.assembler.label();
                self.out.assembler.jump_if(condition, label);
                self.out.detours.push(Detour { label, address, site, size });
                self.finish_reads(line);
            }
            Line::Call { helper, indexed } => {
                if indexed {
                    let slots: Vec<Slot> = self.residents.keys().copied().collect();
                    slots.into_iter().for_each(|slot| self.vacate(slot));
                }
                (0..self.occupants.len()).for_each(|register| self.evict(register));
                self.emit(Code::Mov_r64_rm64, &[Register::RDI.into(), CONTEXT.into()]);
                self.out.assembler.set(Register::RSI, helper as u64);
                let fuel = Argument::at(CONTEXT, std::mem::offset_of!(Context, fuel) as i64);
                self.emit(Code::Mov_rm64_r64, &[fuel, FUEL.into()]);
                self.out.assembler.call_or_jump(run_helper as *const () as usize, self.out.failed);
                self.emit(Code::Mov_r64_rm64, &[FUEL.into(), fuel]);
            }
            Line::Kernel { function, job } => {
                (0..self.occupants.len()).for_each(|register| self.evict(register));
                self.out.assembler.set(Register::RDI, job as u64);
                self.emit(Code::Mov_r64_rm64, &[Register::RSI.into(), WAVE_AREA.into()]);
                self.emit(Code::Mov_r64_rm64, &[Register::RDX.into(), SHARED_AREA.into()]);
                self.out.assembler.call(function);
            }
            Line::Overwrite(slot) => self.vacate(slot),
        }
    }

    fn instruction(&mut self, line: &Line, code: Code, operands: &[Operand]) {
        line.reads(|temp| {
            self.pinned |= self.states[temp.0 as usize].register.map_or(0, |it| 1 << it)
        });
        let mut arguments = SmallVec::<[Argument; 4]>::new();
        for &operand in operands {
            arguments.push(match operand {
                Operand::ReadAnywhere(temp, _) if let Some(memory) = self.only_in_memory(temp) => {
                    memory
                }
                Operand::Read(temp, view) | Operand::ReadAnywhere(temp, view) => {
                    name(self.in_register(temp), view)
                }
                Operand::At(pointer, offset) => {
                    Argument::at(Register::RAX + self.in_register(pointer) as u32, offset.into())
                }
                Operand::Field(offset) => Argument::at(CONTEXT, offset as i64),
                Operand::Immediate(number) => number.into(),
                Operand::Write(..) | Operand::Update { .. } => Register::None.into(),
            });
        }
        let finished = self.pass(line);
        let result = match operands[0] {
            Operand::Write(to, view) => {
                // A source's register can be reused at once. Its spill slot cannot: making room for
                // the result may spill into it before the instruction has read it.
                for &temp in &finished {
                    self.free_register(temp);
                }
                Some((to, self.take_register(to), view))
            }
            Operand::Update { from, to, view } => {
                let reusable = self.state(from).register.filter(|_| finished.contains(&from));
                let register = reusable.unwrap_or_else(|| {
                    let register = self.take_register(to);
                    self.copy_to(register, from);
                    register
                });
                Some((to, register, view))
            }
            _ => None,
        };
        finished.into_iter().for_each(|temp| self.release(temp));
        if let Some((to, register, view)) = result {
            self.assign(to, register);
            arguments[0] = name(register, view);
        }
        self.emit(code, &arguments);
    }
}
