//! Puts to use the patterns that a trace's values have.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{Access, Block, Builder, Op, Primitive as P, RegisterSet, Shape, Space};
use wavehost_isa::ir::{Input, Inst, LDS_APERTURE, Type, Value, VectorRegister};

use super::coalesce::coalesce;
use super::history::{Guess, History, fingerprint};
use super::pattern::{Patterns, is_regular};
use super::ranges::Spread;
use super::regions::{Direct, Region, Regions, Request};
use super::sample::{Wave, lanes_in};
use super::steering::{assumptions, leading_to, worth_fixing};

pub struct Plan {
    /// It has the trace's successors. The addresses that its direct accesses name mean nothing.
    pub block: Block,
    pub regions: Vec<Region>,
    pub direct: FxHashMap<Value, Direct>,
    /// The flat accesses that may well not be to global memory.
    pub mixed: FxHashSet<Value>,
    /// By value: the assumptions, the anchors, and all that goes into them. These must come first,
    /// and need nothing that the block changes.
    pub early: Vec<bool>,
}

/// Plans a [trace](super::trace) for waves like `wave`, and a back end that takes `slice` lanes at once.
pub fn plan(
    block: &Block,
    wave_size: WaveSize,
    slice: usize,
    wave: &mut dyn Wave,
    history: &mut History,
) -> Plan {
    let b = Builder::new(wave_size, block.lanes);
    let writes_by_number = |op: &Op| {
        matches!(op, Op::WriteLane { .. } | Op::ReadVectorAt { .. } | Op::WriteVectorAt { .. })
    };
    let mut planner = Planner {
        b: &b,
        patterns: Patterns::new(&b, wave),
        regions: Regions::new(&b, slice),
        history,
        direct: Vec::new(),
        mixed: Vec::new(),
        may_defer: !block.insts.iter().any(|inst| writes_by_number(&inst.op)),
        deferred: Vec::new(),
    };
    let fixed = worth_fixing(block);
    let exit = b.append_each(block, |value, op| match fixed[value.index()] {
        true => planner.fix(op, &block[value]),
        false => planner.replace(op, block[value].ty),
    });
    planner.write_indices();
    let Planner { patterns, regions: Regions { all: mut regions, .. }, direct, mixed, .. } =
        planner;
    patterns.finish();

    let mut block = b.close(exit);
    let anchors = Vec::from_iter(regions.iter().map(|region| region.anchor));
    let renamed = block.prune_keeping(RegisterSet::ALL, &anchors);
    regions.iter_mut().for_each(|region| region.anchor = renamed[region.anchor.index()]);
    let mut direct =
        direct.into_iter().map(|(value, direct)| (renamed[value.index()], direct)).collect();
    coalesce(&mut block, &mut direct);
    let early =
        leading_to(&block, assumptions(&block).chain(regions.iter().map(|it| it.anchor)), |_| true);
    let mixed = mixed.into_iter().map(|value| renamed[value.index()]).collect();
    Plan { block, regions, direct, mixed, early }
}

struct Planner<'a> {
    b: &'a Builder,
    patterns: Patterns<'a>,
    regions: Regions<'a>,
    history: &'a mut History,
    direct: Vec<(Value, Direct)>,
    mixed: Vec<Value>,
    may_defer: bool,
    /// Writes of early values, which wait until it is known which patterns are assumed.
    deferred: Vec<(VectorRegister, Value)>,
}

impl Planner<'_> {
    /// Assumes that a uniform value will be what it is now.
    fn fix(&mut self, op: &Op, inst: &Inst) -> Option<Value> {
        let b = self.b;
        if let Op::Ballot(condition) = *op {
            let is_tidy = |mask| is_regular(mask, b.wave_size().lanes());
            let lanes = self.known_lanes(condition);
            return Some(b.mask(
                lanes.or_else(|| self.settle(condition, b.wave_size().all_lanes(), is_tidy))?,
            ));
        }
        let value = b.repeat(op, inst);
        let trusted = |&bits: &u64| {
            b.known(value).is_none() && self.history.trusts(Guess::Setting, b.pc(), bits)
        };
        let Some(bits) = self.patterns.sample.uniform(value).filter(trusted) else {
            return Some(value);
        };
        let constant = b.constant_of(inst.ty, bits);
        self.patterns.guard(b.is_same(value, constant));
        Some(constant)
    }

    fn replace(&mut self, op: &Op, ty: Type) -> Option<Value> {
        let b = self.b;
        match *op {
            Op::Assume(condition) => {
                self.patterns.guard(condition);
                Some(condition)
            }
            Op::Ballot(condition) => Some(b.mask(self.known_lanes(condition)?)),
            Op::Apply(primitive, ref operands) if ty == Type::Bool => {
                let condition = b.apply(primitive, operands);
                Some(
                    self.known_lanes(condition)
                        .map_or(condition, |lanes| b.lane_bit(b.mask(lanes))),
                )
            }
            Op::Shuffle { value, lane } => Some(b.shuffle(value, self.constant_sources(lane)?)),
            Op::Apply(P::Permute, ref words) => {
                Some(b.permute_bytes(words[0], words[1], self.constant_picks(words[2])?))
            }
            Op::WriteVector { register, value, .. } if self.may_defer => {
                self.deferred.retain(|write| write.0 != register);
                self.patterns.sample.is_early(value).then_some(())?;
                self.deferred.push((register, value));
                Some(value)
            }
            Op::LoadScalar { address, offset, bytes } => {
                let address = self.patterns.ranges.plus(address, offset as u64);
                let load = b.push(Op::LoadScalar { address, offset: 0, bytes }, ty, Shape::Uniform);
                // The last variant must take any wave, even one that is about to fault.
                if self.history.allows(Guess::Values) && self.patterns.sample.of(load).is_some() {
                    self.direct.push((
                        load,
                        self.regions.place_scalar(&mut self.patterns, address, bytes),
                    ));
                }
                Some(load)
            }
            Op::Load { access, bytes } if !access.coherent => {
                Some(self.access(access, bytes, false, |access| Op::Load { access, bytes }))
            }
            Op::Store { access, bytes, ref words } => {
                Some(self.access(access, bytes, true, |access| Op::Store {
                    access,
                    bytes,
                    words: words.clone(),
                }))
            }
            _ => None,
        }
    }

    /// The lanes that meet a condition, if that depends on nothing else.
    fn known_lanes(&self, condition: Value) -> Option<u64> {
        (0..self.b.wave_size().lanes())
            .map(|lane| Some(self.b.known_in_lane(condition, lane)? << lane))
            .sum()
    }

    /// Assumes that a condition will be as it is in these lanes, if that outcome `is_likely`.
    fn settle(
        &mut self,
        condition: Value,
        lanes: u64,
        is_likely: impl Fn(u64) -> bool,
    ) -> Option<u64> {
        let outcome =
            Some(self.patterns.sample.mask(condition)? & lanes).filter(|&it| is_likely(it))?;
        let pattern = self.patterns.find(condition, lanes)?;
        let observed = fingerprint((outcome, self.patterns.guesses(pattern)));
        self.history.trusts(Guess::Values, self.b.pc(), observed).then_some(())?;
        self.patterns.assume(pattern);
        Some(outcome)
    }

    /// gfx9 takes no literal for a permute's picks, so a uniform value most likely stands for one.
    fn constant_picks(&mut self, picks: Value) -> Option<Value> {
        let b = self.b;
        (b.shape_of(picks) == Shape::Uniform && b.known(picks).is_none()).then_some(())?;
        let bits = self.patterns.sample.uniform(picks)?;
        self.history.trusts(Guess::Values, b.pc(), bits).then_some(())?;
        self.patterns.guard(b.eq(picks, bits as u32));
        Some(b.constant(bits as u32))
    }

    /// The lanes that a shuffle reads, as constants, if they look it.
    fn constant_sources(&mut self, sources: Value) -> Option<Value> {
        let (b, wave_size) = (self.b, self.b.wave_size());
        let numbers =
            self.patterns.sample.of(sources).filter(|_| b.known_in_lane(sources, 0).is_none())?;
        // Butterflies and shifts, in which some lanes may stay put. Data would be less tidy.
        let is_tidy = |distance: fn(u64, u64) -> u64| {
            let distances = (0..)
                .zip(&*numbers)
                .map(|(to, from)| distance(to, from % u64::from(wave_size.lanes())));
            let mut moves = distances.filter(|&distance| distance != 0);
            moves.next().is_some_and(|first| moves.all(|distance| distance == first))
        };
        let pattern = self.patterns.find(sources, wave_size.all_lanes());
        (pattern.is_some() || is_tidy(|to, from| to ^ from) || is_tidy(u64::wrapping_sub))
            .then_some(())?;
        let last = wave_size.lanes() - 1;
        let table = b.lane_table(|lane| numbers[lane as usize] as u32 & last);
        let observed = (pattern.map(|it| self.patterns.guesses(it)), b.op_of(table));
        self.history.trusts(Guess::Values, b.pc(), fingerprint(observed)).then_some(())?;
        let guard = match pattern {
            Some(pattern) => {
                self.patterns.assume(pattern);
                self.patterns
                    .ranges
                    .equals(b.and(self.patterns.first(pattern), last), numbers[0] & u64::from(last))
            }
            None => self.patterns.is_in_lanes(b.and(sources, last), table, wave_size.all_lanes()),
        };
        self.patterns.guard(guard);
        Some(table)
    }

    /// The lanes that may meet a condition, and what is left of it to ask when the block runs.
    fn enabled_lanes(&mut self, enabled: Option<Value>) -> (u64, Value) {
        let b = self.b;
        let (mut lanes, mut open) = (b.wave_size().all_lanes(), SmallVec::<[Value; 4]>::new());
        let (mut pending, mut seen) = (Vec::from_iter(enabled), FxHashSet::default());
        while let Some(condition) = pending.pop() {
            match (self.known_lanes(condition), b.arguments_of::<2>(condition, P::AndBool)) {
                (Some(known), _) => lanes &= known,
                (_, Some(both)) if seen.len() < 16 => {
                    pending.extend(both.into_iter().filter(|&it| seen.insert(it)))
                }
                _ => open.push(condition),
            }
        }
        open.retain(|&mut condition| {
            let settled =
                (lanes != 0).then(|| self.settle(condition, lanes, |it| it == lanes || it == 0));
            lanes &= settled.flatten().unwrap_or(lanes);
            settled == Some(None)
        });
        (lanes, open.into_iter().fold(b.constant(true), |all, it| b.and_bool(all, it)))
    }

    fn access(
        &mut self,
        mut access: Access,
        bytes: u8,
        is_store: bool,
        op: impl Fn(Access) -> Op,
    ) -> Value {
        let b = self.b;
        let (lanes, open) = self.enabled_lanes(access.enabled);
        let enabled = b.and_bool(open, b.lane_bit(b.mask(lanes)));
        access.enabled = Some(enabled).filter(|&it| b.known(it) != Some(1));
        let request =
            Request { access, bytes, is_store, lanes, is_masked: b.known(open).is_none() };
        let direct = self.regions.place(&mut self.patterns, self.history, request);
        if direct.is_some() {
            access.address = self.patterns.ranges.like(access.address, 0);
            access.space = match access.space {
                Space::GlobalFrom(_) => Space::GlobalFrom(b.constant(0u64)),
                Space::Flat(_) => Space::Global,
                space => space,
            };
        }
        let value =
            b.push(op(access), Type::None, if is_store { Shape::Uniform } else { Shape::Lanes });
        self.direct.extend(direct.map(|direct| (value, direct)));
        if matches!(access.space, Space::Flat(_)) && !self.seems_global(access.address, lanes) {
            self.mixed.push(value);
        }
        value
    }

    fn seems_global(&mut self, flat_address: Value, lanes: u64) -> bool {
        let sample = &mut self.patterns.sample;
        match sample.of(flat_address) {
            Some(addresses) => lanes_in(lanes).all(|lane| addresses[lane] < LDS_APERTURE),
            None => {
                sample.wave.lds_size() == 0 && sample.wave.input(Input::PrivateSize, 0) == Some(0)
            }
        }
    }

    /// Makes each index from its pattern where that is safe, and spares the lanes their arithmetic.
    fn write_indices(&mut self) {
        let (b, lanes) = (self.b, self.b.wave_size().all_lanes());
        for (register, value) in std::mem::take(&mut self.deferred) {
            let is_index = b.with_op(value, |op| {
                matches!(
                    op,
                    Op::Apply(
                        P::Add
                            | P::Sub
                            | P::Shl
                            | P::Mul
                            | P::Or
                            | P::And
                            | P::Shr
                            | P::Sar
                            | P::Low
                            | P::High,
                        _
                    )
                )
            });
            let pattern = (is_index && self.history.allows(Guess::Values))
                .then(|| self.patterns.find(value, lanes));
            let rebuilt =
                pattern.flatten().filter(|&it| self.patterns.is_safe(it)).and_then(|pattern| {
                    self.patterns.assume(pattern);
                    let numbers = self.patterns.sample.of(value)?;
                    Some(self.patterns.rebuild(Spread {
                        first: self.patterns.first(pattern),
                        numbers: &numbers,
                        lanes,
                    }))
                });
            b.write_whole(register, rebuilt.unwrap_or(value));
        }
    }
}
