//! Orders the operations within a phase, so that their values fit the host's registers.

use rustc_hash::{FxHashMap, FxHashSet};
use wavehost_compiler::specialize::Plan;
use wavehost_isa::ir::{Block, Op, Shape, Space, Value};

/// How many parts a sliced phase may be cut into. Each fetches anew what they share.
const PARTS: [usize; 6] = [1, 2, 3, 4, 6, 8];

/// `roots` in turn, each after those of its operands that are still `waiting`.
fn on_demand(
    block: &Block,
    roots: impl DoubleEndedIterator<Item = Value>,
    waiting: &mut FxHashSet<Value>,
) -> Vec<Value> {
    let (mut order, mut pending) = (Vec::new(), Vec::from_iter(roots.rev()));
    while let Some(&value) = pending.last() {
        let height = pending.len();
        if waiting.contains(&value) {
            block[value]
                .op
                .for_each_operand(|it| pending.extend(waiting.contains(&it).then_some(it)));
        }
        if pending.len() == height {
            order.extend(pending.pop().filter(|it| waiting.remove(it)));
        }
    }
    order
}

/// For a phase that runs once. Nothing is worked out until it is needed, and the guards that tell
/// a workgroup's waves apart come first, so that a variant is quick to decline the others.
pub fn once(plan: &Plan, phase: &[Value]) -> Vec<Value> {
    let (block, mut of_the_wave) = (&plan.block, FxHashSet::default());
    for &value in phase {
        let mut follows = matches!(block[value].op, Op::ReadLane { .. });
        block[value].op.for_each_operand(|operand| follows |= of_the_wave.contains(&operand));
        of_the_wave.extend(follows.then_some(value));
    }
    let rank = |value: &Value| match block[*value].op {
        Op::Assume(_) if of_the_wave.contains(value) => 0,
        Op::Apply(..) | Op::Constant(_) => 2,
        Op::Part(load, _) if plan.direct.contains_key(&load) => 2,
        _ if plan.direct.contains_key(value) => 2,
        _ => 1,
    };
    let mut roots = phase.to_vec();
    roots.sort_by_key(rank);
    on_demand(block, roots.into_iter(), &mut phase.iter().copied().collect())
}

/// How a sliced phase is run: each part in turn, for so many slices abreast.
pub struct Sliced {
    pub parts: Vec<Vec<Value>>,
    pub abreast: usize,
}

/// Slices that go abreast share constants, and hide each other's latencies. If even one does not fit
/// in `room` registers, its results are taken a few at a time: a GPU keeps far more sums than a host can.
pub fn sliced(block: &Block, phase: Vec<Value>, slices: usize, room: usize) -> Sliced {
    let has_order = |&value: &Value| match block[value].op {
        Op::Store { access, .. } => matches!(access.space, Space::Scratch(_)),
        ref op => matches!(op, Op::WriteLane { .. }),
    };
    let needed = pressure(block, &phase);
    if needed > room && !phase.iter().any(has_order) {
        let ranks = rank(block, &phase);
        let splits = PARTS.into_iter().map(|count| split(block, &phase, &ranks, count));
        if let Some(parts) =
            { splits }.find(|parts| parts.iter().all(|part| pressure(block, part) <= room))
        {
            return Sliced { parts, abreast: 1 };
        }
    }
    Sliced { parts: vec![phase], abreast: 1 << (room / needed.max(1)).clamp(1, slices).ilog2() }
}

/// For each value, the first result that needs it, and how long a chain of arithmetic leads to it.
type Ranks = [FxHashMap<Value, usize>; 2];

fn rank(block: &Block, phase: &[Value]) -> Ranks {
    let [mut owners, mut depths] = Ranks::default();
    for &value in phase.iter().rev() {
        let owner = *owners.entry(value).or_insert(value.index());
        block[value].op.for_each_operand(|it| {
            _ = owners.entry(it).and_modify(|old| *old = owner.min(*old)).or_insert(owner)
        });
    }
    for &value in phase {
        let mut depth = 0;
        block[value]
            .op
            .for_each_operand(|it| depth = depth.max(depths.get(&it).copied().unwrap_or(0)));
        depths.insert(
            value,
            depth + usize::from(matches!(block[value].op, Op::Apply(..) | Op::Compound(..))),
        );
    }
    [owners, depths]
}

/// Shares the phase's results among `count` parts, each with the work that no earlier one needs.
fn split(
    block: &Block,
    phase: &[Value],
    [owners, depths]: &Ranks,
    count: usize,
) -> Vec<Vec<Value>> {
    let mut by_owner = Vec::from_iter(phase.iter().map(|value| owners[value]));
    by_owner.sort_unstable();
    let part_of =
        |value: &Value| by_owner.partition_point(|&it| it < owners[value]) * count / phase.len();

    // A register must be named before it is written, and that costs nothing. A load can wait.
    let (reads, rest): (Vec<_>, Vec<_>) =
        phase.iter().partition(|&&it| matches!(block[it].op, Op::ReadVector { .. }));
    let mut parts = vec![Vec::new(); count];
    rest.iter().for_each(|value| parts[part_of(value)].push(*value));
    // Compilers stagger their sums to hide latency. In step, sums share what they load.
    parts.iter_mut().for_each(|part| part.sort_by_key(|value| depths[value]));
    let can_wait = |value: &Value| {
        owners[value] != value.index() && matches!(block[*value].op, Op::Load { .. } | Op::Part(..))
    };
    let mut waiting = FxHashSet::from_iter(rest);
    let mut parts = Vec::from_iter(parts.iter().map(|part| {
        on_demand(block, part.iter().copied().filter(|it| !can_wait(it)), &mut waiting)
    }));
    parts[0].splice(..0, reads);
    parts
}

/// The most per-lane words that one slice has in use at once. What waits for a later phase is not
/// counted, nor is a register until it is wanted.
fn pressure(block: &Block, phase: &[Value]) -> usize {
    let mut spans = FxHashMap::<Value, [usize; 2]>::default();
    for (now, &value) in phase.iter().enumerate() {
        block[value]
            .op
            .for_each_operand(|operand| spans.entry(operand).or_insert([now; 2])[1] = now);
        if !matches!(block[value].op, Op::ReadVector { .. }) {
            spans.insert(value, [now; 2]);
        }
    }
    let mut changes = vec![0; phase.len()];
    for (value, [first, last]) in spans.into_iter().filter(|it| block[it.0].shape == Shape::Lanes) {
        changes[first] += block[value].ty.words() as isize;
        changes[last] -= block[value].ty.words() as isize;
    }
    let totals = changes.into_iter().scan(0, |total, change| {
        *total += change;
        Some(*total as usize)
    });
    totals.max().unwrap_or(0)
}
