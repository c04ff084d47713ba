//! What a block's earlier variants assumed, so that later ones assume less.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// A block is compiled anew for waves that its code keeps declining, the last time assuming nothing.
pub const VARIANTS: usize = 6;
/// These variants assume all that their waves show. Later ones leave out what has varied.
const BOLD: usize = 2;
/// These follow branches.
const TRACED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guess {
    Branch,
    Lanes,
    Values,
    Setting,
    /// An access's offsets, in runs of so many lanes.
    Offsets(usize),
    /// How far its anchor is from that of an access to much the same bytes.
    Distance,
}

#[derive(Clone, Default)]
pub struct History {
    variant: usize,
    /// By the machine instruction and how many such guesses it had had before. `None` has varied.
    seen: FxHashMap<(Guess, u64, u32), Option<u64>>,
    visits: FxHashMap<(Guess, u64), u32>,
}

pub fn fingerprint(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl History {
    pub fn finish_variant(&mut self) {
        self.variant += 1;
        self.visits = FxHashMap::default();
    }

    pub(super) fn allows(&self, guess: Guess) -> bool {
        self.variant < if guess == Guess::Branch { TRACED } else { VARIANTS - 1 }
    }

    /// Notes what the instruction at `pc` does for this wave, and says whether to assume it.
    pub(super) fn trusts(&mut self, guess: Guess, pc: u64, observed: u64) -> bool {
        let visit = self.visits.entry((guess, pc)).or_default();
        *visit += 1;
        let seen = self.seen.entry((guess, pc, *visit)).or_insert(Some(observed));
        *seen = seen.filter(|&earlier| earlier == observed);
        (seen.is_some() || self.variant < BOLD) && self.allows(guess)
    }
}
