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

    /// The entry at each index, or `otherwise` beyond the last. They fit in one vector.
    pub fn entry(&mut self, entries: &[u32], index: Temp, otherwise: Temp) -> Temp {
        let table = self.table(|n| entries.get(n).copied().unwrap_or(0));
        let (found, count) = (self.op(VPERMD, index, table), self.splat(entries.len() as u32));
        let is_inside = self.apply_narrow(P::LtU, &[index, count]);
        self.select(is_inside, found, otherwise)
    }

    /// See [`P::Permute`].
    pub(super) fn permute_bytes(&mut self, upper: Temp, lower: Temp, picks: Temp) -> Temp {
        let decoded = self.decoded.get(&picks).copied().unwrap_or_else(|| self.decode(picks));
        let [from_lower, from_upper, ones, signs] = *self.decoded.entry(picks).or_insert(decoded);
        let shuffled = [(lower, from_lower), (upper, from_upper)]
            .map(|(words, places)| Some(self.op(VPSHUFB, words, places?)));
        let bytes = shuffled.into_iter().chain([ones]).flatten().reduce(|a, b| self.or(a, b));
        let bytes = bytes.unwrap_or_else(|| self.splat(0));
        let Some(signs) = signs else { return bytes };
        let all = self.splat(u32::MAX);
        let positive = self.op(VPSHUFB, all, bytes);
        let [plain, spread] =
            [(signs, bytes), (positive, signs)].map(|(a, b)| self.op(VPANDN, a, b));
        self.or(plain, spread)
    }

    /// How to shuffle the lower word and the upper, which bytes are to be all ones, and which are
    /// to be filled with their signs. Each is `None` if constant picks have no use for it.
    fn decode(&mut self, picks: Temp) -> [Option<Temp>; 4] {
        type Meaning = fn(u8) -> u8;
        const ONES: u8 = 13;
        const SIGNS: std::ops::Range<u8> = 8..12;
        fn place(pick: u8, word: u8) -> u8 {
            let byte = if SIGNS.contains(&pick) { pick % 4 * 2 + 1 } else { pick };
            if byte / 4 == word { byte % 4 } else { NO_BYTE }
        }
        let meanings: [(Meaning, u8); 4] = [
            (|pick| place(pick, 0), NO_BYTE),
            (|pick| place(pick, 1), NO_BYTE),
            (|pick| if pick >= ONES { u8::MAX } else { 0 }, 0),
            (|pick| if SIGNS.contains(&pick) { u8::MAX } else { 0 }, 0),
        ];
        let (known, last) = (self.listing.known(picks), self.splat(u32::from_le_bytes([ONES; 4])));
        let picks = self.op(VPMINUB, picks, last);
        meanings.map(|(meaning, nothing)| {
            // A shuffle counts from the first of every four words.
            let start =
                |n: usize| if nothing == NO_BYTE { 0x0404_0404 * (n % 4) as u32 } else { 0 };
            if let Some(bytes) = known.map(|picks| (picks as u32).to_le_bytes().map(meaning)) {
                let word = u32::from_le_bytes(bytes);
                return (bytes != [nothing; 4]).then(|| self.table(|n| word + start(n)));
            }
            let (bytes, starts) = (self.look_up(picks, meaning), self.table(start));
            Some(if nothing == NO_BYTE { self.add(bytes, starts) } else { bytes })
        })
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
