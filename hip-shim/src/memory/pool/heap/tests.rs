//! The heap against a model that knows the state of every byte.

use std::iter;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::{Fit, Heap, Pending, Piece, Span};
use crate::stream::Moment;

const STREAMS: u64 = 3;
/// They touch, so that a merge from one into the next would show.
const SLABS: [Span; 3] =
    [Span { start: 0, size: 8 }, Span { start: 8, size: 20 }, Span { start: 28, size: 70 }];

#[derive(Clone, Debug)]
enum Step {
    Allocate { size: usize, stream: Option<u64>, frees_unseen: u64 },
    Free { block: usize, stream: Option<u64> },
    Run { stream: u64, frees_left: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Byte {
    Idle,
    Lent,
    Freed(Moment),
}

struct Model {
    heap: Heap<Moment>,
    bytes: Vec<Byte>,
    blocks: Vec<Piece<Moment>>,
    /// How many frees each stream has been given, and how many it has reached.
    frees: [u64; STREAMS as usize],
    reached: [u64; STREAMS as usize],
    /// How many blocks were cut from an idle and a pending hole together.
    joins: usize,
}

impl Model {
    fn new() -> Self {
        let mut heap = Heap::default();
        SLABS.into_iter().for_each(|slab| heap.give(Piece { span: slab, slab, pending: None }));
        let (blocks, frees, reached) = Default::default();
        Self { heap, bytes: vec![Byte::Idle; SLABS[2].end()], blocks, frees, reached, joins: 0 }
    }

    fn allocate(&mut self, size: usize, horizon: Option<Moment>) {
        let Some(fit) = self.heap.find(size, usize::MAX, horizon) else {
            let is_too_small = |(hole, _): &(Piece<Moment>, Fit)| {
                hole.stream() != horizon.map(|it| it.stream)
                    || hole.moment() > horizon
                    || hole.span.size < size
            };
            return assert!(self.heap.holes.values().all(is_too_small), "a hole was overlooked");
        };
        let block = self.heap.take(fit, size);
        let Piece { span, slab, .. } = block;
        assert!(span.size == size && slab.start <= span.start && span.end() <= slab.end());
        assert!(block.moment() <= horizon && block.stream() == horizon.map(|it| it.stream));
        let bytes = &mut self.bytes[span.start..span.end()];
        self.joins += usize::from(horizon.is_some() && bytes.contains(&Byte::Idle));
        for byte in bytes {
            match std::mem::replace(byte, Byte::Lent) {
                Byte::Idle => {}
                Byte::Lent => panic!("{span:?} is lent twice"),
                Byte::Freed(at) if at.frees <= self.reached[at.stream as usize] => {}
                Byte::Freed(at) => {
                    assert!(block.stream() == Some(at.stream) && block.moment() >= Some(at));
                }
            }
        }
        self.blocks.push(block);
    }

    fn free(&mut self, block: Piece<Moment>, stream: Option<u64>) {
        let moment = stream.map(|stream| {
            self.frees[stream as usize] += 1;
            Moment { stream, frees: self.frees[stream as usize] }
        });
        self.bytes[block.span.start..block.span.end()].fill(moment.map_or(Byte::Idle, Byte::Freed));
        let pending = moment.map(|moment| Pending { moment, fence: moment });
        self.heap.give(Piece { pending, ..block });
    }

    fn run(&mut self, stream: u64, frees_left: u64) {
        let reached = &mut self.reached[stream as usize];
        *reached = self.frees[stream as usize].saturating_sub(frees_left).max(*reached);
        let has_happened = |at: &Moment| at.frees <= self.reached[at.stream as usize];
        self.heap.settle(has_happened);
        assert!(!self.heap.queued.iter().any(|(at, _)| has_happened(at)));
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Allocate { size, stream, frees_unseen } => {
                let seen = |stream| self.frees[stream as usize].saturating_sub(frees_unseen);
                self.allocate(size, stream.map(|stream| Moment { stream, frees: seen(stream) }));
            }
            Step::Free { .. } if self.blocks.is_empty() => {}
            Step::Free { block, stream } => {
                let block = self.blocks.swap_remove(block % self.blocks.len());
                self.free(block, stream);
            }
            Step::Run { stream, frees_left } => self.run(stream, frees_left),
        }
        let heap = &self.heap;
        assert_eq!(heap.spare_bytes, self.bytes.iter().filter(|it| **it != Byte::Lent).count());
        assert_eq!(heap.fits, heap.holes.values().map(|(hole, _)| heap.fit(hole)).collect());
        for (hole, _) in heap.holes.values() {
            assert!(heap.neighbours(hole).all(|it| it.stream() != hole.stream()), "not merged");
        }
    }

    fn drain(&mut self) {
        while let Some(block) = self.blocks.pop() {
            self.free(block, None);
        }
        (0..STREAMS).for_each(|stream| self.run(stream, 0));
        assert!(iter::from_fn(|| self.heap.take_vacant(|_| true)).eq(SLABS));
        assert!(self.heap.holes.is_empty() && self.heap.streams().next().is_none());
    }
}

#[test]
fn blocks_follow_their_frees_and_merge_back_into_slabs() {
    let stream = || prop::option::weighted(0.7, 0..STREAMS);
    let step = prop_oneof![
        4 => (1..12usize, stream(), 0..2u64)
            .prop_map(|(size, stream, frees_unseen)| Step::Allocate { size, stream, frees_unseen }),
        2 => (0..100usize, stream()).prop_map(|(block, stream)| Step::Free { block, stream }),
        1 => (0..STREAMS, 0..3u64).prop_map(|(stream, frees_left)| Step::Run { stream, frees_left }),
    ];
    let joins = std::cell::Cell::new(0);
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() };
    let outcome = TestRunner::new(config).run(&prop::collection::vec(step, 0..200), |steps| {
        let mut model = Model::new();
        steps.into_iter().for_each(|step| model.step(step));
        model.drain();
        joins.set(joins.get() + model.joins);
        Ok(())
    });
    outcome.unwrap();
    assert!(joins.get() > 100, "few blocks spanned two holes, and so little was tested");
}

#[test]
fn a_small_block_leaves_a_large_slab_alone() {
    let model = Model::new();
    assert_eq!(model.heap.find(4, usize::MAX, None).map(|fit| fit.room), Some(8));
    assert_eq!(model.heap.find(21, 32, None), None);
}
