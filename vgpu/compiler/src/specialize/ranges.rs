//! Uniform conditions under which lanes that differ by constants stay clear of a boundary.

use wavehost_isa::ir::{Builder, Primitive as P, Type, Value};

use super::sample::lanes_in;

/// A value in some lanes of the sampled wave, and the uniform value that the lowest of them holds.
#[derive(Clone, Copy)]
pub struct Spread<'a> {
    pub first: Value,
    pub numbers: &'a [u64],
    pub lanes: u64,
}

impl Spread<'_> {
    pub fn each(self) -> impl Iterator<Item = u64> + Clone {
        lanes_in(self.lanes).map(|lane| self.numbers[lane])
    }

    pub fn lowest_lane(self) -> u64 {
        self.numbers[self.lanes.trailing_zeros() as usize]
    }

    /// The bits in which the lanes differ.
    pub fn varying(self) -> u64 {
        self.each().fold(0, |bits, number| bits | number ^ self.lowest_lane())
    }
}

pub fn extremes<T: Ord + Copy>(numbers: impl Iterator<Item = T> + Clone) -> (T, T) {
    numbers.clone().min().zip(numbers.max()).expect("a pattern has lanes")
}

/// Builds uniform arithmetic of either width, and folds what known bits settle.
pub struct Ranges<'a> {
    b: &'a Builder,
}

impl<'a> Ranges<'a> {
    pub fn new(b: &'a Builder) -> Self {
        Self { b }
    }

    /// `value`, as a constant if its bits are all known.
    pub fn folded(&self, value: Value) -> Value {
        self.b.bits(value).value().map_or(value, |bits| self.like(value, bits))
    }

    /// A constant as wide as `model`.
    pub fn like(&self, model: Value, bits: u64) -> Value {
        let ty = self.b.type_of(model);
        self.b.constant_of(ty, bits & ty.all_ones())
    }

    fn by_width(&self, model: Value, narrow: P, wide: P) -> P {
        if self.b.type_of(model) == Type::B64 { wide } else { narrow }
    }

    /// A value as a term that is not known and a constant one.
    pub fn split(&self, value: Value) -> (Value, u64) {
        let sum = self.b.arguments_of(value, self.by_width(value, P::Add, P::Add64));
        let split = sum.and_then(|[term, constant]| Some((term, self.b.known(constant)?)));
        let difference = self.b.arguments_of(value, self.by_width(value, P::Sub, P::Sub64));
        let split = split.or_else(|| {
            difference
                .and_then(|[term, constant]| Some((term, self.b.known(constant)?.wrapping_neg())))
        });
        let whole = self.b.known(value).map(|bits| (self.like(value, 0), bits));
        split.or(whole).unwrap_or((value, 0))
    }

    pub fn plus(&self, value: Value, number: u64) -> Value {
        let (term, constant) = self.split(value);
        let sum = self.like(value, constant.wrapping_add(number));
        self.b.apply(self.by_width(value, P::Add, P::Add64), &[term, sum])
    }

    pub fn minus(&self, x: Value, y: Value) -> Value {
        self.linear(self.by_width(x, P::Sub, P::Sub64), x, y)
    }

    /// A sum, a difference or a constant multiple, with its constant term outermost. Addresses that
    /// differ only in that term then share the rest.
    pub fn linear(&self, primitive: P, x: Value, y: Value) -> Value {
        let (x_term, x_constant) = self.split(x);
        let (y_term, y_constant) = match primitive {
            P::Add | P::Add64 | P::Sub | P::Sub64 => self.split(y),
            _ => (y, self.b.known(y).expect("a constant factor")),
        };
        let constant = primitive.evaluate([x_constant, y_constant, 0]);
        self.plus(self.b.apply(primitive, &[x_term, y_term]), constant)
    }

    pub fn at_most(&self, value: Value, limit: u64) -> Value {
        match limit {
            _ if self.b.bits(value).greatest() <= limit => self.b.constant(true),
            0 => self.equals(value, 0),
            _ => {
                let at_most = self.by_width(value, P::LeU, P::LeU64);
                self.b.apply(at_most, &[value, self.like(value, limit)])
            }
        }
    }

    pub fn equals(&self, value: Value, bits: u64) -> Value {
        let value = self.folded(value);
        self.b.is_same(value, self.like(value, bits))
    }

    pub fn masked(&self, value: Value, mask: u64) -> Value {
        self.b.apply(self.by_width(value, P::And, P::And64), &[value, self.like(value, mask)])
    }

    /// That these bits are as they are in the sample. If they take in all that vary, each lane is
    /// then the first with the same bits flipped.
    pub fn keeps_bits(&self, spread: Spread, mask: u64) -> Value {
        self.equals(self.masked(spread.first, mask), spread.lowest_lane() & mask)
    }

    /// That the lanes' low `width` bits differ as they do in the sample, as whole numbers: the same
    /// lanes carry out of that field, and so the bits above it differ as they did too.
    pub fn stays_within(&self, spread: Spread, width: u32, signed: bool) -> Value {
        let mask = u64::MAX >> (64 - width);
        let bias = u64::from(signed) << (width - 1);
        let field = |number: u64| number.wrapping_add(bias) & mask;
        let (least, most) = extremes(spread.each().map(field));
        if least == most {
            return self.b.constant(true);
        }
        let is_wide = self.b.type_of(spread.first) == Type::B64;
        let first = if is_wide && width <= 32 { self.b.low(spread.first) } else { spread.first };
        let lowest = self.plus(first, bias.wrapping_sub(field(spread.lowest_lane()) - least));
        self.at_most(self.masked(lowest, mask), mask - (most - least))
    }

    /// That each run of like bits in `mask` marks out a field which [stays within](Self::stays_within) itself.
    pub fn keeps_fields(&mut self, spread: Spread, mask: u64) -> Vec<Value> {
        let edges = (mask ^ mask << 1) & !1 & self.b.type_of(spread.first).all_ones();
        lanes_in(edges).map(|at| self.stays_within(spread, at as u32, false)).collect()
    }

    /// The first lane's word in 64 bits, and the condition that the others follow it there.
    /// `term` is the sample of the first lane, less its constant term.
    pub fn widen(&self, spread: Spread, term: u64, signed: bool) -> (Value, Value) {
        let (b, small) = (self.b, 1 << if signed { 30 } else { 31 });
        if term < small && spread.each().all(|number| number.wrapping_sub(term) < small) {
            let (term, constant) = self.split(spread.first);
            return (self.plus(b.pack(term, 0), constant), self.at_most(term, small - 1));
        }
        let upper = if signed { b.sar(spread.first, 31) } else { b.constant(0) };
        (b.pack(spread.first, upper), self.stays_within(spread, 32, signed))
    }

    /// That a comparison of order comes out as it does in the sample, given that neither side
    /// wraps. Only the closest lane on each side need be asked.
    pub fn keeps_order(&self, order: P, [x, y]: [Spread; 2], signed: bool) -> [Value; 2] {
        let unused = 64 - u32::from(self.b.type_of(x.first).bits());
        let number = |bits: u64| match signed {
            true => i128::from((bits << unused) as i64 >> unused),
            false => i128::from(bits),
        };
        let gap = |&lane: &usize| (number(x.numbers[lane]) - number(y.numbers[lane])).abs();
        [true, false].map(|outcome| {
            let holds = |lane: usize| order.evaluate([x.numbers[lane], y.numbers[lane], 0]) != 0;
            let closest = lanes_in(x.lanes).filter(|&lane| holds(lane) == outcome).min_by_key(gap);
            closest.map_or(self.b.constant(true), |lane| {
                let sides = [x, y]
                    .map(|it| self.plus(it.first, it.numbers[lane].wrapping_sub(it.lowest_lane())));
                self.b.xor_bool(self.b.apply(order, &sides), !outcome)
            })
        })
    }

    /// That the same lanes are equal as in the sample.
    pub fn keeps_equality(&self, [x, y]: [Spread; 2]) -> Value {
        let ones = self.b.type_of(x.first).all_ones();
        let gaps = x.each().zip(y.each()).map(|(x, y)| x.wrapping_sub(y) & ones);
        let (least, most) = extremes(gaps);
        let first_gap = x.lowest_lane().wrapping_sub(y.lowest_lane()) & ones;
        let gap = self.minus(x.first, y.first);
        if least == 0 || most - least > ones / 2 {
            return self.equals(gap, first_gap);
        }
        // No gap is zero if the least is at least one, and the greatest does not wrap.
        let least_less_one = self.plus(gap, (least - 1).wrapping_sub(first_gap));
        self.at_most(least_less_one, ones - 1 - (most - least))
    }
}
