//! Gives each word of a lowered block a slot.
//!
//! A word that was read from a register stays there until the register is overwritten, and a result
//! that is bound for a register is computed straight into it. So most machine instructions come out
//! as a single step.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavehost_isa::ir::{Instruction, Shape};

use super::lower::{Action, Lowered, Word};
use super::simd::{Simd, Step};
use super::step::{Clobber, Kind};
use crate::file::{Area, FIRST_TEMPORARY, Layout, ROW_LANES, Slot};
use crate::machine::Destination;

/// A block, ready to interpret.
pub struct Interpreted {
    pub(super) steps: Box<[Step]>,
    /// For each step, its machine instruction's place in the block.
    pub(super) origins: Box<[u32]>,
    pub(super) shared_words: u32,
    /// Where the operands of the block's exit are afterwards.
    pub(super) results: Box<[[Slot; 2]]>,
}

/// What the rest of the block does with a word.
#[derive(Clone, Copy, Default)]
struct Future {
    /// The last action that reads it.
    last_use: usize,
    /// Something looks at its inactive lanes.
    needed_whole: bool,
    /// The register in which it can be computed, and the `Put` that this saves.
    shortcut: Option<(Destination, usize)>,
}

fn futures(lowered: &Lowered) -> Vec<Future> {
    let mut futures = vec![Future::default(); lowered.shapes.len()];
    // For each register, the next action that touches it; and the next that may touch any.
    let mut next_touch = FxHashMap::default();
    let mut next_wildcard = usize::MAX;
    for word in lowered.results.iter().flatten() {
        futures[word.0].last_use = usize::MAX;
    }
    for (at, (action, _)) in lowered.actions.iter().enumerate().rev() {
        match *action {
            Action::Get(_, slot) => drop(next_touch.insert(slot, at)),
            Action::Put { word, register, masked } => {
                let future = &mut futures[word.0];
                future.last_use = future.last_use.max(at);
                future.needed_whole |= !masked;
                future.shortcut = Some((Destination { slot: register, masked }, at));
                next_touch.insert(register, at);
            }
            Action::Do { ref kind, ref reads, ref writes } => {
                let mut whole = kind.crosses_lanes();
                for word in writes {
                    let future = &mut futures[word.0];
                    whole |= future.needed_whole;
                    future.shortcut = future.shortcut.filter(|&(to, put)| {
                        let untouched = next_touch[&to.slot] == put && next_wildcard > put;
                        untouched && !(to.masked && future.needed_whole) && !kind.crosses_lanes()
                    });
                }
                for word in reads {
                    futures[word.0].last_use = futures[word.0].last_use.max(at);
                    futures[word.0].needed_whole |= whole;
                }
                match kind.clobber() {
                    Clobber::Nothing => {}
                    Clobber::Register(slot) => drop(next_touch.insert(slot, at)),
                    Clobber::AnyRegister => next_wildcard = at,
                }
            }
        }
    }
    futures
}

/// `watched` holds the block's instructions if their accesses are to be shown, and else none.
pub fn allocate(
    lowered: Lowered,
    layout: Layout,
    simd: Simd,
    watched: &[Instruction],
) -> Interpreted {
    let mut allocator = Allocator {
        futures: futures(&lowered),
        homes: vec![None; lowered.shapes.len()],
        shapes: lowered.shapes,
        residents: FxHashMap::default(),
        temporaries: Temporaries::new(layout),
        steps: Vec::new(),
        origins: Vec::new(),
        simd,
        now: 0,
    };
    for (at, (action, origin)) in lowered.actions.into_iter().enumerate() {
        allocator.now = at;
        allocator.place(action, watched.get(origin as usize));
        allocator.origins.resize(allocator.steps.len(), origin);
    }
    let slots =
        |words: &[Word]| [words[0], words[words.len() - 1]].map(|word| allocator.home(word));
    Interpreted {
        results: lowered.results.iter().map(|words| slots(words)).collect(),
        steps: allocator.steps.into(),
        origins: allocator.origins.into(),
        shared_words: allocator.temporaries.end,
    }
}

/// Hands out words and planes of the shared area.
struct Temporaries {
    lanes: u32,
    end: u32,
    free: [Vec<Slot>; 2],
}

impl Temporaries {
    fn new(layout: Layout) -> Self {
        Self { lanes: layout.lanes(), end: FIRST_TEMPORARY, free: Default::default() }
    }

    fn take(&mut self, shape: Shape) -> Slot {
        self.free[shape as usize].pop().unwrap_or_else(|| {
            let first = Slot { area: Area::Shared, offset: self.end };
            if shape == Shape::Lanes {
                self.end += self.lanes;
            } else {
                self.end += ROW_LANES as u32;
                self.free[shape as usize].extend((1..ROW_LANES as u32).map(|n| first.plus(n)));
            }
            first
        })
    }

    fn give_back(&mut self, slot: Slot, shape: Shape) {
        if slot.area == Area::Shared && slot.offset >= FIRST_TEMPORARY {
            self.free[shape as usize].push(slot);
        }
    }
}

struct Allocator {
    futures: Vec<Future>,
    shapes: Vec<Shape>,
    homes: Vec<Option<Slot>>,
    /// The words whose home is each register.
    residents: FxHashMap<Slot, SmallVec<[Word; 2]>>,
    temporaries: Temporaries,
    steps: Vec<Step>,
    origins: Vec<u32>,
    simd: Simd,
    now: usize,
}

impl Allocator {
    fn home(&self, word: Word) -> Slot {
        self.homes[word.0].expect("a word is defined before it is used")
    }

    fn is_needed_later(&self, word: Word) -> bool {
        self.futures[word.0].last_use > self.now
    }

    fn settle(&mut self, word: Word, slot: Slot) {
        self.homes[word.0] = Some(slot);
        if slot.area == Area::Wave {
            self.residents.entry(slot).or_default().push(word);
        }
    }

    fn release_if_done(&mut self, word: Word) {
        if !self.is_needed_later(word)
            && let Some(slot) = self.homes[word.0].take()
        {
            self.temporaries.give_back(slot, self.shapes[word.0]);
        }
    }

    fn copy(&mut self, word: Word, to: Destination) {
        let step = Kind::Copy(self.shapes[word.0]).step(&[self.home(word)], &[to], self.simd);
        self.steps.push(step);
    }

    /// Moves to temporaries the words in a register that is about to change.
    fn vacate(&mut self, register: Slot) {
        for word in self.residents.remove(&register).unwrap_or_default() {
            if self.is_needed_later(word) {
                let slot = self.temporaries.take(self.shapes[word.0]);
                self.copy(word, Destination { slot, masked: false });
                self.settle(word, slot);
            }
        }
    }

    fn destination(&mut self, word: Word) -> Destination {
        let to = match self.futures[word.0].shortcut {
            Some((to, _)) => {
                self.vacate(to.slot);
                to
            }
            None => Destination { slot: self.temporaries.take(self.shapes[word.0]), masked: false },
        };
        self.settle(word, to.slot);
        to
    }

    fn place(&mut self, action: Action, watched: Option<&Instruction>) {
        match action {
            Action::Get(word, slot) => self.settle(word, slot),
            Action::Put { word, register, masked } => {
                if self.home(word) != register {
                    self.vacate(register);
                    self.copy(word, Destination { slot: register, masked });
                }
                self.release_if_done(word);
            }
            Action::Do { kind, reads, writes } => {
                match kind.clobber() {
                    Clobber::Nothing => {}
                    Clobber::Register(register) => self.vacate(register),
                    Clobber::AnyRegister => {
                        let registers: Vec<Slot> = self.residents.keys().copied().collect();
                        registers.into_iter().for_each(|register| self.vacate(register));
                    }
                }
                let to: SmallVec<[_; 4]> =
                    writes.iter().map(|&word| self.destination(word)).collect();
                let from: SmallVec<[_; 8]> = reads.iter().map(|&word| self.home(word)).collect();
                self.steps.push(match (kind, watched) {
                    (Kind::Transfer(transfer), Some(&instruction)) => {
                        transfer.watched_step(instruction, &from, &to, self.simd)
                    }
                    (Kind::Routine(routine, _), Some(&instruction)) => {
                        super::routines::step(routine, Some(instruction), &from, &to, self.simd)
                    }
                    (kind, _) => kind.step(&from, &to, self.simd),
                });
                reads.into_iter().chain(writes).for_each(|word| self.release_if_done(word));
            }
        }
    }
}
