//! MFMA and WMMA, dense and sparse. What their modifiers ask for is done to the packed words, before
//! and after one [`PackedProduct`].
//!
//! Both kinds read and write every lane, whatever `EXEC` says.

use super::{Meaning, Step, dot, integer, microfloat};
use crate::WaveSize;
use crate::decode::{Generation, Op, Operand, Type};
use crate::ir::{Compound, Element, PackedProduct, Value};
use crate::routine::{Product, Rows, Sum};

pub fn meaning(op: Op) -> Option<Meaning> {
    match op.word(1) {
        "mfma" => Some(mfma),
        "smfmac" => Some(sparse_mfma),
        "wmma" | "swmmac" => Some(wmma),
        _ => None,
    }
}

pub const CONSTANT_FACTOR: &str = "its factors must be in registers";

/// The type of A's elements if `index` is 0, and of B's if it is 1.
fn element(s: &Step, index: usize) -> Element {
    let ty = match (s.op.word(4), index) {
        ("fp8", 0) => Type::FP8,
        ("bf8", 0) => Type::BF8,
        _ => s.op.source_type(),
    };
    match ty {
        Type::FP8 | Type::BF8 => Element::Minifloat(microfloat::minifloat(s, ty)),
        Type::F16 => Element::F16,
        Type::BF16 => Element::BF16,
        Type::XF32 => Element::XF32,
        Type::F32 => Element::F32,
        Type::F64 => Element::F64,
        _ => Element::Integer { bits: ty.bits() as u8, signed: dot::has_signed_elements(s, index) },
    }
}

/// A sparse instruction adds to its result, and its third source says where A's elements belong.
fn is_sparse(s: &Step) -> bool {
    s.op.says("smfmac") || s.op.says("swmmac")
}

/// The words of C.
pub fn addend_words(s: &Step) -> Vec<Value> {
    let result = s.instruction.destination.operand;
    let operand = if is_sparse(s) { result } else { s.instruction.sources[2].operand };
    let count = if s.op.says("bf16f32") { 8 } else { result.count() };
    words_of(s, operand, addend_type(s), count)
}

fn addend_type(s: &Step) -> Type {
    if s.op.says("bf16f32") { Type::F32 } else { s.op.result_type() }
}

/// WMMA's third negation bits give the `abs` and the `neg` of a floating-point C.
pub fn with_signs_of_addend(s: &Step, c: Vec<Value>) -> Vec<Value> {
    let source = s.instruction.sources[2];
    let kept = if source.upper_negate { u32::MAX >> 1 } else { u32::MAX };
    c.into_iter().map(|c| s.xor(s.and(c, kept), u32::from(source.negate) << 31)).collect()
}

/// Some factors are dealt out to the runs of `size` lanes four words at a time, and then again. This
/// gives each run eight consecutive words instead.
pub fn undeal(s: &Step, words: &[Value], size: u32) -> Vec<Value> {
    let runs = s.wave_size().lanes() / size;
    let word = |eight: &[Value], index: usize| {
        let piece = |lane: u32| 2 * (lane / size) + index as u32 / 4;
        let holder = s.lane_table(|lane| piece(lane) % runs * size + lane % size);
        let [first, second] = [0, 4].map(|round| s.shuffle(eight[round + index % 4], holder));
        s.select(s.lanes_where(|lane| piece(lane) < runs), first, second)
    };
    words.chunks(8).flat_map(|eight| (0..8).map(move |index| word(eight, index))).collect()
}

/// `count` words of an operand. A constant fills every element.
fn words_of(s: &Step, operand: Operand, ty: Type, count: u8) -> Vec<Value> {
    let word = |word: u8| match (operand.registers(), ty.bits()) {
        (Some(_), _) | (None, 64) => s.whole_word(operand, word, ty),
        (None, 16) => s.join_halves(s.typed_word(operand, 0, ty), s.typed_word(operand, 0, ty)),
        (None, _) => s.typed_word(operand, 0, ty),
    };
    (0..count).map(word).collect()
}

/// The words of A or B, after `prepare` has had each.
pub fn factor(s: &Step, index: usize, prepare: impl Fn(Value, usize) -> Value) -> Vec<Value> {
    let operand = s.instruction.sources[index].operand;
    let words = words_of(s, operand, s.op.source_type(), operand.count());
    words.into_iter().zip(0..).map(|(word, at)| prepare(word, at)).collect()
}

/// Runs the product, unless A or B is a constant.
fn multiply(s: &Step, blocks: u8, rows: Rows, [a, b, c]: [&[Value]; 3]) -> Vec<Value> {
    if a.is_empty() || b.is_empty() {
        s.refuse(CONSTANT_FACTOR);
        return Vec::new();
    }
    let [size, _, depth] = s.op.matrix_size().map(|length| length as u8);
    let sum = match s.op.result_type() {
        Type::I32 => Sum::I32,
        Type::F64 => Sum::F64,
        _ => Sum::F32,
    };
    let (elements, result_words) = (elements_in(s, b) as u8, c.len() as u8);
    let packed = PackedProduct {
        product: Product { sum, size, depth, blocks, elements, result_words, rows },
        elements: [0, 1].map(|index| element(s, index)),
        is_sparse: is_sparse(s),
    };
    let run = |packed, operands: &[&[Value]]| {
        s.compound(Compound::Product(packed), &operands.concat()).into_vec()
    };
    if !packed.is_sparse {
        return run(packed, &[a, b, c]);
    }
    if !s.is_gfx1250() {
        let (a, indices) = sparse_factor(s, a, packed.held()[0] as u32);
        return run(packed, &[&a, b, c, &[indices]]);
    }
    // gfx1250's A has more indices than a word holds, so each half of K is a product of its own.
    let product = Product { depth: depth / 2, elements: elements / 2, ..packed.product };
    let halves = a.chunks(a.len() / 2).zip(b.chunks(b.len() / 2)).zip(0..);
    halves.fold(c.to_vec(), |c, ((a, b), half)| {
        run(PackedProduct { product, ..packed }, &[a, b, &c, &[indices_of_half(s, half)]])
    })
}

/// On gfx1250, each half of the wave has the indices for one half of K, whichever lanes have its A.
fn indices_of_half(s: &Step, half: u32) -> Value {
    let [first, _, indices] = s.instruction.sources;
    if first.high {
        s.refuse("the virtual GPU knows only its first set of indices");
    }
    let holder = s.lane_table(|lane| lane % 16 + 16 * half);
    let word = |word| s.shuffle(s.whole_word(indices.operand, word, Type::B32), holder);
    let upper = if indices.operand.count() == 2 { word(1) } else { s.shr(word(0), 16) };
    s.select(s.lanes_where(|lane| lane < 16), word(0), upper)
}

fn elements_in(s: &Step, factor: &[Value]) -> u32 {
    factor.len() as u32 * 32 / s.op.source_type().bits()
}

/// The words with the `count` elements of a sparse A that each lane is to hold, and their indices.
fn sparse_factor(s: &Step, a: &[Value], count: u32) -> (Vec<Value>, Value) {
    let (sources, broadcast) = (s.instruction.sources, s.instruction.broadcast);
    // The register has room for several sets of indices.
    let set = match s.generation() {
        Generation::Gfx9 if broadcast.group != 0 => 0,
        Generation::Gfx9 => broadcast.block.into(),
        _ => u32::from(sources[0].high) + 2 * u32::from(sources[1].high),
    };
    let indices = s.whole_word(sources[2].operand, 0, Type::B32);
    let indices = s.shr(indices, 2 * elements_in(s, a) * set % 32);
    if elements_in(s, a) == count {
        return (a.to_vec(), indices);
    }
    // This A is too small to fill a register in 64 lanes, so the first 32 have all of it.
    let (is_upper, lower) = (s.has_bit(s.lane_id(), 5), s.lane_table(|lane| lane % 32));
    let share = |word, bits: u32| s.select(is_upper, s.shuffle(s.shr(word, bits), lower), word);
    (vec![share(a[0], 16)], share(indices, 2 * count))
}

pub fn write_every_lane(s: &Step, words: impl IntoIterator<Item = Value>) {
    for (word, index) in words.into_iter().zip(0..) {
        if let Some(register) = s.vector_register(s.instruction.destination.operand, index) {
            s.write_whole(register, word);
        }
    }
}

fn mfma(s: &Step) {
    let (broadcast, ty) = (s.instruction.broadcast, s.op.result_type());
    let is_double = ty == Type::F64;
    // For doubles, gfx942 reads the lane pattern as a negation bit for each matrix.
    let negates = is_double && s.kernel.target().family().is_gfx94();
    let negated = |matrix: u8, word, at: usize| {
        let flips = negates && at % 2 == 1 && broadcast.lanes >> matrix & 1 != 0;
        s.xor(word, u32::from(flips) << 31)
    };
    let b_lane = |lane: u32| match broadcast.lanes {
        1 => lane % 32,
        2 => lane % 32 + 32,
        3 => (lane + 16) % 64,
        pattern => lane % 16 + 16 * u32::from(pattern % 4),
    };
    let (size, registers) = (s.op.matrix_size()[0], s.instruction.destination.operand.count());
    let blocks = u32::from(registers) * 64 * 32 / ty.bits() / (size * size);
    // Blocks take A from the one whose number has `broadcast.block` in these bits.
    let shared = if is_double { 0 } else { ((1 << broadcast.group) - 1) & (blocks - 1) };
    let a_lane =
        |lane: u32| lane & !(shared * size) | ((u32::from(broadcast.block) & shared) * size);

    let a = factor(s, 0, |word, at| match shared {
        0 => negated(0, word, at),
        _ => s.shuffle(word, s.lane_table(a_lane)),
    });
    let b = factor(s, 1, |word, at| match broadcast.lanes {
        1.. if !is_double => s.shuffle(word, s.lane_table(b_lane)),
        _ => negated(1, word, at),
    });
    let c = addend_words(s).into_iter().zip(0..);
    let c = Vec::from_iter(c.map(|(word, at)| negated(2, word, at)));
    let rows = match (is_double, blocks) {
        (true, 1) => Rows::Interleaved(1),
        (true, _) => Rows::BlocksFirst,
        (false, _) => Rows::Interleaved(4),
    };
    write_every_lane(s, multiply(s, blocks as u8, rows, [&a, &b, &c]));
}

fn sparse_mfma(s: &Step) {
    let [a, b] = [0, 1].map(|index| factor(s, index, |word, _| word));
    let b = if b.len() == 8 { undeal(s, &b, s.op.matrix_size()[0]) } else { b };
    write_every_lane(s, multiply(s, 1, Rows::Interleaved(4), [&a, &b, &addend_words(s)]));
}

fn wmma(s: &Step) {
    let (sources, ty) = (s.instruction.sources, s.op.result_type());
    let [a, b] = [0, 1].map(|index| {
        let signs =
            u32::from(sources[index].negate) << 15 | u32::from(sources[index].upper_negate) << 31;
        factor(s, index, |word, _| match s.op.source_type() {
            Type::F16 | Type::BF16 => s.xor(word, signs),
            Type::F32 => s.xor(word, signs << 16),
            _ => word,
        })
    });
    let result = s.instruction.destination.operand;
    let mut c = addend_words(s);
    match addend_type(s) {
        Type::F16 => c = Element::F16.widen(s, &c, 2 * c.len()),
        Type::BF16 => c = Element::BF16.widen(s, &c, 2 * c.len()),
        _ => {}
    }

    // gfx11 keeps a 16-bit sum in the half of its register that the third `op_sel` bit names.
    let is_gfx11 = s.generation() == Generation::Gfx11;
    let half = (is_gfx11 && ty.bits() == 16).then_some(usize::from(sources[2].high));
    if let Some(half) = half {
        c = c.into_iter().skip(half).step_by(2).collect();
    }
    if ty.is_float() && !is_sparse(s) {
        c = with_signs_of_addend(s, c);
    }
    let rows = match s.wave_size() {
        _ if is_gfx11 => Rows::Interleaved(1),
        WaveSize::Wave32 => Rows::Interleaved(8),
        WaveSize::Wave64 => Rows::Crossed,
    };

    if ty == Type::I32 && s.clamps() {
        let sums = multiply(s, 1, rows, [&a, &b, &vec![s.constant(0); c.len()]]);
        let add = |(&sum, c)| integer::clamped_add(s, sum, c, true);
        return write_every_lane(s, sums.iter().zip(c).map(add));
    }
    let sums = multiply(s, 1, rows, [&a, &b, &c]);
    let narrow = |sum: &Value| s.narrow(ty, *sum);
    match (ty.bits(), half) {
        (32, _) => write_every_lane(s, sums),
        (_, None) => {
            let join = |pair: &[Value]| s.join_halves(narrow(&pair[0]), narrow(&pair[1]));
            write_every_lane(s, sums.chunks(2).map(join));
        }
        (_, Some(half)) => {
            let merge = |(sum, index)| {
                s.insert(s.whole_word(result, index, ty), narrow(sum), 16 * half as u32, 16)
            };
            write_every_lane(s, sums.iter().zip(0..).map(merge));
        }
    }
}
