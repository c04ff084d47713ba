//! Rewrites a block over 32-bit words. Packing and unpacking then cost nothing, and uniform
//! operands of per-lane work are spread over the lanes explicitly.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use wavehost_isa::ir::{Block, Inst, Lanes, Op, Primitive, Shape, Value};

use super::step::{Kind, operands};
use crate::file::{Layout, Slot};

/// A 32-bit value: one for the wave, or a plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub usize);

pub type WordList = SmallVec<[Word; 4]>;

pub enum Action {
    /// From here on, the word is what the slot holds now.
    Get(Word, Slot),
    /// Copies the word to a register.
    Put {
        word: Word,
        register: Slot,
        masked: bool,
    },
    Do {
        kind: Kind,
        reads: WordList,
        writes: WordList,
    },
}

pub struct Lowered {
    /// Each action, and its machine instruction's place in the block.
    pub actions: Vec<(Action, u32)>,
    pub shapes: Vec<Shape>,
    pub results: Vec<WordList>,
}

pub fn lower(block: &Block, layout: Layout) -> Lowered {
    let mut lowering = Lowering {
        block,
        layout,
        actions: Vec::with_capacity(block.insts.len()),
        shapes: Vec::new(),
        words: Vec::with_capacity(block.insts.len()),
        constants: FxHashMap::default(),
        made: FxHashMap::default(),
        origin: 0,
    };
    for (value, inst) in block.values() {
        lowering.origin = inst.origin;
        let words = lowering.lower(value, inst);
        lowering.words.push(words);
    }
    let mut results = Vec::new();
    block.exit.for_each_operand(|value| results.push(lowering.operand(value, Shape::Uniform)));
    Lowered { actions: lowering.actions, shapes: lowering.shapes, results }
}

struct Lowering<'a> {
    block: &'a Block,
    layout: Layout,
    actions: Vec<(Action, u32)>,
    shapes: Vec<Shape>,
    /// The words of each value so far.
    words: Vec<WordList>,
    /// Words that are constants. They are set only where they are used, in the shape wanted there.
    constants: FxHashMap<Word, u32>,
    made: FxHashMap<(Word, Shape), Word>,
    origin: u32,
}

impl Lowering<'_> {
    fn new_word(&mut self, shape: Shape) -> Word {
        self.shapes.push(shape);
        Word(self.shapes.len() - 1)
    }

    fn act(&mut self, action: Action) {
        self.actions.push((action, self.origin));
    }

    fn get(&mut self, slot: Slot, shape: Shape) -> Word {
        let word = self.new_word(shape);
        self.act(Action::Get(word, slot));
        word
    }

    fn perform(&mut self, kind: Kind, reads: WordList, count: usize, shape: Shape) -> WordList {
        let writes: WordList = (0..count).map(|_| self.new_word(shape)).collect();
        self.act(Action::Do { kind, reads, writes: writes.clone() });
        writes
    }

    /// The words of `value`, in the file and in this shape.
    fn operand(&mut self, value: Value, shape: Shape) -> WordList {
        let words = self.words[value.index()].clone();
        words.into_iter().map(|word| self.in_shape(word, shape)).collect()
    }

    fn in_shape(&mut self, word: Word, shape: Shape) -> Word {
        if let Some(&made) = self.made.get(&(word, shape)) {
            return made;
        }
        let made = match self.constants.get(&word) {
            Some(&bits) => self.perform(Kind::Set(bits, shape), smallvec![], 1, shape)[0],
            None if self.shapes[word.0] == shape => return word,
            None => self.perform(Kind::Splat, smallvec![word], 1, shape)[0],
        };
        self.made.insert((word, shape), made);
        made
    }

    fn lower(&mut self, value: Value, inst: &Inst) -> WordList {
        let width = inst.ty.words() as u32;
        let part = |whole: Value, part: usize| smallvec![self.words[whole.index()][part]];
        match inst.op {
            Op::Constant(bits) => (0..width)
                .map(|half| {
                    let word = self.new_word(Shape::Uniform);
                    self.constants.insert(word, (bits >> (32 * half)) as u32);
                    word
                })
                .collect(),
            Op::Apply(Primitive::Pack, ref halves) => {
                halves.iter().map(|half| self.words[half.index()][0]).collect()
            }
            Op::Apply(Primitive::Low, ref whole) => part(whole[0], 0),
            Op::Apply(Primitive::High, ref whole) => part(whole[0], 1),
            Op::Part(whole, index) => part(whole, index.into()),
            Op::Input(input) if let Some(slot) = self.layout.input(input) => {
                (0..width).map(|half| self.get(slot.plus(half), inst.shape)).collect()
            }
            Op::ReadScalar(register) => smallvec![self.get(Slot::scalar(register), inst.shape)],
            Op::ReadVector { register, .. } => {
                smallvec![self.get(self.layout.vector(register), inst.shape)]
            }
            Op::WriteScalar(register, value) => {
                self.put(value, Shape::Uniform, Slot::scalar(register), false)
            }
            Op::WriteVector { register, whole, value } => {
                let masked = !whole && self.block.lanes == Lanes::Any;
                self.put(value, Shape::Lanes, self.layout.vector(register), masked)
            }
            _ => {
                let kind = Kind::of(self.block, value, self.layout);
                let mut reads = WordList::new();
                for (operand, shape) in operands(inst) {
                    reads.extend(self.operand(operand, shape));
                }
                let count = kind.extra_outputs() + width as usize;
                self.perform(kind, reads, count, inst.shape)
            }
        }
    }

    fn put(&mut self, value: Value, shape: Shape, register: Slot, masked: bool) -> WordList {
        let word = self.operand(value, shape)[0];
        self.act(Action::Put { word, register, masked });
        WordList::new()
    }
}
