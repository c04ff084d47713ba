//! The hardware queues of one device, created on demand and lent to timelines that have work.

use std::collections::VecDeque;

use once_cell::sync::OnceCell;
use wavehost_abi::hsa::*;

use super::ring::{Queue, Writer};
use super::team::{Roster, Team};
use crate::device::Device;
use crate::prelude::*;
use crate::settings::settings;

/// Numbered as HIP numbers them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    High = -1,
    Normal = 0,
    Low = 1,
}

impl Priority {
    pub fn nearest(number: c_int) -> Self {
        match number {
            ..0 => Self::High,
            0 => Self::Normal,
            1.. => Self::Low,
        }
    }
}

#[derive(Default)]
pub struct QueuePool {
    /// One for each priority.
    classes: [Class; 3],
    cooperative: OnceCell<Queue>,
}

#[derive(Default)]
pub(super) struct Class {
    pub roster: Roster,
    queues: Mutex<Queues, rank::QueuePool>,
}

/// Each with the team that it was last lent to. The one that has been busy longest is first.
type Queues = VecDeque<(&'static Queue, Team)>;

/// The use of a shared queue, until that is found idle and lent again.
#[derive(Clone, Copy)]
pub(super) struct Lease {
    queue: &'static Queue,
    term: u64,
}

impl QueuePool {
    pub(super) fn class(&self, priority: Priority) -> &Class {
        &self.classes[(priority as isize + 1) as usize]
    }

    /// An idle queue if there is one, else a new one within the limit, else a busy one of `team`'s.
    /// A team that has none by then gets a new one all the same.
    ///
    /// The queue that has been busy longest is avoided too: its kernel is the likeliest to be
    /// waiting for the very work that is looking for a queue.
    pub(super) fn lend(
        &self,
        device: &'static Device,
        priority: Priority,
        team: Team,
    ) -> Result<Lease> {
        let mut queues = self.class(priority).queues.lock();
        let limit = settings().hardware_queues;
        let is_full = queues.len() >= 2 * limit;
        let is_spared = |index: usize| {
            queues[index].1 != team && queues.len() > limit && is_needed(&queues, index, is_full)
        };
        let idle = (0..queues.len()).rfind(|it| !is_spared(*it) && claim_if_idle(queues[*it].0));
        if let Some((queue, _)) = idle.and_then(|index| queues.remove(index)) {
            queues.push_back((queue, team));
            return Ok(Lease::of(queue));
        }
        if queues.len() >= limit {
            queues.iter().for_each(|(queue, _)| close(queue));
            let avoided = usize::from(limit > 1 && !is_full);
            // There are many more teams of branches than a GPU has queues.
            let joins_any = is_full && matches!(team, Team::Branch { .. });
            let shared = share(&mut queues, avoided, |other| other == team)
                .or_else(|| share(&mut queues, 0, |other| joins_any && other != Team::Library));
            if let Some(lease) = shared {
                return Ok(lease);
            }
        }
        match create(device, priority) {
            Ok(queue) => {
                let queue = Box::leak(Box::new(queue));
                queues.push_back((queue, team));
                Ok(Lease::of(queue))
            }
            Err(error) => share(&mut queues, 0, |_| true).ok_or(error),
        }
    }

    /// The queue on which all the workgroups of a kernel are resident together.
    pub fn cooperative(&self, device: &'static Device) -> Result<&Queue> {
        self.cooperative.get_or_try_init(|| Queue::new(device, HSA_QUEUE_TYPE_COOPERATIVE))
    }
}

impl Lease {
    fn of(queue: &'static Queue) -> Self {
        Self { queue, term: queue.term.load(Ordering::Relaxed) }
    }

    /// If so, all that was written under the lease has finished.
    pub fn has_ended(self) -> bool {
        self.queue.term.load(Ordering::Acquire) != self.term
    }

    pub fn was_last_used_by(self, user: u64) -> bool {
        self.queue.last_user.load(Ordering::Relaxed) == user
    }

    /// None if the lease has ended.
    pub fn writer(self, user: u64) -> Option<Writer<'static>> {
        // The first look keeps us from waiting for the queue's next user.
        (!self.has_ended()).then(|| self.queue.writer(user)).filter(|_| !self.has_ended())
    }
}

fn claim_if_idle(queue: &Queue) -> bool {
    let Some(mut ring) = queue.ring.try_lock() else { return false };
    let is_idle = ring.is_idle();
    if is_idle {
        ring.open = true;
        queue.term.fetch_add(1, Ordering::Release);
    }
    is_idle
}

fn create(device: &'static Device, priority: Priority) -> Result<Queue> {
    let mut queue = Queue::new(device, HSA_QUEUE_TYPE_MULTI)?;
    let ring = queue.ring.get_mut();
    ring.open = true;
    match priority {
        Priority::High => ring.queue.set_priority(HSA_AMD_QUEUE_PRIORITY_HIGH)?,
        Priority::Low => ring.queue.set_priority(HSA_AMD_QUEUE_PRIORITY_LOW)?,
        Priority::Normal => {}
    }
    Ok(queue)
}

/// Whether the queue's team, left without it, would have to share the queue that has been busy
/// longest, or to add to a pool that is full. So there are at most three times the limit, and one.
fn is_needed(queues: &Queues, index: usize, is_full: bool) -> bool {
    let team = queues[index].1;
    match queues.iter().filter(|(_, other)| *other == team).count() {
        1 => is_full && !matches!(team, Team::Branch { .. }),
        2 => index > 0 && queues[0].1 == team,
        _ => false,
    }
}

/// Takes the busy queues of some teams in turn, but for the first `avoided`. The one that has been
/// busy longest is the last resort, and keeps its place.
fn share(queues: &mut Queues, avoided: usize, is_open: impl Fn(Team) -> bool) -> Option<Lease> {
    let candidates = (avoided..queues.len()).filter(|index| is_open(queues[*index].1));
    let chosen = candidates.min_by_key(|index| (*index == 0, *index))?;
    let lease = Lease::of(queues[chosen].0);
    if chosen > 0 {
        queues.make_contiguous()[chosen..].rotate_left(1);
    }
    Some(lease)
}

/// Ends the queue's work with a barrier, without which it would never be known to be idle.
fn close(queue: &Queue) {
    if let Some(mut ring) = queue.ring.try_lock()
        && ring.open
        && ring.queue.has_room()
        && ring.barrier(None, None).is_ok()
    {
        ring.queue.ring_doorbell();
    }
}
