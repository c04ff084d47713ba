//! Works out, ahead of running a block, what its values will be for one particular wave.
//!
//! Only *early* values can be sampled: those that compiled code can compute before the block has
//! had any effect.

use std::rc::Rc;

use smallvec::SmallVec;
use wavehost_engine::AccessKind;
use wavehost_isa::ir::{Builder, Op, RegisterSet, Shape, Space, Type, Value};

use crate::file::Slot;
use crate::machine::Machine;
use crate::memory::Site;

/// A value in every lane, or the words of a scalar load.
pub type Bits = Rc<[u64]>;

pub struct Sample<'a, 'm> {
    builder: &'a Builder,
    machine: &'a mut Machine<'m>,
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
    Early(Bits),
}

impl<'a, 'm> Sample<'a, 'm> {
    pub fn new(builder: &'a Builder, machine: &'a mut Machine<'m>) -> Self {
        Self { builder, machine, values: Vec::new(), written: RegisterSet::NONE, stored: false }
    }

    /// Notes what an operation changes, and says whether it reads what the block may have changed.
    fn is_late_read(&mut self, op: &Op) -> bool {
        match *op {
            Op::ReadScalar(register) => return self.written.contains(register),
            Op::ReadVector { register, .. } => return self.written.contains(register),
            Op::LoadScalar { .. } => return self.stored,
            Op::Store { access, .. } | Op::Atomic { access, .. } => {
                self.stored |= !matches!(access.space, Space::Lds | Space::Scratch(_));
            }
            Op::Load { access, .. } => self.stored |= access.coherent,
            Op::Routine { .. } | Op::Fence => self.stored = true,
            _ => op.note_writes(&mut self.written),
        }
        false
    }

    /// `None` if the value is not early.
    pub fn of(&mut self, value: Value) -> Option<Bits> {
        for new in self.builder.values_from(self.values.len()) {
            let late = self.is_late_read(&self.builder.op_of(new));
            self.values.push(if late { State::Late } else { State::Unknown });
        }
        if let State::Unknown = self.values[value.index()] {
            self.values[value.index()] = self.evaluate(value).map_or(State::Late, State::Early);
        }
        match &self.values[value.index()] {
            State::Early(bits) => Some(bits.clone()),
            _ => None,
        }
    }

    fn evaluate(&mut self, value: Value) -> Option<Bits> {
        let layout = self.machine.file.layout;
        let lanes = layout.lanes() as usize;
        let each = |bits: &dyn Fn(usize) -> u64| Some((0..lanes).map(bits).collect::<Bits>());
        let stored = |slot: Slot| {
            let file = &self.machine.file;
            match (self.builder.shape_of(value), self.builder.type_of(value)) {
                (Shape::Lanes, _) => each(&|lane| file.word(slot.plus(lane as u32)).into()),
                (_, Type::B64) => each(&|_| file.pair([slot, slot.plus(1)])),
                _ => each(&|_| file.word(slot).into()),
            }
        };
        match self.builder.op_of(value) {
            Op::Constant(bits) => each(&|_| bits),
            Op::LaneId => each(&|lane| lane as u64),
            Op::LaneTable(table) => each(&|lane| table[lane].into()),
            Op::Input(input) => stored(layout.input(input)?),
            Op::ReadScalar(register) => stored(Slot::scalar(register)),
            Op::ReadVector { register, .. } => stored(layout.vector(register)),
            Op::Apply(primitive, arguments) => {
                let arguments: SmallVec<[_; 3]> =
                    arguments.iter().map(|&it| self.of(it)).collect::<Option<_>>()?;
                let at =
                    |lane: usize| [0, 1, 2].map(|n| arguments.get(n).map_or(0, |bits| bits[lane]));
                if self.builder.shape_of(value) == Shape::Uniform {
                    return Some(std::iter::repeat_n(primitive.evaluate(at(0)), lanes).collect());
                }
                each(&|lane| primitive.evaluate(at(lane)))
            }
            Op::Ballot(condition) => {
                let bits = self.of(condition)?;
                let mask = (0..lanes).fold(0, |mask, lane| mask | bits[lane] << lane);
                each(&|_| mask & self.machine.active)
            }
            Op::LaneBit(mask) => self.of(mask).and_then(|mask| each(&|lane| mask[0] >> lane & 1)),
            Op::ReadLane { value, lane } => {
                let (bits, lane) = (self.of(value)?, self.of(lane)?);
                each(&|_| bits[lane[0] as usize % lanes])
            }
            Op::LoadScalar { address, offset, bytes } => {
                let address = self.of(address)?[0].wrapping_add(offset as u64);
                let mut words = [[0; 4]; 16];
                let (memory, site) = (&mut self.machine.memory, Site::new(AccessKind::Read, 0));
                let read =
                    memory.read(site, address, &mut words.as_flattened_mut()[..bytes.into()], None);
                memory.failure = None;
                read.ok().map(|()| words.map(|word| u64::from(u32::from_le_bytes(word))).into())
            }
            Op::Part(load, word) => {
                self.of(load).and_then(|words| each(&|_| words[usize::from(word)]))
            }
            _ => None,
        }
    }
}
