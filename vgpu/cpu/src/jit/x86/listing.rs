//! Straight-line x86 instructions whose registers are still to be chosen.

use std::ops::Range;

use iced_x86::{Code, RoundingControl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::codes::{Opcode, Width};
use crate::file::{Area, FIRST_TEMPORARY, Slot};

/// A value that is written once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Temp(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// 32 bits of a general register, whose upper half is zero.
    Word,
    Quad,
    Vector,
    Mask,
}

/// The name by which an instruction takes a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Byte,
    Short,
    Word,
    Quad,
    Mask,
    Xmm,
    Ymm,
    /// Half of a vector register, and all of it.
    Half,
    Vector,
}

impl Class {
    pub fn view(self) -> View {
        match self {
            Self::Word => View::Word,
            Self::Quad => View::Quad,
            Self::Vector => View::Vector,
            Self::Mask => View::Mask,
        }
    }
}

/// Where a temporary can be had without keeping a register for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    File(Slot),
    /// A field of the context, by its offset.
    Context(usize),
    /// An entry of the constant pool.
    Pool(usize),
    Immediate(u64),
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Read(Temp, View),
    /// The instruction can take it from memory too.
    ReadAnywhere(Temp, View),
    Write(Temp, View),
    /// The instruction overwrites a copy of `from`.
    Update {
        from: Temp,
        to: Temp,
        view: View,
    },
    /// The memory at a pointer plus a displacement.
    At(Temp, i32),
    /// A field of the context, by its offset.
    Field(usize),
    /// A place in the file. Writing it here rescues no temporary whose home it is.
    Slot(Slot),
    Immediate(i32),
    /// Follows the others, none of which may be in memory.
    Rounding(RoundingControl),
    /// These come last, and limit the instruction to the lanes of a mask.
    Where(Temp),
    ZeroUnless(Temp),
}

/// How an instruction uses the flags. Arithmetic's side effect on them is never relied upon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flags {
    Ignored,
    Compares,
    Reads,
}

/// What the last comparison found. In the order of x86's own condition codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Below,
    AboveOrEqual,
    Equal,
    NotEqual,
    BelowOrEqual,
    Above,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
}

impl Condition {
    /// The instructions that act on it: a jump, one that sets a byte, and a move of a quad.
    pub fn codes(self) -> [Code; 3] {
        use Code::*;
        match self {
            Self::Below => [Jb_rel32_64, Setb_rm8, Cmovb_r64_rm64],
            Self::AboveOrEqual => [Jae_rel32_64, Setae_rm8, Cmovae_r64_rm64],
            Self::Equal => [Je_rel32_64, Sete_rm8, Cmove_r64_rm64],
            Self::NotEqual => [Jne_rel32_64, Setne_rm8, Cmovne_r64_rm64],
            Self::BelowOrEqual => [Jbe_rel32_64, Setbe_rm8, Cmovbe_r64_rm64],
            Self::Above => [Ja_rel32_64, Seta_rm8, Cmova_r64_rm64],
            Self::Less => [Jl_rel32_64, Setl_rm8, Cmovl_r64_rm64],
            Self::GreaterOrEqual => [Jge_rel32_64, Setge_rm8, Cmovge_r64_rm64],
            Self::LessOrEqual => [Jle_rel32_64, Setle_rm8, Cmovle_r64_rm64],
            Self::Greater => [Jg_rel32_64, Setg_rm8, Cmovg_r64_rm64],
        }
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        use Condition::*;
        let pairs = [
            [Below, AboveOrEqual],
            [Equal, NotEqual],
            [BelowOrEqual, Above],
            [Less, GreaterOrEqual],
            [LessOrEqual, Greater],
        ];
        pairs.as_flattened()[self as usize ^ 1]
    }
}

/// Finds the host address of the end of some bytes, through a site's window.
#[derive(Clone, Copy, Debug)]
pub struct Translation {
    pub address: Temp,
    pub size: i32,
    /// The array of windows, and this one's offset in it.
    pub windows: Temp,
    pub window: usize,
    /// If the window does not hold them, this turns the address in `exchange` into the answer.
    pub helper: usize,
    pub exchange: Slot,
    /// If that fails, the block declines.
    pub is_guard: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Line {
    X86 {
        code: Code,
        operands: SmallVec<[Operand; 4]>,
        flags: Flags,
    },
    Define(Temp, Home),
    Put(Temp, Slot),
    /// Fills a vector with a word or a quad.
    Broadcast {
        from: Temp,
        to: Temp,
    },
    /// Only before the block has had any effect.
    DeclineIf(Condition),
    /// Runs the helper at this address, which is seldom needed, and disturbs no register.
    DetourIf(Condition, usize),
    Translate(Translation, Temp),
    /// Runs the helper at this address. If `indexed`, it may use any guest register.
    Call {
        helper: usize,
        indexed: bool,
    },
    /// Calls `function` with `job`, the wave's area and the shared one.
    Kernel {
        function: usize,
        job: usize,
    },
    /// What follows writes this slot by itself.
    Overwrite(Slot),
}

impl Line {
    pub(super) fn reads(&self, mut visit: impl FnMut(Temp)) {
        match *self {
            Self::X86 { ref operands, .. } => operands.iter().for_each(|operand| match *operand {
                Operand::Read(temp, _)
                | Operand::ReadAnywhere(temp, _)
                | Operand::Update { from: temp, .. }
                | Operand::Where(temp)
                | Operand::ZeroUnless(temp)
                | Operand::At(temp, _) => visit(temp),
                Operand::Write(..)
                | Operand::Field(_)
                | Operand::Slot(_)
                | Operand::Immediate(_)
                | Operand::Rounding(_) => {}
            }),
            Self::Put(temp, _) | Self::Broadcast { from: temp, .. } => visit(temp),
            Self::Translate(Translation { address, windows, .. }, _) => {
                [address, windows].into_iter().for_each(visit)
            }
            Self::Define(..) | Self::DeclineIf(_) | Self::DetourIf(..) | Self::Call { .. } => {}
            Self::Kernel { .. } | Self::Overwrite(_) => {}
        }
    }

    pub(super) fn result(&self) -> Option<Temp> {
        match *self {
            Self::X86 { ref operands, .. } => match operands[0] {
                Operand::Write(temp, _) | Operand::Update { to: temp, .. } => Some(temp),
                _ => None,
            },
            Self::Define(temp, _) | Self::Broadcast { to: temp, .. } => Some(temp),
            _ => None,
        }
    }
}

/// The words of a constant vector, or the one of a constant mask.
pub type Constant = SmallVec<[u32; 16]>;

pub struct Listing {
    pub width: Width,
    pub(super) lines: Vec<Line>,
    pub(super) classes: Vec<Class>,
    /// The words of the shared area that are spoken for.
    pub(super) shared_words: u32,
    pool: Vec<Constant>,
    pooled: FxHashMap<Constant, Temp>,
    constants: FxHashMap<Temp, Home>,
}

impl Listing {
    pub fn new(width: Width) -> Self {
        let (lines, classes, pool, pooled, constants) = Default::default();
        Self { width, lines, classes, shared_words: 0, pool, pooled, constants }
    }

    pub fn length(&self) -> usize {
        self.lines.len()
    }

    /// The instructions among some lines, and the constants that they have to fetch.
    pub fn cost(&self, lines: Range<usize>) -> usize {
        let mut cost = 0;
        for line in self.lines[lines].iter().filter(|line| matches!(line, Line::X86 { .. })) {
            cost += 1;
            line.reads(|temp| cost += usize::from(self.constants.contains_key(&temp)));
        }
        cost
    }

    /// Takes back what some lines do to memory. The rest of them goes if nothing uses it.
    pub fn cancel_stores(&mut self, lines: Range<usize>) {
        let unused = self.temp(Class::Word);
        let stores = self.lines[lines].iter_mut().filter(|line| line.result().is_none());
        stores.for_each(|line| *line = Line::Define(unused, Home::Immediate(0)));
    }

    pub fn temp(&mut self, class: Class) -> Temp {
        self.classes.push(class);
        Temp(self.classes.len() as u32 - 1)
    }

    pub fn class(&self, temp: Temp) -> Class {
        self.classes[temp.0 as usize]
    }

    /// Sets aside `words` words of the shared area, aligned to their number.
    pub fn reserve(&mut self, words: u32) -> Slot {
        let offset = self.shared_words.max(FIRST_TEMPORARY).next_multiple_of(words);
        self.shared_words = offset + words;
        Slot { area: Area::Shared, offset }
    }

    pub fn emit(&mut self, code: impl Into<Opcode>, operands: &[Operand], flags: Flags) {
        let code = code.into().encoding(self.width);
        self.lines.push(Line::X86 { code, operands: operands.into(), flags });
    }

    /// Emits a comparison, for the next line or the exit to act on.
    pub fn compare(&mut self, code: Code, operands: &[Operand]) {
        self.emit(code, operands, Flags::Compares);
    }

    fn emit_result(&mut self, code: Opcode, result: Operand, rest: &[Operand]) {
        let code = code.encoding(self.width);
        let operands = [result].iter().chain(rest).copied().collect();
        self.lines.push(Line::X86 { code, operands, flags: Flags::Ignored });
    }

    /// Emits an instruction whose first operand is a new temporary.
    pub fn produce(&mut self, code: impl Into<Opcode>, class: Class, rest: &[Operand]) -> Temp {
        self.produce_as(code, class, class.view(), rest)
    }

    /// For an instruction that names only a part of its result's register.
    pub fn produce_as(
        &mut self,
        code: impl Into<Opcode>,
        class: Class,
        view: View,
        rest: &[Operand],
    ) -> Temp {
        let to = self.temp(class);
        self.emit_result(code.into(), Operand::Write(to, view), rest);
        to
    }

    /// Emits an instruction that overwrites its first operand, on a copy of `from`.
    pub fn update(
        &mut self,
        code: impl Into<Opcode>,
        class: Class,
        from: Temp,
        rest: &[Operand],
    ) -> Temp {
        let to = self.temp(class);
        self.emit_result(code.into(), Operand::Update { from, to, view: class.view() }, rest);
        to
    }

    /// A temporary for what `home` holds at this point.
    pub fn define(&mut self, class: Class, home: Home) -> Temp {
        let temp = self.temp(class);
        self.lines.push(Line::Define(temp, home));
        if matches!(home, Home::Pool(_) | Home::Immediate(_)) {
            self.constants.insert(temp, home);
        }
        temp
    }

    pub fn constant(&mut self, class: Class, words: Constant) -> Temp {
        if let Some(&temp) = self.pooled.get(&words) {
            return temp;
        }
        self.pool.push(words.clone());
        let temp = self.define(class, Home::Pool(self.pool.len() - 1));
        self.pooled.insert(words, temp);
        temp
    }

    pub fn table(&mut self, entry: impl FnMut(usize) -> u32) -> Temp {
        self.constant(Class::Vector, (0..self.width.words()).map(entry).collect())
    }

    /// The bits of a constant scalar or mask, or the word that fills a constant vector.
    pub fn known(&self, temp: Temp) -> Option<u64> {
        match *self.constants.get(&temp)? {
            Home::Immediate(bits) => Some(bits),
            Home::Pool(entry) => {
                let words = &self.pool[entry];
                words.iter().all(|&word| word == words[0]).then(|| words[0].into())
            }
            _ => None,
        }
    }

    pub fn put(&mut self, temp: Temp, slot: Slot) {
        self.lines.push(Line::Put(temp, slot));
    }

    pub fn broadcast(&mut self, from: Temp) -> Temp {
        if let Some(bits) = self.known(from) {
            let is_quad = self.class(from) == Class::Quad;
            return self.table(|n| if is_quad && n % 2 == 1 { bits >> 32 } else { bits } as u32);
        }
        let to = self.temp(Class::Vector);
        self.lines.push(Line::Broadcast { from, to });
        to
    }

    pub fn decline_if(&mut self, condition: Condition) {
        self.lines.push(Line::DeclineIf(condition));
    }

    pub fn detour_if(&mut self, condition: Condition, helper: usize) {
        self.lines.push(Line::DetourIf(condition, helper));
    }

    /// This stays even if nothing uses the result, for it may fail.
    pub fn translate(&mut self, translation: Translation) -> Temp {
        let end = self.temp(Class::Quad);
        self.lines.push(Line::Translate(translation, end));
        end
    }

    pub fn call(&mut self, helper: usize, indexed: bool) {
        self.lines.push(Line::Call { helper, indexed });
    }

    pub fn call_kernel(&mut self, function: usize, job: usize) {
        self.lines.push(Line::Kernel { function, job });
    }

    pub fn overwrite(&mut self, slot: Slot) {
        self.lines.push(Line::Overwrite(slot));
    }

    /// Drops the lines whose results nothing uses. The last comparison stays, for the exit.
    pub(super) fn remove_dead_lines(&mut self, mut flags_wanted: bool) {
        let mut used = vec![false; self.classes.len()];
        let mut kept = vec![false; self.lines.len()];
        for (line, kept) in self.lines.iter().zip(&mut kept).rev() {
            *kept = match line {
                Line::X86 { flags: Flags::Compares, .. } => std::mem::take(&mut flags_wanted),
                _ => line.result().is_none_or(|temp| used[temp.0 as usize]),
            };
            if *kept {
                flags_wanted |= matches!(
                    line,
                    Line::X86 { flags: Flags::Reads, .. } | Line::DeclineIf(_) | Line::DetourIf(..)
                );
                line.reads(|temp| used[temp.0 as usize] = true);
            }
        }
        let mut kept = kept.into_iter();
        self.lines.retain(|_| kept.next() == Some(true));
    }

    /// The constants that are used, vectors first for their alignment, and each entry's offset.
    pub(super) fn lay_out_pool(&self) -> (Vec<u32>, Vec<usize>) {
        let mut entries = Vec::from_iter(self.lines.iter().filter_map(|line| match *line {
            Line::Define(_, Home::Pool(entry)) => Some(entry),
            _ => None,
        }));
        entries.sort_by_key(|&entry| self.pool[entry].len() == 1);
        let (mut words, mut places) = (Vec::new(), vec![0; self.pool.len()]);
        for entry in entries {
            places[entry] = size_of_val(&words[..]);
            words.extend_from_slice(&self.pool[entry]);
        }
        words.resize(words.len().next_multiple_of(self.width.words()), 0);
        (words, places)
    }
}
