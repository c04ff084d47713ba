//! Gathers a block's assumptions, and checks each number once.
//!
//! An unrolled loop asks much the same of an index in every round, with another constant added.
//! All such conditions hold in the sample, so together they allow some range around it.

use rustc_hash::{FxHashMap, FxHashSet};
use wavehost_isa::ir::{Builder, Op, Primitive as P, Shape, Value};

use super::ranges::Ranges;
use super::sample::Sample;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    /// So many of a value's low bits, as a number.
    Number(Value, u32),
    Bits(Value),
    /// Two terms, of which the first is the lesser, and whether they are signed.
    Order([Value; 2], bool),
    Other(Value),
}

/// A term plus a constant, and what that is in the sample, counting from its least possible value.
#[derive(Clone, Copy)]
struct Side {
    term: Value,
    constant: u64,
    width: u32,
    sample: u64,
}

/// That one side is below another, or at most equal to it.
#[derive(Clone, Copy)]
struct Order {
    primitive: P,
    sides: [Side; 2],
    is_strict: bool,
}

pub struct Guards<'a> {
    b: &'a Builder,
    subjects: Vec<Subject>,
    seen: FxHashSet<Subject>,
    /// How far each number may be below its sample, and above it.
    slack: FxHashMap<(Value, u32), [u64; 2]>,
    /// The bits that must be as in the sample.
    masks: FxHashMap<Value, u64>,
    orders: FxHashMap<Subject, Vec<Order>>,
    /// What every lane must meet. One ballot checks it all.
    in_lanes: Value,
}

fn ones(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

/// Whether a comparison is signed, whether it is strict, and the one that is its opposite once the
/// operands are swapped.
fn order_of(primitive: P) -> Option<(bool, bool, P)> {
    let pairs = [[P::LtU, P::LeU], [P::LtU64, P::LeU64], [P::LtS, P::LeS], [P::LtS64, P::LeS64]];
    let place = pairs.as_flattened().iter().position(|&it| it == primitive)?;
    Some((place >= 4, place % 2 == 0, pairs.as_flattened()[place ^ 1]))
}

impl<'a> Guards<'a> {
    pub fn new(b: &'a Builder) -> Self {
        let (subjects, seen, slack, masks, orders) = Default::default();
        Self { b, subjects, seen, slack, masks, orders, in_lanes: b.constant(true) }
    }

    pub fn add(&mut self, sample: &mut Sample, ranges: &Ranges, condition: Value) {
        if self.b.shape_of(condition) == Shape::Lanes {
            self.in_lanes = self.b.and_bool(self.in_lanes, condition);
        } else if sample.uniform(condition) != Some(1)
            || self.merge(sample, ranges, condition).is_none()
        {
            self.note(Subject::Other(condition));
        }
    }

    fn note(&mut self, subject: Subject) {
        self.subjects.extend(self.seen.insert(subject).then_some(subject));
    }

    fn merge(&mut self, sample: &mut Sample, ranges: &Ranges, condition: Value) -> Option<()> {
        let b = self.b;
        let negated = b.arguments_of(condition, P::NotBool).map(|[it]| it);
        let Op::Apply(mut primitive, mut operands) = b.op_of(negated.unwrap_or(condition)) else {
            return None;
        };
        if let P::Eq | P::Eq64 | P::Ne | P::Ne64 = primitive {
            let unwanted = b.known(operands[1])?;
            if matches!(primitive, P::Eq | P::Eq64) == negated.is_none() {
                self.keep_bits(operands[0], u64::MAX);
            } else {
                let side = self.side(sample, ranges, operands[0], false)?;
                let gap = side.sample.wrapping_sub(unwanted) & ones(side.width);
                (unwanted <= ones(side.width))
                    .then(|| self.limit(side, [side.sample.min(gap - 1), ones(side.width) - gap]));
            }
            return Some(());
        }
        if negated.is_some() {
            primitive = order_of(primitive)?.2;
            operands.reverse();
        }
        let (signed, is_strict, _) = order_of(primitive)?;
        let is_bound = [0, 1].map(|n| b.known(operands[n]).is_some());
        let sides @ [low, high] = [
            self.side(sample, ranges, operands[0], signed)?,
            self.side(sample, ranges, operands[1], signed)?,
        ];
        let gap = high.sample - low.sample - u64::from(is_strict);
        match is_bound {
            [_, true] => self.limit(low, [low.sample, gap]),
            [true, _] => self.limit(high, [gap, u64::MAX]),
            _ if sides.iter().any(|it| it.width < b.type_of(operands[0]).bits().into()) => {
                return None;
            }
            _ => {
                let subject = Subject::Order([low.term, high.term], signed);
                self.orders.entry(subject).or_default().push(Order { primitive, sides, is_strict });
                self.note(subject);
            }
        }
        Some(())
    }

    fn keep_bits(&mut self, mut value: Value, mut mask: u64) {
        loop {
            let constant = |primitive| {
                let [operand, constant] = self.b.arguments_of(value, primitive)?;
                Some((operand, self.b.known(constant)?))
            };
            (value, mask) = match (constant(P::And), constant(P::Shr), constant(P::Xor)) {
                (Some((operand, bits)), ..) => (operand, mask & bits),
                (_, Some((operand, count)), _) => (operand, mask << (count % 32)),
                (.., Some((operand, _))) => (operand, mask),
                _ => break,
            };
        }
        *self.masks.entry(value).or_default() |= mask & self.b.type_of(value).all_ones();
        self.note(Subject::Bits(value));
    }

    fn side(
        &mut self,
        sample: &mut Sample,
        ranges: &Ranges,
        mut value: Value,
        signed: bool,
    ) -> Option<Side> {
        let (b, mut width) = (self.b, u32::from(self.b.type_of(value).bits()));
        let number = sample.uniform(value)? ^ u64::from(signed) << (width - 1);
        if let Some([whole, mask]) = b.arguments_of(value, P::And).filter(|_| !signed)
            && let Some(mask) = b.known(mask).filter(|mask| (mask + 1).is_power_of_two())
        {
            (value, width) = (whole, mask.count_ones());
        }
        let (mut term, constant) = ranges.split(value);
        // Buffers' bounds are differences that stop at zero. Keep clear of that.
        while let Some([inner, floor]) = b.arguments_of(term, P::MaxU)
            && let Some(gap) =
                b.known(floor).and_then(|floor| sample.uniform(inner)?.checked_sub(floor))
        {
            term = inner;
            self.limit(
                Side { term, constant: 0, width: 32, sample: sample.uniform(term)? },
                [gap, u64::MAX],
            );
        }
        Some(Side { term, constant, width, sample: number })
    }

    /// Keeps a side within so far below its sample, and so far above it without wrapping.
    fn limit(&mut self, side: Side, [below, above]: [u64; 2]) {
        let above = above.min(ones(side.width) - side.sample);
        let slack = self.slack.entry((side.term, side.width)).or_insert([below, above]);
        *slack = [slack[0].min(below), slack[1].min(above)];
        self.note(Subject::Number(side.term, side.width));
    }

    /// Adds the assumptions to the block.
    pub fn finish(mut self, sample: &mut Sample, ranges: &mut Ranges) {
        let b = self.b;
        for subject in self.subjects.clone() {
            let Some(orders) = self.orders.get(&subject).cloned() else { continue };
            // The closest stands for them all, so long as no side wraps.
            for n in (0..2).filter(|&n| {
                orders.iter().any(|it| it.sides[n].constant != orders[0].sides[n].constant)
            }) {
                orders
                    .iter()
                    .for_each(|it| self.limit(it.sides[n], [it.sides[n].sample, u64::MAX]));
            }
        }
        let mut number = |value| sample.uniform(value).expect("it was sampled before");
        for subject in self.subjects {
            b.assume(match subject {
                Subject::Number(term, _)
                    if self.masks.get(&term) == Some(&b.type_of(term).all_ones()) =>
                {
                    continue;
                }
                Subject::Number(term, width) => {
                    let [below, above] = self.slack[&(term, width)];
                    let from_least = ranges.plus(term, below.wrapping_sub(number(term)));
                    ranges.at_most(
                        ranges.masked(from_least, ones(width)),
                        below.saturating_add(above),
                    )
                }
                Subject::Bits(value) => {
                    let mask = self.masks[&value];
                    ranges.equals(ranges.masked(value, mask), number(value) & mask)
                }
                Subject::Order(..) => {
                    let gap = |it: &&Order| {
                        it.sides[1].sample - it.sides[0].sample - u64::from(it.is_strict)
                    };
                    let closest =
                        self.orders[&subject].iter().min_by_key(gap).expect("one named it");
                    b.apply(
                        closest.primitive,
                        &closest.sides.map(|it| ranges.plus(it.term, it.constant)),
                    )
                }
                Subject::Other(condition) => condition,
            });
        }
        b.assume(b.is_same(b.ballot(self.in_lanes), b.active()));
    }
}
