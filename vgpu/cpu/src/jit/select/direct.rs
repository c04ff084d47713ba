//! Loads and stores whose lanes are at known distances from a pointer that has been checked.
//!
//! Each is emitted in several ways, and the shortest is kept.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::Code;
use smallvec::{SmallVec, smallvec};
use wavehost_isa::ir::{Access, Space, Value};

use super::families::{Family, Offsets};
use super::state::{Selector, Words};
use crate::jit::target::{CHUNK, Spot, Vectors};
use crate::jit::x86::{Flags, Temp};

const CACHE_LINE: i32 = 64;
/// A mapping no larger than this is left to the caches.
const CACHED: u64 = 2 << 20;
/// How far ahead a larger one is fetched: about what a workgroup reads, and well within L1.
const AHEAD: i32 = 8 << 10;

/// Where the lanes of one slice are.
struct Place {
    anchor: Spot,
    region: usize,
    offsets: Offsets,
    /// All that may be read.
    reach: Range<i32>,
    pitch: usize,
}

impl Place {
    fn spots(&self, word: usize) -> SmallVec<[Option<Spot>; 16]> {
        self.offsets
            .iter()
            .map(|&it| Some(self.anchor.offset(it?).plus(word * self.pitch)))
            .collect()
    }

    /// Where the first lane would be, if those that take part are `stride` apart.
    fn start(&self, stride: usize) -> Option<i32> {
        let starts =
            (0..).step_by(stride).zip(&self.offsets).filter_map(|(before, &it)| Some(it? - before));
        starts.map(Some).reduce(|a, b| a.filter(|_| a == b))?
    }

    /// Has the other lanes read too, if all are then side by side.
    fn fill_gaps(&mut self, stride: usize) {
        let fits = |&start: &i32| {
            start >= self.reach.start
                && start + (stride * self.offsets.len()) as i32 <= self.reach.end
        };
        if let Some(start) = self.start(stride).filter(fits) {
            self.offsets
                .iter_mut()
                .zip((start..).step_by(stride))
                .for_each(|(offset, filled)| *offset = Some(filled));
        }
    }

    /// Loads whole vectors that between them hold every lane's bytes, and picks those out.
    fn load_and_permute(&self, x: &mut Vectors, bytes: usize) -> Option<Words> {
        let (size, width) = (bytes.min(4), 4 * x.lanes());
        let length = Some(1 << self.reach.len().min(width).ilog2()).filter(|&it| it >= 8)?;
        let of_word = |word: usize| {
            self.offsets.iter().map(move |&it| Some(it? + (word * self.pitch) as i32))
        };
        let target = x.target;
        let holds = |start: i32, offset: i32| {
            (start..=start + length - size as i32).contains(&offset)
                && target.can_pick((offset - start) as usize, size)
        };
        let mut wanted = Vec::from_iter((0..bytes.div_ceil(4)).flat_map(of_word).flatten());
        wanted.sort_unstable();
        let mut starts = Vec::new();
        for offset in wanted {
            if !starts.iter().any(|&start| holds(start, offset)) {
                let mut choices =
                    (self.reach.start..=offset.min(self.reach.end - length)).rev().take(4);
                starts.push(choices.find(|&start| holds(start, offset))?);
            }
        }
        let sources = Vec::from_iter(
            starts.iter().map(|&start| x.load_bytes(self.anchor.offset(start), length as usize)),
        );
        let pick = |offset: i32| {
            let number = starts.iter().position(|&start| holds(start, offset))?;
            Some(number * width + (offset - starts[number]) as usize)
        };
        let word = |word| {
            let picked =
                target.permute(x, &sources, &Vec::from_iter(of_word(word).map(|it| pick(it?))));
            x.truncate(picked, size)
        };
        Some((0..bytes.div_ceil(4)).map(word).collect())
    }

    fn load(mut self, x: &mut Vectors, bytes: usize) -> Words {
        let (count, is_whole) = (bytes.div_ceil(4), self.pitch == 4);
        if is_whole {
            self.fill_gaps(bytes);
        }
        let in_rows = |x: &mut Vectors| {
            (is_whole && matches!(bytes, 8 | 16)).then(|| x.load_rows(&self.spots(0), bytes))
        };
        let by_word = |x: &mut Vectors| {
            Some((0..count).map(|word| x.load_words(&self.spots(word), bytes.min(4))).collect())
        };
        let in_chunks = |x: &mut Vectors| {
            let alone = Family::new(self.region, &self.offsets, bytes);
            (is_whole && matches!(bytes, 4 | 8 | 12) && alone.is_scattered())
                .then(|| self.load_family(x, &alone))
        };
        x.shortest(count, &[&in_rows, &by_word, &|x| self.load_and_permute(x, bytes), &in_chunks])
    }

    /// Loads each lane's whole chunk, which starts early if it would not be in reach otherwise.
    fn load_family(&self, x: &mut Vectors, family: &Family) -> Words {
        let start = |lane| {
            let first = family.start(lane)?;
            Some(first + (self.reach.end - first - CHUNK as i32).min(0).div_euclid(4) * 4)
        };
        let starts = Offsets::from_iter((0..x.lanes()).map(start));
        let spots = Vec::from_iter(starts.iter().map(|&it| Some(self.anchor.offset(it?))));
        let order = |lane: usize, word| {
            Some((family.words.get::<usize>(word)?[lane]? - starts[lane]?) as usize / 4)
        };
        x.load_chunks(&spots, &order).into_iter().take(family.words.len()).collect()
    }

    fn store_family(&self, x: &mut Vectors, family: &Family, words: [Temp; 4]) {
        let starts = Offsets::from_iter((0..x.lanes()).map(|lane| family.start(lane)));
        let spots = Vec::from_iter(starts.iter().map(|&it| Some(self.anchor.offset(it?))));
        x.store_chunks(&spots, words, &|lane, word| {
            let offset = starts[lane]? + 4 * word as i32;
            family.words.iter().position(|it| it[lane] == Some(offset))
        });
    }

    fn store(&self, x: &mut Vectors, bytes: usize, words: &[Temp]) {
        if matches!((bytes, self.pitch), (8 | 16, 4)) {
            return x.store_rows(&self.spots(0), words);
        }
        for (number, &word) in words.iter().enumerate() {
            x.store_words(&self.spots(number), bytes.min(4), word);
        }
    }

    /// Puts the lanes in the order of their addresses first.
    fn sort_and_store(&self, x: &mut Vectors, bytes: usize, words: &[Temp]) {
        let mut lanes = Vec::from_iter(0..self.offsets.len());
        lanes.sort_by_key(|&lane| self.offsets[lane].unwrap_or(i32::MAX));
        let source = |to: usize| self.offsets[lanes[to]].and(Some(lanes[to]));
        let words = Words::from_iter(words.iter().map(|&word| x.pick_words(&[word], source)));
        let offsets = lanes.iter().map(|&lane| self.offsets[lane]).collect();
        Self { offsets, reach: self.reach.clone(), ..*self }.store(x, bytes, &words);
    }
}

impl Selector<'_> {
    fn lanes_of(&self, access: Value, slice: usize) -> &[Option<(usize, i32)>] {
        &self.plan.direct[&access].lanes[slice * self.x.lanes()..][..self.x.lanes()]
    }

    /// `None` if no lane of the slice takes part.
    fn place(&mut self, access: Value, slice: usize) -> Option<Place> {
        let lanes = self.lanes_of(access, slice);
        let (region, _) = *lanes.iter().flatten().next()?;
        Some(Place {
            offsets: lanes.iter().map(|&lane| Some(lane?.1)).collect(),
            anchor: self.region(region),
            region,
            reach: self.plan.regions[region].reach.clone(),
            pitch: self.plan.direct[&access].pitch as usize,
        })
    }

    /// Waves take their turns at stripes of a buffer, in an order that hosts cannot foresee. But
    /// between them they mostly go through it from end to end.
    fn prefetch(&mut self, access: Value, bytes: usize) {
        let lanes = self.plan.direct[&access].lanes.iter().flatten();
        let lines = BTreeSet::from_iter(lanes.flat_map(|&(region, offset)| {
            [0, bytes as i32 - 1].map(|it| (region, (offset + it).div_euclid(CACHE_LINE)))
        }));
        let is_dense =
            lines.iter().zip(lines.iter().skip(1)).all(|(a, b)| a.0 != b.0 || b.1 - a.1 <= 2);
        for (region, line) in lines.into_iter().filter(|_| is_dense) {
            if self.plan.regions[region].mapping_size > CACHED
                && self.prefetched.insert((region, line))
            {
                let ahead = self.region(region).offset(line * CACHE_LINE + AHEAD);
                self.x.listing.emit(Code::Prefetcht0_m8, &[ahead.operand()], Flags::Ignored);
            }
        }
    }

    pub(super) fn load_direct(
        &mut self,
        load: Value,
        access: Access,
        bytes: usize,
        slice: usize,
    ) -> Words {
        let count = bytes.div_ceil(4);
        if slice == 0 {
            self.prefetch(load, bytes);
        }
        let Some(place) = self.place(load, slice) else {
            return smallvec![self.x.splat(0); count];
        };
        let is_flat = bytes >= 4 && access.space == Space::Lds && access.enabled.is_none();
        if let Some(offset) = place.offsets[0]
            .filter(|_| is_flat && place.offsets.iter().all(|&it| it == place.offsets[0]))
        {
            self.flat_loads.insert((load, slice), place.anchor.offset(offset));
        }
        let twin = (0..slice).find(|&it| self.lanes_of(load, it) == self.lanes_of(load, slice));
        let is_simple = count == 1 && place.start(bytes).is_some();
        if let Some(twin) = twin.filter(|_| access.enabled.is_none() && !is_simple) {
            return self.loaded[&(load, twin)].clone();
        }
        let words: Words = match self.families.members.get(&(load, slice)) {
            Some((family, own)) => {
                let words = self.family_words.entry(*family).or_insert_with(|| {
                    let words = place.load_family(&mut self.x, &self.families.all[*family]);
                    std::array::from_fn(|n| words.get(n).copied())
                });
                own.iter().filter_map(|&n| words[n]).collect()
            }
            None => place.load(&mut self.x, bytes),
        };
        let enabled = self.enabled(access, slice);
        words.into_iter().map(|word| self.x.zero_unless(enabled, word)).collect()
    }

    pub(super) fn store_direct(
        &mut self,
        store: Value,
        access: Access,
        bytes: usize,
        words: &[Temp],
        slice: usize,
    ) {
        if slice == 0 {
            self.prefetch(store, bytes);
        }
        let Some(mut place) = self.place(store, slice) else { return };
        if let Some((family, own)) = self.families.members.get(&(store, slice)) {
            let waiting = self.family_words.entry(*family).or_default();
            own.iter().zip(words).for_each(|(&n, &word)| waiting[n] = Some(word));
            if let [Some(a), Some(b), Some(c), Some(d)] = *waiting {
                place.store_family(&mut self.x, &self.families.all[*family], [a, b, c, d]);
            }
            return;
        }
        let enabled = self.enabled(access, slice);
        let known = self.x.known_truth(enabled);
        // More may be known of the lanes by now than the plan knew.
        let absent = place
            .offsets
            .iter_mut()
            .zip(0..)
            .filter(|(_, lane)| known.is_some_and(|it| it >> lane & 1 == 0));
        absent.for_each(|(offset, _)| *offset = None);
        let is_masked = known.is_none();
        let has_gaps = place.offsets.contains(&None) && self.x.target.stores_masks_quickly();
        if let Some(start) =
            place.start(4).filter(|_| (is_masked || has_gaps) && (bytes == 4 || place.pitch != 4))
        {
            for (number, &word) in words.iter().enumerate() {
                let to = place.anchor.offset(start).plus(number * place.pitch);
                self.x.target.store_where(&mut self.x, enabled, to.operand(), word);
            }
            return;
        }
        assert!(!is_masked, "the plan masks only words that are side by side");
        // The highest lane wins.
        for lane in 0..place.offsets.len() {
            if place.offsets[lane + 1..].contains(&place.offsets[lane]) {
                place.offsets[lane] = None;
            }
        }
        let ways = [Place::store, Place::sort_and_store].map(|way| {
            let place = &place;
            move |x: &mut Vectors| {
                way(place, x, bytes, words);
                Some(())
            }
        });
        self.x.shortest(words.len(), &[&ways[0], &ways[1]]);
    }
}
