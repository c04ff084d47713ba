//! Plans the calls for a block's matrix products.
//!
//! Shallow products that add to one another's results make a *chain*, which is done as one deeper
//! product when its last link is due. Chains that are alike and due in one phase make a *batch*, which
//! is one call. Each factor is widened for the first batch that has it, and its panel is kept until
//! the last.

use rustc_hash::FxHashMap;
use wavehost_isa::ir::{Block, Compound, Matrices, Op, PackedProduct, Value};

use super::planes::{Needs, Overlap, Planes, source};
use crate::file::{Layout, Slot};
use crate::host::Extensions;
use crate::jit::matrix::{Factor, Job, Operands, Panel, Widening};
use crate::jit::x86::Listing;

/// The most rows of panel in a chain. By then, loading and storing the sums costs little, and longer
/// panels would only crowd the cache.
const DEEP_ENOUGH: usize = 32;

/// The most columns of result in a batch, all of whose panels are filled before any is used.
const WIDE_ENOUGH: usize = 128;

pub struct Batch {
    packed: PackedProduct,
    /// The panels that are still to be filled, each with the words to fill it from.
    new_panels: Vec<(Panel, Vec<Value>)>,
    pub chains: Vec<Chain>,
}

pub struct Chain {
    /// The last link, whose parts are the results.
    pub end: Value,
    /// One for each of [`Factor::all_of`].
    panels: Vec<Panel>,
    /// The first link's C.
    addends: Vec<Value>,
}

impl Batch {
    /// It reads the words of each new panel, and then each chain's addends. The results are left for
    /// the caller to name.
    pub fn needs(&self, block: &Block) -> Needs {
        let addends = self.chains.iter().flat_map(|chain| &chain.addends);
        let words = self.new_panels.iter().flat_map(|(_, words)| words).chain(addends.clone());
        Needs {
            reads: words.map(|&word| source(block, word, 0)).collect(),
            results: addends.map(|_| None).collect(),
            overlap: Overlap::OwnAddend,
            lanes_of_factors: self.chains[0].panels[0].factor.lanes(),
        }
    }

    pub fn job(&self, planes: &Planes, layout: Layout, extensions: Extensions) -> Job {
        let (mut reads, mut widenings) = (&planes.reads[..], Vec::new());
        for (panel, words) in &self.new_panels {
            let words = reads.split_off(..words.len()).expect("a plane for each word");
            widenings.push(Widening::new(*panel, words));
        }
        let words = self.packed.product.result_words.into();
        let sums = reads.chunks(words).zip(planes.results.chunks(words));
        let products = Vec::from_iter(self.chains.iter().zip(sums).map(|(it, (c, d))| Operands {
            panels: &it.panels,
            c,
            d,
        }));
        Job::new(self.packed, widenings, &products, layout, extensions)
    }
}

/// A chain whose panels have no places yet.
struct Links {
    end: Value,
    phase: usize,
    packed: PackedProduct,
    count: usize,
    /// What each panel is to hold.
    factors: Vec<(Factor, Vec<Value>)>,
    addends: Vec<Value>,
}

/// Gives the batches by the end of their last chain, which stands for the call. `phases` have the
/// block's operations in the order in which they will be done.
pub fn plan<'a>(
    block: &Block,
    phases: impl Iterator<Item = &'a Vec<Value>>,
    extensions: Extensions,
    listing: &mut Listing,
) -> FxHashMap<Value, Batch> {
    let order = phases.enumerate().flat_map(|(n, values)| values.iter().map(move |&it| (it, n)));
    let products = Vec::from_iter(order.filter_map(|(value, phase)| match block[value].op {
        Op::Compound(Compound::Product(packed), ref it) => Some((value, phase, packed, it)),
        _ => None,
    }));
    if products.is_empty() {
        return FxHashMap::default();
    }
    let mut uses = vec![0; block.insts.len()];
    block.insts.iter().for_each(|inst| inst.op.for_each_operand(|it| uses[it.index()] += 1));

    let mut linked = FxHashMap::<Value, Links>::default();
    for &(end, phase, packed, operands) in &products {
        let Matrices { a, b, c, indices } = packed.matrices(operands);
        let has_room = |links: &Links| {
            links.packed == packed && (links.count + 1) * links.factors[0].0.rows() <= DEEP_ENOUGH
        };
        let earlier =
            sole_source(block, c, &uses).filter(|it| linked.get(it).is_some_and(has_room));
        let mut links = earlier.and_then(|it| linked.remove(&it)).unwrap_or_else(|| {
            let factors =
                Factor::all_of(packed, extensions).map(|factor| (factor, Vec::new())).collect();
            Links { end, phase, packed, count: 0, factors, addends: c.into() }
        });
        links.factors.iter_mut().zip([a, b, indices]).for_each(|(held, more)| held.1.extend(more));
        linked.insert(end, Links { end, phase, count: links.count + 1, ..links });
    }
    let chains = Vec::from_iter(products.iter().filter_map(|(end, ..)| linked.remove(end)));
    place_panels(&chains, listing)
}

/// The operation whose parts `words` are, in order, if they have no other use.
fn sole_source(block: &Block, words: &[Value], uses: &[u32]) -> Option<Value> {
    let Op::Part(whole, _) = block[words[0]].op else { return None };
    let is_part = |(&word, n): (&Value, u8)| block[word].op == Op::Part(whole, n);
    let has_one_use = |word: &Value| uses[word.index()] == 1;
    (words.iter().zip(0..).all(is_part) && words.iter().all(has_one_use)).then_some(whole)
}

fn batches(chains: &[Links]) -> impl Iterator<Item = &[Links]> {
    let alike =
        chains.chunk_by(|a, b| (a.phase, a.packed, a.count) == (b.phase, b.packed, b.count));
    alike.flat_map(|chains| chains.chunks(WIDE_ENOUGH / chains[0].factors[0].0.width()))
}

fn place_panels(chains: &[Links], listing: &mut Listing) -> FxHashMap<Value, Batch> {
    // For each panel's contents, how many chains are still to use it, and its place once it has one.
    let mut wanted = FxHashMap::<_, (usize, Option<Slot>)>::default();
    for contents in chains.iter().flat_map(|links| &links.factors) {
        wanted.entry(contents).or_default().0 += 1;
    }
    let (mut placed, mut free) = (FxHashMap::default(), FxHashMap::<usize, Vec<Slot>>::default());
    for batch in batches(chains) {
        let Links { end, packed, count: links, .. } = batch[batch.len() - 1];
        let (mut new_panels, mut finished) = (Vec::new(), Vec::new());
        let mut panel_for = |contents| {
            let (users, place) = wanted.get_mut(&contents).expect("counted above");
            let &(factor, ref words): &(Factor, Vec<Value>) = contents;
            let size = factor.panel_size(links);
            let at = *place.get_or_insert_with(|| {
                let reused = free.entry(size).or_default().pop();
                let at = reused.unwrap_or_else(|| listing.reserve(size as u32));
                new_panels.push((Panel { at, factor, links }, words.clone()));
                at
            });
            *users -= 1;
            finished.extend((*users == 0).then_some((size, at)));
            Panel { at, factor, links }
        };
        let chains = Vec::from_iter(batch.iter().map(|links| Chain {
            end: links.end,
            panels: links.factors.iter().map(&mut panel_for).collect(),
            addends: links.addends.clone(),
        }));
        finished.into_iter().for_each(|(size, at)| free.entry(size).or_default().push(at));
        placed.insert(end, Batch { packed, new_panels, chains });
    }
    placed
}
