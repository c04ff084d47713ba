//! Builds a random block and, call by call, works out what it does to one wave.
//!
//! No choice depends on the wave's data, so one seed builds the same block for every wave.

use fastrand::Rng;
use wavehost_isa::WaveSize;
use wavehost_isa::ir::Primitive as P;
use wavehost_isa::ir::{
    Access, AtomicOp, Builder, Class, Instruction, LDS_APERTURE, Lanes, SCRATCH_APERTURE,
    ScalarRegister, Space, Type, Value, VectorRegister,
};

use crate::model::{
    Byte, INDEX_VECTORS, POINTER, ROUNDS, SCRATCH_SLOT, SMALL_SCALARS, State, VECTORS, awkward_word,
};

/// What may be done with a value. Each kind can stand in for those after it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Uniform,
    EveryLane,
    ActiveLanes,
}

/// A value of the block, and what the model says it is in each lane.
#[derive(Clone)]
struct Twin {
    value: Value,
    bits: Vec<u64>,
    reach: Reach,
}

pub struct Generator {
    pub builder: Builder,
    pub state: State,
    pub faulted: bool,
    rng: Rng,
    lanes: usize,
    active: Vec<usize>,
    made: Vec<Twin>,
}

impl Generator {
    pub fn new(seed: u64, state: State, wave_size: WaveSize, assumed: Lanes) -> Self {
        let lanes = wave_size.lanes() as usize;
        let exec = &state.scalars[ScalarRegister::EXEC_LO.0.into()..];
        let active = (0..lanes).filter(|lane| exec[lane / 32] >> (lane % 32) & 1 != 0).collect();
        let builder = Builder::new(wave_size, assumed);
        let rng = Rng::with_seed(!seed);
        Self { builder, state, faulted: false, rng, lanes, active, made: Vec::new() }
    }

    /// Builds the body of one of so many `blocks`.
    pub fn statements(&mut self, pc: u64, blocks: usize) {
        for number in 0..(1u64 << self.rng.u8(1..7)).div_ceil(blocks as u64) {
            self.builder.begin(Instruction::plain(pc + 4 * number, "random", Class::Vector));
            match self.rng.u8(..16) {
                0..7 => self.arithmetic(),
                7 => self.halves(),
                8..11 => self.across_lanes(),
                11..15 => self.memory(),
                _ => self.indexed(),
            }
        }
    }

    /// Something to branch on, and whether it holds.
    pub fn condition(&mut self) -> (Value, bool) {
        let condition = match self.rng.bool() {
            true => self.operand(Type::Bool, Reach::Uniform),
            false => {
                let (lanes, none) = (self.some_lanes(), self.constant(self.builder.mask_type(), 0));
                self.apply(if self.lanes == 64 { P::Eq64 } else { P::Eq }, &[&lanes, &none])
            }
        };
        (condition.value, condition.bits[0] != 0)
    }

    /// Steps a counter and an index, and says whether to go round again.
    pub fn count_round(&mut self) -> (Value, bool) {
        for register in [ROUNDS, ScalarRegister(1)] {
            self.write_scalar(register, &self.with(P::Add, &self.scalar(register), 4));
        }
        let goes_on = self.apply(P::LtU, &[&self.scalar(ROUNDS), &self.scalar(ScalarRegister(2))]);
        (goes_on.value, goes_on.bits[0] != 0)
    }

    /// No vector operation may follow.
    pub fn change_exec(&mut self) {
        let ty = self.builder.mask_type();
        let mask = match self.rng.u8(..3) {
            0 => return,
            1 => self.constant(ty, ty.all_ones()),
            _ => self.some_lanes(),
        };
        self.builder.write_mask(ScalarRegister::EXEC_LO, mask.value);
        let words = [mask.bits[0] as u32, (mask.bits[0] >> 32) as u32];
        self.state.scalars[ScalarRegister::EXEC_LO.0.into()..][..ty.words()]
            .copy_from_slice(&words[..ty.words()]);
    }

    fn some_lanes(&mut self) -> Twin {
        let condition = self.lane_condition();
        let mask = self.active.iter().map(|&lane| condition.bits[lane] << lane).sum();
        self.twin(self.builder.ballot(condition.value), Reach::Uniform, |_| mask)
    }

    /// A comparison of an index, or of anything.
    fn lane_condition(&mut self) -> Twin {
        let (index, small) = (self.index(), self.scalar(ScalarRegister(0)));
        let primitive = [P::LtU, P::LeS, P::Ne, P::Eq][self.rng.usize(..4)];
        match self.rng.u8(..6) {
            0 => self.operand(Type::Bool, Reach::ActiveLanes),
            5 => {
                let lane = self.twin(self.builder.lane_id(), Reach::EveryLane, |lane| lane as u64);
                let (first, others) = (self.with(P::LtU, &lane, 8), self.lane_condition());
                let both = self.apply(P::AndBool, &[&first, &others]);
                self.apply(P::OrBool, &[&both, &first])
            }
            1 => self.apply(primitive, &[&index, &self.with(P::Add, &small, 90)]),
            _ => {
                let limit = [8, 100, 120, 1000][self.rng.usize(..4)];
                self.with(primitive, &index, limit)
            }
        }
    }

    /// A small number for each lane, made as kernels make their indices.
    fn index(&mut self) -> Twin {
        let (number, small) =
            (self.rng.u16(..INDEX_VECTORS), ScalarRegister(self.rng.u8(..SMALL_SCALARS)));
        let (mut index, small) = (self.vector(number, Reach::ActiveLanes), self.scalar(small));
        let lane = self.twin(self.builder.lane_id(), Reach::EveryLane, |lane| lane as u64);
        for _ in 0..self.rng.u8(..3) {
            let (bits, data) = (self.rng.u32(1..5), self.operand(Type::B32, Reach::ActiveLanes));
            index = match self.rng.u8(..9) {
                0 => self.with(P::And, &data, 127),
                1 => self.with(P::Xor, &index, bits),
                2 => self.with(P::Shr, &index, bits),
                3 => self.with(P::And, &index, (8 << bits) - bits),
                4 => self.with(P::MinS, &index, 40 * bits),
                5 => self.apply(P::Xor, &[&index, &self.with(P::Shr, &lane, bits)]),
                6 => self.apply(P::Or, &[&self.with(P::And, &lane, 15), &small]),
                7 => self.with(P::Mul, &self.with(P::Shr, &lane, bits), 2 * bits + 1),
                _ => lane.clone(),
            };
        }
        self.apply(P::Add, &[&index, &small])
    }

    fn write_scalar(&mut self, register: ScalarRegister, word: &Twin) {
        self.builder.write_scalar(register, word.value);
        self.state.scalars[usize::from(register.0)] = word.bits[0] as u32;
    }

    fn twin(&self, value: Value, reach: Reach, bits: impl FnMut(usize) -> u64) -> Twin {
        Twin { value, bits: (0..self.lanes).map(bits).collect(), reach }
    }

    fn constant(&self, ty: Type, bits: u64) -> Twin {
        self.twin(self.builder.constant_of(ty, bits), Reach::Uniform, |_| bits)
    }

    fn word(&self, word: u32) -> Twin {
        self.constant(Type::B32, word.into())
    }

    fn scalar(&self, register: ScalarRegister) -> Twin {
        let word = self.state.scalars[usize::from(register.0)];
        self.twin(self.builder.read_scalar(register), Reach::Uniform, |_| word.into())
    }

    fn vector(&self, number: u16, reach: Reach) -> Twin {
        let read =
            if reach == Reach::EveryLane { Builder::read_whole } else { Builder::read_vector };
        let words = &self.state.vectors[usize::from(number)];
        self.twin(read(&self.builder, VectorRegister(number)), reach, |lane| words[lane].into())
    }

    fn apply(&self, primitive: P, arguments: &[&Twin]) -> Twin {
        let values: Vec<Value> = arguments.iter().map(|it| it.value).collect();
        let reach = arguments.iter().map(|it| it.reach).max().unwrap();
        self.twin(self.builder.apply(primitive, &values), reach, |lane| {
            primitive.evaluate([0, 1, 2].map(|n| arguments.get(n).map_or(0, |it| it.bits[lane])))
        })
    }

    /// Applies a primitive to a value and a constant word.
    fn with(&self, primitive: P, twin: &Twin, word: u32) -> Twin {
        self.apply(primitive, &[twin, &self.word(word)])
    }

    fn pointer(&self) -> Twin {
        self.apply(P::Pack, &[&self.scalar(POINTER), &self.scalar(POINTER.plus(1))])
    }

    fn data_vector(&mut self) -> u16 {
        self.rng.u16(INDEX_VECTORS..VECTORS as u16)
    }

    fn data_scalar(&mut self) -> ScalarRegister {
        ScalarRegister(self.rng.u8(8..20))
    }

    /// A value made before, or a new one from registers and constants.
    fn operand(&mut self, ty: Type, reach: Reach) -> Twin {
        let suits = |it: &&Twin| it.reach <= reach && self.builder.type_of(it.value) == ty;
        let old: Vec<&Twin> = self.made.iter().filter(suits).collect();
        if !old.is_empty() && self.rng.bool() {
            return old[self.rng.usize(..old.len())].clone();
        }
        match (ty, self.rng.u8(..6)) {
            (Type::Bool, 0) => {
                let truth = self.rng.u64(..2);
                self.constant(ty, truth)
            }
            (Type::Bool | Type::B64, _) => {
                let [a, b] = [(); 2].map(|()| self.operand(Type::B32, reach));
                self.apply(if ty == Type::Bool { P::LtS } else { P::Pack }, &[&a, &b])
            }
            (_, 0) => {
                let word = awkward_word(&mut self.rng);
                self.word(word)
            }
            (_, choice) if choice == 1 || reach == Reach::Uniform => {
                let register = self.data_scalar();
                self.scalar(register)
            }
            _ => {
                let number = self.rng.u16(..VECTORS as u16);
                self.vector(number, reach)
            }
        }
    }

    /// Writes a value to registers, so that a mistake in it shows, and offers it to later ones.
    fn keep(&mut self, twin: Twin) {
        let words = match self.builder.type_of(twin.value) {
            Type::Bool => vec![self.apply(P::Select, &[&twin, &self.word(1), &self.word(0)])],
            Type::B64 => [P::Low, P::High].map(|half| self.apply(half, &[&twin])).into(),
            _ => vec![twin.clone()],
        };
        for word in words {
            if word.reach == Reach::Uniform && self.rng.bool() {
                let register = self.data_scalar();
                self.write_scalar(register, &word);
            } else {
                let (number, whole) =
                    (self.data_vector(), word.reach <= Reach::EveryLane && self.rng.bool());
                let write = if whole { Builder::write_whole } else { Builder::write_vector };
                write(&self.builder, VectorRegister(number), word.value);
                for lane in (0..self.lanes).filter(|lane| whole || self.active.contains(lane)) {
                    self.state.vectors[usize::from(number)][lane] = word.bits[lane] as u32;
                }
            }
        }
        self.made.push(twin);
    }

    fn arithmetic(&mut self) {
        let primitive = P::ALL[self.rng.usize(..P::ALL.len())];
        let reach = [Reach::Uniform, Reach::EveryLane, Reach::ActiveLanes][self.rng.usize(..3)];
        let types = primitive.signature().0.into_iter().filter(|&ty| ty != Type::None);
        let arguments: Vec<Twin> = types.map(|ty| self.operand(ty, reach)).collect();
        let twin = self.apply(primitive, &arguments.iter().collect::<Vec<_>>());
        self.keep(twin);
    }

    /// Packs, unpacks and converts, as code on halves does.
    fn halves(&mut self) {
        let mut twin = self.operand(Type::B32, Reach::ActiveLanes);
        for _ in 0..self.rng.u8(1..6) {
            let (other, sixteen) = (self.operand(Type::B32, Reach::ActiveLanes), self.word(16));
            let mask = [0xffff, 0xffff_0000, 0x7fff, 0xff_ff00][self.rng.usize(..4)];
            let masked = self.with(P::And, &other, mask);
            twin = match self.rng.u8(..7) {
                0 => self.apply(P::F32ToF16, &[&twin]),
                1 => self.apply(P::F16ToF32, &[&twin]),
                2 => self.apply(P::Shl, &[&twin, &sixteen]),
                3 => self.apply(P::Shr, &[&twin, &sixteen]),
                4 => self.with(P::And, &twin, mask),
                _ => self.apply(P::Or, &[&twin, &masked]),
            };
        }
        self.keep(twin);
    }

    /// A butterfly or a shift, by a constant or by a distance that differs from wave to wave.
    fn lane_pattern(&mut self) -> Twin {
        let own = self.twin(self.builder.lane_id(), Reach::EveryLane, |lane| lane as u64);
        let distance = match self.rng.u32(..12) {
            bit @ ..6 => self.word(1 << bit),
            _ => self.scalar(ScalarRegister(0)),
        };
        let primitive = [P::Xor, P::Add, P::Sub][self.rng.usize(..3)];
        let other = self.apply(primitive, &[&own, &distance]);
        let exists = self.with(P::LtU, &other, self.lanes as u32);
        self.apply(P::Select, &[&exists, &other, &own])
    }

    fn across_lanes(&mut self) {
        let (lanes, choice) = (self.lanes, self.rng.u8(..5));
        let (source, lane) =
            (self.operand(Type::B32, Reach::EveryLane), self.operand(Type::B32, Reach::Uniform));
        let twin = match choice {
            0 => self.some_lanes(),
            1 => {
                let mask = self.operand(self.builder.mask_type(), Reach::Uniform);
                self.twin(self.builder.lane_bit(mask.value), Reach::ActiveLanes, |n| {
                    mask.bits[0] >> n & 1
                })
            }
            2 => {
                let value = self.builder.read_lane(source.value, lane.value);
                self.twin(value, Reach::Uniform, |_| source.bits[lane.bits[0] as usize % lanes])
            }
            3 => {
                let from = match self.rng.bool() {
                    true => self.lane_pattern(),
                    false => self.operand(Type::B32, Reach::ActiveLanes),
                };
                let value = self.builder.shuffle(source.value, from.value);
                self.twin(value, Reach::ActiveLanes, |n| source.bits[from.bits[n] as usize % lanes])
            }
            _ => {
                let (number, word) = (self.data_vector(), self.operand(Type::B32, Reach::Uniform));
                self.builder.write_lane(VectorRegister(number), lane.value, word.value);
                self.state.vectors[usize::from(number)][lane.bits[0] as usize % lanes] =
                    word.bits[0] as u32;
                self.twin(self.builder.lane_id(), Reach::EveryLane, |lane| lane as u64)
            }
        };
        self.keep(twin);
    }

    fn indexed(&mut self) {
        let index = self.apply(P::Add, &[&self.scalar(ScalarRegister(0)), &self.word(8)]);
        let (number, word) = (index.bits[0] as usize, self.operand(Type::B32, Reach::Uniform));
        match self.rng.u8(..4) {
            0 => {
                let bits = self.state.scalars[number].into();
                let value = self.builder.read_scalar_at(index.value);
                self.keep(self.twin(value, Reach::Uniform, |_| bits));
            }
            1 => {
                self.builder.write_scalar_at(index.value, word.value);
                self.state.scalars[number] = word.bits[0] as u32;
            }
            2 => {
                let words = self.state.vectors.get(number).unwrap_or(&self.state.vectors[0]);
                let value = self.builder.read_vector_at(index.value);
                self.keep(self.twin(value, Reach::ActiveLanes, |lane| words[lane].into()));
            }
            _ => {
                self.builder.write_vector_at(index.value, word.value);
                if let Some(words) = self.state.vectors.get_mut(number) {
                    self.active.iter().for_each(|&lane| words[lane] = word.bits[0] as u32);
                }
            }
        }
    }

    /// The global pointer plus `size` times an index, in one of the ways that compilers say it.
    fn global_address(&mut self, index: &Twin, size: u32) -> Twin {
        let [low, high] = [POINTER, POINTER.plus(1)].map(|register| self.scalar(register));
        let choice = self.rng.u8(..3);
        if choice == 0 {
            let distance = self.with(P::MulWideS, index, size);
            return self.apply(P::Add64, &[&distance, &self.apply(P::Pack, &[&low, &high])]);
        }
        let upper = if choice == 1 { self.with(P::Sar, index, 31) } else { self.word(0) };
        let distance = self.with(P::Shl64, &self.apply(P::Pack, &[index, &upper]), size.ilog2());
        let [near, far] = [P::Low, P::High].map(|half| self.apply(half, &[&distance]));
        let carry = self.apply(P::CarryOut, &[&low, &near, &self.constant(Type::Bool, 0)]);
        let low = self.apply(P::Add, &[&low, &near]);
        self.apply(P::Pack, &[&low, &self.apply(P::AddCarry, &[&high, &far, &carry])])
    }

    /// An access of about `size` bytes a lane, and where the model finds each lane's `n`th byte.
    fn access(&mut self, size: u32) -> (Access, Box<dyn Fn(usize, i32) -> Byte>) {
        let (index, small) = (self.index(), ScalarRegister(self.rng.u8(..SMALL_SCALARS)));
        let near = self.with(P::Mul, &index, size);
        let private =
            if self.rng.bool() { self.scalar(small) } else { self.with(P::And, &near, 63) };
        let (offset, lanes) = (self.rng.i32(0..4) * size as i32, self.lanes);
        let slot = self.builder.constant(SCRATCH_SLOT);
        let pointer = self.pointer();
        let in_aperture =
            |this: &Self, low, start: u64| this.with(P::Pack, low, (start >> 32) as u32);
        // The address as the space has it, and as a flat one.
        let (space, address, flat) = match self.rng.u8(..9) {
            0..2 => (Space::Lds, near.value, in_aperture(self, &near, LDS_APERTURE)),
            2 => {
                (Space::Scratch(slot), private.value, in_aperture(self, &private, SCRATCH_APERTURE))
            }
            3 => {
                let flat = self.apply(P::Add64, &[&pointer, &in_aperture(self, &near, 0)]);
                (Space::GlobalFrom(pointer.value), near.value, flat)
            }
            choice => {
                let mut flat = self.global_address(&index, size);
                if choice == 4 {
                    let is_global = self.operand(Type::Bool, Reach::ActiveLanes);
                    let in_lds = in_aperture(self, &near, LDS_APERTURE);
                    flat = self.apply(P::Select64, &[&is_global, &flat, &in_lds]);
                }
                (if choice <= 5 { Space::Flat(slot) } else { Space::Global }, flat.value, flat)
            }
        };
        let place = move |lane: usize, n: i32| Byte::flat(flat.bits[lane], offset + n, lane, lanes);
        (Access::new(space, address, offset), Box::new(place))
    }

    fn read(&mut self, place: impl Fn(i32) -> Byte, bytes: std::ops::Range<u8>) -> u64 {
        bytes.rev().fold(0, |bits, n| {
            let byte = self.state.byte(place(n.into()), &mut 0).copied();
            self.faulted |= byte.is_none();
            bits << 8 | u64::from(byte.unwrap_or(0))
        })
    }

    fn write(&mut self, place: impl Fn(i32) -> Byte, bytes: std::ops::Range<u8>, bits: u64) {
        for (n, value) in bytes.zip(bits.to_le_bytes()) {
            self.faulted |=
                self.state.byte(place(n.into()), &mut 0).map(|byte| *byte = value).is_none();
        }
    }

    fn memory(&mut self) {
        let (choice, mut bytes) =
            (self.rng.u8(..8), [1u8, 2, 4, 4, 8, 12, 16][self.rng.usize(..7)]);
        if choice == 0 {
            bytes = 4 << self.rng.u8(..2);
        }
        // Lanes are mostly a whole access apart, and sometimes further, or overlapping.
        let size = u32::from(bytes).next_power_of_two();
        let size =
            [size, size, size, size, 16, 2][self.rng.usize(..if choice == 0 { 5 } else { 6 })];
        let (mut access, place) = self.access(size);
        let mut takers = self.active.clone();
        if self.rng.u8(..4) == 0 {
            let enabled = self.lane_condition();
            access.enabled = Some(enabled.value);
            takers.retain(|&lane| enabled.bits[lane] != 0);
        }
        let word_bytes = |word: usize| 4 * word as u8..bytes.min(4 * word as u8 + 4);
        let mut results: Vec<Twin> = Vec::new();
        match choice {
            // Private memory is not contiguous, so it has no wide atomics.
            0 if !matches!(access.space, Space::Scratch(_)) => {
                use AtomicOp::{Add, CompareSwap, MinSigned, Or, Sub, Xor};
                let op = [Add, Add, Sub, Or, Xor, MinSigned, CompareSwap][self.rng.usize(..7)];
                let ty = if bytes == 8 { Type::B64 } else { Type::B32 };
                let [data, compare] = [(); 2].map(|()| self.operand(ty, Reach::ActiveLanes));
                let value = self.builder.atomic(access, op, data.value, Some(compare.value));
                results.push(self.twin(value, Reach::ActiveLanes, |_| 0));
                for lane in takers {
                    let old = self.read(|n| place(lane, n), 0..bytes);
                    let new = op.apply(ty, old, data.bits[lane], compare.bits[lane]);
                    self.write(|n| place(lane, n), 0..bytes, new);
                    results[0].bits[lane] = old;
                }
                results.truncate(self.rng.usize(..2));
            }
            0..2 => {
                let pointer = self.pointer();
                let values = self.builder.load_scalar(pointer.value, 8, bytes);
                let place = |n| Byte::Global(pointer.bits[0] + 8 + n as u64);
                for (word, value) in values.into_iter().enumerate() {
                    let bits = self.read(place, word_bytes(word));
                    results.push(self.twin(value, Reach::Uniform, |_| bits));
                }
            }
            2..5 => {
                for (word, value) in self.builder.load(access, bytes).into_iter().enumerate() {
                    results.push(self.twin(value, Reach::ActiveLanes, |_| 0));
                    for &lane in &takers {
                        results[word].bits[lane] = self.read(|n| place(lane, n), word_bytes(word));
                    }
                }
            }
            _ => {
                let word = |_| self.operand(Type::B32, Reach::ActiveLanes);
                let words = Vec::from_iter((0..bytes.div_ceil(4)).map(word));
                self.builder.store(access, bytes, &Vec::from_iter(words.iter().map(|it| it.value)));
                for lane in takers {
                    for (word, twin) in words.iter().enumerate() {
                        self.write(|n| place(lane, n), word_bytes(word), twin.bits[lane]);
                    }
                }
            }
        }
        results.into_iter().for_each(|twin| self.keep(twin));
    }
}
