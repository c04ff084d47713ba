//! Which parts of a pool's slabs are free, and who may have them. This is bookkeeping alone.
//!
//! A hole is idle, or pending until its stream reaches the free. Neighbours merge when both are idle
//! or both are pending in one stream. An idle hole stays apart from a pending one, so that other
//! streams can still have it, but one block may be cut from the two together.
//!
//! Every operation takes time logarithmic in the number of holes, for each stream that it looks at.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use crate::stream::Moment;

/// How many holes of one size class a search may turn down before it tries the next class.
const MOST_REFUSALS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub size: usize,
    pub start: usize,
}

/// A free that its stream may not have reached. `F` can tell.
#[derive(Clone, Debug)]
pub struct Pending<F> {
    pub moment: Moment,
    pub fence: F,
}

/// A part of a slab: a hole while it is in the heap, and a block while it is on loan.
#[derive(Clone, Debug)]
pub struct Piece<F> {
    pub span: Span,
    pub slab: Span,
    /// For a block, the free that its first use must follow.
    pub pending: Option<Pending<F>>,
}

/// A hole as searches see it. Small slabs come first, so that large ones can empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    stream: Option<u64>,
    slab_class: u32,
    /// The largest block that can be cut there.
    pub room: usize,
    start: usize,
}

pub struct Heap<F> {
    /// By where they start.
    holes: BTreeMap<usize, (Piece<F>, Fit)>,
    fits: BTreeSet<Fit>,
    /// Where the pending holes start, each stream's in the order of their frees.
    queued: BTreeSet<(Moment, usize)>,
    /// The slabs that are one idle hole.
    vacant: BTreeSet<Span>,
    spare_bytes: usize,
}

impl Span {
    fn between(start: usize, end: usize) -> Self {
        Self { start, size: end.saturating_sub(start) }
    }

    fn end(self) -> usize {
        self.start + self.size
    }
}

impl<F> Piece<F> {
    fn moment(&self) -> Option<Moment> {
        self.pending.as_ref().map(|pending| pending.moment)
    }

    fn stream(&self) -> Option<u64> {
        self.moment().map(|moment| moment.stream)
    }
}

impl Fit {
    /// The lowest is the best place for a block.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.slab_class, self.room)
    }
}

impl<F> Default for Heap<F> {
    fn default() -> Self {
        let (holes, fits, queued, vacant) = Default::default();
        Self { holes, fits, queued, vacant, spare_bytes: 0 }
    }
}

impl<F: Clone> Heap<F> {
    /// The size of all the holes, idle or pending.
    pub fn spare_bytes(&self) -> usize {
        self.spare_bytes
    }

    pub fn has_pending(&self) -> bool {
        !self.queued.is_empty()
    }

    /// The streams that have pending holes.
    pub fn streams(&self) -> impl Iterator<Item = u64> {
        let after = |stream: &u64| self.oldest_from(stream + 1).map(|(moment, _)| moment.stream);
        iter::successors(self.queued.first().map(|(moment, _)| moment.stream), after)
    }

    /// The best hole for `size` bytes, in a slab of about `largest_slab` bytes at most. It is idle
    /// if there is no `horizon`, and otherwise was freed in that stream, at that moment or before.
    pub fn find(&self, size: usize, largest_slab: usize, horizon: Option<Moment>) -> Option<Fit> {
        let stream = horizon.map(|moment| moment.stream);
        let mut slab_class = size.ilog2();
        while slab_class <= largest_slab.ilog2() {
            let fits = self.fits.range(Fit { stream, slab_class, room: size, start: 0 }..);
            let next_class = fits.clone().next().filter(|fit| fit.stream == stream)?.slab_class;
            let found = fits
                .take_while(|fit| (fit.stream, fit.slab_class) == (stream, slab_class))
                .take(MOST_REFUSALS)
                .find(|fit| self.holes[&fit.start].0.moment() <= horizon);
            if found.is_some() {
                return found.copied();
            }
            slab_class = next_class.max(slab_class + 1);
        }
        None
    }

    /// Cuts a block from a hole that has just been found.
    pub fn take(&mut self, fit: Fit, size: usize) -> Piece<F> {
        let hole = self.holes[&fit.start].0.clone();
        let sources: Vec<_> = self.sources(&hole).collect();
        let end = sources.iter().map(|source| source.end()).fold(0, usize::max);
        let span = Span { start: hole.span.start.min(end - size), size };
        for source in sources.iter().filter(|it| it.start < span.end() && span.start < it.end()) {
            let source = self.remove(source.start);
            let before = Span::between(source.span.start, span.start);
            let after = Span::between(span.end(), source.span.end());
            for span in [before, after].into_iter().filter(|rest| rest.size > 0) {
                self.insert(Piece { span, ..source.clone() });
            }
        }
        Piece { span, ..hole }
    }

    /// Makes a hole of a block, or of the unused part of a new slab.
    pub fn give(&mut self, mut piece: Piece<F>) {
        let alike = self.neighbours(&piece).filter(|it| it.stream() == piece.stream());
        for start in alike.map(|it| it.span.start).collect::<Vec<_>>() {
            let other = self.remove(start);
            piece.span.start = piece.span.start.min(start);
            piece.span.size += other.span.size;
            if other.moment() > piece.moment() {
                piece.pending = other.pending;
            }
        }
        self.insert(piece);
    }

    /// Makes idle the holes whose frees have happened. A stream's happen in order.
    pub fn settle(&mut self, has_happened: impl Fn(&F) -> bool) {
        let mut stream = 0;
        while let Some((moment, start)) = self.oldest_from(stream) {
            if self.holes[&start].0.pending.iter().all(|it| has_happened(&it.fence)) {
                let hole = self.remove(start);
                self.give(Piece { pending: None, ..hole });
            } else {
                stream = moment.stream + 1;
            }
        }
    }

    /// Forgets the smallest slab that is wholly idle, if that `suits`.
    pub fn take_vacant(&mut self, suits: impl FnOnce(Span) -> bool) -> Option<Span> {
        let slab = self.vacant.first().copied().filter(|slab| suits(*slab))?;
        Some(self.remove(slab.start).span)
    }

    /// The oldest pending hole of the first stream, from `stream` on, that has one.
    fn oldest_from(&self, stream: u64) -> Option<(Moment, usize)> {
        self.queued.range((Moment { stream, frees: 0 }, 0)..).next().copied()
    }

    /// The holes that touch `piece` in its slab.
    fn neighbours(&self, piece: &Piece<F>) -> impl Iterator<Item = &Piece<F>> {
        let Piece { span, slab, .. } = *piece;
        let before = self.holes.range(slab.start..span.start).next_back().map(|(_, it)| &it.0);
        let after = self.holes.get(&span.end()).map(|it| &it.0);
        let before = before.filter(|it| it.span.end() == span.start);
        before.into_iter().chain(after.filter(|it| it.slab == slab))
    }

    /// What a block at `hole` may be cut from: itself, and the idle holes beside it.
    fn sources(&self, hole: &Piece<F>) -> impl Iterator<Item = Span> {
        let beside = hole.pending.iter().flat_map(|_| self.neighbours(hole));
        beside.filter(|it| it.pending.is_none()).map(|it| it.span).chain([hole.span])
    }

    fn fit(&self, hole: &Piece<F>) -> Fit {
        let room = self.sources(hole).map(|source| source.size).sum();
        let slab_class = hole.slab.size.ilog2();
        Fit { stream: hole.stream(), slab_class, room, start: hole.span.start }
    }

    fn insert(&mut self, hole: Piece<F>) {
        let fit = self.fit(&hole);
        self.fits.insert(fit);
        self.queued.extend(hole.moment().map(|moment| (moment, hole.span.start)));
        self.vacant.extend((hole.pending.is_none() && hole.span == hole.slab).then_some(hole.slab));
        self.spare_bytes += hole.span.size;
        self.holes.insert(hole.span.start, (hole.clone(), fit));
        self.refit_beside(&hole);
    }

    fn remove(&mut self, start: usize) -> Piece<F> {
        let (hole, fit) = self.holes.remove(&start).expect("a hole starts there");
        self.fits.remove(&fit);
        match hole.moment() {
            Some(moment) => self.queued.remove(&(moment, start)),
            None => self.vacant.remove(&hole.span),
        };
        self.spare_bytes -= hole.span.size;
        self.refit_beside(&hole);
        hole
    }

    /// An idle hole that comes or goes changes the room at the pending ones beside it.
    fn refit_beside(&mut self, changed: &Piece<F>) {
        if changed.pending.is_some() {
            return;
        }
        for new in self.neighbours(changed).map(|it| self.fit(it)).collect::<Vec<_>>() {
            let (_, fit) = self.holes.get_mut(&new.start).expect("it is a neighbour");
            self.fits.remove(&std::mem::replace(fit, new));
            self.fits.insert(new);
        }
    }
}

#[cfg(test)]
mod tests;
