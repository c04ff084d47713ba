//! Joins a block with those that one wave goes on to.
//!
//! A branch is passed only if its outcome is early and follows from indices, not from data. A short
//! kernel often becomes a single trace, from the wave's set-up to its end, in which no register is
//! ever stored. A long loop becomes several of its rounds, which share their conditions.

use rustc_hash::FxHashSet;
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{
    Block, Builder, Exit, Input, Lanes, Location, Op, ScalarRegister, Shape, Value,
};

use super::history::{Guess, History};
use super::pattern::{Patterns, is_regular};
use super::predicate::Predicate;
use super::sample::Wave;
use crate::Carries;

/// In machine instructions. Longer traces save little, and are declined more often.
const LONG_ENOUGH: usize = 1000;
/// Instructions times lanes, beyond which a loop is not unrolled. Hosts cache few decoded ones.
const UNROLLED_ENOUGH: usize = 384 * 32;
/// How far past a barrier a wave is followed, in the hope that it ends.
const LONGEST_TAIL: usize = 128;

type Blocks<'a, 'b> = &'a mut dyn FnMut(Location, Lanes) -> Option<&'b Block>;

/// The trace from `first`, which `wave` is about to run at `start`, or with no `EXEC` yet as its
/// first block. `block_at` gives the blocks that may be added. All lanes are active in the result.
pub fn trace<'a>(
    start: Option<Location>,
    first: &'a Block,
    wave_size: WaveSize,
    wave: &mut dyn Wave,
    history: &mut History,
    mut block_at: impl FnMut(Location, Lanes) -> Option<&'a Block>,
) -> Block {
    history.begin_variant(wave.input(Input::WaveInGroup, 0).unwrap_or(0) as u32);
    let mut attempt = |enters_loops| {
        let is_full = first.lanes == Lanes::All && start.is_some();
        let b = Builder::new(wave_size, if is_full { Lanes::All } else { Lanes::Explicit });
        if start.is_none() {
            b.write_mask(ScalarRegister::EXEC_LO, b.active());
        }
        let mut tracer = Tracer {
            b: &b,
            patterns: Patterns::new(&b, wave),
            predicate: Predicate::new(&b),
            carries: Carries::default(),
            history: history.clone(),
            steady: FxHashSet::default(),
            length: 0,
        };
        let mut exit = tracer.follow(start, first, enters_loops, &mut block_at)?;
        if let Exit::Barrier(next) = exit {
            let (waiting, history) = (b.clone(), tracer.history.clone());
            if tracer.idle_to_end(next, &mut block_at).is_none() {
                return Some((waiting.finish(exit), history));
            }
            exit = Exit::End;
        }
        let history = tracer.history;
        Some((b.finish(exit), history))
    };
    // A loop that the wave does not soon leave is better compiled by itself.
    let outcome = attempt(true).or_else(|| attempt(false));
    let block;
    (block, *history) = outcome.expect("only a loop on the way makes it give up");
    block
}

struct Tracer<'a> {
    b: &'a Builder,
    patterns: Patterns<'a>,
    predicate: Predicate<'a>,
    carries: Carries,
    history: History,
    /// Uniform values that follow from indices.
    steady: FxHashSet<Value>,
    /// In machine instructions.
    length: usize,
}

impl Tracer<'_> {
    /// `None` if it ran out of room in a loop that does not begin at `start`.
    fn follow(
        &mut self,
        start: Option<Location>,
        first: &Block,
        enters_loops: bool,
        block_at: Blocks,
    ) -> Option<Exit> {
        let (b, pinned) = (self.b, self.steady_lanes());
        // How long the trace was when it first went back to each place.
        let mut loops: Vec<(Location, usize)> = Vec::from_iter(start.map(|start| (start, 0)));
        let mut exit = self.append(first, pinned);
        while let Some((next, condition)) = self.way_on(&exit) {
            let length = self.length;
            let is_unrolled =
                |since: usize| (length - since) * b.wave_size().lanes() as usize >= UNROLLED_ENOUGH;
            let goes_back = length > 0 && next.pc <= b.pc();
            if goes_back && !self.history.may_unroll() {
                break;
            }
            if Some(next) == start {
                if is_unrolled(0) || 2 * length > LONG_ENOUGH {
                    break;
                }
            } else if goes_back {
                let since = loops.iter().find(|it| it.0 == next).map(|it| it.1);
                match since {
                    _ if !enters_loops => break,
                    Some(since) if is_unrolled(since) || length >= LONG_ENOUGH => return None,
                    Some(_) => {}
                    None => loops.push((next, length)),
                }
            }
            match (length < LONG_ENOUGH).then(|| self.go_to(next, condition, block_at)) {
                Some(Some(later)) => exit = later,
                _ => break,
            }
        }
        Some(exit)
    }

    /// Follows a wave from a barrier to its end, if it does nothing on the way, as most waves do at
    /// the end of a reduction. Such a wave need not wait, for barriers count those that have ended.
    fn idle_to_end(&mut self, next: Location, block_at: Blocks) -> Option<()> {
        let (b, limit) = (self.b, self.length + LONGEST_TAIL);
        let mut way = (next, None);
        while self.length < limit {
            let (length, before) = (self.length, b.values_from(0).len());
            let exit = self.go_to(way.0, way.1, block_at)?;
            let is_idle = b.values_from(before).all(|it| b.with_op(it, |op| is_private(b, op)));
            way = match exit {
                _ if !is_idle || self.length == length => return None,
                Exit::End => return Some(()),
                Exit::Barrier(next) => (next, None),
                exit => self.way_on(&exit)?,
            };
        }
        None
    }

    /// Adds the block at `next`, to which a wave comes on a `condition`.
    fn go_to(
        &mut self,
        next: Location,
        condition: Option<Value>,
        block_at: Blocks,
    ) -> Option<Exit> {
        let pinned = self.steady_lanes();
        let is_full = pinned == Some(self.b.wave_size().all_lanes());
        let block = block_at(next, if is_full { Lanes::All } else { Lanes::Any })?;
        condition.into_iter().for_each(|condition| self.b.assume(condition));
        Some(self.append(block, pinned))
    }

    /// Adds a block, and assumes that it has the `pinned` lanes.
    fn append(&mut self, block: &Block, pinned: Option<u64>) -> Exit {
        let b = self.b;
        if let Some(lanes) = pinned {
            b.assume(b.is_same(b.read_mask(ScalarRegister::EXEC_LO), b.mask(lanes)));
            b.write_mask(ScalarRegister::EXEC_LO, b.mask(lanes));
        }
        self.predicate.begin_block();
        self.length += block.instructions.len();
        b.append_typed(block, |op, ty| {
            self.predicate.apply(op, ty).or_else(|| self.carries.join(b, op))
        })
    }

    /// Where the sampled wave goes, and the condition under which others do.
    fn way_on(&mut self, exit: &Exit) -> Option<(Location, Option<Value>)> {
        match *exit {
            Exit::Jump(next) => Some((next, None)),
            Exit::Branch { condition, taken, otherwise } => {
                let is_taken = self.steady(condition)? != 0;
                let way = (
                    if is_taken { taken } else { otherwise },
                    Some(self.b.xor_bool(condition, !is_taken)),
                );
                self.history.trusts(Guess::Branch, self.b.pc(), is_taken.into()).then_some(way)
            }
            _ => None,
        }
    }

    /// `EXEC`, if it is known or worth assuming.
    fn steady_lanes(&mut self) -> Option<u64> {
        let (b, mask) = (self.b, self.b.read_mask(ScalarRegister::EXEC_LO));
        b.known(mask).or_else(|| {
            let lanes =
                self.steady(mask).filter(|&lanes| is_regular(lanes, b.wave_size().lanes()))?;
            self.history.trusts(Guess::Lanes, b.pc(), lanes).then_some(lanes)
        })
    }

    /// The sample of a uniform value, if the comparisons of lanes that go into it have patterns.
    fn steady(&mut self, value: Value) -> Option<u64> {
        let bits = self.patterns.sample.uniform(value)?;
        let (mut pending, mut seen) = (vec![value], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if self.steady.contains(&value)
                || self.b.shape_of(value) == Shape::Lanes
                || !seen.insert(value)
            {
                continue;
            }
            match self.b.op_of(value) {
                Op::Ballot(condition) => {
                    _ = self.patterns.find(condition, self.b.wave_size().all_lanes())?
                }
                op => op.for_each_operand(|operand| pending.push(operand)),
            }
        }
        self.steady.extend(seen);
        Some(bits)
    }
}

/// Whether an operation touches nothing but the wave's registers.
fn is_private(b: &Builder, op: &Op) -> bool {
    match op {
        Op::ReadScalar(_) | Op::WriteScalar(..) | Op::ReadVector { .. } => true,
        Op::WriteVector { .. } | Op::Assume(_) => true,
        _ if let Some(access) = op.access() => access.enabled.and_then(|it| b.known(it)) == Some(0),
        _ => op.is_pure(),
    }
}
