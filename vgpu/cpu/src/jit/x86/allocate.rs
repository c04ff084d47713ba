//! Chooses registers for a listing, and encodes it, in one pass.
//!
//! When registers run out, the value whose next use is furthest away gives one up. Most values have
//! a home to be read back from, such as the guest register that they were put in, and cost no store.

use std::mem::offset_of;

use iced_x86::{Code, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assembler::{Argument, Assembler, Label};
use super::codes::{LOAD_4, LOAD_8, VPBROADCASTD, VPBROADCASTQ, Width};
use super::detours::{self, Detour};
use super::fuse::fuse;
use super::listing::{Class, Condition, Home, Line, Listing, Operand, Temp, Translation, View};
use super::registers::{self, KEPT_BY_CALLS, Number, Set, in_file};
use crate::file::Slot;
use crate::jit::runtime::{CONTEXT, SHARED_AREA, WAVE_AREA};
use crate::memory::Window;

const NEVER: u32 = u32::MAX;

pub struct Allocated {
    pub assembler: Assembler,
    /// The first instruction's offset and label.
    pub start: (usize, Label),
    /// Labels still to be placed: for a failed guard, and a failed helper.
    pub decline: Label,
    pub failed: Label,
    pub shared_words: u32,
    detours: Vec<Detour>,
    width: Width,
}

impl Allocated {
    /// Adds the rare paths, which nothing may fall into.
    pub fn write_detours(&mut self) {
        detours::write(&mut self.assembler, &self.detours, self.width);
    }
}

/// `exit_reads_flags` keeps the listing's last comparison.
pub fn allocate(mut listing: Listing, exit_reads_flags: bool) -> Allocated {
    listing.remove_dead_lines(exit_reads_flags);
    fuse(&mut listing);
    listing.remove_dead_lines(exit_reads_flags);
    let (pool, places) = listing.lay_out_pool();
    let lines = std::mem::take(&mut listing.lines);

    // Walking back, each read learns where the one after it is.
    let mut states = vec![State::UNUSED; listing.classes.len()];
    let mut later_uses = Vec::new();
    for (at, line) in lines.iter().enumerate().rev() {
        let first = later_uses.len();
        line.reads(|temp| later_uses.push((temp, states[temp.0 as usize].next_use)));
        for (temp, _) in &later_uses[first..] {
            let state = &mut states[temp.0 as usize];
            (state.next_use, state.uses) = (at as u32, state.uses + 1);
        }
    }

    let mut assembler = Assembler::new(&pool);
    let [start, decline, failed] = [(); 3].map(|()| assembler.label());
    assembler.place(start);
    let (start, width) = ((assembler.position(), start), listing.width);
    let mut allocator = Allocator {
        states,
        listing,
        places,
        later_uses,
        occupants: [Temp(0); registers::COUNT],
        occupied: 0,
        pinned: 0,
        residents: FxHashMap::default(),
        free_spills: Default::default(),
        out: Allocated {
            assembler,
            start,
            decline,
            failed,
            shared_words: 0,
            detours: Vec::new(),
            width,
        },
    };
    for line in &lines {
        allocator.pinned = 0;
        allocator.line(line);
    }
    Allocated { shared_words: allocator.listing.shared_words, ..allocator.out }
}

#[derive(Clone, Copy)]
struct State {
    register: Option<Number>,
    home: Option<Home>,
    /// The home is a spill slot, to be used again.
    spilled: bool,
    next_use: u32,
    uses: u32,
}

impl State {
    const UNUSED: Self =
        Self { register: None, home: None, spilled: false, next_use: NEVER, uses: 0 };
}

struct Allocator {
    listing: Listing,
    states: Vec<State>,
    /// Where each entry of the pool is, in bytes.
    places: Vec<usize>,
    /// For each read, the last first, the temporary's next one.
    later_uses: Vec<(Temp, u32)>,
    occupants: [Temp; registers::COUNT],
    occupied: Set,
    /// The registers that the current line uses.
    pinned: Set,
    /// The temporaries whose home is each slot, spill slots apart.
    residents: FxHashMap<Slot, SmallVec<[Temp; 2]>>,
    /// Small slots, and those for vectors.
    free_spills: [Vec<Slot>; 2],
    out: Allocated,
}

impl Allocator {
    fn state(&mut self, temp: Temp) -> &mut State {
        &mut self.states[temp.0 as usize]
    }

    fn emit(&mut self, code: Code, arguments: &[Argument]) {
        self.out.assembler.emit(code, arguments);
    }

    fn name(&self, register: Number, view: View) -> Register {
        register.name(view, self.listing.width)
    }

    fn bank(&self, temp: Temp) -> Set {
        registers::bank(self.listing.class(temp), self.listing.width)
    }

    fn memory(&self, temp: Temp) -> Option<Argument> {
        match self.states[temp.0 as usize].home? {
            Home::File(slot) => Some(in_file(slot)),
            Home::Context(offset) => Some(Argument::at(CONTEXT, offset as i64)),
            Home::Pool(entry) => Some(Argument::at(Register::RIP, self.places[entry] as i64)),
            Home::Immediate(_) => None,
        }
    }

    /// Copies a temporary, from wherever it is, to a register.
    fn copy_to(&mut self, register: Number, temp: Temp) {
        let (class, state) = (self.listing.class(temp), *self.state(temp));
        let source = match (state.register, state.home) {
            (Some(source), _) => self.name(source, class.view()).into(),
            (None, Some(Home::Immediate(bits))) => {
                return self.out.assembler.set(self.name(register, View::Quad), bits);
            }
            (None, _) => self.memory(temp).expect("a live temporary is somewhere"),
        };
        let [load, _] = registers::moves(class, self.listing.width);
        self.emit(load, &[self.name(register, class.view()).into(), source]);
    }

    fn store(&mut self, slot: Slot, register: Number, class: Class) {
        let [_, store] = registers::moves(class, self.listing.width);
        self.emit(store, &[in_file(slot), self.name(register, class.view()).into()]);
    }

    fn evict(&mut self, registers: Set) {
        for register in registers::members(registers & self.occupied) {
            let temp = self.occupants[register.0];
            self.occupied &= !register.bit();
            self.state(temp).register = None;
            if self.state(temp).home.is_none() {
                let class = self.listing.class(temp);
                let words =
                    if class == Class::Vector { self.listing.width.words() as u32 } else { 2 };
                let free = self.free_spills[usize::from(class == Class::Vector)].pop();
                let slot = free.unwrap_or_else(|| self.listing.reserve(words));
                self.store(slot, register, class);
                let state = self.state(temp);
                (state.home, state.spilled) = (Some(Home::File(slot)), true);
            }
        }
    }

    /// Frees a register of the temporary's class, and pins it.
    fn take_register(&mut self, temp: Temp) -> Number {
        let choices = self.bank(temp) & !self.pinned;
        let next_use = |it: &Number| self.states[self.occupants[it.0].0 as usize].next_use;
        let register = (registers::members(choices & !self.occupied).next())
            .or_else(|| registers::members(choices).max_by_key(next_use))
            .expect("no instruction uses every register");
        self.evict(register.bit());
        self.pinned |= register.bit();
        register
    }

    fn assign(&mut self, temp: Temp, register: Number) {
        self.occupants[register.0] = temp;
        self.state(temp).register = Some(register);
        self.occupied |= register.bit();
        self.pinned |= register.bit();
    }

    fn in_register(&mut self, temp: Temp) -> Number {
        let register = self.state(temp).register.unwrap_or_else(|| {
            let register = self.take_register(temp);
            self.copy_to(register, temp);
            register
        });
        self.assign(temp, register);
        register
    }

    fn read(&mut self, temp: Temp, view: View) -> Register {
        let register = self.in_register(temp);
        self.name(register, view)
    }

    /// The temporary's memory, unless it has a register or is worth one that is spare.
    fn memory_operand(&self, temp: Temp) -> Option<Argument> {
        let state = self.states[temp.0 as usize];
        let is_worth_one = state.uses > 1 && (self.bank(temp) & !self.occupied).count_ones() > 2;
        self.memory(temp).filter(|_| state.register.is_none() && !is_worth_one)
    }

    /// Moves past the line's reads, and gives the temporaries that it reads for the last time.
    fn pass(&mut self, line: &Line) -> SmallVec<[Temp; 4]> {
        let mut finished = SmallVec::new();
        line.reads(|_| {
            let (temp, next_use) = self.later_uses.pop().expect("an entry for each read");
            let state = self.state(temp);
            (state.next_use, state.uses) = (next_use, state.uses - 1);
            finished.extend((next_use == NEVER).then_some(temp));
        });
        finished
    }

    fn free_register(&mut self, temp: Temp) {
        if let Some(register) = self.state(temp).register.take() {
            self.occupied &= !register.bit();
            self.pinned &= !register.bit();
        }
    }

    fn release(&mut self, temp: Temp) {
        self.free_register(temp);
        let state = std::mem::replace(self.state(temp), State::UNUSED);
        if let (true, Some(Home::File(slot))) = (state.spilled, state.home) {
            self.free_spills[usize::from(self.listing.class(temp) == Class::Vector)].push(slot);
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
            Line::X86 { code, ref operands, .. } => return self.instruction(line, code, operands),
            Line::Define(temp, home) => self.settle(temp, home),
            Line::Put(temp, slot) if self.state(temp).home == Some(Home::File(slot)) => {}
            Line::Put(temp, slot)
                if let (Some(Home::Immediate(bits)), Class::Word) =
                    (self.state(temp).home, self.listing.class(temp)) =>
            {
                self.vacate(slot);
                self.emit(Code::Mov_rm32_imm32, &[in_file(slot), (bits as i32).into()]);
            }
            Line::Put(temp, slot) => {
                self.vacate(slot);
                let register = self.in_register(temp);
                self.store(slot, register, self.listing.class(temp));
                if self.state(temp).home.is_none() {
                    self.settle(temp, Home::File(slot));
                }
            }
            Line::Broadcast { from, to } => self.broadcast(from, to),
            Line::DeclineIf(condition) => self.out.assembler.jump_if(condition, self.out.decline),
            Line::DetourIf(condition, helper) => {
                let detour = self.detour(helper, self.out.failed);
                self.out.assembler.jump_if(condition, detour.start);
                self.rejoin(detour);
            }
            Line::Translate(translation, to) => self.translate(translation, to),
            Line::Call { helper, indexed } => {
                if indexed {
                    let slots: Vec<Slot> = self.residents.keys().copied().collect();
                    slots.into_iter().for_each(|slot| self.vacate(slot));
                }
                self.evict(!KEPT_BY_CALLS);
                self.out.assembler.set(Register::RSI, helper as u64);
                detours::call_helper(&mut self.out.assembler);
                self.out.assembler.jump_if(Condition::Equal, self.out.failed);
            }
            Line::Kernel { function, job } => {
                self.evict(!KEPT_BY_CALLS);
                self.out.assembler.set(Register::RDI, job as u64);
                self.emit(Code::Mov_r64_rm64, &[Register::RSI.into(), WAVE_AREA.into()]);
                self.emit(Code::Mov_r64_rm64, &[Register::RDX.into(), SHARED_AREA.into()]);
                self.out.assembler.call(function);
            }
            Line::Overwrite(slot) => self.vacate(slot),
        }
        self.finish_reads(line);
    }

    fn broadcast(&mut self, from: Temp, to: Temp) {
        let (register, width) = (self.take_register(to), self.listing.width);
        let [low, whole] = [View::Xmm, View::Vector].map(|view| self.name(register, view).into());
        let class = self.listing.class(from);
        let (to_vector, fill, fill_from_general) = match class {
            Class::Quad => (LOAD_8, VPBROADCASTQ, Code::EVEX_Vpbroadcastq_zmm_k1z_r64),
            _ => (LOAD_4, VPBROADCASTD, Code::EVEX_Vpbroadcastd_zmm_k1z_r32),
        };
        let (code, source) = match (self.memory(from), width) {
            (Some(memory), _) => (fill.encoding(width), memory),
            (None, Width::Zmm) => (fill_from_general, self.read(from, class.view()).into()),
            (None, Width::Ymm) => {
                let general = self.read(from, class.view()).into();
                self.emit(to_vector.encoding(width), &[low, general]);
                (fill.encoding(width), low)
            }
        };
        self.emit(code, &[whole, source]);
        self.assign(to, register);
    }

    fn detour(&mut self, helper: usize, failed: Label) -> Detour {
        let [start, rejoin] = [(); 2].map(|()| self.out.assembler.label());
        Detour { start, helper, exchange: None, rejoin, failed, live: self.occupied }
    }

    fn rejoin(&mut self, detour: Detour) {
        self.out.assembler.place(detour.rejoin);
        self.out.detours.push(detour);
    }

    fn translate(&mut self, translation: Translation, to: Temp) {
        let Translation { address, windows, window, size, helper, exchange, is_guard } =
            translation;
        let [address, windows] = [address, windows].map(|it| self.read(it, View::Quad));
        let register = self.take_register(to);
        let end = self.name(register, View::Quad);
        let failed = if is_guard { self.out.decline } else { self.out.failed };
        let detour =
            Detour { exchange: Some((exchange, [address, end])), ..self.detour(helper, failed) };
        let field = |offset: usize| Argument::at(windows, (window + offset) as i64);
        self.emit(Code::Mov_r64_rm64, &[end.into(), address.into()]);
        // An address before the window wraps, and then fails one check or the other.
        self.emit(Code::Sub_r64_rm64, &[end.into(), field(offset_of!(Window, start))]);
        for (code, operand, outside) in [
            (Code::Add_rm64_imm32, size.into(), Condition::Below),
            (Code::Cmp_r64_rm64, field(offset_of!(Window, size)), Condition::Above),
        ] {
            self.emit(code, &[end.into(), operand]);
            self.out.assembler.jump_if(outside, detour.start);
        }
        self.emit(Code::Add_r64_rm64, &[end.into(), field(offset_of!(Window, host))]);
        self.rejoin(detour);
        if self.state(to).next_use != NEVER {
            self.assign(to, register);
        }
    }

    fn instruction(&mut self, line: &Line, code: Code, operands: &[Operand]) {
        line.reads(|temp| {
            self.pinned |= self.states[temp.0 as usize].register.map_or(0, Number::bit)
        });
        let mut arguments = SmallVec::<[Argument; 5]>::new();
        for &operand in operands {
            arguments.push(match operand {
                Operand::ReadAnywhere(temp, _) if let Some(memory) = self.memory_operand(temp) => {
                    memory
                }
                Operand::Read(temp, view) | Operand::ReadAnywhere(temp, view) => {
                    self.read(temp, view).into()
                }
                Operand::Where(mask) => {
                    Argument::Mask { register: self.read(mask, View::Mask), zeroes: false }
                }
                Operand::ZeroUnless(mask) => {
                    Argument::Mask { register: self.read(mask, View::Mask), zeroes: true }
                }
                Operand::At(pointer, offset) => {
                    Argument::at(self.read(pointer, View::Quad), offset.into())
                }
                Operand::Field(offset) => Argument::at(CONTEXT, offset as i64),
                Operand::Slot(slot) => in_file(slot),
                Operand::Immediate(number) => number.into(),
                Operand::Rounding(direction) => Argument::Rounding(direction),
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
            arguments[0] = self.name(register, view).into();
        }
        self.emit(code, &arguments);
    }
}
