//! Decides which workgroup of a dispatch runs next.
//!
//! Finishing resident workgroups before starting more is kindest to the caches. When they all wait,
//! a few more are started, so that the thread has something to do. They may also be waiting for one
//! that has not started, which on hardware would be resident too. So for as long as none finishes,
//! more and more are let in, lowest number first, until the GPU's seats are all taken.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The residents for each thread, until they are known to need more.
const FIRST_ROOM: usize = 4;
/// The turns for each thread that workgroups may work without finishing, before they are suspected of
/// waiting in a way that was not recognised.
const PATIENCE: usize = 16;
/// So many turns that end in a wait count as one of those, for a workgroup takes a few to settle.
const WAITS_IN_A_TURN: usize = 8;

/// The workgroups that no thread has claimed. Every claim writes it, so it has its own cache lines.
#[repr(align(128))]
pub struct Unstarted {
    next: AtomicU64,
    end: u64,
    threads: u64,
}

impl Unstarted {
    pub fn new(numbers: Range<u64>, threads: usize) -> Self {
        Self { next: numbers.start.into(), end: numbers.end, threads: threads as u64 }
    }

    fn count(&self) -> u64 {
        self.end.saturating_sub(self.next.load(Relaxed))
    }

    /// Takes up to `most` of the lowest. Claims shrink towards the end, so that threads end together.
    pub fn claim(&self, most: u64) -> Option<Range<u64>> {
        let count = if most == 1 { 1 } else { (self.count() / (2 * self.threads)).clamp(1, most) };
        let start = self.next.fetch_add(count, Relaxed);
        (start < self.end).then(|| start..self.end.min(start + count))
    }
}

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

/// Why a workgroup's turn ended before it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    OutOfFuel,
    /// It did something, and then came to wait.
    Waits,
    /// It is still waiting.
    Idles,
}

/// Counts of turns, since a workgroup last finished.
#[derive(Default)]
struct Streaks {
    /// Those that did something, since the room last grew. They are counted in waits.
    fruitless: usize,
    /// Those in a row that ended in a wait, since more were last let in.
    waiting: usize,
    /// Those in a row that did nothing.
    idle: usize,
}

pub struct Roster<T> {
    /// Claimed and not started. Sorted with the lowest numbers last.
    returned: Vec<Range<u64>>,
    paused: VecDeque<(u32, T)>,
    seats: usize,
    /// Seats from here up have never been used.
    fresh_seat: u32,
    free_seats: Vec<u32>,
    threads: usize,
    /// How many may be resident while any is paused.
    room: usize,
    /// How many may start ahead of those that are paused.
    admissions: usize,
    streaks: Streaks,
}

impl<T> Roster<T> {
    /// `first` is paused in seat 0.
    pub fn new(seats: u32, threads: usize, first: Option<T>) -> Self {
        Self {
            returned: Vec::new(),
            fresh_seat: first.is_some().into(),
            paused: VecDeque::from_iter(first.map(|first| (0, first))),
            seats: seats as usize,
            free_seats: Vec::new(),
            threads,
            room: FIRST_ROOM * threads,
            admissions: 0,
            streaks: Streaks::default(),
        }
    }

    fn residents(&self) -> usize {
        self.fresh_seat as usize - self.free_seats.len()
    }

    /// Whether it has anything that should run before more are claimed.
    pub fn has_backlog(&self) -> bool {
        !self.paused.is_empty() || !self.returned.is_empty()
    }

    fn startable(&self, unstarted: &Unstarted) -> usize {
        let returned = self.returned.iter().map(|range| range.end - range.start);
        let count = returned.fold(unstarted.count(), u64::saturating_add);
        count.min((self.seats - self.residents()) as u64) as usize
    }

    /// How many threads it could give a task.
    pub fn tasks(&self, unstarted: &Unstarted) -> usize {
        self.paused.len() + self.startable(unstarted)
    }

    pub fn is_done(&self, unstarted: &Unstarted) -> bool {
        self.residents() == 0 && self.startable(unstarted) == 0
    }

    /// A task to start at most `claim` workgroups, or to resume one.
    pub fn take(&mut self, unstarted: &Unstarted, claim: u64) -> Option<Task<T>> {
        let may_start = self.paused.is_empty() || self.admissions > 0;
        if may_start
            && self.residents() < self.seats
            && let Some(numbers) = self.take_returned(claim).or_else(|| unstarted.claim(claim))
        {
            self.admissions = self.admissions.saturating_sub(1);
            let seat = self.free_seats.pop().unwrap_or_else(|| {
                self.fresh_seat += 1;
                self.fresh_seat - 1
            });
            return Some(Task::Start { seat, numbers });
        }
        self.admissions = 0;
        let (seat, workgroup) = self.paused.pop_front()?;
        Some(Task::Resume { seat, workgroup })
    }

    fn take_returned(&mut self, claim: u64) -> Option<Range<u64>> {
        let Range { start, end } = self.returned.pop()?;
        let middle = end.min(start + claim);
        self.put_back(middle..end);
        Some(start..middle)
    }

    /// Takes back workgroups that were claimed and not started.
    pub fn put_back(&mut self, numbers: Range<u64>) {
        if !numbers.is_empty() {
            let place = self.returned.partition_point(|range| range.start > numbers.start);
            self.returned.insert(place, numbers);
        }
    }

    pub fn pause(&mut self, seat: u32, workgroup: T, pause: Pause) {
        self.paused.push_back((seat, workgroup));
        let (residents, streaks) = (self.residents(), &mut self.streaks);
        streaks.fruitless += match pause {
            Pause::OutOfFuel => WAITS_IN_A_TURN,
            Pause::Waits => 1,
            Pause::Idles => 0,
        };
        streaks.waiting = if pause == Pause::OutOfFuel { 0 } else { streaks.waiting + 1 };
        streaks.idle = if pause == Pause::Idles { streaks.idle + 1 } else { 0 };

        // While a thread runs another workgroup, that may be the one that these wait for.
        let is_stuck = streaks.idle >= residents && self.paused.len() == residents;
        if is_stuck || streaks.fruitless > WAITS_IN_A_TURN * residents.max(PATIENCE * self.threads)
        {
            streaks.fruitless = 0;
            self.room = self.room.max(2 * residents);
        } else if streaks.waiting < self.paused.len() {
            return;
        }
        streaks.waiting = 0;
        self.admissions = self.room.saturating_sub(residents).min(self.paused.len().div_ceil(2));
    }

    /// Whether every resident has just had a turn for nothing, and no more may start. It says so once
    /// for each round.
    pub fn is_stalled(&mut self, unstarted: &Unstarted) -> bool {
        let is_stalled = self.streaks.idle > self.residents()
            && (self.admissions == 0 || self.startable(unstarted) == 0);
        if is_stalled {
            self.streaks.idle = 0;
        }
        is_stalled
    }

    /// A workgroup has finished, so those that are paused may well finish too.
    pub fn note_progress(&mut self) {
        (self.streaks, self.admissions) = Default::default();
    }

    pub fn vacate(&mut self, seat: u32) {
        self.free_seats.push(seat);
        self.note_progress();
    }

    /// Drops those that are paused.
    pub fn clear(&mut self) {
        self.paused.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const PAUSES: [Pause; 3] = [Pause::OutOfFuel, Pause::Waits, Pause::Idles];

    /// Runs a dispatch in which `may_finish(number, started, finished)` says who can end.
    fn simulate(
        count: u64,
        seats: u32,
        threads: usize,
        pause: Pause,
        may_finish: fn(usize, &[bool], &[bool]) -> bool,
    ) {
        let (unstarted, mut roster) =
            (Unstarted::new(0..count, threads), Roster::new(seats, threads, None));
        let (mut started, mut finished) =
            (vec![false; count as usize], vec![false; count as usize]);
        for _ in 0..100 * count {
            // Every thread claims before any runs, and the last to claim runs first.
            let tasks: Vec<_> = (0..threads).filter_map(|_| roster.take(&unstarted, 8)).collect();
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
                    roster.pause(seat, number, pause)
                }
                roster.is_stalled(&unstarted);
            }
        }
        assert!(roster.is_done(&unstarted) && finished.iter().all(|&finished| finished));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn workgroups_that_fit_can_all_wait_for_each_other(count in 1..200u64, threads in 1..6usize, pause in 0..3usize) {
            simulate(count, count as u32, threads, PAUSES[pause], |_, started, _| started.iter().all(|&it| it));
        }

        #[test]
        fn each_can_wait_for_the_one_before(count in 1..200u64, seats in 1..9u32, threads in 1..6usize, pause in 0..3usize) {
            simulate(count, seats, threads, PAUSES[pause], |number, _, finished| number == 0 || finished[number - 1]);
        }
    }

    #[test]
    fn few_start_while_a_thread_holds_the_one_that_they_wait_for() {
        let (unstarted, mut roster) = (Unstarted::new(0..1000, 2), Roster::new(1000, 2, None));
        let _held = roster.take(&unstarted, 1);
        let mut stalls = 0;
        for _ in 0..1000 {
            match roster.take(&unstarted, 1).unwrap() {
                Task::Start { seat, .. } => roster.pause(seat, 1, Pause::Waits),
                Task::Resume { seat, workgroup: 6 } => roster.pause(seat, 6, Pause::Idles),
                Task::Resume { seat, workgroup } => roster.pause(seat, workgroup + 1, Pause::Waits),
            }
            stalls += usize::from(roster.is_stalled(&unstarted));
        }
        assert_eq!(roster.residents(), 2 * FIRST_ROOM);
        assert!(stalls > 100);
    }
}
