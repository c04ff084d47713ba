//! Finds the values that are a uniform term plus a constant for each lane, and the conditions under
//! which other waves will have the same constants as the sampled one.
//!
//! A value is followed back through integer arithmetic, which is redone for its first lane alone.
//! Where that ends, as at a register, the lanes are checked one by one.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wavehost_isa::ir::{Builder, Input, Op, Primitive as P, Shape, Type, Value};

use super::guards::Guards;
use super::history::fingerprint;
use super::ranges::{Ranges, Spread};
use super::sample::{Numbers, Sample, Wave, lanes_in};

/// How far back a value is followed. Each step is remembered, so a long chain is taken in stages.
const DEPTH: u32 = 48;

/// That a value's lanes differ as in the sample. For a condition, that they are as in the sample.
#[derive(Clone, Copy)]
pub struct Pattern(usize);

#[derive(Default)]
struct Proof {
    guards: SmallVec<[Value; 2]>,
    premises: SmallVec<[Pattern; 2]>,
    /// A bit or two for each guess that it rests on, such as a register's pattern or a stride.
    guesses: u64,
    /// Its own guards may well fail, or are dear to check.
    is_bold: bool,
}

struct Entry {
    value: Value,
    lanes: u64,
    first: Value,
    proof: Proof,
    is_assumed: bool,
}

pub struct Patterns<'a> {
    pub b: &'a Builder,
    pub sample: Sample<'a>,
    pub ranges: Ranges<'a>,
    entries: Vec<Entry>,
    found: FxHashMap<(Value, u64), Option<Pattern>>,
    assumed: FxHashMap<Value, Pattern>,
    guards: Guards<'a>,
    depth: u32,
}

/// Whether a mask looks like the outcome of comparing indices, and not of comparing data: it has
/// the lanes at one end of the wave, or at one end of each part of it.
pub fn is_regular(mask: u64, lanes: u32) -> bool {
    (1..=lanes.ilog2()).any(|bits| {
        let (period, ones) = (1 << bits, u64::MAX >> (64 - (1 << bits)));
        let unit = mask & ones;
        let is_at_one_end = [unit, !unit & ones].iter().any(|it| it & it.wrapping_add(1) == 0);
        is_at_one_end && (0..lanes).step_by(period).all(|at| mask >> at & ones == unit)
    })
}

/// Whether each bit of a lane's number always adds the same amount, or always flips the same bits.
fn looks_like_an_index(numbers: &[u64], lanes: u64) -> bool {
    let is_linear = |change: fn(u32, u32) -> u32| {
        (0..numbers.len().ilog2()).map(|bit| 1 << bit).all(|bit| {
            let lower =
                lanes_in(lanes).filter(|lane| lane & bit == 0 && lanes >> (lane | bit) & 1 != 0);
            let mut changes = lower.map(|it| change(numbers[it | bit] as u32, numbers[it] as u32));
            changes.next().is_none_or(|first| changes.all(|other| other == first))
        })
    };
    is_linear(u32::wrapping_sub) || is_linear(|a, b| a ^ b)
}

impl<'a> Patterns<'a> {
    pub fn new(b: &'a Builder, wave: &'a mut dyn Wave) -> Self {
        let (sample, ranges) = (Sample::new(b, wave), Ranges::new(b));
        let ((found, assumed), guards) = (Default::default(), Guards::new(b));
        Self { b, sample, ranges, entries: Vec::new(), found, assumed, guards, depth: 0 }
    }

    /// The uniform value that the pattern's lowest lane holds.
    pub fn first(&self, pattern: Pattern) -> Value {
        self.entries[pattern.0].first
    }

    /// Differs, most likely, between patterns that rest on different guesses.
    pub fn guesses(&self, pattern: Pattern) -> u64 {
        self.entries[pattern.0].proof.guesses
    }

    pub fn guard(&mut self, condition: Value) {
        self.guards.add(&mut self.sample, &self.ranges, condition);
    }

    /// Adds all the guards to the block.
    pub fn finish(mut self) {
        self.guards.finish(&mut self.sample, &mut self.ranges);
    }

    /// Makes guards of the pattern's conditions.
    pub fn assume(&mut self, pattern: Pattern) {
        // Premises come before what follows from them.
        let mut open = self.not_yet_assumed(pattern);
        open.sort_unstable();
        for index in open {
            self.entries[index].is_assumed = true;
            self.assumed.entry(self.entries[index].value).or_insert(Pattern(index));
            self.entries[index].proof.guards.clone().into_iter().for_each(|it| self.guard(it));
        }
    }

    /// Whether what has been assumed all but implies the pattern.
    pub fn is_safe(&self, pattern: Pattern) -> bool {
        self.not_yet_assumed(pattern).iter().all(|&index| !self.entries[index].proof.is_bold)
    }

    fn not_yet_assumed(&self, pattern: Pattern) -> Vec<usize> {
        let (mut pending, mut open) = (vec![pattern], FxHashSet::default());
        while let Some(Pattern(index)) = pending.pop() {
            if !self.entries[index].is_assumed && open.insert(index) {
                pending.extend(&self.entries[index].proof.premises);
            }
        }
        open.into_iter().collect()
    }

    /// The pattern of a value in some lanes. Nothing is assumed yet.
    pub fn find(&mut self, value: Value, lanes: u64) -> Option<Pattern> {
        if let Some(&found) = self.found.get(&(value, lanes)) {
            return found;
        }
        let numbers = self.sample.of(value)?;
        self.depth += 1;
        let attempt =
            |this: &mut Self, rule: fn(&mut Self, &mut Proof, Value, u64) -> Option<Value>| {
                let mut proof = Proof::default();
                rule(this, &mut proof, value, lanes).map(|first| (first, proof))
            };
        let outcome = (attempt(self, Self::narrow_down))
            .or_else(|| attempt(self, Self::derive))
            .or_else(|| attempt(self, Self::check_lanes));
        self.depth -= 1;
        let pattern = outcome.map(|(first, mut proof): (Value, Proof)| {
            proof.guards.retain(|guard| self.b.known(*guard) != Some(1));
            proof.is_bold &= !proof.guards.is_empty();
            let first = match self.b.type_of(value) {
                Type::Bool => self.b.constant(numbers[lanes.trailing_zeros() as usize] != 0),
                _ => self.ranges.folded(first),
            };
            self.entries.push(Entry { value, lanes, first, proof, is_assumed: false });
            Pattern(self.entries.len() - 1)
        });
        self.found.insert((value, lanes), pattern);
        pattern
    }

    /// Finds an operand's pattern, as a premise of `proof`.
    fn premise(&mut self, proof: &mut Proof, value: Value, lanes: u64) -> Option<Value> {
        if lanes == 0 {
            return Some(value);
        }
        let pattern = self.find(value, lanes)?;
        proof.premises.push(pattern);
        proof.guesses |= self.guesses(pattern);
        Some(self.first(pattern))
    }

    /// Guesses that a uniform value will be as it is now.
    fn pin(&mut self, proof: &mut Proof, value: Value) -> Option<Value> {
        let bits = self.sample.uniform(value)?;
        if self.b.known(value).is_none() {
            proof.guards.push(self.ranges.equals(value, bits));
            proof.guess(bits);
        }
        Some(self.ranges.like(value, bits))
    }

    /// Takes a part of a pattern that is assumed already.
    fn narrow_down(&mut self, proof: &mut Proof, value: Value, lanes: u64) -> Option<Value> {
        let wider = self.entries[self.assumed.get(&value)?.0].lanes;
        (wider & lanes == lanes).then_some(())?;
        let (first, numbers) = (self.premise(proof, value, wider)?, self.sample.of(value)?);
        let [from, to] = [wider, lanes].map(|it| numbers[it.trailing_zeros() as usize]);
        let is_number = self.b.type_of(value) != Type::Bool;
        Some(if is_number { self.ranges.plus(first, to.wrapping_sub(from)) } else { first })
    }

    /// Takes a word as it comes, with a check of every lane.
    fn check_lanes(&mut self, proof: &mut Proof, value: Value, lanes: u64) -> Option<Value> {
        let (b, numbers) = (self.b, self.sample.of(value)?);
        (b.type_of(value) == Type::B32 && looks_like_an_index(&numbers, lanes)).then_some(())?;
        let mut first = b.read_lane(value, lanes.trailing_zeros());
        let spread = Spread { first, numbers: &numbers, lanes };
        if lanes.is_power_of_two() {
            return Some(first);
        }
        // A wave's ids start at a round number. Saying so here spares many later conditions.
        let is_id = matches!(b.op_of(value), Op::Input(Input::WorkItemId(_)));
        if is_id && spread.lowest_lane() & spread.varying() == 0 {
            first = b.and(first, 0x3ff & !spread.varying() as u32);
        }
        let expected = self.rebuild(Spread { first, ..spread });
        proof.guards.push(self.is_in_lanes(value, expected, lanes));
        proof.guess(fingerprint(Vec::from_iter(
            spread.each().map(|it| it.wrapping_sub(spread.lowest_lane()) as u32),
        )));
        Some(first)
    }

    /// A word for each lane, made from its pattern.
    pub fn rebuild(&self, spread: Spread) -> Value {
        let (term, constant) = self.ranges.split(spread.first);
        let shift = constant.wrapping_sub(spread.lowest_lane());
        let offset = |lane: u32| match spread.lanes >> lane & 1 {
            0 => constant as u32,
            _ => spread.numbers[lane as usize].wrapping_add(shift) as u32,
        };
        self.b.add(term, self.b.lane_table(offset))
    }

    /// The condition that two words are the same in each of these lanes.
    pub fn is_in_lanes(&self, value: Value, expected: Value, lanes: u64) -> Value {
        let (b, all) = (self.b, self.b.wave_size().all_lanes());
        b.or_bool(b.eq(value, expected), b.lane_bit(b.mask(all & !lanes)))
    }

    /// Follows a value back through one operation.
    fn derive(&mut self, proof: &mut Proof, value: Value, lanes: u64) -> Option<Value> {
        let (b, lowest_lane) = (self.b, lanes.trailing_zeros() as usize);
        let number = self.sample.of(value)?[lowest_lane];
        match b.op_of(value) {
            _ if b.shape_of(value) == Shape::Uniform => {
                if b.type_of(value) == Type::Bool {
                    proof.guards.push(b.xor_bool(value, number == 0));
                    proof.is_bold = true;
                }
                Some(value)
            }
            Op::LaneId | Op::LaneTable(_) => Some(b.constant(number as u32)),
            Op::LaneBit(mask) => {
                let is_tidy = is_regular(self.sample.uniform(mask)?, b.wave_size().lanes());
                (is_tidy || b.known(mask).is_some()).then(|| self.pin(proof, mask))?
            }
            Op::Apply(primitive, operands) if self.depth < DEPTH => match primitive {
                P::NotBool | P::XorBool => {
                    operands.iter().try_fold(value, |_, &it| self.premise(proof, it, lanes))
                }
                P::AndBool => self.either(proof, [operands[0], operands[1]], false, lanes),
                P::OrBool => self.either(proof, [operands[0], operands[1]], true, lanes),
                P::Select | P::Select64 => {
                    self.choice(proof, operands[0], [operands[1], operands[2]], lanes)
                }
                P::MinU | P::MaxU | P::MinS | P::MaxS => {
                    let (x, y) = (operands[0], operands[1]);
                    let order =
                        if matches!(primitive, P::MinU | P::MaxU) { P::LeU } else { P::LeS };
                    let arms = if matches!(primitive, P::MinU | P::MinS) { [x, y] } else { [y, x] };
                    self.choice(proof, b.apply(order, &[x, y]), arms, lanes)
                }
                P::Pack if let Some(signed) = extension(b, operands[0], operands[1]) => {
                    let first = self.premise(proof, operands[0], lanes)?;
                    let numbers = self.sample.of(operands[0])?;
                    let (wide, guard) =
                        self.widen(Spread { first, numbers: &numbers, lanes }, signed)?;
                    proof.guards.push(guard);
                    Some(wide)
                }
                _ => self.arithmetic(proof, primitive, &operands, lanes),
            },
            _ => None,
        }
    }

    pub fn widen(&mut self, spread: Spread, signed: bool) -> Option<(Value, Value)> {
        let term = self.sample.uniform(self.ranges.split(spread.first).0)?;
        Some(self.ranges.widen(spread, term, signed))
    }

    /// Two conditions, of which either settles the result when it is `settling`.
    fn either(
        &mut self,
        proof: &mut Proof,
        mut sides: [Value; 2],
        settling: bool,
        lanes: u64,
    ) -> Option<Value> {
        let mut open =
            |side| Some(lanes & (self.sample.mask(side)? ^ u64::from(settling).wrapping_neg()));
        let mut open = [open(sides[0])?, open(sides[1])?];
        let is_known = sides.map(|side| self.b.known_in_lane(side, 0).is_some());
        if !is_known[0] && (is_known[1] || open[1] == 0) {
            sides.reverse();
            open.reverse();
        }
        self.premise(proof, sides[0], lanes)?;
        self.premise(proof, sides[1], open[0])
    }

    fn choice(
        &mut self,
        proof: &mut Proof,
        condition: Value,
        arms: [Value; 2],
        lanes: u64,
    ) -> Option<Value> {
        self.premise(proof, condition, lanes)?;
        let chosen = self.sample.mask(condition)?;
        let mut arms = [(arms[0], lanes & chosen), (arms[1], lanes & !chosen)];
        arms.sort_by_key(|arm| arm.1.trailing_zeros());
        let first = self.premise(proof, arms[0].0, arms[0].1)?;
        if arms[1].1 != 0 {
            let other = self.premise(proof, arms[1].0, arms[1].1)?;
            self.pin(proof, self.ranges.minus(other, first))?;
        }
        Some(first)
    }

    fn arithmetic(
        &mut self,
        proof: &mut Proof,
        primitive: P,
        operands: &[Value],
        lanes: u64,
    ) -> Option<Value> {
        let b = self.b;
        let numbers: SmallVec<[Numbers; 3]> =
            operands.iter().map(|&it| self.sample.of(it)).collect::<Option<_>>()?;
        let mut spreads = SmallVec::<[Spread; 3]>::new();
        for (&operand, numbers) in operands.iter().zip(&numbers) {
            spreads.push(Spread { first: self.premise(proof, operand, lanes)?, numbers, lanes });
        }
        let is_flat = spreads.iter().all(|spread| spread.varying() == 0);
        if matches!(primitive, P::Mul | P::MulWideU | P::MulWideS) && spreads[1].varying() != 0 {
            spreads.swap(0, 1);
        }
        let (x, mut y) = (spreads[0], spreads[spreads.len() - 1]);
        let scales = matches!(primitive, P::Mul | P::Shl | P::Shl64);
        let shifts_right = matches!(primitive, P::Shr | P::Sar | P::Shr64 | P::Sar64);
        if !is_flat && (scales || shifts_right || matches!(primitive, P::MulWideU | P::MulWideS)) {
            (y.varying() == 0).then_some(())?;
            y.first = self.pin(proof, y.first)?;
            spreads[1] = y;
        }

        let (ranges, guards) = (&mut self.ranges, &mut proof.guards);
        let width = u32::from(b.type_of(x.first).bits());
        let is_signed = matches!(
            primitive,
            P::MulWideS | P::Sar | P::Sar64 | P::LtS | P::LeS | P::LtS64 | P::LeS64
        );
        match primitive {
            P::Add | P::Add64 | P::Sub | P::Sub64 => {
                return Some(ranges.linear(primitive, x.first, y.first));
            }
            _ if scales && b.known(y.first).is_some() => {
                return Some(ranges.linear(primitive, x.first, y.first));
            }
            P::Eq | P::Ne | P::Eq64 | P::Ne64 => {
                guards.push(ranges.keeps_equality([x, y]));
                proof.is_bold = true;
            }
            P::LtU | P::LeU | P::LtU64 | P::LeU64 | P::LtS | P::LeS | P::LtS64 | P::LeS64 => {
                guards.extend([x, y].map(|side| ranges.stays_within(side, width, is_signed)));
                guards.extend(ranges.keeps_order(primitive, [x, y], is_signed));
                proof.is_bold = true;
            }
            _ if primitive.signature().1 == Type::Bool => return None,
            // Compilers add this way where they know that nothing carries.
            P::Or
                if let Some(bits) = b
                    .known(y.first)
                    .filter(|&bits| y.varying() == 0 && x.each().all(|it| it & bits == 0)) =>
            {
                guards.extend(
                    [ranges.keeps_bits(x, bits)].into_iter().chain(ranges.keeps_fields(x, bits)),
                );
                proof.is_bold = true;
                return Some(ranges.plus(x.first, bits));
            }
            _ if is_flat => {}
            P::Low => {}
            P::High | P::Pack | P::MulWideU | P::MulWideS => {
                guards.push(ranges.stays_within(x, 32, is_signed))
            }
            _ if shifts_right => {
                let count = y.lowest_lane() as u32 % width;
                guards.extend((count > 0).then(|| ranges.stays_within(x, count, false)));
                guards.extend(
                    (x.varying() >> count != 0).then(|| ranges.stays_within(x, width, is_signed)),
                );
                proof.is_bold = true;
            }
            P::And | P::Or | P::Xor | P::And64 | P::Or64 | P::Xor64 => {
                match b.known(y.first).filter(|_| y.varying() == 0) {
                    Some(mask) => guards.extend(ranges.keeps_fields(x, mask)),
                    None => guards
                        .extend([x, y].map(|it| ranges.keeps_bits(it, x.varying() | y.varying()))),
                }
                proof.is_bold = true;
            }
            _ => return None,
        }
        Some(b.apply(
            primitive,
            &SmallVec::<[Value; 3]>::from_iter(spreads.iter().map(|it| it.first)),
        ))
    }
}

impl Proof {
    fn guess(&mut self, what: u64) {
        let hash = fingerprint(what).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.guesses |= 1 << (hash >> 58) | 1 << (hash >> 52 & 63);
        self.is_bold = true;
    }
}

/// Whether `high` extends the sign of `low`, if it extends that word at all.
fn extension(b: &Builder, low: Value, high: Value) -> Option<bool> {
    let is_sign = b
        .arguments_of(high, P::Sar)
        .is_some_and(|[word, by]| word == low && b.known(by) == Some(31));
    (is_sign || b.known(high) == Some(0)).then_some(is_sign)
}
