//! Random runs of matrix products, of every type and shape. The interpreter runs their expansions
//! and the JIT its kernels, and both are held against a model that works lane by lane.

use fastrand::Rng;
use wavehost_cpu::{Backend, Extensions, Probe, Settings};
use wavehost_engine::{AccessKind, Gpu, Mapping, WaveId};
use wavehost_isa::ir::{
    Builder, Class, Compound, Element, Exit, Instruction, Lanes, Location, Minifloat,
    PackedProduct, Primitive, ScalarRegister, Value, VectorRegister,
};
use wavehost_isa::routine::{Product, Rows, Sum};
use wavehost_isa::{Kernel, Target, WaveSize};

use crate::model::awkward_word;

pub const REGISTERS: usize = 128;
/// Factors are mostly in the registers below this, and sums in those above.
const FIRST_SUM: usize = 32;
pub const START: Location = Location { pc: 0x100, mode: 0 };

type Plane = Vec<u32>;

/// A product that some family has, or one that differs from it only in the type of its elements.
fn random_product(rng: &mut Rng) -> (PackedProduct, WaveSize) {
    let bits = [4, 8, 8, 16, 16, 32, 64][rng.usize(..7)];
    let (is_integer, is_brain_float, unsigned_zero) = (rng.bool(), rng.bool(), rng.bool());
    let is_scaled = bits == 8 && !is_integer && rng.bool();
    let elements = [(); 2].map(|()| match bits {
        _ if is_scaled => Element::Scaled {
            format: Minifloat { wide_exponent: rng.bool(), unsigned_zero: false },
            boost: rng.u8(..7),
        },
        4 => Element::Integer { bits, signed: rng.bool() },
        8 if is_integer => Element::Integer { bits, signed: rng.bool() },
        8 => Element::Minifloat(Minifloat { wide_exponent: rng.bool(), unsigned_zero }),
        16 => [Element::F16, Element::BF16][usize::from(is_brain_float)],
        32 => [Element::F32, Element::XF32][usize::from(is_brain_float)],
        _ => Element::F64,
    });
    let sum = match elements[0] {
        Element::Integer { .. } => Sum::I32,
        Element::F64 => Sum::F64,
        _ => Sum::F32,
    };
    let is_sparse = bits <= 16 && !is_scaled && rng.u8(..4) == 0;
    let is_mfma = bits >= 32 || bits > 4 && rng.bool();
    let wave_size = if is_mfma || rng.bool() { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let lanes = wave_size.lanes() as usize;

    let (size, blocks, held, depth, rows) = if bits == 64 {
        [(16, 1, 1, 4, Rows::Interleaved(1)), (4, 4, 1, 4, Rows::BlocksFirst)][rng.usize(..2)]
    } else if is_scaled {
        let (size, height) = if lanes == 32 { (16, 8) } else { (16 << rng.u8(..2), 4) };
        let depth = 128 / (size / 16);
        (size, 1, depth / (lanes as u8 / size), depth, Rows::Interleaved(height))
    } else if is_mfma {
        let shapes = [(16, 1), (32, 1), (16, 4), (32, 2), (4, 16)];
        let (size, blocks) = shapes[rng.usize(..if is_sparse { 2 } else { 5 })];
        let held = 32 / bits * if is_sparse { 4 } else { 1 << rng.u8(..3) };
        (size, blocks, held, 64 / (size * blocks) * held, Rows::Interleaved(4))
    } else if !is_sparse && rng.bool() {
        (16, 1, 16, 16, Rows::Interleaved(1))
    } else {
        let depth = 16 << (u8::from(is_sparse) + u8::from(bits == 4 && rng.bool()));
        let rows = if lanes == 32 { Rows::Interleaved(8) } else { Rows::Crossed };
        (16, 1, (depth / (lanes as u8 / 16)).max(32 / bits), depth, rows)
    };
    let sums = usize::from(size).pow(2) * usize::from(blocks) / lanes;
    let result_words = (sums * if bits == 64 { 2 } else { 1 }) as u8;
    let product = Product { sum, size, depth, blocks, elements: held, result_words, rows };
    (PackedProduct { product, elements, is_sparse }, wave_size)
}

/// Element `n` of those that a lane holds in `planes`.
fn bits_of(planes: &[Plane], width: usize, n: usize, lane: usize) -> u64 {
    let word = |at: usize| u64::from(planes[n * width / 32 + at][lane]);
    match width {
        64 => word(0) | word(1) << 32,
        _ => word(0) >> (n * width % 32) & ((1 << width) - 1),
    }
}

/// The same, as the type that is summed.
fn widened(planes: &[Plane], element: Element, n: usize, lane: usize) -> u64 {
    let bits = bits_of(planes, element.bits(), n, lane);
    match element {
        Element::Scaled { format, boost } => {
            let (word, scale) = (&planes[n / 4 * 2..], planes[n / 4 * 2 + 1][lane]);
            let number = widened(word, Element::Minifloat(format), n % 4, lane);
            let boosted =
                Primitive::MulF32.evaluate([number, 2f32.powi(boost.into()).to_bits().into(), 0]);
            Primitive::MulF32.evaluate([boosted, scale.into(), 0])
        }
        Element::Integer { bits: width, signed: true } => {
            ((bits as i64) << (64 - width) >> (64 - width)) as u64
        }
        Element::Minifloat(format) => format.decode(bits as u8).to_bits().into(),
        Element::F16 => Primitive::F16ToF32.evaluate([bits, 0, 0]),
        Element::BF16 => bits << 16,
        Element::XF32 => bits >> 13 << 13,
        Element::Integer { .. } | Element::F32 | Element::F64 => bits,
    }
}

fn multiply(packed: PackedProduct, [a, b, c, indices]: [&[Plane]; 4]) -> Vec<Plane> {
    let (product, lanes) = (packed.product, c[0].len());
    let [size, blocks, held, depth] =
        [product.size, product.blocks, product.elements, product.depth].map(usize::from);
    let words = if product.sum == Sum::F64 { 2 } else { 1 };
    let mut d = c.to_vec();
    for (n, lane) in (0..c.len() / words).flat_map(|n| (0..lanes).map(move |lane| (n, lane))) {
        let (run, runs, column) = (lane / size, lanes / size, lane % size);
        // Counting on from one block to the next.
        let row = match product.rows {
            Rows::Interleaved(1) => n * runs + run,
            Rows::Interleaved(4) => n / 4 * 4 * runs + 4 * run + n % 4,
            Rows::Interleaved(_) => 8 * run + n,
            Rows::BlocksFirst => run % 4 * 4 + run / 4,
            Rows::Crossed => run % 2 * 8 + run / 2 * 4 + n,
        };
        let mut sum = bits_of(c, 32 * words, n, lane);
        for group in 0..depth / held {
            let first_lane = (group * blocks + row / size) * size;
            let (row_lane, column_lane) = (first_lane + row % size, first_lane + column);
            for kept in 0..packed.held()[0] {
                let k = match packed.is_sparse {
                    true => kept / 2 * 4 + bits_of(indices, 2, kept, row_lane) as usize,
                    false => kept,
                };
                let x = widened(a, packed.elements[0], kept, row_lane);
                let y = widened(b, packed.elements[1], k, column_lane);
                sum = match product.sum {
                    Sum::I32 => x.wrapping_mul(y).wrapping_add(sum),
                    Sum::F32 => Primitive::FmaF32.evaluate([x, y, sum]),
                    Sum::F64 => Primitive::FmaF64.evaluate([x, y, sum]),
                };
            }
        }
        (0..words).for_each(|word| d[n * words + word][lane] = (sum >> (32 * word)) as u32);
    }
    d
}

/// A block in the making, and what it has made of the registers so far.
struct Run {
    rng: Rng,
    packed: PackedProduct,
    builder: Builder,
    registers: Vec<Plane>,
    exec: u64,
}

impl Run {
    /// The first of `count` registers: mostly one of a few, so that products share them.
    fn pick(&mut self, start: usize, count: usize) -> usize {
        match self.rng.u8(..12) {
            0 => self.rng.usize(..=REGISTERS - count),
            _ => start + self.rng.usize(..3) * count,
        }
    }

    fn read(&self, first: usize, count: usize) -> (Vec<Value>, Vec<Plane>) {
        let read = |register| self.builder.read_whole(VectorRegister(register as u16));
        ((first..first + count).map(read).collect(), self.registers[first..][..count].to_vec())
    }

    /// Where A, B and the indices start.
    fn pick_factors(&mut self) -> [usize; 3] {
        self.factor_words().map(|count| self.pick(0, count))
    }

    fn factor_words(&self) -> [usize; 3] {
        let words = |n: usize| self.packed.elements[n].words(self.packed.held()[n]);
        [words(0), words(1), self.packed.is_sparse.into()]
    }

    /// Adds a product to the sums that start at a register, or to a constant, and gives where they
    /// start then: mostly at the same.
    fn add_product(&mut self, factors: [usize; 3], sums: usize, constant: Option<u32>) -> usize {
        let (packed, count) = (self.packed, self.packed.product.result_words.into());
        let [a, b, indices] = [0, 1, 2].map(|n| self.read(factors[n], self.factor_words()[n]));
        let mut c = self.read(sums, count);
        if let Some(word) = constant {
            c.0.fill(self.builder.constant(word));
            c.1.iter_mut().for_each(|plane| plane.fill(word));
        }
        let operands = [a.0, b.0, c.0, indices.0].concat();
        let words = self.builder.compound(Compound::Product(packed), &operands);
        let planes = multiply(packed, [&a.1, &b.1, &c.1, &indices.1]);
        let first = match self.rng.u8(..14) {
            0 => self.pick(FIRST_SUM, count),
            1 => (sums + 1).min(REGISTERS - count),
            _ => sums,
        };
        for (register, (word, plane)) in (first..).zip(words.into_iter().zip(planes)) {
            self.builder.write_whole(VectorRegister(register as u16), word);
            self.registers[register] = plane;
        }
        first
    }

    /// Adds several products to each of a grid of results, whose rows share A and whose columns B.
    fn grid(&mut self) {
        let count = usize::from(self.packed.product.result_words);
        let room = (REGISTERS - FIRST_SUM) / count;
        let across = self.rng.usize(1..=3);
        let down = self.rng.usize(1..=(room / across).min(3));
        let offset = self.rng.usize(..room);
        let mut sums = Vec::from_iter((0..down * across).map(|n| (offset + n) % room * count));
        sums.iter_mut().for_each(|first| *first += FIRST_SUM);
        let mut constant =
            (self.rng.u8(..5) == 0).then(|| [0, 1f32.to_bits()][self.rng.usize(..2)]);
        for _ in 0..self.rng.u8(1..4) {
            let factors = [(); 3].map(|()| self.pick_factors());
            for (n, sums) in sums.iter_mut().enumerate() {
                let ([a, _, indices], [_, b, _]) = (factors[n / across], factors[n % across]);
                *sums = self.add_product([a, b, indices], *sums, constant);
            }
            constant = None;
        }
    }

    /// Copies some registers in the active lanes, with or without a change.
    fn copy(&mut self) {
        let (start, count) = match self.rng.bool() {
            true => (0, self.rng.usize(1..8)),
            false => (FIRST_SUM, self.packed.product.result_words.into()),
        };
        let (from, to, flipped) =
            (self.pick(start, count), self.pick(start, count), self.rng.u32(..2));
        let (words, planes) = self.read(from, count);
        for (register, (word, plane)) in (to..).zip(words.into_iter().zip(planes)) {
            self.builder
                .write_vector(VectorRegister(register as u16), self.builder.xor(word, flipped));
            for lane in (0..plane.len()).filter(|lane| self.exec >> lane & 1 != 0) {
                self.registers[register][lane] = plane[lane] ^ flipped;
            }
        }
    }
}

/// Words whose elements are mostly near 1, so that every rounding counts and NaNs do not take over.
fn random_registers(rng: &mut Rng, element: Element, lanes: u32) -> Vec<Plane> {
    let awkward_in_256 = [0, 0, 2, 64][rng.usize(..4)];
    // Other awkward words would hide a kernel that mishandles only these.
    let only_nan_factors = rng.u8(..4) == 0;
    let mut word = |is_factor: bool| match element {
        _ if only_nan_factors && is_factor && rng.u8(..) < 4 => rng.u32(..) | 0x7ff0_7f80,
        _ if !only_nan_factors && rng.u8(..) < awkward_in_256 => match rng.u8(..4) {
            0 => rng.u32(..) | 0x7ff0_7f80,
            1 => rng.u32(..) & 0x807f_83ff,
            2 => awkward_word(rng).rotate_left(8 * rng.u32(..4)),
            _ => rng.u32(..),
        },
        Element::Integer { .. } => rng.u32(..),
        // Any of these words may be taken for a scale, or for four elements.
        Element::Scaled { .. } if is_factor => rng.u32(..) & 0x81bf_bfbf | 0x3e01_0101,
        Element::Minifloat(_) if is_factor => rng.u32(..) & 0xbfbf_bfbf | 0x0101_0101,
        _ => rng.u32(..) & 0x81ff_81ff | 0x3e00_3e00,
    };
    (0..REGISTERS).map(|n| (0..lanes).map(|_| word(n < FIRST_SUM)).collect()).collect()
}

/// Floats so small, or so often zero, that sums start as denormals, become them or stay them.
fn tiny_registers(rng: &mut Rng, element: Element, lanes: u32) -> Vec<Plane> {
    let (zeros_in_256, exponent) = ([0, 128, 240][rng.usize(..3)], rng.u32(56..84));
    let sum_bits = [0x8000_0000, 0x80ff_ffff, 0x8fff_ffff][rng.usize(..3)];
    let mut word = |is_factor: bool| match element {
        _ if !is_factor => rng.u32(..) & sum_bits,
        _ if rng.u8(..) < zeros_in_256 => 0,
        Element::Minifloat(_) => rng.u32(..) & 0x8787_8787 | 0x0101_0101,
        _ => rng.u32(..) & 0x807f_807f | (exponent * 0x0080_0080),
    };
    (0..REGISTERS).map(|n| (0..lanes).map(|_| word(n < FIRST_SUM)).collect()).collect()
}

pub struct NoMemory;

impl Gpu for NoMemory {
    fn translate(&self, _: u64, _: AccessKind) -> Option<Mapping> {
        None
    }

    fn mapping_generation(&self) -> u64 {
        0
    }

    fn interrupt(&self, _: &WaveId, _: u32) {}

    fn clock(&self) -> u64 {
        0
    }
}

pub fn kernel(wave_size: WaveSize) -> Kernel {
    let mut descriptor = [0; Kernel::DESCRIPTOR_SIZE];
    descriptor[48] = (REGISTERS / 4 - 1) as u8;
    descriptor[57] = u8::from(wave_size == WaveSize::Wave32) << 2;
    Kernel::new(Target::GFX1100, 0, &descriptor)
}

/// Gives how many words the block changed, and how many of those are NaNs if taken for floats.
fn check(seed: u64) -> [usize; 2] {
    let mut rng = Rng::with_seed(seed);
    let (packed, wave_size) = random_product(&mut rng);
    let registers = if rng.u8(..4) == 0 { tiny_registers } else { random_registers };
    let before = registers(&mut rng, packed.elements[0], wave_size.lanes());
    let (lanes, exec) =
        if rng.u8(..4) == 0 { (Lanes::Any, rng.u64(..) & !1) } else { (Lanes::All, u64::MAX) };
    let builder = Builder::new(wave_size, lanes);
    builder.begin(Instruction::plain(START.pc, "random", Class::Matrix));
    let mut run = Run { rng, packed, builder, registers: before.clone(), exec };
    for _ in 0..run.rng.u8(1..3) {
        run.grid();
        (0..run.rng.u8(..3)).for_each(|_| run.copy());
    }
    let block = run.builder.finish(Exit::Jump(Location { pc: 0x200, ..START }));

    let interpreters = [Backend::Portable, Backend::Interpreter]
        .map(|backend| Settings { backend, ..Settings::default() });
    let compiler = |it| Settings { backend: Backend::Jit, extensions: Some(it), ..interpreters[0] };
    for settings in interpreters.into_iter().chain(Extensions::of_host().map(compiler)) {
        let (mut scalars, mut after) = ([0; ScalarRegister::COUNT], before.clone());
        scalars[ScalarRegister::EXEC_LO.0.into()..][..2]
            .copy_from_slice(&[exec as u32, (exec >> 32) as u32]);
        let probe = Probe::new(kernel(wave_size), settings, START, block.clone());
        probe.run(&NoMemory, &mut scalars, &mut after, &mut []).expect("a product cannot fault");
        for (n, (got, model)) in after.iter().zip(&run.registers).enumerate() {
            assert!(
                got == model,
                "{block}\nseed {seed}, {settings:?}: v{n} is\n{got:x?}, not\n{model:x?}"
            );
        }
    }
    let words = run.registers.iter().flatten().zip(before.iter().flatten());
    let changed =
        Vec::from_iter(words.filter(|(new, old)| new != old).map(|(&new, _)| f32::from_bits(new)));
    [changed.len(), changed.iter().filter(|it| it.is_nan()).count()]
}

#[test]
fn random_products_do_what_the_model_does() {
    let [changed, nans] =
        (0..500).map(check).fold([0; 2], |sum, more| [0, 1].map(|n| sum[n] + more[n]));
    assert!(nans > changed / 50 && nans < changed / 2, "{nans} of {changed} results are NaNs");
}
