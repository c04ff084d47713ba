//! The instructions for the higher operations, as far as the targets share them.

use wavehost_isa::ir::{Compound, Dot, Elements, Halves, Op, Primitive as P};

use super::vectors::Vectors;
use crate::jit::x86::Temp;
use crate::jit::x86::codes::*;

/// What makes `vpshufb` give zero.
const NO_BYTE: u8 = 0x80;

impl Vectors {
    /// Whether a higher operation has instructions of its own, and so is not to be expanded.
    pub fn claims(&self, op: &Op) -> bool {
        match *op {
            Op::Apply(primitive, _) => self.recipe(primitive).is_some(),
            Op::Compound(Compound::Dot(dot), _) => {
                dot.width < 16 || !dot.elements.contains(&Elements::Unsigned)
            }
            Op::Compound(Compound::Halves(halves), _) if on_halves(halves).is_some() => true,
            Op::Compound(Compound::Product(_), _) => true,
            Op::Compound(compound, _) => self.target.compound(compound).is_some(),
            _ => false,
        }
    }

    pub fn compound(&mut self, compound: Compound, operands: &[Temp]) -> Temp {
        match (compound, operands) {
            (Compound::Dot(dot @ Dot { width: 4, .. }), &[a, b, addend]) => {
                self.dot_nibbles(dot, [a, b], addend)
            }
            (Compound::Dot(dot), &[a, b, addend]) => self.target.dot(self, dot, [a, b], addend),
            (Compound::Halves(halves), &[a, b]) if let Some(code) = on_halves(halves) => {
                self.op(code, a, b)
            }
            _ => self.target.compound(compound).expect("it was claimed")(self, operands),
        }
    }

    fn dot_nibbles(&mut self, dot: Dot, words: [Temp; 2], addend: Temp) -> Temp {
        let is_signed = dot.elements.map(|it| it == Elements::Signed);
        let extend: [fn(u8) -> u8; 2] = [|it| it, |it| (it ^ 8).wrapping_sub(8)];
        let [a, b] =
            [0, 1].map(|n| self.look_up_nibbles(words[n], [extend[usize::from(is_signed[n])]; 2]));
        let elements = is_signed.map(|it| if it { Elements::Signed } else { Elements::Small });
        (0..2).fold(addend, |sum, n| {
            self.target.dot(self, Dot { width: 8, elements }, [a[n], b[n]], sum)
        })
    }

    /// See [`P::Permute`]. Picks that are constant leave only the shuffles that they need.
    pub(super) fn permute_bytes(&mut self, upper: Temp, lower: Temp, picks: Temp) -> Temp {
        const LAST: u8 = 13;
        let known =
            self.listing.known(picks).map(|it| (it as u32).to_le_bytes().map(|it| it.min(LAST)));
        let last = self.splat(u32::from_le_bytes([LAST; 4]));
        let picks = self.op(VPMINUB, picks, last);
        // What each pick stands for, or `None` if that is known to be `nothing` for all of them.
        let decode = |x: &mut Self, nothing: u8, meaning: &dyn Fn(u8) -> u8| match known {
            Some(picks) if picks.map(meaning) == [nothing; 4] => None,
            Some(picks) => Some(x.splat(u32::from_le_bytes(picks.map(meaning)))),
            None => Some(x.look_up(picks, meaning)),
        };

        let mut parts =
            Vec::from_iter([(lower, 0), (upper, 4)].into_iter().filter_map(|(word, first)| {
                let place =
                    |pick: u8| if (8..12).contains(&pick) { pick % 4 * 2 + 1 } else { pick };
                let in_word = |pick| Some(place(pick).wrapping_sub(first)).filter(|&it| it < 4);
                let places = decode(self, NO_BYTE, &|pick| in_word(pick).unwrap_or(NO_BYTE))?;
                Some(self.shuffle_within_words(word, places))
            }));
        parts.extend(decode(self, 0, &|pick| if pick == LAST { u8::MAX } else { 0 }));
        let bytes = parts.into_iter().reduce(|a, b| self.or(a, b)).unwrap_or_else(|| self.splat(0));

        let is_sign = |pick| if (8..12).contains(&pick) { u8::MAX } else { 0 };
        let Some(signs) = decode(self, 0, &is_sign) else { return bytes };
        let ones = self.splat(u32::MAX);
        let positive = self.op(VPSHUFB, ones, bytes);
        let [plain, spread] =
            [(signs, bytes), (positive, signs)].map(|(a, b)| self.op(VPANDN, a, b));
        self.or(plain, spread)
    }

    fn shuffle_within_words(&mut self, words: Temp, places: Temp) -> Temp {
        let known = self.listing.known(places);
        let starts = self.table(|n| known.unwrap_or(0) as u32 + 0x0404_0404 * (n % 4) as u32);
        let places = if known.is_some() { starts } else { self.add(places, starts) };
        self.op(VPSHUFB, words, places)
    }
}

fn on_halves(Halves { primitive, signed, saturates }: Halves) -> Option<Opcode> {
    Some(match (primitive, signed, saturates) {
        (P::Add, _, false) => VPADDW,
        (P::Add, false, true) => VPADDUSW,
        (P::Add, true, true) => VPADDSW,
        (P::Sub, _, false) => VPSUBW,
        (P::Sub, false, true) => VPSUBUSW,
        (P::Sub, true, true) => VPSUBSW,
        (P::Mul, _, false) => VPMULLW,
        (P::MinU, false, _) => VPMINUW,
        (P::MaxU, false, _) => VPMAXUW,
        (P::MinS, true, _) => VPMINSW,
        (P::MaxS, true, _) => VPMAXSW,
        _ => return None,
    })
}
