//! What a block's earlier variants assumed, so that later ones assume less.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

/// A block is compiled anew for waves that its code keeps declining, the last time assuming nothing.
pub const VARIANTS: usize = STAGES + WAVES - 1;
/// Each variant is a stage further, unless it is for another of a workgroup's waves.
const STAGES: usize = 8;
const WAVES: usize = 8;
/// These stages assume all that their waves show. Later ones leave out what has varied.
const BOLD: usize = 4;
/// These follow branches.
const TRACED: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guess {
    Branch,
    Lanes,
    Values,
    Setting,
    /// An access's offsets, in runs of so many lanes.
    Offsets(usize),
    /// The same in LDS, where each wave of a workgroup may have its own.
    Swizzle(usize),
    /// How far its anchor is from that of an access to much the same bytes.
    Distance,
    /// That its addresses step evenly, however they are made.
    Stride(usize),
}

#[derive(Clone, Default)]
struct Seen {
    /// Each outcome, and the number in its workgroup of the first wave that had it.
    outcomes: SmallVec<[(u64, u32); 1]>,
    has_varied: bool,
}

#[derive(Clone, Default)]
pub struct History {
    stage: usize,
    /// How many variants were for other waves, and whether the present one is.
    others: usize,
    is_for_another: bool,
    wave: u32,
    /// Whether traces stop where a loop goes round, which makes them far quicker to compile.
    pub is_thrifty: bool,
    /// Whether one has.
    pub has_stopped_short: bool,
    /// By the machine instruction and how many such guesses it had had before.
    seen: FxHashMap<(Guess, u64, u32), Seen>,
    visits: FxHashMap<(Guess, u64), u32>,
}

pub fn fingerprint(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl History {
    /// Begins a variant, for the wave with this number in its workgroup.
    pub(super) fn begin_variant(&mut self, wave: u32) {
        self.wave = wave;
    }

    pub fn finish_variant(&mut self) {
        match std::mem::take(&mut self.is_for_another) {
            true => self.others += 1,
            false => self.stage += 1,
        }
        self.visits = FxHashMap::default();
    }

    pub(super) fn may_unroll(&mut self) -> bool {
        self.has_stopped_short |= self.is_thrifty;
        !self.is_thrifty
    }

    pub(super) fn allows(&self, guess: Guess) -> bool {
        self.stage < if guess == Guess::Branch { TRACED } else { STAGES - 1 }
    }

    /// Notes what the instruction at `pc` does for this wave, and says whether to assume it.
    pub(super) fn trusts(&mut self, guess: Guess, pc: u64, outcome: u64) -> bool {
        let visit = self.visits.entry((guess, pc)).or_default();
        *visit += 1;
        let Seen { outcomes, has_varied } = self.seen.entry((guess, pc, *visit)).or_default();
        if !*has_varied && outcomes.iter().all(|it| it.0 != outcome) {
            let is_own = matches!(guess, Guess::Swizzle(_) | Guess::Distance)
                && self.others < WAVES - 1
                && outcomes.iter().all(|it| it.1 != self.wave);
            self.is_for_another |= is_own && !outcomes.is_empty();
            *has_varied = !is_own && !outcomes.is_empty();
            outcomes.push((outcome, self.wave));
        }
        (!*has_varied || self.stage < BOLD) && self.allows(guess)
    }
}
