//! Finds a table in a chain of choices, which is how compilers for GPUs spell a short `switch`.

use wavehost_isa::ir::{Block, Op, Primitive as P, Value};

/// Fewer choices than this are as cheap as they are.
const SHORTEST: usize = 3;

/// The entry at `index`, or `otherwise` if there is none.
pub struct Table {
    pub index: Value,
    pub entries: Vec<u32>,
    pub otherwise: Value,
}

impl Table {
    /// The table that `value` comes from, if it has no more than `longest` entries.
    pub fn behind(block: &Block, value: Value, longest: usize) -> Option<Self> {
        let index = case(block, value)?.index;
        let is_in_table = |it: &Case| it.index == index && (it.key as usize) < longest;
        let next = |value| case(block, value).filter(is_in_table);
        let chain = std::iter::successors(next(value), |it| next(it.otherwise));
        let mut cases = Vec::from_iter(chain.take(longest));
        let otherwise = cases.last()?.otherwise;
        cases.sort_by_key(|it| it.key);
        let is_dense = cases.iter().zip(0..).all(|(it, key)| it.key == key);
        let entries = Vec::from_iter(cases.iter().map(|it| it.entry));
        (is_dense && entries.len() >= SHORTEST).then_some(Self { index, entries, otherwise })
    }
}

/// `if index == key { entry } else { otherwise }`
struct Case {
    index: Value,
    key: u32,
    entry: u32,
    otherwise: Value,
}

fn case(block: &Block, value: Value) -> Option<Case> {
    let known = |value: Value| match block[value].op {
        Op::Constant(bits) => Some(bits as u32),
        _ => None,
    };
    let Op::Apply(P::Select, ref choice) = block[value].op else { return None };
    let (compared, entry, otherwise) = match block[choice[0]].op {
        Op::Apply(P::Eq, ref compared) => (compared, choice[1], choice[2]),
        Op::Apply(P::Ne, ref compared) => (compared, choice[2], choice[1]),
        _ => return None,
    };
    Some(Case { index: compared[0], key: known(compared[1])?, entry: known(entry)?, otherwise })
}
