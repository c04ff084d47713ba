//! The products whose factors may each be of four, six or eight bits, and may have a scale for each
//! block of k: gfx950's MFMA and gfx1250's WMMA with `f8f6f4` in their names.
//!
//! Narrower elements are spread into bytes, as E4M3 numbers that are too small by a power of two.

use super::matrix::{self, CONSTANT_FACTOR, undeal};
use super::{Meaning, Step, microfloat};
use crate::decode::{Factor, Op, Operand, ScaleFormat, Scales, Type};
use crate::ir::{Compound, Element, Minifloat, PackedProduct, Value};
use crate::routine::{Product, Rows, Sum};

pub fn meaning(op: Op) -> Option<Meaning> {
    (op.says("f8f6f4") || op == Op::v_wmma_f32_32x16x128_fp4).then_some(multiply)
}

const E4M3_BIAS: u32 = 7;

/// How K is dealt out to the runs of lanes: so many values to each in turn, and then again.
#[derive(Clone, Copy)]
struct Deal {
    /// The lanes in a run.
    size: u32,
    runs: u32,
    share: u32,
}

impl Deal {
    /// The first k in a lane's word of bytes.
    fn first_k(self, lane: u32, word: u32) -> u32 {
        let (round, within) = (4 * word / self.share, 4 * word % self.share);
        (round * self.runs + lane / self.size) * self.share + within
    }
}

fn multiply(s: &Step) {
    let factors = **s.instruction.factors.as_ref().expect("it was decoded with its formats");
    let [a, b] = [0, 1].map(|index| matrix::factor(s, index, |word, _| word));
    if a.is_empty() || b.is_empty() {
        return s.refuse(CONSTANT_FACTOR);
    }
    let [rows, size, depth] = s.op.matrix_size();
    let has_only_bytes = factors.iter().all(|factor| factor.element_type().bits() == 8);
    let runs = s.wave_size().lanes() / size;
    let deal = Deal { size, runs, share: if has_only_bytes { 16 } else { 32 } };
    let is_plain = has_only_bytes && factors[0].scales.is_none();
    let prepare = |factor: Factor, words: &[Value], tile: u32| match is_plain {
        true => words.to_vec(),
        false => with_scales(s, factor, &as_bytes(s, factor, words, deal), deal, tile),
    };

    let (c, tiles) =
        (matrix::with_signs_of_addend(s, matrix::addend_words(s)), (rows / size) as usize);
    let packed = PackedProduct {
        product: Product {
            sum: Sum::F32,
            size: size as u8,
            depth: depth as u8,
            blocks: 1,
            elements: (depth / runs) as u8,
            result_words: (c.len() / tiles) as u8,
            rows: Rows::Interleaved(if s.op.is_mfma() { 4 } else { 8 }),
        },
        elements: factors.map(|factor| element(s, factor.element_type(), is_plain)),
        is_sparse: false,
    };
    // A result of 32 rows and 16 columns is two square ones, whose scales of A fill the wave.
    let b = prepare(factors[1], &b, 0);
    let squares = a.chunks(a.len() / tiles).zip(c.chunks(c.len() / tiles)).zip(0..);
    let sums = Vec::from_iter(squares.flat_map(|((a, c), tile)| {
        s.compound(Compound::Product(packed), &[&prepare(factors[0], a, tile), &b, c].concat())
    }));
    matrix::write_every_lane(s, sums);
}

fn element(s: &Step, ty: Type, is_plain: bool) -> Element {
    match microfloat::magnitudes(ty) {
        Some(small) => {
            Element::Scaled { format: Minifloat::E4M3, boost: (E4M3_BIAS - small.bias) as u8 }
        }
        None if is_plain => Element::Minifloat(microfloat::minifloat(s, ty)),
        None => Element::Scaled { format: microfloat::minifloat(s, ty), boost: 0 },
    }
}

/// A factor's elements, a byte each, where `deal` wants them.
fn as_bytes(s: &Step, factor: Factor, words: &[Value], deal: Deal) -> Vec<Value> {
    let ty = factor.element_type();
    let Some(format) = microfloat::magnitudes(ty) else {
        return if deal.share == 16 { words.to_vec() } else { undeal(s, words, deal.size) };
    };
    let (width, each_byte) = (ty.bits(), |bits: u32| bits * 0x0101_0101);
    let spread = |four: Value| {
        // Two elements go to each half, and then one to each byte.
        let (one, two) = ((1u32 << width) - 1, (1u32 << (2 * width)) - 1);
        let halves = s.or(s.and(four, two), s.and(s.shl(four, 16 - 2 * width), two << 16));
        let odd = s.and(s.shl(halves, 8 - width), one * 0x0100_0100);
        let bytes = s.or(s.and(halves, one * 0x0001_0001), odd);
        let sizes = s.and(bytes, each_byte(one >> 1));
        let signs = s.and(s.shl(bytes, 8 - width), each_byte(0x80));
        s.or(s.shl(sizes, 3 - format.mantissa_bits), signs)
    };
    let fours = s.unpack_fields(words, 4 * width, words.len() as u32 * 8 / width);
    fours.into_iter().map(spread).collect()
}

/// Each word of bytes, followed by its scale.
fn with_scales(s: &Step, factor: Factor, bytes: &[Value], deal: Deal, tile: u32) -> Vec<Value> {
    let scale = |word| match factor.scales {
        Some(scales) => {
            microfloat::scale(s, scales.format, scale_byte(s, scales, deal, word, tile))
        }
        None => s.constant(1f32),
    };
    bytes.iter().zip(0..).flat_map(|(&four, word)| [four, scale(word)]).collect()
}

fn scale_byte(s: &Step, scales: Scales, deal: Deal, word: u32, tile: u32) -> Value {
    let block = |lane| deal.first_k(lane, word) / u32::from(scales.block);
    let (held, selection) =
        (|word| s.whole_word(scales.operand, word, Type::F32), u32::from(scales.selection));
    match scales.operand {
        Operand::Float(_) => s.shr(held(0), 23),
        // MFMA has a block's scales in the run with that block's number.
        _ if s.op.is_mfma() => {
            let holder = |lane| block(lane) * deal.size + lane % deal.size;
            let is_own = (0..64).all(|lane| holder(lane) == lane);
            s.shr(
                if is_own { held(0) } else { s.shuffle(held(0), s.lane_table(holder)) },
                8 * selection,
            )
        }
        // WMMA has a row's scales in one lane, a byte for each block.
        Operand::Vector(_) => {
            let holder = s.lane_table(|lane| lane % 16 + 16 * (selection | tile));
            let four = s.shuffle(held((block(0) / 4) as u8), holder);
            s.shr(four, s.lane_table(|lane| 8 * (block(lane) % 4)))
        }
        // It takes one byte of a scalar for all of them, and a zero to mean no scaling.
        Operand::Integer(0) if scales.format == ScaleFormat::E8M0 => s.constant(127),
        _ => held(0),
    }
}
