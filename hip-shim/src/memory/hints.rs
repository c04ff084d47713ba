//! What the program has advised about the pages of an allocation.

use std::ffi::c_int;
use std::ops::Range;

use rangemap::RangeMap;

#[derive(Clone, Default, PartialEq)]
pub struct Advice {
    pub read_mostly: bool,
    pub coarse_grained: bool,
    pub preferred_location: Option<c_int>,
    pub last_prefetch: Option<c_int>,
    pub accessed_by: Vec<c_int>,
}

/// The advice for each of an allocation's pages that has any.
#[derive(Default)]
pub struct Hints(RangeMap<usize, Advice>);

impl Hints {
    /// The advice for each distinct part of `pages`.
    pub fn within(&self, pages: Range<usize>) -> Vec<(Range<usize>, Advice)> {
        let cut = |part: &Range<usize>| part.start.max(pages.start)..part.end.min(pages.end);
        let advised = self.0.overlapping(&pages).map(|(part, advice)| (cut(part), advice.clone()));
        advised.chain(self.0.gaps(&pages).map(|gap| (gap, Advice::default()))).collect()
    }

    pub fn change(&mut self, pages: Range<usize>, change: impl Fn(&mut Advice)) {
        for (part, mut advice) in self.within(pages) {
            change(&mut advice);
            self.0.insert(part, advice);
        }
    }
}
