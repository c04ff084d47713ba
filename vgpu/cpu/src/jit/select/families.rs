//! Finds the narrow accesses that can be made together, sixteen bytes to a lane.
//!
//! A lane that is far from its neighbours needs an instruction to itself, however few bytes it moves.
//! But its next bytes are often wanted too, by another instruction or another slice, and in an order
//! that differs from lane to lane if the addresses are swizzled.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavehost_compiler::specialize::Plan;
use wavehost_isa::ir::{Op, Value};

use crate::jit::target::CHUNK;

/// With fewer vectors' worth of memory than this, permuting them whole is cheaper.
const SCATTERED: usize = 4;
const WORDS: usize = CHUNK / 4;
/// How many unfinished families a piece is offered to.
const TRIES: usize = 8;

/// From a region's anchor, for each lane of a slice that takes part.
pub type Offsets = SmallVec<[Option<i32>; 16]>;

/// Up to four words, which in each lane lie within one chunk.
#[derive(Clone)]
pub struct Family {
    pub region: usize,
    pub words: SmallVec<[Offsets; WORDS]>,
}

impl Family {
    pub fn new(region: usize, offsets: &Offsets, bytes: usize) -> Self {
        let word = |at: i32| offsets.iter().map(|&it| Some(it? + at)).collect();
        Self { region, words: (0..bytes as i32).step_by(4).map(word).collect() }
    }

    fn in_lane(&self, lane: usize) -> impl Iterator<Item = i32> {
        self.words.iter().filter_map(move |word| word[lane])
    }

    /// Where a lane's first word is.
    pub fn start(&self, lane: usize) -> Option<i32> {
        self.in_lane(lane).min()
    }

    pub fn is_scattered(&self) -> bool {
        let (offsets, width) = (self.words[0].iter().flatten(), 4 * self.words[0].len() as i32);
        let mut vectors = SmallVec::<[i32; 16]>::from_iter(offsets.map(|it| it.div_euclid(width)));
        vectors.sort_unstable();
        vectors.dedup();
        vectors.len() >= SCATTERED
    }

    fn with(&self, other: &Self) -> Option<Self> {
        let mut both = self.clone();
        both.words.extend(other.words.iter().filter(|&it| !self.words.contains(it)).cloned());
        let fits = |lane: usize| {
            let start = both.start(lane).unwrap_or(0);
            both.in_lane(lane).all(|it| (it - start) % 4 == 0 && it - start < CHUNK as i32)
                && self.words[0][lane].is_some() == other.words[0][lane].is_some()
        };
        let is_family = self.region == other.region && both.words.len() <= WORDS;
        (is_family && (0..self.words[0].len()).all(fits)).then_some(both)
    }
}

/// One slice of an access.
type Piece = (Value, usize);

#[derive(Default)]
pub struct Families {
    pub all: Vec<Family>,
    /// A piece's family, and which of that one's words it has.
    pub members: FxHashMap<Piece, (usize, SmallVec<[usize; WORDS]>)>,
}

/// Accesses whose order does not matter: loads with no store between them, or stores to different
/// bytes of one region with no other access between them.
#[derive(Default)]
struct Run {
    kind: Option<Kind>,
    pieces: Vec<(Piece, Family)>,
    /// In words, rounded down.
    stored: FxHashSet<i32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Loads { are_early: bool },
    Stores { region: usize },
}

impl Families {
    /// For slices of so many `lanes`.
    pub fn of(plan: &Plan, lanes: usize) -> Self {
        let (mut families, mut run) = (Self::default(), Run::default());
        for (value, inst) in plan.block.values() {
            let direct = plan.direct.get(&value).filter(|direct| direct.pitch == 4);
            let places = direct.into_iter().flat_map(|direct| direct.lanes.iter().flatten());
            let region = places.clone().next().map(|&(region, _)| region);
            let (kind, bytes) = match inst.op {
                Op::Load { access, bytes } if !access.coherent => {
                    (Some(Kind::Loads { are_early: plan.early[value.index()] }), bytes)
                }
                Op::Store { access, bytes, .. } if access.enabled.is_none() => {
                    let region = region.filter(|&one| places.clone().all(|it| it.0 == one));
                    (region.map(|region| Kind::Stores { region }), bytes)
                }
                Op::LoadScalar { .. } | Op::Routine { .. } | Op::Fence | Op::Interrupt(_) => {
                    (None, 0)
                }
                ref op if op.access().is_some() => (None, 0),
                _ => continue,
            };
            let words = |&(_, at): &(usize, i32)| at >> 2..=(at + i32::from(bytes) - 1) >> 2;
            let stored =
                places.filter(|_| matches!(kind, Some(Kind::Stores { .. }))).flat_map(words);
            if kind != run.kind || stored.clone().any(|word| run.stored.contains(&word)) {
                families.add(std::mem::replace(&mut run, Run { kind, ..Run::default() }));
            }
            // Which of its own lanes wins must not change either.
            let is_apart = stored.fold(true, |is_apart, word| run.stored.insert(word) & is_apart);
            let Some(direct) = direct.filter(|_| kind.is_some() && is_apart) else { continue };
            for (slice, lanes) in direct.lanes.chunks(lanes).enumerate() {
                if let (4 | 8 | 12, Some(&(region, _))) = (bytes, lanes.iter().flatten().next()) {
                    let offsets = lanes.iter().map(|&lane| Some(lane?.1)).collect();
                    let alone = Family::new(region, &offsets, bytes.into());
                    run.pieces.extend(alone.is_scattered().then_some(((value, slice), alone)));
                }
            }
        }
        families.add(run);
        families
    }

    fn add(&mut self, Run { kind, mut pieces, .. }: Run) {
        pieces.sort_by_key(|(_, it)| (it.region, it.words[0].iter().find_map(|&it| it)));
        let mut found = Vec::<(Family, Vec<&(Piece, Family)>)>::new();
        for piece @ (_, alone) in &pieces {
            let mut latest = found.iter_mut().rev().take(TRIES);
            match latest.find_map(|it| Some((it.0.with(alone)?, it))) {
                Some((grown, (family, members))) => {
                    *family = grown;
                    members.push(piece);
                }
                None => found.push((alone.clone(), vec![piece])),
            }
        }
        // Words that nothing wants may be loaded, but not stored.
        let are_loads = matches!(kind, Some(Kind::Loads { .. }));
        for (family, members) in found {
            if members.len() > 1 && (are_loads || family.words.len() == WORDS) {
                for (piece, alone) in members {
                    let number = |word| family.words.iter().position(|it| it == word);
                    let words = alone.words.iter().filter_map(number).collect();
                    self.members.insert(*piece, (self.all.len(), words));
                }
                self.all.push(family);
            }
        }
    }
}
