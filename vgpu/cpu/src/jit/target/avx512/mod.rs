//! AVX-512: sixteen lanes. A truth is a mask register.

mod arithmetic;

use iced_x86::Code::{self, *};
use smallvec::{SmallVec, smallvec};
use wavehost_isa::ir::{Compound, Dot, Primitive as P};

use super::vectors::{CompoundRecipe, Logic, Recipe, Rows, Target, Vectors};
use crate::jit::x86::Operand::{self, Immediate, Read, ReadAnywhere, Where, ZeroUnless};
use crate::jit::x86::View::{Mask, Vector};
use crate::jit::x86::codes::*;
use crate::jit::x86::{Class, Condition, Flags, Temp, View};

const LANES: usize = 16;
const BYTES: usize = 4 * LANES;
const FROM_TWO_WORDS: Code = EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32;

pub struct Avx512;

impl Target for Avx512 {
    fn width(&self) -> Width {
        Width::Zmm
    }

    fn recipe(&self, primitive: P) -> Option<Recipe> {
        arithmetic::recipe(primitive)
    }

    fn compound(&self, compound: Compound) -> Option<CompoundRecipe> {
        arithmetic::compound(compound)
    }

    fn dot(&self, x: &mut Vectors, dot: Dot, words: [Temp; 2], addend: Temp) -> Temp {
        arithmetic::dot(x, dot, words, addend)
    }

    fn constant_truth(&self, x: &mut Vectors, bits: u32) -> Temp {
        x.listing.constant(Class::Mask, smallvec![bits])
    }

    fn truth_of_bits(&self, x: &mut Vectors, mut word: Temp, first: usize) -> Temp {
        if first != 0 {
            let operands = [ReadAnywhere(word, View::Word), Immediate(first as i32)];
            word = x.listing.produce(VEX_Rorx_r32_rm32_imm8, Class::Word, &operands);
        }
        x.listing.produce(VEX_Kmovw_kr_r32, Class::Mask, &[Read(word, View::Word)])
    }

    fn bits(&self, x: &mut Vectors, truth: Temp, class: Class) -> Temp {
        x.listing.produce_as(VEX_Kmovw_r32_kr, class, View::Word, &[Read(truth, Mask)])
    }

    fn words_of_truth(&self, x: &mut Vectors, truth: Temp) -> Temp {
        x.produce(EVEX_Vpmovm2d_zmm_kr, &[Read(truth, Mask)])
    }

    fn combine(&self, x: &mut Vectors, logic: Logic, a: Temp, b: Temp) -> Temp {
        if logic == Logic::Xor && x.settled(b) == Some(true) {
            return x.listing.produce(VEX_Knotw_kr_kr, Class::Mask, &[Read(a, Mask)]);
        }
        let code = [VEX_Kandw_kr_kr_kr, VEX_Korw_kr_kr_kr, VEX_Kxorw_kr_kr_kr][logic as usize];
        x.listing.produce(code, Class::Mask, &[Read(a, Mask), Read(b, Mask)])
    }

    fn any(&self, x: &mut Vectors, truth: Temp) -> Condition {
        x.listing.compare(VEX_Kortestw_kr_kr, &[Read(truth, Mask); 2]);
        Condition::NotEqual
    }

    fn select(&self, x: &mut Vectors, truth: Temp, yes: Temp, no: Temp) -> Temp {
        match x.listing.known(no) {
            Some(0) => x.produce(LOAD, &[ReadAnywhere(yes, Vector), ZeroUnless(truth)]),
            _ => blend(x, EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, truth, yes, no),
        }
    }

    fn select_rows(&self, x: &mut Vectors, truth: Temp, yes: Rows, no: Rows) -> Rows {
        let upper = x.listing.produce(
            VEX_Kshiftrw_kr_kr_imm8,
            Class::Mask,
            &[Read(truth, Mask), Immediate(8)],
        );
        [0, 1].map(|n| {
            blend(x, EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64, [truth, upper][n], yes[n], no[n])
        })
    }

    fn group(&self) -> usize {
        LANES
    }

    fn interleave(&self, x: &mut Vectors, vectors: [Temp; 2], unit: usize) -> Rows {
        let source = |to: usize| to / unit % 2 * LANES + to / unit / 2 * unit + to % unit;
        [0, LANES].map(|first| x.pick_words(&vectors, |to| Some(source(first + to))))
    }

    fn deinterleave(&self, x: &mut Vectors, rows: Rows, unit: usize) -> [Temp; 2] {
        [0, 1]
            .map(|which| x.pick_words(&rows, |to| Some((to / unit * 2 + which) * unit + to % unit)))
    }

    fn can_pick(&self, _: usize, _: usize) -> bool {
        true
    }

    fn permute(&self, x: &mut Vectors, sources: &[Temp], picks: &[Option<usize>]) -> Temp {
        let takes = |number: usize| picks.iter().flatten().any(|byte| byte / BYTES == number);
        let mut used = (0..sources.len()).filter(|&number| takes(number));
        let first = used.next().unwrap_or(0);
        // Where each lane's bytes are in the result so far, and then the next source.
        let place = |number: usize, to: usize| {
            picks[to].filter(|byte| byte / BYTES == number).map(|byte| byte % BYTES)
        };
        let mut places: SmallVec<[_; LANES]> = (0..LANES).map(|to| place(first, to)).collect();
        let mut result = sources[first];
        for number in used {
            (0..LANES)
                .for_each(|to| places[to] = places[to].or(place(number, to).map(|it| it + BYTES)));
            result = rearrange(x, result, Some(sources[number]), &places);
            (0..LANES).for_each(|to| places[to] = places[to].and(Some(4 * to)));
        }
        rearrange(x, result, None, &places)
    }

    fn shuffle(&self, x: &mut Vectors, sources: &[Temp], lanes: Temp) -> Temp {
        if let [a, b] = *sources {
            return x.fused(FROM_TWO_WORDS, a, b, lanes);
        }
        let (lower, upper) = sources.split_at(sources.len() / 2);
        let operands = [lanes, x.splat((lower.len() * LANES) as u32)].map(|it| Read(it, Vector));
        let is_upper =
            x.listing.produce(EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, Class::Mask, &operands);
        let [lower, upper] = [lower, upper].map(|half| self.shuffle(x, half, lanes));
        self.select(x, is_upper, upper, lower)
    }

    fn narrow(&self, x: &mut Vectors, words: Temp, size: usize) -> Temp {
        match size {
            2 => x.produce_as(EVEX_Vpmovdw_ymmm256_k1z_zmm, View::Ymm, &[Read(words, Vector)]),
            _ => x.produce_as(EVEX_Vpmovdb_xmmm128_k1z_zmm, View::Xmm, &[Read(words, Vector)]),
        }
    }

    fn store_where(&self, x: &mut Vectors, truth: Temp, to: Operand, words: Temp) {
        x.listing.emit(STORE, &[to, Read(words, Vector), Where(truth)], Flags::Ignored);
    }

    fn stores_masks_quickly(&self) -> bool {
        true
    }
}

fn blend(x: &mut Vectors, code: Code, truth: Temp, yes: Temp, no: Temp) -> Temp {
    x.produce(code, &[Read(no, Vector), ReadAnywhere(yes, Vector), Where(truth)])
}

/// Starts each word with the byte at its place in one or two vectors.
fn rearrange(x: &mut Vectors, a: Temp, b: Option<Temp>, places: &[Option<usize>]) -> Temp {
    let moves = || (0..LANES).filter_map(|to| Some((to, places[to]?)));
    if moves().all(|(to, from)| from % BYTES == 4 * to) {
        let truth =
            x.truth(moves().fold(0, |bits, (to, from)| bits | ((from / BYTES) as u32) << to));
        return x.select(truth, b.unwrap_or(a), a);
    }
    let moves_words = moves().all(|(_, from)| from % 4 == 0);
    let entry = |from: u32| if moves_words { from / 4 } else { from * 0x0101_0101 + 0x0302_0100 };
    let table = x.table(|to| entry(places[to].unwrap_or(0) as u32));
    match (b, moves_words) {
        (None, true) => x.op(VPERMD, table, a),
        (None, false) => x.op(EVEX_Vpermb_zmm_k1z_zmm_zmmm512, table, a),
        (Some(b), true) => x.fused(FROM_TWO_WORDS, a, b, table),
        (Some(b), false) => x.fused(EVEX_Vpermi2b_zmm_k1z_zmm_zmmm512, a, b, table),
    }
}
