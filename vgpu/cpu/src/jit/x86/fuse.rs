//! Shortens a listing, now that it is known how often and for how long each temporary is used.
//!
//! An instruction whose result is read just once may become part of the one that reads it. One that
//! overwrites an operand is given a form in which that operand is needed no more, and so no copy.

use iced_x86::Code::{self, *};
use smallvec::{SmallVec, smallvec};

use super::codes::*;
use super::listing::Operand::{
    self, Immediate, Read, ReadAnywhere, Update, Where, Write, ZeroUnless,
};
use super::listing::View::{Mask, Vector};
use super::listing::{Line, Listing, Temp};

/// How many lines an instruction may move. Its operands are held for that much longer.
const REACH: usize = 32;
const TERNARY_LOGIC: Code = EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8;
/// The truth tables of that instruction's three operands.
const INPUTS: [u8; 3] = [0xf0, 0xcc, 0xaa];
const COMPARISONS: [Code; 3] = [
    EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
    EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
];
/// Common instructions for which a mask has a bit for each word.
const BY_WORD: [Opcode; 12] =
    [VPADDD, VPSUBD, VPAND, VPOR, VPXOR, VPSLLD, VPSRLD, VPSRAD, VPERMD, VADDPS, VSUBPS, VMULPS];
/// Forms that overwrite `c`, `b` and `a` with `a * b + c`. They all choose among NaNs alike.
const FMAS: [[Opcode; 3]; 2] =
    [[VFMADD231PS, VFMADD213PS, VFMADD132PS], [VFMADD231PD, VFMADD213PD, VFMADD132PD]];
/// Forms that overwrite the indices, and the first of the two vectors that they pick from.
const PERMUTES: [[Code; 2]; 2] = [
    [EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32],
    [EVEX_Vpermi2b_zmm_k1z_zmm_zmmm512, EVEX_Vpermt2b_zmm_k1z_zmm_zmmm512],
];

type Instruction = (Code, SmallVec<[Operand; 4]>);

#[derive(Clone, Copy, Default)]
struct Life {
    made: usize,
    last_read: usize,
    reads: u32,
}

struct Fuser<'a> {
    listing: &'a mut Listing,
    lives: Vec<Life>,
    now: usize,
}

/// The listing must have no dead lines, and is left with some.
pub fn fuse(listing: &mut Listing) {
    let mut lives = vec![Life::default(); listing.classes.len()];
    for (now, line) in listing.lines.iter().enumerate() {
        line.result().into_iter().for_each(|temp| lives[temp.0 as usize].made = now);
        line.reads(|temp| {
            let life = &mut lives[temp.0 as usize];
            (life.last_read, life.reads) = (now, life.reads + 1);
        });
    }
    let mut fuser = Fuser { listing, lives, now: 0 };
    for now in 0..fuser.listing.lines.len() {
        fuser.now = now;
        while let Some(better) = fuser.improved() {
            fuser.replace(better);
        }
    }
}

impl Fuser<'_> {
    fn instruction(&self, at: usize) -> Option<(Code, &[Operand])> {
        let Line::X86 { code, ref operands, .. } = self.listing.lines[at] else { return None };
        Some((code, operands))
    }

    /// The instruction that makes a temporary, if it is near and for the current one alone.
    fn maker(&self, temp: Temp) -> Option<(Code, &[Operand])> {
        let Life { made, reads, .. } = self.lives[temp.0 as usize];
        (reads == 1 && self.now - made <= REACH).then(|| self.instruction(made))?
    }

    /// Whether the current instruction can overwrite a temporary's register.
    fn is_spent(&self, temp: Temp) -> bool {
        let Life { made, last_read, .. } = self.lives[temp.0 as usize];
        last_read <= self.now && !matches!(self.listing.lines[made], Line::Define(..))
    }

    fn replace(&mut self, better: Instruction) {
        let line = &mut self.listing.lines[self.now];
        if let Line::X86 { code, operands, .. } = line {
            (*code, *operands) = better;
        }
        line.reads(|temp| {
            let life = &mut self.lives[temp.0 as usize];
            life.last_read = life.last_read.max(self.now);
        });
    }

    fn improved(&self) -> Option<Instruction> {
        let (code, operands) = self.instruction(self.now)?;
        match (code, operands) {
            (VEX_Knotw_kr_kr, &[result, Read(truth, _)]) => {
                let (code, [a, b], predicate) = self.comparison(truth)?;
                Some((code, smallvec![result, a, b, Immediate(predicate ^ 4)]))
            }
            (VEX_Kandw_kr_kr_kr, &[result, Read(first, Mask), Read(second, Mask)]) => {
                [(second, first), (first, second)].into_iter().find_map(|(truth, other)| {
                    let (code, [a, b], predicate) = self.comparison(truth)?;
                    Some((code, smallvec![result, a, b, Immediate(predicate), Where(other)]))
                })
            }
            (
                EVEX_Vmovups_zmm_k1z_zmmm512,
                &[result, ReadAnywhere(made, Vector), mask @ ZeroUnless(_)],
            ) => self.masked(made, result, mask),
            (
                EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32,
                &[Write(to, view), Read(from, _), ReadAnywhere(made, _), mask],
            ) if self.is_spent(from) => self.masked(made, Update { from, to, view }, mask),
            (_, &[Update { from, to, .. }, Read(a, Vector), ReadAnywhere(b, Vector)]) => {
                (!self.is_spent(from)).then(|| self.without_copy(code, to, [a, b, from]))?
            }
            _ => self.ternary_logic(code, operands),
        }
    }

    fn comparison(&self, truth: Temp) -> Option<(Code, [Operand; 2], i32)> {
        let (code, &[_, a @ Read(..), b @ ReadAnywhere(..), Immediate(predicate)]) =
            self.maker(truth)?
        else {
            return None;
        };
        COMPARISONS.contains(&code).then_some((code, [a, b], predicate))
    }

    /// The instruction that makes a vector, for the lanes of a mask alone.
    fn masked(&self, made: Temp, result: Operand, mask: Operand) -> Option<Instruction> {
        let (code, &[_, a @ Read(..), b @ (ReadAnywhere(..) | Immediate(_))]) = self.maker(made)?
        else {
            return None;
        };
        let is_by_word = BY_WORD.iter().any(|it| it.encoding(Width::Zmm) == code);
        is_by_word.then(|| (code, smallvec![result, a, b, mask]))
    }

    /// Another form of an instruction that reads `a` and `b` and overwrites `c`.
    fn without_copy(&self, code: Code, to: Temp, [a, b, c]: [Temp; 3]) -> Option<Instruction> {
        let form = |code, [from, second, third]: [Temp; 3]| {
            let result = Update { from, to, view: Vector };
            let operands = || smallvec![result, Read(second, Vector), ReadAnywhere(third, Vector)];
            self.is_spent(from).then(|| (code, operands()))
        };
        if let Some(&[_, other]) = PERMUTES.iter().find(|forms| forms[0] == code) {
            return form(other, [a, c, b]);
        }
        let encoded = FMAS.map(|forms| forms.map(|it| it.encoding(self.listing.width)));
        let [_, over_b, over_a] = encoded.into_iter().find(|forms| forms[0] == code)?;
        form(over_b, [b, a, c]).or_else(|| form(over_a, [a, c, b]))
    }

    /// One instruction for two bitwise ones that have no more than three inputs.
    fn ternary_logic(&self, code: Code, operands: &[Operand]) -> Option<Instruction> {
        let outer = Bitwise::of(code, operands)?;
        outer.inputs.into_iter().find_map(|link| {
            let inner = self.maker(link).and_then(|(code, it)| Bitwise::of(code, it))?;
            let is_ones = |temp| self.listing.known(temp) == Some(u32::MAX.into());
            let mut inputs = SmallVec::<[Temp; 6]>::new();
            for temp in inner.inputs.into_iter().chain(outer.inputs) {
                if temp != link && !is_ones(temp) && !inputs.contains(&temp) {
                    inputs.push(temp);
                }
            }
            // The first is overwritten, and the last may be in memory.
            inputs.sort_by_key(|&it| (!self.is_spent(it), self.listing.known(it).is_some()));
            (inputs.len() <= 3 && self.is_spent(*inputs.first()?)).then_some(())?;
            inputs.resize(3, inputs[inputs.len() - 1]);

            let table = |temp| inputs.iter().position(|&it| it == temp).map_or(0xff, |n| INPUTS[n]);
            let table = outer.apply(|it| if it == link { inner.apply(table) } else { table(it) });
            let result = Update { from: inputs[0], to: outer.result, view: Vector };
            let [second, third] = [Read(inputs[1], Vector), ReadAnywhere(inputs[2], Vector)];
            Some((TERNARY_LOGIC, smallvec![result, second, third, Immediate(table.into())]))
        })
    }
}

/// A bitwise instruction of AVX-512, as a truth table.
struct Bitwise {
    result: Temp,
    inputs: [Temp; 3],
    table: u8,
}

impl Bitwise {
    fn of(code: Code, operands: &[Operand]) -> Option<Self> {
        let [x, y, _] = INPUTS;
        match *operands {
            [Write(result, Vector), Read(a, _), ReadAnywhere(b, _)] => {
                let tables = [(VPAND, x & y), (VPANDN, !x & y), (VPOR, x | y), (VPXOR, x ^ y)];
                let (_, table) = tables.into_iter().find(|it| it.0.encoding(Width::Zmm) == code)?;
                Some(Self { result, inputs: [a, b, b], table })
            }
            [Update { from, to, .. }, Read(b, _), ReadAnywhere(c, _), Immediate(table)] => {
                let inputs = [from, b, c];
                (code == TERNARY_LOGIC).then_some(Self { result: to, inputs, table: table as u8 })
            }
            _ => None,
        }
    }

    /// Works it out on eight bits of each input.
    fn apply(&self, bits_of: impl Fn(Temp) -> u8) -> u8 {
        let inputs = self.inputs.map(bits_of);
        let row = |bit: u8| inputs.iter().fold(0, |row, input| row << 1 | input >> bit & 1);
        (0..8).fold(0, |bits, bit| bits | (self.table >> row(bit) & 1) << bit)
    }
}
