//! Gives a plane to each per-lane word that a call reads or makes.
//!
//! A word that is in a guest register is read there, and a result that is bound for one is made
//! there. Any other takes a temporary plane, which serves again once the word is dead. Only speed
//! depends on knowing when that is: the allocator rescues whatever a call would overwrite.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Block, Op, Primitive, Shape, Value};

use crate::file::{Area, Layout, Slot};
use crate::jit::schedule::Phases;
use crate::jit::x86::Listing;

/// A value, and which of its 32-bit words.
pub type Word = (Value, usize);

/// The word that a word of `value` really is.
pub fn source(block: &Block, value: Value, word: usize) -> Word {
    match block[value].op {
        Op::Apply(Primitive::Pack, ref halves) => (halves[word], 0),
        Op::Apply(Primitive::Low, ref whole) => (whole[0], 0),
        Op::Apply(Primitive::High, ref whole) => (whole[0], 1),
        _ => (value, word),
    }
}

/// The per-lane words of one call.
pub struct Needs {
    pub reads: Vec<Word>,
    /// `None` for a part that nothing uses.
    pub results: Vec<Option<Word>>,
    pub overlap: Overlap,
    /// Only so many lanes matter in the reads before the addends.
    pub lanes_of_factors: usize,
}

/// Which of a call's reads a result may take the place of.
#[derive(Clone, Copy)]
pub enum Overlap {
    None,
    Any,
    /// The last reads are addends, one for each result. A result must not overwrite another's.
    OwnAddend,
}

impl Needs {
    /// Which read is the addend of a result.
    fn addend(&self, result: usize) -> Option<usize> {
        let accumulates = matches!(self.overlap, Overlap::OwnAddend);
        accumulates.then(|| self.reads.len() - self.results.len() + result)
    }

    fn is_factor(&self, read: usize) -> bool {
        Some(read) < self.addend(0)
    }

    fn may_overlap(&self, result: usize, read: usize) -> bool {
        match self.overlap {
            Overlap::None => false,
            Overlap::Any => true,
            Overlap::OwnAddend => self.is_factor(read) || Some(read) == self.addend(result),
        }
    }
}

/// The planes for a call's [`Needs`].
#[derive(Default)]
pub struct Planes {
    pub reads: Vec<Slot>,
    pub results: Vec<Slot>,
    /// The uniform words that must first be spread over a plane.
    pub fills: Vec<(Word, Slot)>,
}

#[derive(Default)]
pub struct Assignment {
    pub calls: FxHashMap<Value, Planes>,
    /// The planes to which words are copied as they are made, and how many lanes are wanted there.
    pub exports: FxHashMap<Word, (Slot, usize)>,
}

/// Counts the sliced phases, and the operations of the others.
type Time = u32;

/// `schedule` has the phases before the guards and those after.
pub fn assign(
    block: &Block,
    layout: Layout,
    schedule: &[Phases; 2],
    needs: &FxHashMap<Value, Needs>,
    listing: &mut Listing,
) -> Assignment {
    let mut planner = Planner {
        block,
        layout,
        listing,
        made: vec![0; block.insts.len()],
        last_use: vec![0; block.insts.len()],
        touches: FxHashMap::default(),
        bound: FxHashMap::default(),
        holders: FxHashMap::default(),
        homes: FxHashMap::default(),
        temporaries: BTreeSet::new(),
        assignment: Assignment::default(),
    };
    let (mut order, mut now) = (Vec::new(), 0);
    for (phase, values) in schedule.iter().flat_map(|phases| phases.iter().enumerate()) {
        for (n, &value) in values.iter().enumerate() {
            now += Time::from(n == 0 || phase % 2 == 0);
            planner.made[value.index()] = now;
            order.push(value);
        }
    }
    order.iter().rev().for_each(|&value| planner.look_ahead(value, needs.get(&value)));

    // An indexed access may touch any register, and a block that declines must have changed none.
    let is_indexed = |op: &Op| matches!(op, Op::ReadVectorAt { .. } | Op::WriteVectorAt { .. });
    let uses_registers = !block.insts.iter().any(|inst| is_indexed(&inst.op));
    let early = schedule[0].iter().map(Vec::len).sum();
    for (n, &value) in order.iter().enumerate() {
        match needs.get(&value) {
            Some(needs) => planner.call(value, needs, uses_registers && n >= early),
            None if uses_registers => planner.follow_registers(value),
            None => {}
        }
    }
    planner.assignment
}

struct Planner<'a> {
    block: &'a Block,
    layout: Layout,
    listing: &'a mut Listing,
    made: Vec<Time>,
    last_use: Vec<Time>,
    /// The operations still to come on each register.
    touches: FxHashMap<Slot, VecDeque<Value>>,
    /// The write that takes a word to a register, or takes there the sum that it is added to.
    bound: FxHashMap<Word, Value>,
    /// What each plane holds by now, and the plane in which each word was last seen.
    holders: FxHashMap<Slot, Word>,
    homes: FxHashMap<Word, Slot>,
    /// The temporary planes' offsets, by when each is last used.
    temporaries: BTreeSet<(Time, u32)>,
    assignment: Assignment,
}

impl Planner<'_> {
    /// The register that an operation reads or writes.
    fn register_of(&self, value: Value) -> Option<Slot> {
        match self.block[value].op {
            Op::ReadVector { register, .. }
            | Op::WriteVector { register, .. }
            | Op::WriteLane { register, .. } => Some(self.layout.vector(register)),
            _ => None,
        }
    }

    /// Notes what an operation will want. Later ones come first.
    fn look_ahead(&mut self, value: Value, needs: Option<&Needs>) {
        let (block, now) = (self.block, self.made[value.index()]);
        let mut note_use = |used: Value| {
            self.last_use[used.index()] = self.last_use[used.index()].max(now);
        };
        block[value].op.for_each_operand(&mut note_use);
        needs.iter().flat_map(|it| &it.reads).for_each(|&(read, _)| note_use(read));
        if let Op::WriteVector { whole: true, value: word, .. } = block[value].op {
            let word = source(block, word, 0);
            note_use(word.0);
            self.bound.insert(word, value);
        }
        if let Some(register) = self.register_of(value) {
            self.touches.entry(register).or_default().push_front(value);
        }
        let Some(needs) = needs else { return };
        for (n, result) in needs.results.iter().enumerate() {
            if let Some(addend) = needs.addend(n)
                && let Some(&write) = result.and_then(|result| self.bound.get(&result))
            {
                self.bound.insert(needs.reads[addend], write);
            }
        }
    }

    fn home(&self, word: Word) -> Option<Slot> {
        self.homes.get(&word).copied().filter(|plane| self.holders.get(plane) == Some(&word))
    }

    /// When what a plane holds is last used.
    fn busy_until(&self, plane: Slot) -> Time {
        self.holders.get(&plane).map_or(0, |(value, _)| self.last_use[value.index()])
    }

    fn hold(&mut self, plane: Slot, word: Word) {
        self.holders.insert(plane, word);
        if self.home(word).is_none() {
            self.homes.insert(word, plane);
        }
    }

    fn follow_registers(&mut self, value: Value) {
        let Some(register) = self.register_of(value) else { return };
        self.touches.get_mut(&register).and_then(VecDeque::pop_front);
        match self.block[value].op {
            Op::ReadVector { .. } => self.hold(register, (value, 0)),
            Op::WriteVector { whole: true, value, .. } => {
                self.hold(register, source(self.block, value, 0));
            }
            _ => drop(self.holders.remove(&register)),
        }
    }

    /// Gives a word a temporary plane, from `start`. The last to be used is the likeliest to be cached.
    fn temporary(&mut self, word: Option<Word>, start: Time) -> Slot {
        let free = self.temporaries.range(..(start, 0)).next_back().copied();
        let plane = match free.and_then(|free| self.temporaries.take(&free)) {
            Some((_, offset)) => Slot { area: Area::Shared, offset },
            None => self.listing.reserve(self.layout.lanes()),
        };
        self.occupy(plane, word, start);
        plane
    }

    fn occupy(&mut self, plane: Slot, word: Option<Word>, start: Time) {
        self.holders.remove(&plane);
        word.into_iter().for_each(|word| self.hold(plane, word));
        if plane.area == Area::Shared {
            self.temporaries.insert((self.busy_until(plane).max(start), plane.offset));
        }
    }

    fn call(&mut self, call: Value, needs: &Needs, writes_registers: bool) {
        let (now, mut planes) = (self.made[call.index()], Planes::default());
        for (read, &word @ (value, _)) in needs.reads.iter().enumerate() {
            let plane = self.home(word).unwrap_or_else(|| {
                if self.block[value].shape == Shape::Uniform {
                    let plane = self.temporary(Some(word), now);
                    planes.fills.push((word, plane));
                    return plane;
                }
                let plane = self.temporary(Some(word), self.made[value.index()]);
                self.assignment.exports.insert(word, (plane, 0));
                plane
            });
            if let Some((_, lanes)) = self.assignment.exports.get_mut(&word) {
                let wanted =
                    if needs.is_factor(read) { needs.lanes_of_factors } else { usize::MAX };
                *lanes = wanted.max(*lanes);
            }
            planes.reads.push(plane);
        }
        for (n, &result) in needs.results.iter().enumerate() {
            // Until the write, nothing may look at what the register held.
            let register = result.and_then(|result| self.bound.get(&result)).and_then(|&write| {
                let register = self.register_of(write).filter(|_| writes_registers)?;
                (self.touches[&register].front() == Some(&write)).then_some(register)
            });
            let addend = needs.addend(n).map(|read| planes.reads[read]);
            let is_free = |&plane: &Slot| {
                let mut reads = planes.reads.iter().enumerate();
                self.busy_until(plane) <= now
                    && reads.all(|(read, &from)| from != plane || needs.may_overlap(n, read))
                    && !planes.results.contains(&plane)
            };
            let choices = register.into_iter().chain(addend.filter(|it| it.area == Area::Shared));
            planes.results.push(match { choices }.find(is_free) {
                Some(plane) => {
                    if plane.area == Area::Shared {
                        self.temporaries.remove(&(now, plane.offset));
                    }
                    self.occupy(plane, result, now);
                    plane
                }
                None => self.temporary(result, now),
            });
        }
        self.assignment.calls.insert(call, planes);
    }
}
