//! The dispatches of one queue that are in flight.
//!
//! One that must follow others is launched behind them in their stream, so that the card goes from
//! one to the next without the host. One that need not is given a stream of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wavehost_engine::{Progress, Run};
use wavehost_host::sync::Mutex;

use crate::job::{Job, Stage};
use crate::stations::Seat;
use crate::{NvidiaCard, rank};

/// How long after anything has happened the card is watched without a pause.
const ALERT_TIME: Duration = Duration::from_millis(10);

pub struct Line {
    card: Arc<NvidiaCard>,
    jobs: VecDeque<Job>,
    last_stirred: Instant,
}

/// A job's place in its line.
pub struct Ticket {
    line: Arc<Mutex<Line, rank::Line>>,
    serial: u64,
}

fn is_over(job: &Job) -> bool {
    matches!(job.stage, Stage::Finished | Stage::Faulted(_))
}

fn seat_of(job: &Job) -> Option<&Arc<Seat>> {
    if let Stage::Launched(launched) = &job.stage { Some(&launched.seat) } else { None }
}

impl Line {
    pub fn new(card: &Arc<NvidiaCard>) -> Self {
        Self { card: Arc::clone(card), jobs: VecDeque::new(), last_stirred: Instant::now() }
    }

    pub fn join(line: &Arc<Mutex<Self, rank::Line>>, job: Job) -> Ticket {
        let ticket = Ticket { line: Arc::clone(line), serial: job.serial };
        let mut line = line.lock();
        line.jobs.push_back(job);
        line.launch_in_order();
        ticket
    }

    fn launch_in_order(&mut self) {
        while let Some(next) = self.jobs.iter().position(|job| matches!(job.stage, Stage::Waiting))
        {
            let earlier = self.jobs.range(..next);
            if earlier.clone().any(|job| matches!(job.stage, Stage::Faulted(_))) {
                return;
            }
            let running = earlier.filter(|job| !is_over(job));
            let first = running.clone().find_map(seat_of);
            let behind = if self.jobs[next].dispatch.barrier {
                let is_first = |seat| first.is_some_and(|first| Arc::ptr_eq(first, seat));
                if !running.filter_map(seat_of).all(is_first) {
                    return;
                }
                first.cloned()
            } else {
                // Packets start in order, and one with the barrier bit starts only at the front.
                if running.skip(1).any(|job| job.dispatch.barrier) {
                    return;
                }
                None
            };
            self.jobs[next].launch(behind);
            if matches!(self.jobs[next].stage, Stage::Waiting) {
                return;
            }
            self.last_stirred = Instant::now();
        }
    }

    fn pump(&mut self) {
        let may_ask = |job: &Job| seat_of(job).is_some() && job.may_ask_host();
        let mut is_stirred = self.jobs.iter().any(may_ask) && self.card.mailbox.serve(&self.card);
        // Those behind a running kernel in its stream cannot have ended.
        let mut running = None;
        for job in &mut self.jobs {
            let stream = seat_of(job).map(|seat| seat.stream);
            if stream.is_some() && stream != running {
                job.poll();
                is_stirred |= is_over(job);
                running = stream.filter(|_| !is_over(job));
            }
        }
        if is_stirred {
            self.last_stirred = Instant::now();
        }
        self.launch_in_order();
    }
}

impl Run for Ticket {
    fn advance(&mut self) -> Progress {
        let line = &mut *self.line.lock();
        let place = line
            .jobs
            .iter()
            .position(|job| job.serial == self.serial)
            .expect("a ticket keeps its job");
        // The first that is not over looks after them all.
        let leads = line.jobs.iter().position(|job| !is_over(job)) == Some(place);
        if leads {
            line.pump();
        }
        match &line.jobs[place].stage {
            Stage::Finished => Progress::Finished,
            Stage::Faulted(fault) => Progress::Faulted(fault.clone()),
            _ if !leads => Progress::Waiting,
            Stage::Launched(_) if line.last_stirred.elapsed() < ALERT_TIME => Progress::Working,
            _ => Progress::Polling,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.line.lock().jobs.retain(|job| job.serial != self.serial);
    }
}
