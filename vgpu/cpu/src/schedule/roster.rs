//! Decides which workgroup of a dispatch runs next.
//!
//! Finishing resident workgroups before starting more is kindest to the caches. But they may be
//! waiting for one that has not started, which on hardware would be resident too. So whenever a
//! whole round passes in which none finishes, more are let in, lowest number first, until the GPU's
//! seats are all taken.

use std::collections::VecDeque;
use std::ops::Range;

/// Workgroups are claimed in runs, so that small ones do not fight over the lock.
const LONGEST_RUN: u64 = 256;

/// What a thread should do next.
#[derive(Debug, PartialEq, Eq)]
pub enum Task<T> {
    Resume {
        seat: u32,
        workgroup: T,
    },
    /// Run these, one after another.
    Start {
        seat: u32,
        numbers: Range<u64>,
    },
}

#[derive(Default)]
pub struct Roster<T> {
    /// Sorted with the lowest numbers last.
    unstarted: Vec<Range<u64>>,
    paused: VecDeque<(u32, T)>,
    seats: u32,
    /// Seats from here up have never been used.
    fresh_seat: u32,
    free_seats: Vec<u32>,
    threads: u64,
    /// Turns since a resident workgroup last finished or more were let in.
    fruitless_turns: usize,
    /// How many may start ahead of those that are paused.
    admissions: usize,
}

impl<T: Default> Roster<T> {
    pub fn new(workgroups: u64, seats: u32, threads: usize) -> Self {
        let unstarted = Vec::from_iter((workgroups > 0).then_some(0..workgroups));
        Self { unstarted, seats, threads: threads as u64, ..Self::default() }
    }

    pub fn residents(&self) -> usize {
        self.fresh_seat as usize - self.free_seats.len()
    }

    pub fn paused(&self) -> usize {
        self.paused.len()
    }

    pub fn can_start(&self) -> bool {
        !self.unstarted.is_empty() && self.residents() < self.seats as usize
    }

    pub fn is_done(&self) -> bool {
        self.unstarted.is_empty() && self.residents() == 0
    }

    pub fn take(&mut self) -> Option<Task<T>> {
        if !self.can_start() || self.admissions == 0 && !self.paused.is_empty() {
            let (seat, workgroup) = self.paused.pop_front()?;
            return Some(Task::Resume { seat, workgroup });
        }
        self.admissions = self.admissions.saturating_sub(1);
        let seat = self.free_seats.pop().unwrap_or_else(|| {
            self.fresh_seat += 1;
            self.fresh_seat - 1
        });
        let lowest = self.unstarted.pop()?;
        let share = ((lowest.end - lowest.start) / (2 * self.threads)).clamp(1, LONGEST_RUN);
        self.put_back(lowest.start + share..lowest.end);
        Some(Task::Start { seat, numbers: lowest.start..lowest.start + share })
    }

    /// Takes back workgroups that were claimed and not started.
    pub fn put_back(&mut self, mut numbers: Range<u64>) {
        if numbers.is_empty() {
            return;
        }
        let place = self.unstarted.partition_point(|range| range.start > numbers.start);
        if place > 0 && self.unstarted[place - 1].start == numbers.end {
            numbers.end = self.unstarted[place - 1].end;
            self.unstarted[place - 1] = numbers;
        } else {
            self.unstarted.insert(place, numbers);
        }
    }

    /// `promising` says that the turn began by finishing others, so this one may well finish too.
    pub fn pause(&mut self, seat: u32, workgroup: T, promising: bool) {
        self.paused.push_back((seat, workgroup));
        self.fruitless_turns = if promising { 0 } else { self.fruitless_turns + 1 };
        if self.fruitless_turns > self.residents() {
            self.fruitless_turns = 0;
            self.admissions = self.residents().div_ceil(2);
        }
    }

    pub fn vacate(&mut self, seat: u32) {
        self.free_seats.push(seat);
        (self.fruitless_turns, self.admissions) = (0, 0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Runs a dispatch in which `may_finish(number, started, finished)` says who can end.
    fn simulate(
        count: u64,
        seats: u32,
        threads: usize,
        may_finish: fn(usize, &[bool], &[bool]) -> bool,
    ) {
        let mut roster = Roster::new(count, seats, threads);
        let (mut started, mut finished) =
            (vec![false; count as usize], vec![false; count as usize]);
        for _ in 0..100 * count {
            // Every thread claims before any runs, and the last to claim runs first.
            let tasks: Vec<_> = (0..threads).filter_map(|_| roster.take()).collect();
            assert!(roster.residents() <= seats as usize);
            for task in tasks.into_iter().rev() {
                let (seat, number) = match task {
                    Task::Resume { seat, workgroup } => (seat, workgroup),
                    Task::Start { seat, numbers } => {
                        roster.put_back(numbers.start + 1..numbers.end);
                        assert!(!std::mem::replace(&mut started[numbers.start as usize], true));
                        (seat, numbers.start as usize)
                    }
                };
                finished[number] = may_finish(number, &started, &finished);
                if finished[number] {
                    roster.vacate(seat)
                } else {
                    roster.pause(seat, number, false)
                }
            }
        }
        assert!(roster.is_done() && finished.iter().all(|&finished| finished));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn workgroups_that_fit_can_all_wait_for_each_other(count in 1..200u64, threads in 1..6usize) {
            simulate(count, count as u32, threads, |_, started, _| started.iter().all(|&it| it));
        }

        #[test]
        fn each_can_wait_for_the_one_before(count in 1..200u64, seats in 1..9u32, threads in 1..6usize) {
            simulate(count, seats, threads, |number, _, finished| number == 0 || finished[number - 1]);
        }
    }
}
