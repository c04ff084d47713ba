//! Finds the accesses whose lanes are at constant distances from a uniform address, and gathers
//! those that share one, so that a single check of bounds serves them all.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavehost_isa::ir::{Access, Builder, Primitive, Space, Type, Value};

use super::history::{Guess, History, fingerprint};
use super::pattern::{Pattern, Patterns};
use super::ranges::{Spread, extremes};
use super::sample::lanes_in;

/// Distances stay below this, so that a sum of two fits a displacement.
const FURTHEST: i64 = 1 << 29;
/// A swizzle moves a lane no further than this, and so many addresses are remembered for it.
const SWIZZLE: i64 = 256;
const SIBLINGS: usize = 4;
/// Kept this small and aligned, a private address moves all lanes alike, a row of words at a time.
const PRIVATE_LIMIT: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    Lds,
    Global { for_writing: bool },
}

/// The bytes that some accesses reach. The block must decline unless all of them are in bounds.
#[derive(Debug)]
pub struct Region {
    pub domain: Domain,
    /// The early, uniform address that `reach` counts from. In LDS the sum wraps.
    pub anchor: Value,
    pub reach: Range<i32>,
    /// The size of the mapping that held it in the sample.
    pub mapping_size: u64,
    /// The first machine instruction that uses it.
    pub pc: u64,
}

/// An access that needs no checks of its own.
#[derive(Clone, Debug)]
pub struct Direct {
    /// For each lane that may take part, its region and its distance from that one's anchor.
    pub lanes: Box<[Option<(usize, i32)>]>,
    /// From one word of a lane to its next.
    pub pitch: i32,
}

impl Direct {
    /// Whether the lanes are known not to overlap in part, if each has so many `bytes`.
    pub(super) fn is_apart(&self, bytes: u8) -> bool {
        let places = self.lanes.iter().flatten();
        places.clone().all(|it| Some(it.0) == self.lanes[0].map(|first| first.0))
            && are_apart(places, bytes)
    }
}

fn are_apart<'a>(places: impl Iterator<Item = &'a (usize, i32)>, bytes: u8) -> bool {
    let mut offsets = Vec::from_iter(places.map(|it| it.1));
    offsets.sort_unstable();
    offsets.array_windows().all(|[a, b]| a == b || b - a >= bytes.into())
}

/// An access that is to be placed.
#[derive(Clone, Copy)]
pub struct Request {
    pub access: Access,
    pub bytes: u8,
    pub is_store: bool,
    /// The lanes that may take part, and whether it is unknown which do.
    pub lanes: u64,
    pub is_masked: bool,
}

/// Where a run of lanes points.
struct Run {
    anchor: Value,
    offsets: SmallVec<[(usize, i32); 64]>,
    reach: Range<i32>,
    pattern: Pattern,
    guards: [Value; 2],
}

pub struct Regions<'a> {
    b: &'a Builder,
    /// The lanes that the back end handles at once, which must share a region.
    slice: usize,
    pub all: Vec<Region>,
    latest: FxHashMap<(Domain, Value), usize>,
    /// The first of each set of swizzled LDS addresses, and the bytes that it reached in the sample.
    swizzled: Vec<(Value, [i64; 2])>,
    /// The others, as an anchor and a distance from it.
    siblings: FxHashMap<Value, (Value, i32)>,
}

impl<'a> Regions<'a> {
    pub fn new(b: &'a Builder, slice: usize) -> Self {
        let (all, latest, swizzled, siblings) = Default::default();
        Self { b, slice, all, latest, swizzled, siblings }
    }

    /// For a scalar load that is early.
    pub fn place_scalar(&mut self, patterns: &mut Patterns, address: Value, bytes: u8) -> Direct {
        let domain = Domain::Global { for_writing: false };
        let (anchor, offset) = anchor_of(patterns, address);
        let region = self.add(patterns, domain, anchor, offset..offset + i32::from(bytes));
        Direct { lanes: [Some((region, offset))].into(), pitch: 4 }
    }

    /// Tries one anchor for the whole wave. Workgroups are often narrower than a wave, so it then
    /// tries one for each run of lanes, if those lie close together. Last, it asks only whether
    /// the lanes that take part are side by side, as in a row of a sparse matrix.
    pub fn place(
        &mut self,
        patterns: &mut Patterns,
        history: &mut History,
        request: Request,
    ) -> Option<Direct> {
        let wave = self.b.wave_size().lanes() as usize;
        let (domain, pitch) = match request.access.space {
            Space::Lds => (Domain::Lds, 4),
            Space::Scratch(_) => {
                (Domain::Global { for_writing: request.is_store }, 4 * wave as i32)
            }
            _ => (Domain::Global { for_writing: request.is_store }, 4),
        };
        let lengths = (self.slice.ilog2()..=wave.ilog2()).rev().map(|bits| 1usize << bits);
        let mut ways = [false, true]
            .into_iter()
            .flat_map(|as_it_comes| lengths.clone().map(move |length| (length, as_it_comes)));
        let runs = ways.find_map(|(length, as_it_comes)| {
            let stride = if as_it_comes {
                Some(self.stride(patterns, history, request, length)?)
            } else {
                None
            };
            let masks =
                (0..wave).step_by(length).map(|at| u64::MAX >> (64 - length) << at & request.lanes);
            let runs = masks.filter(|&lanes| lanes != 0).map(|lanes| {
                let request = Request { lanes, ..request };
                let run = match stride {
                    Some(stride) => self.even_run(patterns, request, stride)?,
                    None => self.run(patterns, request, pitch)?,
                };
                let is_close = length == wave
                    || pitch != 4
                    || run.reach.len() <= 2 * length * usize::from(request.bytes);
                (is_close
                    && self.suits(&run, request)
                    && is_in_bounds(patterns, domain, run.anchor, &run.reach))
                .then_some(run)
            });
            let runs: Vec<Run> = runs.collect::<Option<_>>()?;
            let shape = |run: &Run| {
                let distances = run.offsets.iter().map(|it| it.1 - run.reach.start);
                (patterns.guesses(run.pattern), Vec::from_iter(distances))
            };
            let guess =
                if domain == Domain::Lds { Guess::Swizzle(length) } else { Guess::Offsets(length) };
            let observed = fingerprint(Vec::from_iter(runs.iter().map(shape)));
            (as_it_comes || history.trusts(guess, self.b.pc(), observed)).then_some(runs)
        })?;

        let mut lanes: Box<[_]> = vec![None; wave].into();
        for mut run in runs {
            patterns.assume(run.pattern);
            run.guards.into_iter().for_each(|guard| patterns.guard(guard));
            if domain == Domain::Lds
                && let Some((anchor, distance)) = self.sibling(patterns, history, &run, request)
            {
                run.offsets.iter_mut().for_each(|(_, offset)| *offset += distance);
                (run.anchor, run.reach) =
                    (anchor, run.reach.start + distance..run.reach.end + distance);
            }
            let region = self.add(patterns, domain, run.anchor, run.reach);
            run.offsets.iter().for_each(|&(lane, offset)| lanes[lane] = Some((region, offset)));
        }
        Some(Direct { lanes, pitch })
    }

    /// Swizzled addresses into one tile are in different registers, and their lanes' bytes lie
    /// between one another's. With one anchor, a back end can see that, and take them together.
    fn sibling(
        &mut self,
        patterns: &mut Patterns,
        history: &mut History,
        run: &Run,
        request: Request,
    ) -> Option<(Value, i32)> {
        if let Some(&known) = self.siblings.get(&run.anchor) {
            return Some(known);
        }
        let is_thin = run.reach.len() >= 2 * run.offsets.len() * usize::from(request.bytes);
        (is_thin && matches!(request.bytes, 4 | 8)).then_some(())?;
        let mut sampled = |anchor| Some(i64::from(patterns.sample.uniform(anchor)? as i32));
        let own = sampled(run.anchor)?;
        let ends = [run.reach.start, run.reach.end].map(|end| own + i64::from(end));
        let is_near = |it: &&(Value, [i64; 2])| (0..2).all(|n| (it.1[n] - ends[n]).abs() < SWIZZLE);
        let is_new = !self.latest.contains_key(&(Domain::Lds, run.anchor));
        let first = self.swizzled.iter().rev().take(SIBLINGS).find(is_near).filter(|_| is_new);
        let Some(&(anchor, _)) = first else {
            self.swizzled.extend(is_new.then_some((run.anchor, ends)));
            return None;
        };
        let distance = Some(own - sampled(anchor)?).filter(|it| it.abs() < 1 << 20)? as i32;
        history.trusts(Guess::Distance, self.b.pc(), distance as u64).then_some(())?;
        let difference = patterns.ranges.minus(run.anchor, anchor);
        patterns.guard(patterns.ranges.equals(difference, (distance as u32).into()));
        Some(*self.siblings.entry(run.anchor).or_insert((anchor, distance)))
    }

    /// A store's lanes may be taken in any order, so none may overlap another in part. Hosts can
    /// leave lanes out of one only where they are words side by side.
    fn suits(&self, run: &Run, request: Request) -> bool {
        if !request.is_store || matches!(request.access.space, Space::Scratch(_)) {
            return true;
        }
        if request.is_masked {
            let is_next = |[(a, from), (b, to)]: &[(usize, i32); 2]| {
                a / self.slice != b / self.slice || to - from == 4 * (b - a) as i32
            };
            return request.bytes == 4 && run.offsets.array_windows().all(is_next);
        }
        are_apart(run.offsets.iter(), request.bytes)
    }

    /// A step from lane to lane that fits every run of the sample, leaving out the lanes that are
    /// not enabled. It is an access's size, or nothing.
    fn stride(
        &self,
        patterns: &mut Patterns,
        history: &mut History,
        request: Request,
        length: usize,
    ) -> Option<u32> {
        let (Request { access, lanes, .. }, sample) = (request, &mut patterns.sample);
        let numbers =
            sample.of(access.address).filter(|_| !matches!(access.space, Space::Scratch(_)))?;
        let enabled = access.enabled.and_then(|it| sample.mask(it)).unwrap_or(lanes);
        let first_of = |lane: usize| {
            (lanes >> (lane / length * length)).trailing_zeros() as usize + lane / length * length
        };
        let fits = |&stride: &u32| {
            lanes_in(enabled).all(|lane| {
                numbers[lane].wrapping_sub(numbers[first_of(lane)])
                    == (lane - first_of(lane)) as u64 * u64::from(stride)
            })
        };
        let stride = [request.bytes.into(), 0].into_iter().find(fits);
        history.trusts(Guess::Stride(length), self.b.pc(), fingerprint(stride)).then_some(stride)?
    }

    /// A run that steps evenly from wherever its first lane points, with a check of every lane.
    fn even_run(&self, patterns: &mut Patterns, mut request: Request, stride: u32) -> Option<Run> {
        let (b, Access { address, enabled, .. }) = (self.b, request.access);
        let lowest = request.lanes.trailing_zeros();
        let steps = b.lane_table(|lane| lane.saturating_sub(lowest) * stride);
        let expected = match b
            .split(address)
            .into_iter()
            .map(|word| b.read_lane(word, lowest))
            .collect::<SmallVec<[_; 2]>>()[..]
        {
            [low, high] => b.add64(b.pack(low, high), b.pack(steps, 0)),
            ref first => b.add(first[0], steps),
        };
        request.access.address = expected;
        let mut run = self.run(patterns, request, 4)?;
        let enabled =
            enabled.filter(|&it| patterns.sample.of(it).is_some()).unwrap_or(b.constant(true));
        let matters = b.and_bool(enabled, b.lane_bit(b.mask(request.lanes)));
        run.guards[1] = b.or_bool(b.is_same(address, expected), b.not_bool(matters));
        Some(run)
    }

    fn run(&self, patterns: &mut Patterns, request: Request, pitch: i32) -> Option<Run> {
        let (b, Request { access, lanes, bytes, .. }) = (self.b, request);
        let (pattern, numbers) =
            (patterns.find(access.address, lanes)?, patterns.sample.of(access.address)?);
        let spread = Spread { first: patterns.first(pattern), numbers: &numbers, lanes };
        let distance = |lane: usize| match access.space {
            Space::Lds => i64::from(numbers[lane].wrapping_sub(spread.lowest_lane()) as i32),
            Space::Scratch(_) => 4 * lane as i64,
            _ => numbers[lane].wrapping_sub(spread.lowest_lane()) as i64,
        };
        let (mut offset, mut guard) = (access.offset as u64, b.constant(true));
        let start = match access.space {
            Space::Lds | Space::Global | Space::Flat(_) => spread.first,
            Space::GlobalFrom(base) => {
                let wide;
                (wide, guard) = patterns.widen(spread, false)?;
                patterns.ranges.linear(Primitive::Add64, base, wide)
            }
            Space::Scratch(slot) => {
                let (term, constant) =
                    patterns.ranges.split(patterns.ranges.plus(spread.first, offset));
                let strays = b.and(term, !(PRIVATE_LIMIT as u32 - 4));
                let is_tidy = constant % 4 == 0
                    && constant < PRIVATE_LIMIT
                    && patterns.sample.uniform(strays)? == 0;
                (is_tidy && spread.varying() == 0 && bytes >= 4).then_some(())?;
                (offset, guard) = (constant * pitch as u64 / 4, b.eq(strays, 0));
                b.add64(slot, b.pack(b.mul(term, pitch / 4), 0))
            }
        };
        let (anchor, offset) = anchor_of(patterns, patterns.ranges.plus(start, offset));
        let (least, most) = extremes(lanes_in(lanes).map(distance));
        (-FURTHEST < least && most < FURTHEST).then_some(())?;
        let size = (i32::from(bytes.div_ceil(4)) - 1) * pitch + i32::from(bytes.min(4));
        let offsets = lanes_in(lanes).map(|lane| (lane, offset + distance(lane) as i32)).collect();
        Some(Run {
            anchor,
            offsets,
            reach: offset + least as i32..offset + most as i32 + size,
            pattern,
            guards: [guard, b.constant(true)],
        })
    }

    /// Adds some bytes to their anchor's region, if the whole is in bounds for the sample.
    fn add(
        &mut self,
        patterns: &mut Patterns,
        domain: Domain,
        anchor: Value,
        reach: Range<i32>,
    ) -> usize {
        if let Some(&number) = self.latest.get(&(domain, anchor)) {
            let old = &mut self.all[number].reach;
            let both = old.start.min(reach.start)..old.end.max(reach.end);
            if both.len() < FURTHEST as usize && is_in_bounds(patterns, domain, anchor, &both) {
                *old = both;
                return number;
            }
        }
        self.latest.insert((domain, anchor), self.all.len());
        let mapping_size = mapping_size(patterns, domain, anchor, &reach).unwrap_or(0);
        self.all.push(Region { domain, anchor, reach, mapping_size, pc: self.b.pc() });
        self.all.len() - 1
    }
}

/// An address as an anchor and a distance from it.
fn anchor_of(patterns: &Patterns, address: Value) -> (Value, i32) {
    let (term, constant) = patterns.ranges.split(address);
    let distance = if patterns.b.type_of(address) == Type::B64 {
        constant as i64
    } else {
        (constant as i32).into()
    };
    if (-FURTHEST..FURTHEST).contains(&distance) { (term, distance as i32) } else { (address, 0) }
}

fn is_in_bounds(
    patterns: &mut Patterns,
    domain: Domain,
    anchor: Value,
    reach: &Range<i32>,
) -> bool {
    mapping_size(patterns, domain, anchor, reach).is_some()
}

/// `None` if no one mapping holds the sample's bytes.
fn mapping_size(
    patterns: &mut Patterns,
    domain: Domain,
    anchor: Value,
    reach: &Range<i32>,
) -> Option<u64> {
    let start = patterns.sample.uniform(anchor)?.wrapping_add(reach.start as u64);
    let wave = &mut patterns.sample.wave;
    match domain {
        Domain::Lds => Some(wave.lds_size())
            .filter(|&size| u64::from(start as u32) + reach.len() as u64 <= size),
        Domain::Global { for_writing } => wave.mapping_size(start, reach.len() as u32, for_writing),
    }
}
