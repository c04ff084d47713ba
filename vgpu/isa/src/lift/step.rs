//! One instruction in translation: how it reads its sources and writes its result.
//!
//! Behaviours work on 32 and 64 bits. Narrower integers are extended as their sign says, where that
//! can matter; `f16` and `bf16` become `f32`; and results are narrowed again on the way out.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use half::f16;
use smallvec::SmallVec;

use super::{Mode, Outcome};
use crate::decode::{
    Form, Generation, INLINE_FLOATS, Instruction, Op, Operand, Padding, Part, Shape, Source, Space,
    Type, named,
};
use crate::ir::{
    Builder, Exit, LDS_APERTURE, Location, SCRATCH_APERTURE, ScalarRegister, Value, VectorRegister,
};
use crate::{Family, Kernel, WaveSize};

pub const NO_SUCH_REGISTER: &str = "the kernel descriptor allocates too few vector registers";

/// gfx1250 has no aperture for scratch memory. A flat address of it is this, with the lane's number
/// and the private address in the bits below.
pub const FLAT_SCRATCH_BASE: u64 = 1 << 58;

/// The result's place among the operands that gfx9 can index.
const RESULT: usize = 3;

pub type Words = SmallVec<[Value; 4]>;

pub struct Step<'a> {
    builder: &'a Builder,
    pub kernel: &'a Kernel,
    pub instruction: &'a Instruction,
    pub op: Op,
    pub pc: u64,
    pub mode: Mode,
    /// While a packed instruction computes one of its halves: whether that is the upper one.
    upper: Cell<Option<bool>>,
    /// Vector results wait here until every source has been read.
    pending: RefCell<SmallVec<[(VectorRegister, Value); 4]>>,
    outcome: RefCell<Option<Outcome>>,
}

impl Deref for Step<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl<'a> Step<'a> {
    pub fn new(
        builder: &'a Builder,
        kernel: &'a Kernel,
        instruction: &'a Instruction,
        at: Location,
    ) -> Self {
        Self {
            builder,
            kernel,
            instruction,
            op: instruction.op,
            pc: at.pc,
            mode: Mode(at.mode),
            upper: Cell::new(None),
            pending: RefCell::default(),
            outcome: RefCell::default(),
        }
    }

    pub fn finish(self) -> Outcome {
        let outcome = self.outcome.take().unwrap_or(Outcome::Next(self.next()));
        if !matches!(outcome, Outcome::Refused(_)) {
            for (register, value) in self.pending.take() {
                match self.index_of(RESULT) {
                    Some(index) => {
                        self.write_vector_at(self.add(index, u32::from(register.0)), value)
                    }
                    None => self.write_vector(register, value),
                }
            }
        }
        outcome
    }

    pub fn generation(&self) -> Generation {
        self.kernel.target().family().generation()
    }

    pub fn is_gfx1250(&self) -> bool {
        self.kernel.target().family() == Family::Cdna5
    }

    // Control.

    /// The instruction after this one.
    pub fn next(&self) -> Location {
        Location { pc: self.pc.wrapping_add(self.instruction.size.into()), mode: self.mode.0 }
    }

    pub fn leave(&self, exit: Exit) {
        self.outcome.replace(Some(Outcome::Leave(exit)));
    }

    /// Goes on in another mode.
    pub fn set_mode(&self, mode: Mode) {
        self.outcome.replace(Some(Outcome::Next(Location { mode: mode.0, ..self.next() })));
    }

    /// Stops the kernel here, for this reason.
    pub fn refuse(&self, reason: &'static str) {
        self.outcome.replace(Some(Outcome::Refused(reason)));
    }

    // Registers.

    pub fn registers_exist(&self) -> bool {
        let Instruction { destination, sources: [a, b, c], address, factors, .. } =
            self.instruction;
        let operands = [destination.operand, a.operand, b.operand, c.operand, address.vector];
        let scales = factors.iter().flat_map(|both| both.iter().filter_map(|it| it.scales));
        let last = |operand: Operand| self.vector_register(operand, operand.registers()?.count - 1);
        let operands = operands.into_iter().chain(scales.map(|scales| scales.operand));
        operands.filter_map(last).all(|last| self.has_register(last))
    }

    pub fn has_register(&self, register: VectorRegister) -> bool {
        u32::from(register.0) < self.kernel.vector_registers()
    }

    /// Register `index` of a vector or accumulation operand.
    pub fn vector_register(&self, operand: Operand, index: u8) -> Option<VectorRegister> {
        let first = match operand {
            Operand::Vector(registers) => registers.first,
            Operand::Accumulator(registers) => self.kernel.first_accumulator() + registers.first,
            _ => return None,
        };
        Some(VectorRegister(first).plus(index.into()))
    }

    fn scalar_register(&self, number: u8) -> ScalarRegister {
        match number {
            named::M0 => ScalarRegister::M0,
            _ if number & !1 == named::FLAT_SCRATCH && self.generation() == Generation::Gfx9 => {
                ScalarRegister::FLAT_SCRATCH_LO.plus(number & 1)
            }
            _ => ScalarRegister(number),
        }
    }

    pub fn m0(&self) -> Value {
        self.read_scalar(ScalarRegister::M0)
    }

    /// What `M0` adds to the numbers of a relative move's source and of its result.
    pub fn relative_offsets(&self) -> (Option<Value>, Option<Value>) {
        let field = |at| Some(self.field(self.m0(), at, 10, false));
        match (self.op.word(1), self.op.says("2")) {
            ("movrels", _) => (Some(self.m0()), None),
            ("movreld", _) => (None, Some(self.m0())),
            ("movrelsd", false) => (Some(self.m0()), Some(self.m0())),
            _ => (field(0), field(16)),
        }
    }

    /// What gfx9's register indexing adds to the number of this operand, if it is on.
    fn index_of(&self, operand: usize) -> Option<Value> {
        let applies =
            self.mode.indexes(operand) && matches!(self.op.space(), Space::Valu | Space::Packed);
        applies.then(|| self.and(self.m0(), 0xff))
    }

    /// Word `index` of an operand, with constants as an operand of type `ty` has them.
    pub fn typed_word(&self, operand: Operand, index: u8, ty: Type) -> Value {
        let is_zero = |first| self.not_bool(self.is_nonzero(self.read_mask(first)));
        let flag = |condition| self.select(self.and_bool(condition, index == 0), 1, 0);
        let bits: u64 = match operand {
            Operand::Scalar(registers) => {
                return self.read_scalar(self.scalar_register(registers.first as u8 + index));
            }
            Operand::Vector(_) | Operand::Accumulator(_) => {
                let register = self.vector_register(operand, index);
                return self.read_vector(register.expect("a vector operand has registers"));
            }
            Operand::VccIsZero => return flag(is_zero(ScalarRegister::VCC_LO)),
            Operand::ExecIsZero => return flag(is_zero(ScalarRegister::EXEC_LO)),
            Operand::Scc => return flag(self.read_scc()),
            Operand::None | Operand::Null => 0,
            Operand::Integer(value) => i64::from(value) as u64,
            Operand::Float(which) => {
                // gfx1250 finds an unpacked `bf16` in the upper half of the `f32`.
                let is_whole = ty == Type::BF16 && self.is_gfx1250() && !self.is_packed();
                let ty = if is_whole && !self.op.is_wmma() { Type::F32 } else { ty };
                inline_float(INLINE_FLOATS[usize::from(which)], ty)
            }
            Operand::Literal(bits) if ty == Type::F64 => u64::from(bits) << 32,
            Operand::Literal(bits) if ty == Type::I64 => i64::from(bits as i32) as u64,
            Operand::Literal(bits) => bits.into(),
            Operand::WideLiteral(bits) => bits,
            Operand::FlatScratchBase(word) => FLAT_SCRATCH_BASE >> (32 * word),
            Operand::SharedBase => LDS_APERTURE,
            Operand::SharedLimit => LDS_APERTURE | u64::from(u32::MAX),
            Operand::PrivateBase => SCRATCH_APERTURE,
            Operand::PrivateLimit => SCRATCH_APERTURE | u64::from(u32::MAX),
        };
        self.constant((bits >> (32 * (index & 1))) as u32)
    }

    pub fn word(&self, operand: Operand, index: u8) -> Value {
        self.typed_word(operand, index, Type::B32)
    }

    /// The first two words of an operand, as one value.
    pub fn wide(&self, operand: Operand) -> Value {
        self.pack(self.word(operand, 0), self.word(operand, 1))
    }

    /// All the words of a register operand.
    pub fn words(&self, operand: Operand) -> Words {
        (0..operand.count()).map(|index| self.word(operand, index)).collect()
    }

    /// Like [`Self::typed_word`], but right in the inactive lanes too.
    pub fn whole_word(&self, operand: Operand, index: u8, ty: Type) -> Value {
        match self.vector_register(operand, index) {
            Some(register) => self.read_whole(register),
            None => self.typed_word(operand, index, ty),
        }
    }

    pub fn write_word(&self, operand: Operand, index: u8, value: Value) {
        if let Some(register) = self.vector_register(operand, index) {
            self.pending.borrow_mut().push((register, value));
        } else if let Operand::Scalar(registers) = operand {
            self.write_scalar(self.scalar_register(registers.first as u8 + index), value);
        }
    }

    /// Writes a 32-bit or 64-bit value.
    pub fn write_bits(&self, operand: Operand, value: Value) {
        for (word, index) in self.split(value).into_iter().zip(0..) {
            self.write_word(operand, index, word);
        }
    }

    // Sources.

    /// The type of source `index`. A third source is an addend, and so has the result's type.
    fn type_of_source(&self, index: usize) -> Type {
        let ty = if index == 2 { self.op.result_type() } else { self.op.source_type() };
        match self.op.source_shape(index) {
            Shape::Scalar(1) | Shape::Vector(1) if ty.bits() == 64 => Type::U32,
            Shape::Half if ty.bits() > 16 => Type::U16,
            _ => ty,
        }
    }

    pub fn source(&self, index: usize) -> Value {
        self.read(index, self.type_of_source(index))
    }

    pub fn sources<const N: usize>(&self) -> [Value; N] {
        std::array::from_fn(|index| self.source(index))
    }

    /// Source `index`, as this half of the instruction sees it. A missing one is the result's
    /// register, to which the instruction adds.
    fn selected(&self, index: usize) -> Source {
        let Instruction { sources, destination, .. } = self.instruction;
        let mut source = sources[index];
        if source.operand.is_none() {
            (source.operand, source.high) = (destination.operand, destination.high);
        }
        match self.upper.get() {
            Some(true) if self.op.space() == Space::Packed => {
                Source { high: source.upper_high, negate: source.upper_negate, ..source }
            }
            Some(high) if self.op.space() != Space::Packed => Source { high, ..source },
            _ => source,
        }
    }

    /// Word `word` of source `index`, after any movement between lanes.
    pub fn source_word(&self, index: usize, word: u8, ty: Type) -> Value {
        let operand = self.selected(index).operand;
        match (self.instruction.dpp, self.vector_register(operand, word), self.index_of(index)) {
            (Some(dpp), ..) if index == 0 => {
                self.permute(dpp, self.moved_word(operand, word, ty, dpp.fetch_inactive))
            }
            (_, Some(register), Some(by)) => {
                self.read_vector_at(self.add(by, u32::from(register.0)))
            }
            _ => self.typed_word(operand, word, ty),
        }
    }

    /// The bits of source `index`, at the bottom of a value whose other bits are unspecified.
    pub fn read_bits(&self, index: usize, ty: Type) -> Value {
        let source = self.selected(index);
        let word = |word| self.source_word(index, word, ty);
        // gfx1250 reads one word of a scalar pair, for both halves.
        let is_narrow = self.is_gfx1250() && matches!(source.operand, Operand::Scalar(_));
        let is_pair = source.operand.count() == 2 && !is_narrow;
        let bits = match (ty.bits(), source.part) {
            (64, _) => self.pack(word(0), word(1)),
            (_, Part::Byte(at)) => self.field(word(0), 8 * u32::from(at), 8, source.sign_extend),
            (_, Part::Word(at)) => self.field(word(0), 16 * u32::from(at), 16, source.sign_extend),
            (16, _) if source.high => self.shr(word(0), 16),
            _ => word((source.high && is_pair && self.upper.get().is_some()).into()),
        };
        // Moves and selects take the modifiers of floats, so that compilers can fold a negation.
        if !ty.is_float() && !matches!(ty, Type::B16 | Type::B32) {
            return bits;
        }
        let sign = 1u64 << (ty.bits() - 1);
        let bits = if source.absolute { self.bit_and(bits, self.like(bits, !sign)) } else { bits };
        if source.negate { self.bit_xor(bits, self.like(bits, sign)) } else { bits }
    }

    /// Source `index` as a number of type `ty`, widened.
    pub fn read(&self, index: usize, ty: Type) -> Value {
        let bits = self.read_bits(index, ty);
        let number = match ty {
            Type::F16 => self.f16_to_f32(bits),
            Type::BF16 => return self.shl(bits, 16),
            Type::F32 | Type::F64 => bits,
            _ if ty.bits() == 16 && self.wraps_halves() => {
                return self.source_of_bits(bits, 0xffff);
            }
            _ if ty.bits() < 32 => return self.field(bits, 0, ty.bits(), ty.is_signed()),
            _ => return bits,
        };
        if self.mode.flushes_inputs(ty) { self.flush(number, ty) } else { number }
    }

    /// Whether no more than the low 16 bits of a source can affect those of the result.
    fn wraps_halves(&self) -> bool {
        const WRAPPING: [&str; 11] =
            ["add", "sub", "subrev", "mul", "mad", "lshlrev", "and", "or", "xor", "mov", "cndmask"];
        self.op.result_type().bits() == 16 && !self.clamps() && WRAPPING.contains(&self.op.word(1))
    }

    /// Each lane's bit of source `index`.
    pub fn read_lane_mask(&self, index: usize) -> Value {
        let operand = self.instruction.sources[index].operand;
        self.lane_bit(match self.wave_size() {
            WaveSize::Wave32 => self.word(operand, 0),
            WaveSize::Wave64 => self.wide(operand),
        })
    }

    /// Evaluates `half` for the lower halves of the sources, and then for the upper.
    pub fn both_halves<T>(&self, half: impl Fn() -> T) -> [T; 2] {
        let halves = [false, true].map(|upper| {
            self.upper.set(Some(upper));
            half()
        });
        self.upper.set(None);
        halves
    }

    /// Both 16-bit integers of a packed source, in one word.
    pub fn pair(&self, index: usize) -> Value {
        let [lower, upper] = self.both_halves(|| self.read_bits(index, self.type_of_source(index)));
        self.join_halves(lower, upper)
    }

    // Results.

    pub fn unary(&self, behaviour: fn(&Step, Value) -> Value) {
        self.compute(|| behaviour(self, self.source(0)));
    }

    pub fn binary(&self, behaviour: fn(&Step, Value, Value) -> Value) {
        self.compute(|| behaviour(self, self.source(0), self.source(1)));
    }

    /// Like [`Self::binary`], with the sources exchanged.
    pub fn reversed(&self, behaviour: fn(&Step, Value, Value) -> Value) {
        self.compute(|| behaviour(self, self.source(1), self.source(0)));
    }

    pub fn ternary(&self, behaviour: fn(&Step, Value, Value, Value) -> Value) {
        self.compute(|| behaviour(self, self.source(0), self.source(1), self.source(2)));
    }

    fn is_packed(&self) -> bool {
        self.op.name().starts_with("v_pk_")
    }

    /// Writes what `result` gives, evaluating it for each half if the instruction is packed.
    pub fn compute(&self, result: impl Fn() -> Value) {
        let ty = self.op.result_type();
        if !self.is_packed() {
            return self.write(ty, result());
        }
        let [lower, upper] = self.both_halves(|| self.narrow(ty, result()));
        match ty.bits() {
            16 => self.write_result_bits(self.join_halves(lower, upper)),
            _ => self.write_result_bits(self.pack(lower, upper)),
        }
    }

    /// Applies the output modifiers to a widened result, and gives its bits as a `ty`.
    pub fn narrow(&self, ty: Type, value: Value) -> Value {
        match ty {
            Type::F16 | Type::BF16 | Type::F32 | Type::F64 => self.narrow_float(ty, value),
            Type::I16 | Type::U16 if self.clamps() => self.saturate(value, 16, ty.is_signed()),
            _ => value,
        }
    }

    pub fn clamps(&self) -> bool {
        self.instruction.destination.clamp
    }

    /// Writes a widened result as a `ty`.
    pub fn write(&self, ty: Type, value: Value) {
        let bits = self.narrow(ty, value);
        if ty.bits() != 16 {
            self.write_result_bits(bits);
        } else if self.keeps_other_half() {
            self.write_result_field(bits, 16 * u32::from(self.instruction.destination.high), 16);
        } else {
            self.write_result_bits(self.and(bits, 0xffff));
        }
    }

    /// Whether a 16-bit result leaves the rest of its register alone. gfx9's older instructions
    /// clear it, and so do the scalar ones.
    fn keeps_other_half(&self) -> bool {
        let Instruction { form, destination, target, .. } = *self.instruction;
        let is_old = self.op.has_short_form(target) || self.op.says("legacy");
        matches!(destination.operand, Operand::Vector(_))
            && form != Form::Sdwa
            && !(self.generation() == Generation::Gfx9 && is_old)
    }

    /// Writes `width` bits of the result's register, from bit `at`, and keeps the others.
    pub fn write_result_field(&self, bits: Value, at: u32, width: u32) {
        let old = self.word(self.instruction.destination.operand, 0);
        self.write_result_bits(self.insert(old, bits, at, width));
    }

    /// Writes a 32-bit or 64-bit result, to the part and the lanes that SDWA and DPP allow.
    pub fn write_result_bits(&self, value: Value) {
        let destination = self.instruction.destination;
        let operand = destination.operand;
        let enabled = self.dpp_enabled().filter(|_| !matches!(operand, Operand::Scalar(_)));
        for (word, index) in self.split(value).into_iter().zip(0..) {
            let old = || self.word(operand, index);
            let place = |at: u8, width: u32| {
                let at = u32::from(at) * width;
                match destination.padding {
                    Padding::Preserve => self.insert(old(), word, at, width),
                    padding => {
                        self.shl(self.field(word, 0, width, padding == Padding::SignExtend), at)
                    }
                }
            };
            let word = match destination.part {
                _ if matches!(operand, Operand::Scalar(_)) => word,
                Part::Byte(at) => place(at, 8),
                Part::Word(at) => place(at, 16),
                Part::Whole => word,
            };
            let word = enabled.map_or(word, |on| self.select(on, word, old()));
            self.write_word(operand, index, word);
        }
    }

    /// The mask of the lanes that are written and in which `condition` holds.
    pub fn mask_of(&self, condition: Value) -> Value {
        self.ballot(self.dpp_enabled().map_or(condition, |on| self.and_bool(on, condition)))
    }

    pub fn write_carry(&self, condition: Value) {
        self.write_bits(self.instruction.carry_out, self.mask_of(condition));
    }
}

/// The bits that an inline floating-point constant has in an operand of type `ty`.
fn inline_float(value: f64, ty: Type) -> u64 {
    match ty {
        Type::F16 => f16::from_f64(value).to_bits().into(),
        Type::BF16 => ((value as f32).to_bits() >> 16).into(),
        _ if ty.bits() == 64 => value.to_bits(),
        _ => (value as f32).to_bits().into(),
    }
}
