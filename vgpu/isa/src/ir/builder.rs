//! Builds a block, folding constants, sharing repeats and forwarding registers as it goes.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::primitive::Arithmetic;
use super::{
    Access, AtomicOp, Bits, Block, Exit, Input, Inst, Instruction, Lanes, Op, Primitive,
    RegisterSet, Scalar, ScalarRegister, Shape, Type, Value, VectorRegister,
};
use crate::WaveSize;
use crate::routine::Routine;

/// A [`Value`], or a Rust number that becomes a constant of its own width.
pub trait Operand<A: Arithmetic = Builder>: Copy {
    fn value(self, builder: &A) -> A::Value;
}

impl Operand for Value {
    fn value(self, _: &Builder) -> Value {
        self
    }
}

impl<A: Arithmetic, T: Scalar> Operand<A> for T {
    #[inline(always)]
    fn value(self, builder: &A) -> A::Value {
        builder.constant(self)
    }
}

/// What a vector register is known to hold.
#[derive(Clone, Copy)]
struct Contents {
    value: Value,
    /// The value is right for the inactive lanes too.
    whole: bool,
}

/// A block in the making. Methods take `&self`, so that calls nest like the formula they state.
///
/// In inactive lanes, the results of [`read_vector`](Self::read_vector),
/// [`lane_bit`](Self::lane_bit) and memory operations are unspecified. All else is computed in
/// every lane.
#[derive(Clone)]
pub struct Builder {
    wave_size: WaveSize,
    lanes: Lanes,
    insts: RefCell<Vec<Inst>>,
    instructions: RefCell<Vec<Instruction>>,
    pure: RefCell<FxHashMap<(Op, Type), Value>>,
    scalars: RefCell<FxHashMap<ScalarRegister, Value>>,
    vectors: RefCell<FxHashMap<VectorRegister, Contents>>,
    active: Cell<Option<Value>>,
    /// Of the first values, as far as anything has asked.
    bits: RefCell<Vec<Bits>>,
}

impl Builder {
    pub fn new(wave_size: WaveSize, lanes: Lanes) -> Self {
        let builder = Self {
            wave_size,
            lanes,
            insts: RefCell::default(),
            instructions: RefCell::default(),
            pure: RefCell::default(),
            scalars: RefCell::default(),
            vectors: RefCell::default(),
            active: Cell::new(None),
            bits: RefCell::default(),
        };
        if lanes == Lanes::All {
            for word in 0..(wave_size.lanes() / 32) as u8 {
                let ones = builder.constant(u32::MAX);
                builder.scalars.borrow_mut().insert(ScalarRegister::EXEC_LO.plus(word), ones);
            }
        }
        builder.active.set(Some(match lanes {
            Lanes::Explicit => builder.mask(wave_size.all_lanes()),
            _ => builder.read_mask(ScalarRegister::EXEC_LO),
        }));
        builder
    }

    /// Says which machine instruction the operations from here on belong to.
    pub fn begin(&self, instruction: Instruction) {
        self.instructions.borrow_mut().push(instruction);
    }

    /// Ends the block, settling a branch whose outcome is known and dropping unused work.
    pub fn finish(self, exit: Exit) -> Block {
        let exit = self.simplify_exit(exit);
        let mut block = self.close(exit);
        block.prune(RegisterSet::ALL);
        block
    }

    /// Ends the block as it stands, so that every value keeps its name.
    pub fn close(self, exit: Exit) -> Block {
        let (insts, instructions) = (self.insts.into_inner(), self.instructions.into_inner());
        Block { lanes: self.lanes, insts, exit, instructions }
    }

    /// The values so far, in order, without the first `skipped`.
    pub fn values_from(&self, skipped: usize) -> impl ExactSizeIterator<Item = Value> + use<> {
        (skipped as u32..self.insts.borrow().len() as u32).map(Value)
    }

    pub fn wave_size(&self) -> WaveSize {
        self.wave_size
    }

    /// The type that holds a bit for each lane.
    pub fn mask_type(&self) -> Type {
        match self.wave_size {
            WaveSize::Wave32 => Type::B32,
            WaveSize::Wave64 => Type::B64,
        }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.insts.borrow()[value.index()].ty
    }

    pub fn shape_of(&self, value: Value) -> Shape {
        self.insts.borrow()[value.index()].shape
    }

    /// What is known of each bit, in the lanes where the value is specified.
    pub fn bits(&self, value: Value) -> Bits {
        let (insts, mut found) = (self.insts.borrow(), self.bits.borrow_mut());
        for inst in insts.get(found.len()..=value.index()).unwrap_or_default() {
            let bits = Bits::of(&inst.op, inst.ty, self.wave_size, |it| found[it.index()]);
            found.push(bits);
        }
        found[value.index()]
    }

    /// The value's bits, if they are known already.
    pub fn known(&self, value: Value) -> Option<u64> {
        match self.insts.borrow()[value.index()].op {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn op_of(&self, value: Value) -> Op {
        self.with_op(value, Op::clone)
    }

    /// The address of the machine instruction that is being added.
    pub fn pc(&self) -> u64 {
        self.instructions.borrow().last().map_or(0, |instruction| instruction.pc)
    }

    pub fn with_op<T>(&self, value: Value, look: impl FnOnce(&Op) -> T) -> T {
        look(&self.insts.borrow()[value.index()].op)
    }

    /// Adds an operation as it is, with no check and no shortcut.
    pub fn push(&self, op: Op, ty: Type, shape: Shape) -> Value {
        let append = |op| {
            let origin = self.instructions.borrow().len().saturating_sub(1) as u32;
            let mut insts = self.insts.borrow_mut();
            insts.push(Inst { op, ty, shape, origin });
            Value(insts.len() as u32 - 1)
        };
        if !op.is_pure() {
            return append(op);
        }
        *self.pure.borrow_mut().entry((op, ty)).or_insert_with_key(|(op, _)| append(op.clone()))
    }

    fn effect(&self, op: Op) -> Value {
        self.push(op, Type::None, Shape::Uniform)
    }

    #[track_caller]
    fn typed(&self, operand: impl Operand, ty: Type) -> Value {
        let value = operand.value(self);
        assert_eq!(self.type_of(value), ty, "wrong type for {:?}", self.op_of(value));
        value
    }

    #[track_caller]
    fn uniform(&self, operand: impl Operand, ty: Type) -> Value {
        let value = self.typed(operand, ty);
        assert_eq!(self.shape_of(value), Shape::Uniform, "{:?} is per lane", self.op_of(value));
        value
    }

    // Values.

    pub fn constant(&self, number: impl Scalar) -> Value {
        number.value(self)
    }

    pub fn constant_of(&self, ty: Type, bits: u64) -> Value {
        self.push(Op::Constant(bits), ty, Shape::Uniform)
    }

    /// A constant with a bit for each lane.
    pub fn mask(&self, lanes: u64) -> Value {
        self.constant_of(self.mask_type(), lanes)
    }

    pub fn lane_id(&self) -> Value {
        self.push(Op::LaneId, Type::B32, Shape::Lanes)
    }

    /// A 32-bit constant for each lane.
    pub fn lane_table(&self, entry: impl FnMut(u32) -> u32) -> Value {
        let table: Box<[u32]> = (0..self.wave_size.lanes()).map(entry).collect();
        if table.iter().all(|&word| word == table[0]) {
            return self.constant(table[0]);
        }
        self.push(Op::LaneTable(table), Type::B32, Shape::Lanes)
    }

    pub fn input(&self, input: Input) -> Value {
        self.push(Op::Input(input), input.ty(), input.shape())
    }

    #[track_caller]
    pub fn apply(&self, primitive: Primitive, arguments: &[Value]) -> Value {
        let (parameters, ty) = primitive.signature();
        let given =
            std::array::from_fn(|n| arguments.get(n).map_or(Type::None, |&a| self.type_of(a)));
        assert_eq!(given, parameters, "wrong arguments for {primitive:?}");
        self.simplify(primitive, arguments).unwrap_or_else(|| {
            let shape = arguments.iter().map(|&argument| self.shape_of(argument)).max();
            self.push(Op::Apply(primitive, arguments.into()), ty, shape.unwrap_or(Shape::Uniform))
        })
    }

    /// The words of a 32-bit or 64-bit value.
    pub fn split(&self, value: Value) -> SmallVec<[Value; 4]> {
        match self.type_of(value) {
            Type::B64 => smallvec![self.low(value), self.high(value)],
            _ => smallvec![value],
        }
    }

    /// Makes the whole block one for waves in which a uniform condition holds.
    pub fn assume(&self, condition: Value) {
        if self.known(condition) != Some(1) {
            self.effect(Op::Assume(self.uniform(condition, Type::Bool)));
        }
    }

    // Registers.

    pub fn read_scalar(&self, register: ScalarRegister) -> Value {
        let read = || self.push(Op::ReadScalar(register), Type::B32, Shape::Uniform);
        *self.scalars.borrow_mut().entry(register).or_insert_with(read)
    }

    #[track_caller]
    pub fn write_scalar(&self, register: ScalarRegister, value: impl Operand) {
        let value = self.uniform(value, Type::B32);
        if self.scalars.borrow_mut().insert(register, value) != Some(value) {
            self.effect(Op::WriteScalar(register, value));
        }
    }

    pub fn read_pair(&self, first: ScalarRegister) -> Value {
        self.pack(self.read_scalar(first), self.read_scalar(first.plus(1)))
    }

    pub fn write_pair(&self, first: ScalarRegister, value: Value) {
        self.write_scalar(first, self.low(value));
        self.write_scalar(first.plus(1), self.high(value));
    }

    /// Reads one register or a pair, whichever has a bit for each lane.
    pub fn read_mask(&self, first: ScalarRegister) -> Value {
        match self.wave_size {
            WaveSize::Wave32 => self.read_scalar(first),
            WaveSize::Wave64 => self.read_pair(first),
        }
    }

    #[track_caller]
    pub fn write_mask(&self, first: ScalarRegister, mask: Value) {
        match self.wave_size {
            WaveSize::Wave32 => self.write_scalar(first, mask),
            WaveSize::Wave64 => self.write_pair(first, mask),
        }
    }

    pub fn read_scc(&self) -> Value {
        self.ne(self.read_scalar(ScalarRegister::SCC), 0)
    }

    pub fn write_scc(&self, condition: impl Operand) {
        self.write_scalar(ScalarRegister::SCC, self.select(condition, 1, 0));
    }

    /// Reads `s[index]`, or `s0` if there is no such register.
    pub fn read_scalar_at(&self, index: Value) -> Value {
        let index = self.uniform(index, Type::B32);
        self.push(Op::ReadScalarAt { index }, Type::B32, Shape::Uniform)
    }

    /// Writes `s[index]`, if there is such a register.
    pub fn write_scalar_at(&self, index: Value, value: Value) {
        let (index, value) = (self.uniform(index, Type::B32), self.uniform(value, Type::B32));
        self.scalars.borrow_mut().retain(|register, _| register.0 >= ScalarRegister::VCC_LO.0);
        self.effect(Op::WriteScalarAt { index, value });
    }

    pub fn read_vector(&self, register: VectorRegister) -> Value {
        self.read_lanes(register, false)
    }

    /// Reads the inactive lanes too, as an operation across lanes must.
    pub fn read_whole(&self, register: VectorRegister) -> Value {
        self.read_lanes(register, true)
    }

    pub(super) fn read_lanes(&self, register: VectorRegister, whole: bool) -> Value {
        let whole = whole || self.lanes != Lanes::Any;
        let mut vectors = self.vectors.borrow_mut();
        if let Some(contents) = vectors.get(&register).filter(|held| held.whole || !whole) {
            return contents.value;
        }
        let value = self.push(Op::ReadVector { register, whole }, Type::B32, Shape::Lanes);
        vectors.insert(register, Contents { value, whole });
        value
    }

    /// Writes the active lanes.
    #[track_caller]
    pub fn write_vector(&self, register: VectorRegister, value: impl Operand) {
        self.write_lanes(register, false, self.typed(value, Type::B32));
    }

    /// Writes every lane.
    #[track_caller]
    pub fn write_whole(&self, register: VectorRegister, value: impl Operand) {
        self.write_lanes(register, true, self.typed(value, Type::B32));
    }

    pub(super) fn write_lanes(&self, register: VectorRegister, whole: bool, value: Value) {
        let whole = whole || self.lanes != Lanes::Any;
        self.vectors.borrow_mut().insert(register, Contents { value, whole });
        self.effect(Op::WriteVector { register, whole, value });
    }

    /// Writes one lane, active or not. `lane` is taken modulo the wave size.
    pub fn write_lane(&self, register: VectorRegister, lane: impl Operand, value: Value) {
        let (lane, value) = (self.uniform(lane, Type::B32), self.uniform(value, Type::B32));
        self.vectors.borrow_mut().remove(&register);
        self.effect(Op::WriteLane { register, lane, value });
    }

    /// Reads `v[index]` for a uniform index, or `v0` if the wave has no such register.
    pub fn read_vector_at(&self, index: Value) -> Value {
        let index = self.uniform(index, Type::B32);
        self.push(Op::ReadVectorAt { index }, Type::B32, Shape::Lanes)
    }

    /// Writes the active lanes of `v[index]`, if the wave has such a register.
    pub fn write_vector_at(&self, index: Value, value: Value) {
        let (index, value) = (self.uniform(index, Type::B32), self.typed(value, Type::B32));
        self.vectors.borrow_mut().clear();
        self.effect(Op::WriteVectorAt { index, value });
    }

    // Lanes.

    /// The mask of active lanes: `EXEC` as it was on entry.
    pub fn active(&self) -> Value {
        self.active.get().expect("set by Builder::new")
    }

    /// Whether `EXEC` may differ from the active lanes. If so, no vector instruction may follow.
    pub fn exec_changed(&self) -> bool {
        self.read_mask(ScalarRegister::EXEC_LO) != self.active()
    }

    /// Whether two uniform values of 32 or 64 bits are the same.
    pub fn is_same(&self, a: Value, b: Value) -> Value {
        if self.type_of(a) == Type::B64 { self.eq64(a, b) } else { self.eq(a, b) }
    }

    /// Gives the routines that follow this mask for their active lanes.
    pub fn activate(&self, mask: Value) {
        self.effect(Op::Activate(self.uniform(mask, self.mask_type())));
    }

    /// The mask of active lanes in which `condition` holds.
    pub fn ballot(&self, condition: impl Operand) -> Value {
        let condition = self.typed(condition, Type::Bool);
        match (self.shape_of(condition), self.wave_size) {
            (Shape::Uniform, WaveSize::Wave32) => self.select(condition, self.active(), 0),
            (Shape::Uniform, WaveSize::Wave64) => self.select64(condition, self.active(), 0u64),
            (Shape::Lanes, _) => self.push(Op::Ballot(condition), self.mask_type(), Shape::Uniform),
        }
    }

    /// Each lane's own bit of a uniform mask.
    #[track_caller]
    pub fn lane_bit(&self, mask: impl Operand) -> Value {
        const DEPTH: u32 = 4;
        let mask = self.uniform(mask, self.mask_type());
        self.lane_bit_within(mask, DEPTH)
            .unwrap_or_else(|| self.push(Op::LaneBit(mask), Type::Bool, Shape::Lanes))
    }

    /// What one lane holds. The uniform `lane` is taken modulo the wave size.
    pub fn read_lane(&self, value: Value, lane: impl Operand) -> Value {
        let (value, lane) = (self.typed(value, Type::B32), self.uniform(lane, Type::B32));
        match self.shape_of(value) {
            Shape::Uniform => value,
            Shape::Lanes => self.push(Op::ReadLane { value, lane }, Type::B32, Shape::Uniform),
        }
    }

    /// Gives each lane what the lane that it names holds, modulo the wave size.
    pub fn shuffle(&self, value: Value, lane: Value) -> Value {
        let (value, lane) = (self.typed(value, Type::B32), self.typed(lane, Type::B32));
        match (self.shape_of(value), self.shape_of(lane)) {
            (Shape::Uniform, _) => value,
            (_, Shape::Uniform) => self.read_lane(value, lane),
            _ => self.push(Op::Shuffle { value, lane }, Type::B32, Shape::Lanes),
        }
    }

    // Memory.

    fn parts(&self, op: Op, count: u8, shape: Shape) -> SmallVec<[Value; 4]> {
        let whole = self.push(op, Type::None, shape);
        (0..count).map(|part| self.push(Op::Part(whole, part), Type::B32, shape)).collect()
    }

    #[track_caller]
    fn checked(&self, access: Access) -> Access {
        self.typed(access.address, if access.space.is_wide() { Type::B64 } else { Type::B32 });
        if let Some(base) = access.space.base() {
            self.uniform(base, Type::B64);
        }
        let enabled = access.enabled.map(|enabled| self.typed(enabled, Type::Bool));
        Access { enabled: enabled.filter(|&enabled| self.known(enabled) != Some(1)), ..access }
    }

    /// Loads 1 or 2 bytes, zero-extended, or up to 16 words, once for the wave.
    #[track_caller]
    pub fn load_scalar(&self, address: Value, offset: i32, bytes: u8) -> SmallVec<[Value; 4]> {
        let address = self.uniform(address, Type::B64);
        self.parts(Op::LoadScalar { address, offset, bytes }, bytes.div_ceil(4), Shape::Uniform)
    }

    /// Loads 1 or 2 bytes, zero-extended, or up to 4 words, in each active lane.
    #[track_caller]
    pub fn load(&self, access: Access, bytes: u8) -> SmallVec<[Value; 4]> {
        let access = self.checked(access);
        self.parts(Op::Load { access, bytes }, bytes.div_ceil(4), Shape::Lanes)
    }

    /// Stores the first `bytes` of `words` in each active lane, the lowest lane first.
    #[track_caller]
    pub fn store(&self, access: Access, bytes: u8, words: &[Value]) {
        assert_eq!(words.len(), usize::from(bytes.div_ceil(4)));
        let words = words.iter().map(|&word| self.typed(word, Type::B32)).collect();
        self.effect(Op::Store { access: self.checked(access), bytes, words });
    }

    /// Updates memory as wide as `data` in each active lane, and gives what it held.
    #[track_caller]
    pub fn atomic(
        &self,
        access: Access,
        op: AtomicOp,
        data: Value,
        compare: Option<Value>,
    ) -> Value {
        let ty = self.type_of(data);
        let compare = compare.map(|compare| self.typed(compare, ty));
        self.push(Op::Atomic { access: self.checked(access), op, data, compare }, ty, Shape::Lanes)
    }

    /// Runs a routine on 32-bit inputs, for `outputs` per-lane words.
    pub fn routine(&self, routine: Routine, inputs: &[Value], outputs: u8) -> SmallVec<[Value; 4]> {
        let inputs = inputs.iter().map(|&input| self.typed(input, Type::B32)).collect();
        self.parts(Op::Routine { routine, inputs, outputs }, outputs, Shape::Lanes)
    }

    /// Orders the wave's earlier memory operations before its later ones, for every observer.
    pub fn fence(&self) {
        self.effect(Op::Fence);
    }

    /// Interrupts the driver.
    pub fn interrupt(&self, payload: Value) {
        self.effect(Op::Interrupt(self.uniform(payload, Type::B32)));
    }

    /// Sets a GWS resource up for [`Exit::GlobalBarrier`], to wait for `count` plus one waves.
    pub fn init_global_barrier(&self, resource: Value, count: Value) {
        let (resource, count) = (self.uniform(resource, Type::B32), self.uniform(count, Type::B32));
        self.effect(Op::InitGlobalBarrier { resource, count });
    }
}
