//! A sequence of work that a device runs in order, wherever each piece goes.

use std::collections::VecDeque;

use super::fence::Fence;
use super::pool::{Lease, Priority, QueuePool};
use super::ring::{Queue, Writer};
use super::team::Team;
use crate::device::Device;
use crate::hsa::Signal;
use crate::prelude::*;

/// Where a timeline's kernels run.
#[derive(Clone)]
pub enum Placement {
    /// On whichever of the device's queues is free when the timeline has work again.
    Shared(Priority),
    Fixed(Arc<Queue>),
}

/// Nothing that a timeline submits waits for the host, so timelines that share a queue delay each
/// other only for as long as their kernels run.
pub struct Timeline {
    pub device: &'static Device,
    pub queues: &'static QueuePool,
    id: u64,
    placement: Placement,
    team: Team,
    /// The shared queue last written to.
    lease: Option<Lease>,
    tail: Tail,
    /// Fences that must not be reused yet, each with that of the copy that waits for it.
    awaited_by_engines: VecDeque<(Fence, Fence)>,
}

/// How the work so far ends.
enum Tail {
    Finished,
    /// With packets in the queue that no fence follows.
    Open,
    /// With a barrier in the queue.
    Barrier(Fence),
    /// With a copy engine's work, which may be waiting `behind` that of a queue.
    Engine {
        done: Fence,
        behind: Option<Fence>,
    },
}

impl Timeline {
    /// A stream's timeline.
    pub fn new(device: &'static Device, queues: &'static QueuePool, placement: Placement) -> Self {
        let team = match placement {
            Placement::Shared(priority) => queues.class(priority).roster.enrol(),
            Placement::Fixed(_) => Team::Library,
        };
        Self::in_team(device, queues, placement, team)
    }

    /// A timeline for one branch of the graphs that are launched on this one.
    pub fn branch(
        &self,
        device: &'static Device,
        queues: &'static QueuePool,
        priority: Priority,
        branch: usize,
    ) -> Self {
        Self::in_team(device, queues, Placement::Shared(priority), self.team.branch(branch))
    }

    fn in_team(
        device: &'static Device,
        queues: &'static QueuePool,
        placement: Placement,
        team: Team,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self {
            device,
            queues,
            id,
            placement,
            team,
            lease: None,
            tail: Tail::Finished,
            awaited_by_engines: VecDeque::new(),
        }
    }

    /// Has `submit` put work on a timeline of its own, and waits for it.
    pub fn run(
        device: &'static Device,
        queues: &'static QueuePool,
        submit: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        let mut timeline =
            Self::in_team(device, queues, Placement::Shared(Priority::Normal), Team::Library);
        let submitted = submit(&mut timeline);
        timeline.fence()?.map_or(Ok(()), |fence| fence.wait()).and(submitted)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// Access to a queue in which packets follow the work so far.
    pub fn writer(&mut self) -> Result<Writer<'_>> {
        let mut writer = match self.placement {
            Placement::Shared(priority) => self.shared_writer(priority)?,
            Placement::Fixed(ref queue) => queue.writer(self.id),
        };
        if let Tail::Engine { done: copy, .. } = &self.tail
            && !copy.is_complete()
        {
            writer.ring.barrier(Some(copy), None)?;
        }
        self.tail = Tail::Open;
        Ok(writer)
    }

    /// Has `submit` write to `queue` instead, in order with what comes before and after.
    pub fn detour(
        &mut self,
        queue: &Queue,
        submit: impl FnOnce(&mut Writer<'_>) -> Result,
    ) -> Result {
        let before = self.fence()?;
        let mut writer = queue.writer(self.id);
        writer.ring.barrier(before.as_ref(), None)?;
        submit(&mut writer)?;
        let done = writer.ring.barrier(None, None)?;
        drop(writer);
        self.wait_for(&done)
    }

    /// A fence after the work so far, unless that has finished.
    pub fn fence(&mut self) -> Result<Option<Fence>> {
        self.refresh();
        match &self.tail {
            Tail::Finished => Ok(None),
            Tail::Open => self.barrier(None, None).map(Some),
            Tail::Barrier(fence) | Tail::Engine { done: fence, .. } => Ok(Some(fence.clone())),
        }
    }

    /// Has the GPU complete `fence`, and stamp it with the time, after the work so far.
    pub fn signal(&mut self, fence: &Fence) -> Result {
        self.barrier(None, Some(fence.clone())).map(drop)
    }

    /// Holds later work back until `fence`, which has been submitted, completes.
    pub fn wait_for(&mut self, fence: &Fence) -> Result {
        if fence.is_complete() { Ok(()) } else { self.barrier(Some(fence), None).map(drop) }
    }

    /// The fence after the timeline's unfinished kernels, which work for an engine would wait for.
    pub fn obstacle(&mut self) -> Result<Option<Fence>> {
        match &self.tail {
            Tail::Engine { behind, .. } => Ok(behind.clone().filter(|it| !it.is_complete())),
            _ => self.fence(),
        }
    }

    /// Has `start` give an engine a copy that waits for its first signal and completes its second.
    pub fn use_engine(&mut self, start: impl FnOnce(Option<Signal>, Signal) -> Result) -> Result {
        let behind = self.obstacle()?;
        self.use_engine_behind(behind, start)
    }

    /// The same, for a caller that has just asked for the [`Self::obstacle`].
    pub fn use_engine_behind(
        &mut self,
        behind: Option<Fence>,
        start: impl FnOnce(Option<Signal>, Signal) -> Result,
    ) -> Result {
        let before = self.fence()?;
        let done = Fence::after_outside_write()?;
        start(before.as_ref().map(Fence::signal), done.signal())?;
        done.mark_submitted();
        while self.awaited_by_engines.pop_front_if(|(_, copy)| copy.is_complete()).is_some() {}
        self.awaited_by_engines.extend(before.map(|before| (before, done.clone())));
        self.tail = Tail::Engine { done, behind };
        Ok(())
    }

    fn barrier(&mut self, after: Option<&Fence>, done: Option<Fence>) -> Result<Fence> {
        let done = self.writer()?.ring.barrier(after, done)?;
        self.tail = Tail::Barrier(done.clone());
        Ok(done)
    }

    pub fn has_work_in_queue(&mut self) -> bool {
        self.refresh();
        matches!(self.tail, Tail::Open | Tail::Barrier(_))
    }

    fn refresh(&mut self) {
        let has_finished = match &self.tail {
            Tail::Finished => false,
            Tail::Open => self.lease.is_some_and(Lease::has_ended),
            Tail::Barrier(fence) | Tail::Engine { done: fence, .. } => fence.is_complete(),
        };
        if has_finished {
            self.tail = Tail::Finished;
        }
    }

    /// A timeline stays on a queue while it has work there, or until somebody else uses it.
    fn shared_writer(&mut self, priority: Priority) -> Result<Writer<'static>> {
        let (id, lease) = (self.id, self.lease);
        let mut lease = lease.filter(|it| it.was_last_used_by(id) || self.has_work_in_queue());
        loop {
            if let Some(writer) = lease.and_then(|lease| lease.writer(id)) {
                self.lease = lease;
                return Ok(writer);
            }
            lease = Some(self.queues.lend(self.device, priority, self.team)?);
        }
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if let Placement::Shared(priority) = self.placement {
            self.queues.class(priority).roster.leave(self.team);
        }
    }
}
