//! Works out, ahead of running a block, what its early values will be for one particular wave.

use std::rc::Rc;

use smallvec::SmallVec;
use wavehost_isa::ir::{Builder, Input, Op, RegisterSet, ScalarRegister, Shape};
use wavehost_isa::ir::{Value, VectorRegister};

/// A wave that is about to run a block. Looking at it changes nothing.
pub trait Wave {
    fn scalar(&self, register: ScalarRegister) -> u32;
    fn vector(&self, register: VectorRegister, lane: u32) -> u32;
    /// `None` for one that changes as the wave runs.
    fn input(&self, input: Input, lane: u32) -> Option<u64>;
    fn lds_size(&self) -> u64;
    /// That of the mapping which holds all these bytes, if one does.
    fn mapping_size(&mut self, address: u64, size: u32, for_writing: bool) -> Option<u64>;
    /// Reads bytes that one mapping holds.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()>;
}

/// A value in every lane, or the words of a scalar load.
pub type Numbers = Rc<[u64]>;

pub struct Sample<'a> {
    builder: &'a Builder,
    pub wave: &'a mut dyn Wave,
    /// The builder's values so far.
    values: Vec<State>,
    /// What those may have changed.
    written: RegisterSet,
    stored: bool,
}

#[derive(Clone)]
enum State {
    Unknown,
    Late,
    Early(Numbers),
}

/// The lanes in a mask, lowest first.
pub fn lanes_in(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl<'a> Sample<'a> {
    pub fn new(builder: &'a Builder, wave: &'a mut dyn Wave) -> Self {
        Self { builder, wave, values: Vec::new(), written: RegisterSet::NONE, stored: false }
    }

    /// Notes what an operation changes, and says whether it is sure to be late.
    fn is_late(&mut self, op: &Op) -> bool {
        let mut follows_late = false;
        op.for_each_operand(|it| follows_late |= matches!(self.values[it.index()], State::Late));
        match *op {
            Op::ReadScalar(register) => return self.written.contains(register),
            Op::ReadVector { register, .. } => return self.written.contains(register),
            Op::LoadScalar { .. } => return self.stored || follows_late,
            Op::Store { access, .. } | Op::Atomic { access, .. } => {
                self.stored |= access.space.may_be_shared();
            }
            Op::Load { access, .. } => self.stored |= access.coherent,
            Op::Routine { .. } | Op::Fence => self.stored = true,
            _ => op.note_writes(&mut self.written),
        }
        follows_late || !op.is_pure()
    }

    /// Whether a value may be early. This costs less than working it out.
    pub fn is_early(&mut self, value: Value) -> bool {
        let builder = self.builder;
        for new in builder.values_from(self.values.len()) {
            let late = builder.with_op(new, |op| self.is_late(op));
            self.values.push(if late { State::Late } else { State::Unknown });
        }
        !matches!(self.values[value.index()], State::Late)
    }

    /// `None` if the value is not early.
    pub fn of(&mut self, value: Value) -> Option<Numbers> {
        let builder = self.is_early(value).then_some(self.builder)?;
        let mut pending = SmallVec::<[Value; 16]>::from_slice(&[value]);
        while let Some(&next) = pending.last() {
            let waiting = pending.len();
            if let State::Unknown = self.values[next.index()] {
                let is_unknown = |it: &Value| matches!(self.values[it.index()], State::Unknown);
                let mut wait_for = |operand| pending.extend(Some(operand).filter(is_unknown));
                builder.with_op(next, |op| op.for_each_operand(&mut wait_for));
                if pending.len() > waiting {
                    continue;
                }
                self.values[next.index()] = self.evaluate(next).map_or(State::Late, State::Early);
            }
            pending.pop();
        }
        self.known(value)
    }

    pub fn uniform(&mut self, value: Value) -> Option<u64> {
        Some(self.of(value)?[0])
    }

    /// The lanes in which a condition holds.
    pub fn mask(&mut self, condition: Value) -> Option<u64> {
        Some(mask_of(&self.of(condition)?))
    }

    fn known(&self, value: Value) -> Option<Numbers> {
        match &self.values[value.index()] {
            State::Early(numbers) => Some(numbers.clone()),
            _ => None,
        }
    }

    fn evaluate(&mut self, value: Value) -> Option<Numbers> {
        let lanes = self.builder.wave_size().lanes() as usize;
        let each = |number: &dyn Fn(usize) -> u64| match self.builder.shape_of(value) {
            Shape::Uniform => Some(std::iter::repeat_n(number(0), lanes).collect::<Numbers>()),
            Shape::Lanes => Some((0..lanes).map(number).collect()),
        };
        match self.builder.op_of(value) {
            Op::Constant(bits) => each(&|_| bits),
            Op::LaneId => each(&|lane| lane as u64),
            Op::LaneTable(table) => each(&|lane| table[lane].into()),
            Op::Input(input) => {
                (0..lanes as u32).map(|lane| self.wave.input(input, lane)).collect()
            }
            Op::ReadScalar(register) => each(&|_| self.wave.scalar(register).into()),
            Op::ReadVector { register, .. } => {
                each(&|lane| self.wave.vector(register, lane as u32).into())
            }
            Op::Apply(primitive, arguments) => {
                let arguments: SmallVec<[_; 3]> =
                    arguments.iter().map(|&it| self.known(it)).collect::<Option<_>>()?;
                each(&|lane| {
                    primitive.evaluate([0, 1, 2].map(|n| arguments.get(n).map_or(0, |it| it[lane])))
                })
            }
            Op::Ballot(condition) => self.known(condition).and_then(|it| each(&|_| mask_of(&it))),
            Op::LaneBit(mask) => self.known(mask).and_then(|it| each(&|lane| it[0] >> lane & 1)),
            Op::ReadLane { value, lane } | Op::Shuffle { value, lane } => {
                let (numbers, sources) = (self.known(value)?, self.known(lane)?);
                each(&|lane| numbers[sources[lane] as usize % lanes])
            }
            Op::LoadScalar { address, offset, bytes } => {
                let address = self.known(address)?[0].wrapping_add(offset as u64);
                let mut words = [[0; 4]; 16];
                self.wave.read(address, &mut words.as_flattened_mut()[..bytes.into()])?;
                Some(words.map(|word| u64::from(u32::from_le_bytes(word))).into())
            }
            Op::Part(load, word) => self.known(load).and_then(|it| each(&|_| it[word as usize])),
            _ => None,
        }
    }
}

fn mask_of(truths: &[u64]) -> u64 {
    truths.iter().rev().fold(0, |mask, truth| mask << 1 | truth)
}
