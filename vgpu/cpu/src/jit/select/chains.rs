//! Plans the calls for a block's matrix products.
//!
//! Shallow products that add to one another's results make a *chain*, which is done as one deeper
//! product when its last link is due. Each factor is widened for the first chain that has it, and
//! its panel is kept until the last.

use rustc_hash::{FxHashMap, FxHashSet};
use wavehost_isa::ir::{Block, Compound, Matrices, Op, PackedProduct, Value};

use super::planes::Planes;
use crate::file::{Layout, Slot};
use crate::host::Extensions;
use crate::jit::matrix::{Factor, Job, Panel, Widening};
use crate::jit::x86::Listing;

/// The most rows of panel in a chain. By then, loading and storing the sums costs little, and longer
/// panels would only crowd the cache.
const DEEP_ENOUGH: usize = 32;

pub struct Chain {
    pub packed: PackedProduct,
    /// One for each of [`Factor::all_of`], with the words to fill it from unless it is filled already.
    pub panels: Vec<(Panel, Vec<Value>)>,
    /// The first link's C.
    pub addends: Vec<Value>,
}

impl Chain {
    /// `planes` are for the words of each panel in turn, and then the addends.
    pub fn job(&self, planes: &Planes, layout: Layout, extensions: Extensions) -> Job {
        let (mut reads, mut widenings) = (&planes.reads[..], Vec::new());
        for (panel, words) in self.panels.iter().filter(|(_, words)| !words.is_empty()) {
            let words = reads.split_off(..words.len()).expect("a plane for each word");
            widenings.push(Widening::new(*panel, words));
        }
        let panels = Vec::from_iter(self.panels.iter().map(|&(panel, _)| panel));
        Job::new(self.packed, (&panels, widenings), [reads, &planes.results], (layout, extensions))
    }
}

#[derive(Default)]
pub struct Chains {
    /// By last link.
    pub chains: FxHashMap<Value, Chain>,
    /// The other links, which leave nothing to be done.
    pub absorbed: FxHashSet<Value>,
}

/// A chain whose panels have no places yet.
struct Links {
    packed: PackedProduct,
    count: usize,
    /// What each panel is to hold.
    factors: Vec<(Factor, Vec<Value>)>,
    addends: Vec<Value>,
}

/// `order` is that in which the block's operations will be done.
pub fn plan(
    block: &Block,
    order: impl Iterator<Item = Value>,
    extensions: Extensions,
    listing: &mut Listing,
) -> Chains {
    let products = Vec::from_iter(order.filter_map(|value| match block[value].op {
        Op::Compound(Compound::Product(packed), ref operands) => Some((value, packed, operands)),
        _ => None,
    }));
    if products.is_empty() {
        return Chains::default();
    }
    let mut uses = vec![0; block.insts.len()];
    block.insts.iter().for_each(|inst| inst.op.for_each_operand(|it| uses[it.index()] += 1));

    let (mut linked, mut absorbed) = (FxHashMap::<Value, Links>::default(), FxHashSet::default());
    for &(value, packed, operands) in &products {
        let Matrices { a, b, c, indices } = packed.matrices(operands);
        let has_room = |links: &Links| {
            links.packed == packed && (links.count + 1) * links.factors[0].0.rows() <= DEEP_ENOUGH
        };
        let earlier =
            sole_source(block, c, &uses).filter(|it| linked.get(it).is_some_and(has_room));
        let mut links = earlier.and_then(|it| linked.remove(&it)).unwrap_or_else(|| {
            let factors =
                Factor::all_of(packed, extensions).map(|factor| (factor, Vec::new())).collect();
            Links { packed, count: 0, factors, addends: c.into() }
        });
        links.count += 1;
        links.factors.iter_mut().zip([a, b, indices]).for_each(|(held, more)| held.1.extend(more));
        absorbed.extend(earlier);
        linked.insert(value, links);
    }
    let in_order = products.iter().filter_map(|(value, ..)| linked.remove_entry(value));
    Chains { chains: place_panels(in_order.collect(), listing), absorbed }
}

/// The operation whose parts `words` are, in order, if they have no other use.
fn sole_source(block: &Block, words: &[Value], uses: &[u32]) -> Option<Value> {
    let Op::Part(whole, _) = block[words[0]].op else { return None };
    let is_part = |(&word, n): (&Value, u8)| block[word].op == Op::Part(whole, n);
    let has_one_use = |word: &Value| uses[word.index()] == 1;
    (words.iter().zip(0..).all(is_part) && words.iter().all(has_one_use)).then_some(whole)
}

fn place_panels(chains: Vec<(Value, Links)>, listing: &mut Listing) -> FxHashMap<Value, Chain> {
    // For each panel's contents, how many chains are still to use it, and its place once it has one.
    let mut wanted = FxHashMap::<_, (usize, Option<Slot>)>::default();
    for contents in chains.iter().flat_map(|(_, links)| &links.factors) {
        wanted.entry(contents).or_default().0 += 1;
    }
    let (mut placed, mut free) = (FxHashMap::default(), FxHashMap::<usize, Vec<Slot>>::default());
    for (value, Links { packed, count, factors, addends }) in &chains {
        let (mut panels, mut finished) = (Vec::new(), Vec::new());
        for contents @ (factor, words) in factors {
            let (users, place) = wanted.get_mut(contents).expect("counted above");
            let words = if place.is_none() { words.clone() } else { Vec::new() };
            let size = factor.panel_size(*count);
            let at = *place.get_or_insert_with(|| {
                free.entry(size).or_default().pop().unwrap_or_else(|| listing.reserve(size as u32))
            });
            panels.push((Panel { at, factor: *factor, links: *count }, words));
            *users -= 1;
            finished.extend((*users == 0).then_some((size, at)));
        }
        finished.into_iter().for_each(|(size, at)| free.entry(size).or_default().push(at));
        placed.insert(*value, Chain { packed: *packed, panels, addends: addends.clone() });
    }
    placed
}
