//! Finds the accesses whose addresses step evenly from lane to lane, and the guards under which
//! they will for other waves too.
//!
//! Workgroups are often narrower than a wave, so the pattern is sought within *runs* of 8 or more
//! lanes, each of which starts where it likes. An address is followed back through linear
//! arithmetic, which is then redone for the first lane of each run alone. What is left over, such as
//! a register or a bit field, is checked lane by lane. So are the lane numbers of shuffles.

use rustc_hash::FxHashMap;
use wavehost_engine::AccessKind;
use wavehost_isa::ir::{
    Access, Block, Builder, LDS_APERTURE, Lanes, Op, Primitive as P, Shape, Space, Type, Value,
};

use super::sample::Sample;
use super::{SLICE, Speculation};
use crate::machine::Machine;
use crate::memory::SITES_OF_A_KIND;

/// Strides and offsets stay below this, so that a run's extent fits a displacement.
const LARGEST_STEP: i64 = 1 << 22;

/// Something that must be so for compiled code to take a wave. Its value is early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    /// A uniform condition.
    Holds(Value),
    /// In each run, every lane holds `stride` more than the one before, modulo 2³².
    Steps { value: Value, stride: i32 },
    /// A value holds what a constant one does, in every lane.
    Matches { value: Value, constant: Value },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Lds,
    Global(AccessKind),
}

/// The bytes that some accesses reach from one address, checked together.
#[derive(Debug)]
pub struct Region {
    pub domain: Domain,
    /// For each run, the uniform address that `reach` counts from.
    pub anchors: Vec<Value>,
    pub reach: std::ops::Range<i32>,
}

/// An access that needs no checks of its own.
#[derive(Clone, Copy, Debug)]
pub struct Direct {
    pub region: usize,
    /// From the anchor to the run's first lane.
    pub offset: i32,
    pub stride: i32,
    /// From one word of a lane to its next.
    pub pitch: i32,
}

pub struct Plan {
    /// The block, with the arithmetic for guards and anchors added at its end.
    pub block: Block,
    pub active: Value,
    /// The lanes in a run.
    pub run: usize,
    pub guards: Vec<Guard>,
    pub regions: Vec<Region>,
    pub direct: FxHashMap<Value, Direct>,
    /// For the shuffles that follow a fixed pattern, the lane that each lane reads.
    pub shuffles: FxHashMap<Value, Vec<usize>>,
}

/// A per-lane value, as the uniform value that starts each run and the step within runs.
#[derive(Clone)]
struct Linear {
    starts: Vec<Value>,
    stride: i64,
}

pub fn plan(block: &Block, machine: &mut Machine, speculation: Speculation) -> Plan {
    let wave_size = machine.file.layout.wave_size;
    let builder = Builder::new(wave_size, block.lanes);
    let exit = builder.append(block);
    let lanes = wave_size.lanes() as usize;
    let mut planner = Planner {
        b: &builder,
        sample: Sample::new(&builder, machine),
        lanes,
        all_active: block.lanes == Lanes::All,
        run: lanes,
        linear: FxHashMap::default(),
        guards: Vec::new(),
        regions: Vec::new(),
        direct: FxHashMap::default(),
    };
    let values: Vec<Value> = builder.values_from(0).collect();
    if speculation >= Speculation::Addresses {
        planner.choose_run(&values);
    }
    let mut shuffles = FxHashMap::default();
    for value in values {
        let direct = match builder.op_of(value) {
            Op::LoadScalar { address, offset, bytes } if planner.sample.of(value).is_some() => {
                let address = Linear { starts: vec![address], stride: 0 };
                planner.claim(Domain::Global(AccessKind::Read), address, offset, bytes, 4)
            }
            Op::Shuffle { lane, .. } => {
                shuffles.extend(planner.pattern(lane, speculation).map(|lanes| (value, lanes)));
                None
            }
            Op::Assume(condition) => {
                planner.guard(Guard::Holds(condition));
                None
            }
            ref op if speculation >= Speculation::Addresses => planner.per_lane(op),
            _ => None,
        };
        planner.direct.extend(direct.map(|direct| (value, direct)));
    }
    let Planner { run, guards, regions, direct, .. } = planner;
    let active = builder.active();
    Plan { block: builder.close(exit), active, run, guards, regions, direct, shuffles }
}

struct Planner<'a, 'm> {
    b: &'a Builder,
    sample: Sample<'a, 'm>,
    lanes: usize,
    all_active: bool,
    run: usize,
    linear: FxHashMap<Value, Option<Linear>>,
    guards: Vec<Guard>,
    regions: Vec<Region>,
    direct: FxHashMap<Value, Direct>,
}

impl Planner<'_, '_> {
    /// Takes the longest run with which the most addresses are linear.
    fn choose_run(&mut self, values: &[Value]) {
        let address = |&value: &Value| match self.b.op_of(value) {
            Op::Load { access, .. } | Op::Store { access, .. } => Some(access.address),
            _ => None,
        };
        let addresses: Vec<Value> = values.iter().filter_map(address).collect();
        let runs = (SLICE.ilog2()..=self.lanes.ilog2()).map(|bits| 1 << bits);
        let best = runs.max_by_key(|&run| {
            self.run = run;
            addresses.iter().filter(|&&address| self.sampled_stride(address).is_some()).count()
        });
        self.run = best.unwrap_or(self.lanes);
    }

    fn sampled_stride(&mut self, value: Value) -> Option<i64> {
        let bits = self.sample.of(value)?;
        let wide = self.b.type_of(value) == Type::B64;
        let step = |pair: &[u64]| {
            let step = pair[1].wrapping_sub(pair[0]);
            if wide { step as i64 } else { i64::from(step as i32) }
        };
        let stride = step(&bits);
        let even = bits.chunks(self.run).all(|run| run.windows(2).all(|pair| step(pair) == stride));
        (even && (-LARGEST_STEP..LARGEST_STEP).contains(&stride)).then_some(stride)
    }

    /// Guards on `condition`, unless it is false even for the sample.
    fn require(&mut self, condition: Value) -> Option<()> {
        (self.sample.of(condition)?[0] != 0).then_some(())?;
        if self.b.known(condition).is_none() {
            self.guard(Guard::Holds(condition));
        }
        Some(())
    }

    fn guard(&mut self, guard: Guard) {
        if !self.guards.contains(&guard) {
            self.guards.push(guard);
        }
    }

    /// The lanes that `value` names, if they are constant or look it.
    fn pattern(&mut self, value: Value, speculation: Speculation) -> Option<Vec<usize>> {
        let bits = self.sample.of(value)?;
        let sources: Vec<usize> = bits.iter().map(|&lane| lane as usize % self.lanes).collect();
        if self.b.known_in_lane(value, 0).is_none() {
            // Butterflies and shifts, in which some lanes may stay put. Data would be less tidy.
            let is_tidy = |distance: fn(usize, usize) -> usize| {
                let distances =
                    sources.iter().enumerate().map(|(lane, &from)| distance(lane, from));
                let mut moves = distances.filter(|&distance| distance != 0);
                moves.next().is_some_and(|first| moves.all(|distance| distance == first))
            };
            let tidy = is_tidy(|to, from| to ^ from) || is_tidy(usize::wrapping_sub);
            (tidy && self.all_active && speculation == Speculation::Path).then_some(())?;
            let constant = self.b.lane_table(|lane| bits[lane as usize] as u32);
            self.guard(Guard::Matches { value, constant });
        }
        Some(sources)
    }

    fn per_lane(&mut self, op: &Op) -> Option<Direct> {
        let (access, bytes, kind) = match *op {
            Op::Load { access, bytes } if !access.coherent => (access, bytes, AccessKind::Read),
            Op::Store { access, bytes, .. } => (access, bytes, AccessKind::Write),
            _ => return None,
        };
        let stride = self.sampled_stride(access.address)?;
        let suits = match (access.space, kind) {
            (Space::Scratch(_), _) => stride == 0 && bytes >= 4,
            (Space::Flat(_), _) if self.sample.of(access.address)?[0] >= LDS_APERTURE => false,
            (_, AccessKind::Read) => true,
            // Lanes must not overlap. Writing back inactive lanes needs memory to be ours alone.
            _ if self.all_active => stride.abs() >= bytes.into(),
            (space, _) => space == Space::Lds && (stride, bytes) == (4, 4),
        };
        suits.then_some(())?;
        if let Some(enabled) = access.enabled {
            self.require(self.b.is_active_mask(self.b.ballot(enabled)))?;
        }
        self.resolve(access, bytes, kind)
    }

    fn resolve(&mut self, access: Access, bytes: u8, kind: AccessKind) -> Option<Direct> {
        let (b, global) = (self.b, Domain::Global(kind));
        let address = self.linear(access.address)?;
        match access.space {
            Space::Lds => self.claim(Domain::Lds, address, access.offset, bytes, 4),
            Space::Global | Space::Flat(_) => self.claim(global, address, access.offset, bytes, 4),
            Space::GlobalFrom(base) => {
                self.sample.of(base)?;
                let address = self.widen(address, false)?.map(|start| b.add64(base, start));
                self.claim(global, address, access.offset, bytes, 4)
            }
            Space::Scratch(slot) => {
                // Kept small and aligned, the offset moves all lanes alike, a row of words at a time.
                const PRIVATE_LIMIT: u32 = 1 << 20;
                self.sample.of(slot)?;
                let offset = u32::try_from(access.offset)
                    .ok()
                    .filter(|it| it % 4 == 0 && *it < PRIVATE_LIMIT)?;
                let mut starts = Vec::new();
                for (run, &private) in address.starts.iter().enumerate() {
                    self.require(b.eq(b.and(private, !(PRIVATE_LIMIT - 4)), 0))?;
                    let place =
                        b.add(b.mul(private, self.lanes as u32), (run * self.run * 4) as u32);
                    starts.push(b.add64(slot, b.pack(place, 0)));
                }
                let (offset, pitch) = (offset as usize * self.lanes, self.lanes * 4);
                self.claim(global, Linear { starts, stride: 4 }, offset as i32, bytes, pitch as i32)
            }
        }
    }

    /// Adds an access to the region that has its anchors.
    fn claim(
        &mut self,
        domain: Domain,
        at: Linear,
        offset: i32,
        bytes: u8,
        pitch: i32,
    ) -> Option<Direct> {
        (-LARGEST_STEP..LARGEST_STEP).contains(&offset.into()).then_some(())?;
        let stride = at.stride as i32;
        let travel = stride * (self.run as i32 - 1);
        let size = (i32::from(bytes.div_ceil(4)) - 1) * pitch + i32::from(bytes.min(4));
        let reach = offset + travel.min(0)..offset + travel.max(0) + size;

        let same = |region: &Region| region.domain == domain && region.anchors == at.starts;
        let region = self.regions.iter().position(same).or_else(|| {
            // Each anchor needs a window of its own, or two could evict each other for ever.
            let global = self.regions.iter().filter(|region| region.domain != Domain::Lds);
            let windows: usize = global.map(|region| region.anchors.len()).sum();
            (domain == Domain::Lds || windows + at.starts.len() <= SITES_OF_A_KIND).then(|| {
                self.regions.push(Region { domain, anchors: at.starts, reach: reach.clone() });
                self.regions.len() - 1
            })
        })?;
        let all = &mut self.regions[region].reach;
        *all = all.start.min(reach.start)..all.end.max(reach.end);
        Some(Direct { region, offset, stride, pitch })
    }

    fn linear(&mut self, value: Value) -> Option<Linear> {
        if let Some(linear) = self.linear.get(&value) {
            return linear.clone();
        }
        let stride = self.sampled_stride(value)?;
        let linear = if self.b.shape_of(value) == Shape::Uniform {
            Some(Linear { starts: vec![value; self.lanes / self.run], stride })
        } else {
            let derived = self.derive(value).filter(|linear| linear.stride == stride);
            derived.or_else(|| self.check_lanes(value, stride))
        };
        self.linear.insert(value, linear.clone());
        linear
    }

    /// The linear forms of both, or of neither, so as to leave no useless guards.
    fn both(&mut self, a: Value, b: Value) -> Option<(Linear, Linear)> {
        self.sampled_stride(b)?;
        Some((self.linear(a)?, self.linear(b)?))
    }

    /// Follows a value back through one step of linear arithmetic.
    fn derive(&mut self, value: Value) -> Option<Linear> {
        let b = self.b;
        let Op::Apply(primitive, arguments) = b.op_of(value) else { return None };
        let (x, y) = (arguments[0], *arguments.get(1)?);
        let scaled = |linear: Linear, factor: i64, primitive: P, by: Value| {
            let stride = linear.stride.checked_mul(factor)?;
            Some(Linear { stride, ..linear.map(|start| b.apply(primitive, &[start, by])) })
        };
        match (primitive, b.known(y)) {
            (P::Add | P::Add64 | P::Sub | P::Sub64, _) => {
                let (x, y) = self.both(x, y)?;
                let sign = if matches!(primitive, P::Add | P::Add64) { 1 } else { -1 };
                Some(Linear { stride: x.stride + sign * y.stride, ..x.zip(&y, primitive, b) })
            }
            (P::Shl | P::Shl64, Some(count @ ..32)) => {
                scaled(self.linear(x)?, 1 << count, primitive, y)
            }
            (P::Mul, Some(factor)) => scaled(self.linear(x)?, (factor as i32).into(), primitive, y),
            (P::MulWideU | P::MulWideS, Some(factor @ ..0x8000_0000)) => {
                let narrow = self.linear(x)?;
                self.require_no_wrap(&narrow, primitive == P::MulWideS)?;
                scaled(narrow, factor as i64, primitive, y)
            }
            (P::Mul | P::MulWideU | P::MulWideS | P::Shl | P::Shl64, _) => {
                (self.sampled_stride(x)? == 0 && self.sampled_stride(y)? == 0).then_some(())?;
                self.both(x, y).map(|(x, y)| x.zip(&y, primitive, b))
            }
            (P::Pack, _) => self.derive_pair(x, y),
            _ => None,
        }
    }

    /// Sees through the ways in which GPUs do 64-bit arithmetic on halves.
    fn derive_pair(&mut self, low: Value, high: Value) -> Option<Linear> {
        let b = self.b;
        if let Some([x, count]) = b.arguments_of(high, P::Sar) {
            (x == low && b.known(count) == Some(31)).then_some(())?;
            let narrow = self.linear(low)?;
            return self.widen(narrow, true);
        }
        if let Some([x_high, y_high, borrow]) = b.arguments_of(high, P::SubBorrow) {
            let [x_low, y_low] = b.arguments_of(borrow, P::LtU)?;
            (b.sub(x_low, y_low) == low).then_some(())?;
            return self.linear(b.sub64(b.pack(x_low, x_high), b.pack(y_low, y_high)));
        }
        let [x_high, y_high, carry] = b.arguments_of(high, P::AddCarry)?;
        let [x_low, y_low, carry_in] = b.arguments_of(carry, P::CarryOut)?;
        (b.known(carry_in) == Some(0) && b.add(x_low, y_low) == low).then_some(())?;
        // The halves may be paired either way round; the right way keeps uniform ones together.
        let crossed =
            b.shape_of(x_low) != b.shape_of(x_high) && b.shape_of(x_low) == b.shape_of(y_high);
        let (x_high, y_high) = if crossed { (y_high, x_high) } else { (x_high, y_high) };
        self.linear(b.add64(b.pack(x_low, x_high), b.pack(y_low, y_high)))
    }

    /// Takes a value as it comes, with a guard on every lane.
    fn check_lanes(&mut self, value: Value, stride: i64) -> Option<Linear> {
        let b = self.b;
        if b.type_of(value) == Type::B64 {
            (self.sampled_stride(b.high(value))? == 0).then_some(())?;
            let (low, high) = self.both(b.low(value), b.high(value))?;
            self.require_no_wrap(&low, false)?;
            return Some(low.zip(&high, P::Pack, b));
        }
        self.guards.push(Guard::Steps { value, stride: stride as i32 });
        let starts = (0..self.lanes as u32).step_by(self.run).map(|lane| b.read_lane(value, lane));
        Some(Linear { starts: starts.collect(), stride })
    }

    fn widen(&mut self, narrow: Linear, signed: bool) -> Option<Linear> {
        self.require_no_wrap(&narrow, signed)?;
        let b = self.b;
        let upper = |start| if signed { b.sar(start, 31) } else { b.constant(0) };
        Some(narrow.map(|start| b.pack(start, upper(start))))
    }

    /// Guards that no run passes the end of the 32-bit range, so that it stays linear when widened.
    fn require_no_wrap(&mut self, narrow: &Linear, signed: bool) -> Option<()> {
        let travel = (narrow.stride * (self.run as i64 - 1)) as u32;
        let (at_most, lowest, highest) =
            if signed { (P::LeS, 1 << 31, (1 << 31) - 1) } else { (P::LeU, 0, u32::MAX) };
        for &start in narrow.starts.iter().filter(|_| travel != 0) {
            let last_safe = |end: u32| self.b.constant(end.wrapping_sub(travel));
            let order = if narrow.stride > 0 {
                [start, last_safe(highest)]
            } else {
                [last_safe(lowest), start]
            };
            self.require(self.b.apply(at_most, &order))?;
        }
        Some(())
    }
}

impl Linear {
    fn map(self, change: impl FnMut(Value) -> Value) -> Self {
        Self { starts: self.starts.into_iter().map(change).collect(), ..self }
    }

    /// Combines the starts, and keeps this one's stride.
    fn zip(&self, other: &Self, primitive: P, builder: &Builder) -> Self {
        let pairs = self.starts.iter().zip(&other.starts);
        Self { starts: pairs.map(|(&x, &y)| builder.apply(primitive, &[x, y])).collect(), ..*self }
    }
}
