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

/// The trace from `first`, which `wave` is about to run at `start`. `block_at` gives the blocks
/// that may be added. All lanes are active in the result.
pub fn trace<'a>(
    start: Option<Location>,
    first: &'a Block,
    wave_size: WaveSize,
    wave: &mut dyn Wave,
    history: &mut History,
    mut block_at: impl FnMut(Location, Lanes) -> Option<&'a Block>,
) -> Block {
    history.begin_variant(wave.input(Input::WaveInGroup, 0).unwrap_or(0) as u32);
    let mut attempt = |enters_loops, history: &mut History| {
        let lanes = if first.lanes == Lanes::All { Lanes::All } else { Lanes::Explicit };
        let b = Builder::new(wave_size, lanes);
        let tracer = Tracer {
            b: &b,
            patterns: Patterns::new(&b, wave),
            history,
            steady: FxHashSet::default(),
        };
        let exit = tracer.follow(start, first, enters_loops, &mut block_at)?;
        Some(b.finish(exit))
    };
    // A loop that the wave does not soon leave is better compiled by itself.
    let mut hopeful = history.clone();
    let block = attempt(true, &mut hopeful).inspect(|_| *history = hopeful);
    block.or_else(|| attempt(false, history)).expect("only a loop on the way makes it give up")
}

struct Tracer<'a> {
    b: &'a Builder,
    patterns: Patterns<'a>,
    history: &'a mut History,
    /// Uniform values that follow from indices.
    steady: FxHashSet<Value>,
}

impl Tracer<'_> {
    /// `None` if it ran out of room in a loop that does not begin at `start`.
    fn follow<'b>(
        mut self,
        start: Option<Location>,
        first: &'b Block,
        enters_loops: bool,
        mut block_at: impl FnMut(Location, Lanes) -> Option<&'b Block>,
    ) -> Option<Exit> {
        let b = self.b;
        let (mut predicate, mut carries) = (Predicate::new(b), Carries::default());
        let (mut block, mut length) = (first, 0);
        // How long the trace was when it first went back to each place.
        let mut loops: Vec<(Location, usize)> = Vec::from_iter(start.map(|start| (start, 0)));
        let mut pinned = self.steady_lanes();
        loop {
            if let Some(lanes) = pinned {
                b.assume(b.is_same(b.read_mask(ScalarRegister::EXEC_LO), b.mask(lanes)));
                b.write_mask(ScalarRegister::EXEC_LO, b.mask(lanes));
            }
            predicate.begin_block();
            let exit = b.append_typed(block, |op, ty| {
                predicate.apply(op, ty).or_else(|| carries.join(b, op))
            });
            length += block.instructions.len();

            let Some((next, condition)) = self.way_on(&exit) else { return Some(exit) };
            let is_unrolled =
                |since: usize| (length - since) * b.wave_size().lanes() as usize >= UNROLLED_ENOUGH;
            let goes_back = length > 0 && next.pc <= b.pc();
            if Some(next) == start {
                if is_unrolled(0) || 2 * length > LONG_ENOUGH {
                    return Some(exit);
                }
            } else if goes_back {
                let since = loops.iter().find(|it| it.0 == next).map(|it| it.1);
                match since {
                    _ if !enters_loops => return Some(exit),
                    Some(since) if is_unrolled(since) || length >= LONG_ENOUGH => return None,
                    Some(_) => {}
                    None => loops.push((next, length)),
                }
            }
            if length >= LONG_ENOUGH {
                return Some(exit);
            }
            pinned = self.steady_lanes();
            let is_full = pinned == Some(b.wave_size().all_lanes());
            let Some(found) = block_at(next, if is_full { Lanes::All } else { Lanes::Any }) else {
                return Some(exit);
            };
            condition.into_iter().for_each(|condition| b.assume(condition));
            block = found;
        }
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
