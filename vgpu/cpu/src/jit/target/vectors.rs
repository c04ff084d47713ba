//! Operations on one slice, whatever its width.
//!
//! A *truth* is a condition for each lane, in whatever form the target likes.
//!
//! A 64-bit value is passed around as its low words and its high words. Instructions on quads, and
//! memory, want *rows*, in which each lane's words are side by side. Making rows of what was just
//! taken from rows gives those back, so a run of 64-bit arithmetic converts only at its ends.

use std::ops::Range;

use iced_x86::Code;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavehost_isa::ir::{Compound, Dot, Primitive, Type};

use crate::jit::x86::Operand::{self, Immediate, Read, ReadAnywhere};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Class, Condition, Home, Listing, Temp, View};

/// A value's low and high words. A narrow value, or a truth, comes twice.
pub type Slice = [Temp; 2];
pub type Rows = [Temp; 2];
pub type Recipe = fn(&mut Vectors, [Slice; 3]) -> Slice;
pub type CompoundRecipe = fn(&mut Vectors, &[Temp]) -> Temp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
}

/// What differs between processors. Constants have been dealt with by the time that it is asked.
pub trait Target: Sync {
    fn width(&self) -> Width;
    /// Its own way to a primitive, if it has one.
    fn recipe(&self, primitive: Primitive) -> Option<Recipe>;
    fn compound(&self, compound: Compound) -> Option<CompoundRecipe>;
    /// Of bytes, or of halves that may be read as signed.
    fn dot(&self, x: &mut Vectors, dot: Dot, words: [Temp; 2], addend: Temp) -> Temp;

    fn constant_truth(&self, x: &mut Vectors, bits: u32) -> Temp;
    /// The truth that has a word's bits, from the `first` on.
    fn truth_of_bits(&self, x: &mut Vectors, word: Temp, first: usize) -> Temp;
    /// A bit for each lane, in a general register of `class`.
    fn bits(&self, x: &mut Vectors, truth: Temp, class: Class) -> Temp;
    /// A vector that is all ones where the truth holds, and zero elsewhere.
    fn words_of_truth(&self, x: &mut Vectors, truth: Temp) -> Temp;
    fn combine(&self, x: &mut Vectors, logic: Logic, a: Temp, b: Temp) -> Temp;
    /// Compares, so that the condition holds if the truth does in any lane.
    fn any(&self, x: &mut Vectors, truth: Temp) -> Condition;
    fn select(&self, x: &mut Vectors, truth: Temp, yes: Temp, no: Temp) -> Temp;
    fn select_rows(&self, x: &mut Vectors, truth: Temp, yes: Rows, no: Rows) -> Rows;

    /// The lanes that `interleave` keeps together.
    fn group(&self) -> usize;
    /// Takes `unit` words from each in turn: those of the first half of each group, and of the second.
    fn interleave(&self, x: &mut Vectors, vectors: [Temp; 2], unit: usize) -> Rows;
    fn deinterleave(&self, x: &mut Vectors, rows: Rows, unit: usize) -> [Temp; 2];
    /// Whether `permute` can take `size` bytes from this far into a vector.
    fn can_pick(&self, byte: usize, size: usize) -> bool;
    /// Starts each lane's word with the byte that it picks, counting through all the `sources`.
    fn permute(&self, x: &mut Vectors, sources: &[Temp], picks: &[Option<usize>]) -> Temp;
    /// The words of `sources` that `lanes` name, modulo their number.
    fn shuffle(&self, x: &mut Vectors, sources: &[Temp], lanes: Temp) -> Temp;
    /// The low `size` bytes of each word, side by side.
    fn narrow(&self, x: &mut Vectors, words: Temp, size: usize) -> Temp;
    fn store_where(&self, x: &mut Vectors, truth: Temp, to: Operand, words: Temp);
    /// Whether that beats storing a known set of lanes in pieces.
    fn stores_masks_quickly(&self) -> bool;
}

/// Emits some instructions, unless it does not apply.
type Way<'a, T> = &'a dyn Fn(&mut Vectors) -> Option<T>;

/// A listing for a target, and what is known of the vectors in it.
pub struct Vectors {
    pub listing: Listing,
    pub target: &'static dyn Target,
    truths: FxHashMap<Temp, u32>,
    /// By the unit: the rows that are known to interleave two vectors, and the other way round.
    interleaved: FxHashMap<([Temp; 2], usize), Rows>,
    deinterleaved: FxHashMap<(Rows, usize), [Temp; 2]>,
    /// For words that were made from packed halves, those.
    packed: FxHashMap<Temp, Temp>,
    /// What the picks of byte permutes have been turned into.
    pub(super) decoded: FxHashMap<Temp, [Option<Temp>; 4]>,
}

macro_rules! shorthand {
    ($($name:ident = $code:ident;)*) => {$(
        pub fn $name(&mut self, a: Temp, b: Temp) -> Temp {
            self.op($code, a, b)
        }
    )*};
}

impl Vectors {
    pub(super) fn new(target: &'static dyn Target) -> Self {
        let (truths, interleaved, deinterleaved, packed, decoded) = Default::default();
        Self {
            listing: Listing::new(target.width()),
            target,
            truths,
            interleaved,
            deinterleaved,
            packed,
            decoded,
        }
    }

    /// The lanes in a slice.
    pub fn lanes(&self) -> usize {
        self.listing.width.words()
    }

    /// Emits each of several `ways` to the same end, and takes back all but the shortest. One that
    /// takes no more than `enough` instructions ends the search.
    pub fn shortest<T>(&mut self, enough: usize, ways: &[Way<T>]) -> T {
        let mut best: Option<(usize, T, Range<usize>)> = None;
        for way in ways {
            let start = self.listing.length();
            let Some(result) = way(self) else { continue };
            let lines = start..self.listing.length();
            let tried = (self.listing.cost(lines.clone()), result, lines);
            let loser = match &best {
                Some((least, ..)) if *least <= tried.0 => Some(tried),
                _ => best.replace(tried),
            };
            loser.into_iter().for_each(|(.., lines)| self.listing.cancel_stores(lines));
            if best.as_ref().is_some_and(|(cost, ..)| *cost <= enough) {
                break;
            }
        }
        best.expect("some way always works").1
    }

    shorthand! {
        and = VPAND;
        or = VPOR;
        xor = VPXOR;
        add = VPADDD;
        sub = VPSUBD;
    }

    pub fn produce(&mut self, code: impl Into<Opcode>, operands: &[Operand]) -> Temp {
        self.listing.produce(code, Class::Vector, operands)
    }

    /// An instruction whose result fills only the start of a vector.
    pub fn produce_as(
        &mut self,
        code: impl Into<Opcode>,
        view: View,
        operands: &[Operand],
    ) -> Temp {
        self.listing.produce_as(code, Class::Vector, view, operands)
    }

    pub fn table(&mut self, entry: impl FnMut(usize) -> u32) -> Temp {
        self.listing.table(entry)
    }

    pub fn splat(&mut self, word: u32) -> Temp {
        self.table(|_| word)
    }

    pub fn splat64(&mut self, quad: u64) -> Temp {
        self.table(|n| (quad >> (n % 2 * 32)) as u32)
    }

    pub fn op(&mut self, code: impl Into<Opcode>, a: Temp, b: Temp) -> Temp {
        self.produce(code, &[Read(a, View::Vector), ReadAnywhere(b, View::Vector)])
    }

    pub fn mix(&mut self, code: impl Into<Opcode>, a: Temp, b: Temp, how: i32) -> Temp {
        self.produce(code, &[Read(a, View::Vector), ReadAnywhere(b, View::Vector), Immediate(how)])
    }

    pub fn unary(&mut self, code: impl Into<Opcode>, a: Temp) -> Temp {
        self.produce(code, &[ReadAnywhere(a, View::Vector)])
    }

    /// An instruction that reads only the low half of `a`.
    pub fn widen(&mut self, code: Opcode, a: Temp) -> Temp {
        self.produce(code, &[ReadAnywhere(a, View::Half)])
    }

    pub fn with_immediate(&mut self, code: impl Into<Opcode>, a: Temp, number: i32) -> Temp {
        self.produce(code, &[Read(a, View::Vector), Immediate(number)])
    }

    /// An instruction that reads `a` and `b`, and overwrites `c`.
    pub fn fused(&mut self, code: impl Into<Opcode>, a: Temp, b: Temp, c: Temp) -> Temp {
        self.listing.update(
            code,
            Class::Vector,
            c,
            &[Read(a, View::Vector), ReadAnywhere(b, View::Vector)],
        )
    }

    /// Keeps the low `size` bytes of each word.
    pub fn truncate(&mut self, words: Temp, size: usize) -> Temp {
        if size >= 4 {
            return words;
        }
        let mask = self.splat((1 << (8 * size)) - 1);
        self.and(words, mask)
    }

    // Truths.

    fn every_lane(&self) -> u32 {
        (1 << self.lanes()) - 1
    }

    /// From the low bits.
    pub fn truth(&mut self, bits: u32) -> Temp {
        let bits = bits & self.every_lane();
        let truth = self.target.constant_truth(self, bits);
        self.truths.insert(truth, bits);
        truth
    }

    pub fn known_truth(&self, truth: Temp) -> Option<u32> {
        self.truths.get(&truth).copied()
    }

    /// Whether a truth is known to hold in every lane, or in none.
    pub fn settled(&self, truth: Temp) -> Option<bool> {
        let bits = self.known_truth(truth)?;
        (bits == 0 || bits == self.every_lane()).then_some(bits != 0)
    }

    pub fn truth_of_bits(&mut self, word: Temp, first: usize) -> Temp {
        match self.listing.known(word) {
            Some(bits) => self.truth((bits >> first) as u32),
            None => self.target.truth_of_bits(self, word, first),
        }
    }

    pub fn bits(&mut self, truth: Temp, class: Class) -> Temp {
        match self.known_truth(truth) {
            Some(bits) => self.listing.define(class, Home::Immediate(bits.into())),
            None => self.target.bits(self, truth, class),
        }
    }

    pub fn combine(&mut self, logic: Logic, a: Temp, b: Temp) -> Temp {
        if let [Some(a), Some(b)] = [a, b].map(|it| self.known_truth(it)) {
            return self.truth([a & b, a | b, a ^ b][logic as usize]);
        }
        let (a, b) = if self.settled(a).is_some() { (b, a) } else { (a, b) };
        match (logic, self.settled(b)) {
            (Logic::And, Some(true)) | (Logic::Or | Logic::Xor, Some(false)) => a,
            (Logic::And, Some(false)) | (Logic::Or, Some(true)) => b,
            _ => self.target.combine(self, logic, a, b),
        }
    }

    pub fn not(&mut self, truth: Temp) -> Temp {
        let always = self.truth(u32::MAX);
        self.combine(Logic::Xor, truth, always)
    }

    pub fn select(&mut self, truth: Temp, yes: Temp, no: Temp) -> Temp {
        match self.settled(truth) {
            Some(holds) => [no, yes][usize::from(holds)],
            None => self.target.select(self, truth, yes, no),
        }
    }

    /// Works on rows where they are to hand.
    pub fn select64(&mut self, truth: Temp, yes: Slice, no: Slice) -> Slice {
        if self.settled(truth).is_some() || !(self.has_rows(yes) && self.has_rows(no)) {
            return [0, 1].map(|n| self.select(truth, yes[n], no[n]));
        }
        let (yes, no) = (self.join(yes), self.join(no));
        let rows = self.target.select_rows(self, truth, yes, no);
        self.split(rows)
    }

    pub fn zero_unless(&mut self, truth: Temp, words: Temp) -> Temp {
        let zero = self.splat(0);
        self.select(truth, words, zero)
    }

    // Rows.

    /// Which lane a piece of a row belongs to, if each has so many `words`.
    pub fn lane_in_row(&self, words: usize, row: usize, piece: usize) -> usize {
        let in_group = self.target.group() / words;
        piece / in_group * self.target.group() + row * in_group + piece % in_group
    }

    fn note_rows(&mut self, vectors: [Temp; 2], rows: Rows, unit: usize) {
        self.interleaved.insert((vectors, unit), rows);
        self.deinterleaved.insert((rows, unit), vectors);
    }

    fn interleave(&mut self, vectors: [Temp; 2], unit: usize) -> Rows {
        let known = self.interleaved.get(&(vectors, unit)).copied();
        let rows = known.unwrap_or_else(|| self.target.interleave(self, vectors, unit));
        self.note_rows(vectors, rows, unit);
        rows
    }

    fn deinterleave(&mut self, rows: Rows, unit: usize) -> [Temp; 2] {
        let known = self.deinterleaved.get(&(rows, unit)).copied();
        let vectors = known.unwrap_or_else(|| self.target.deinterleave(self, rows, unit));
        self.note_rows(vectors, rows, unit);
        vectors
    }

    /// Whether joining these words would cost nothing.
    pub fn has_rows(&self, words: Slice) -> bool {
        self.interleaved.contains_key(&(words, 1))
            || words.iter().all(|&it| self.listing.known(it).is_some())
    }

    pub fn join(&mut self, words: Slice) -> Rows {
        match words.map(|word| self.listing.known(word)) {
            [Some(low), Some(high)] => [self.splat64(low | high << 32); 2],
            _ => self.interleave(words, 1),
        }
    }

    pub fn split(&mut self, rows: Rows) -> Slice {
        self.deinterleave(rows, 1)
    }

    /// Says that every lane of these words is the same, and that `row` is full of them.
    pub fn note_uniform(&mut self, words: Slice, row: Temp) {
        self.note_rows(words, [row; 2], 1);
    }

    /// The rows of one, two or four words.
    pub fn rows_of(&mut self, words: &[Temp]) -> SmallVec<[Temp; 4]> {
        match *words {
            [low, high] => self.join([low, high]).into_iter().collect(),
            [a, b, c, d] => {
                let (first, second) = (self.join([a, b]), self.join([c, d]));
                (0..2).flat_map(|half| self.interleave([first[half], second[half]], 2)).collect()
            }
            _ => words.into(),
        }
    }

    pub fn words_of(&mut self, rows: &[Temp]) -> SmallVec<[Temp; 4]> {
        match *rows {
            [first, second] => self.split([first, second]).into_iter().collect(),
            [a, b, c, d] => {
                let (lower, upper) = (self.deinterleave([a, b], 2), self.deinterleave([c, d], 2));
                (0..2).flat_map(|pair| self.split([lower[pair], upper[pair]])).collect()
            }
            _ => rows.into(),
        }
    }

    // Parts of a vector.

    /// Gives each lane the word that it picks, counting through all the `sources`.
    pub fn pick_words(&mut self, sources: &[Temp], pick: impl Fn(usize) -> Option<usize>) -> Temp {
        let picks =
            SmallVec::<[_; 16]>::from_iter((0..self.lanes()).map(|lane| Some(4 * pick(lane)?)));
        self.target.permute(self, sources, &picks)
    }

    /// The low `size` bytes of each word, side by side.
    pub fn narrow(&mut self, words: Temp, size: usize) -> Temp {
        let known = self.packed.get(&words).copied().filter(|_| size == 2);
        known.unwrap_or_else(|| self.target.narrow(self, words, size))
    }

    pub fn spread_halves(&mut self, packed: Temp) -> Temp {
        let words = self.widen(VPMOVZXWD, packed);
        self.packed.insert(words, packed);
        words
    }

    /// A register that starts with these 16 bytes of a vector.
    pub fn sixteen_bytes(&mut self, vector: Temp, number: usize) -> Temp {
        match number {
            0 => vector,
            _ => self.produce_as(
                EXTRACT_16,
                View::Xmm,
                &[Read(vector, View::Vector), Immediate(number as i32)],
            ),
        }
    }

    pub fn read_lane(&mut self, words: Temp, lane: usize) -> Temp {
        let part = Read(self.sixteen_bytes(words, lane / 4), View::Xmm);
        match lane % 4 {
            0 => self.listing.produce(STORE_4, Class::Word, &[part]),
            place => self.listing.produce(EXTRACT_4, Class::Word, &[part, Immediate(place as i32)]),
        }
    }

    /// The first lane's value, in a general register.
    pub fn first_lane(&mut self, words: Slice, ty: Type) -> Temp {
        match ty {
            Type::B64 => {
                let quads = [Read(self.join(words)[0], View::Xmm)];
                self.listing.produce(STORE_8, Class::Quad, &quads)
            }
            Type::Bool => {
                let bits = self.bits(words[0], Class::Word);
                self.listing.update(Code::And_rm32_imm8, Class::Word, bits, &[Immediate(1)])
            }
            _ => self.read_lane(words[0], 0),
        }
    }
}
