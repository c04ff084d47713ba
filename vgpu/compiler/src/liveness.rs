//! Works back through a kernel's control flow, to what is live before each block.

use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// What is live before each of `blocks`, which come with their successors, roughly in the order of
/// the code. `before` works that out for one block from the answers so far, which start as `none`
/// and must only grow. It is asked again whenever the answer for a successor has changed.
pub fn liveness<Key: Copy + Eq + Hash, Live: Copy + PartialEq>(
    blocks: impl IntoIterator<Item = (Key, impl IntoIterator<Item = Key>)>,
    none: Live,
    mut before: impl FnMut(Key, &FxHashMap<Key, Live>) -> Live,
) -> FxHashMap<Key, Live> {
    let (mut keys, mut predecessors) = (Vec::new(), FxHashMap::<Key, Vec<usize>>::default());
    for (key, successors) in blocks {
        successors.into_iter().for_each(|it| predecessors.entry(it).or_default().push(keys.len()));
        keys.push(key);
    }
    let mut found = FxHashMap::from_iter(keys.iter().map(|&key| (key, none)));
    let mut pending = BTreeSet::from_iter(0..keys.len());
    while let Some(key) = pending.pop_last().map(|number| keys[number]) {
        let live = before(key, &found);
        if found.insert(key, live) != Some(live) {
            pending.extend(predecessors.get(&key).into_iter().flatten());
        }
    }
    found
}
