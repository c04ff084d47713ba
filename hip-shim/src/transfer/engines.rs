//! Which copies may go to a copy engine.
//!
//! An engine runs the copies of all streams in order, so one that waits there for a kernel holds up
//! the rest, and for ever if that kernel is waiting for one of them. So while one timeline has an
//! engine wait, no other uses it.

use crate::device::Device;
use crate::prelude::*;
use crate::queue::Fence;

/// A set of engines. Each device has one for uploads and one for downloads.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct EngineSet(u128);

impl EngineSet {
    /// The engines of which HSA may pick one, for a copy between the memory of two owners that
    /// `device` has asked for. None stands for the host.
    pub fn for_copy(device: &Device, to: Option<&Device>, from: Option<&Device>) -> Self {
        let of = |device: &Device, engines: u128| engines.rotate_left(2 * device.ordinal as u32);
        Self(match (to, from) {
            (Some(to), None) => of(to, 0b01),
            (None, Some(from)) => of(from, 0b10),
            _ => of(to.unwrap_or(device), 0b11) | of(from.unwrap_or(device), 0b11),
        })
    }
}

struct Claim {
    timeline: u64,
    engines: EngineSet,
    /// What the copy waits for. With none, the claim lasts only while the copy is handed over.
    obstacle: Option<Fence>,
}

pub(super) struct Engines(Mutex<Vec<Claim>, rank::Engines>);

impl Engines {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Calls `submit`, unless its copy could hold up another timeline's or be held up by one.
    pub fn admit<T>(
        &self,
        timeline: u64,
        engines: EngineSet,
        obstacle: Option<Fence>,
        submit: impl FnOnce() -> T,
    ) -> Option<T> {
        let is_own = |claim: &Claim| claim.timeline == timeline && claim.engines == engines;
        let (waits, mut claims) = (obstacle.is_some(), self.0.lock());
        claims.retain(|claim| !claim.obstacle.as_ref().is_some_and(Fence::is_complete));
        let mut rivals =
            claims.iter().filter(|it| it.timeline != timeline && it.engines.0 & engines.0 != 0);
        if rivals.any(|rival| waits || rival.obstacle.is_some()) {
            return None;
        }
        claims.retain(|claim| !is_own(claim));
        claims.push(Claim { timeline, engines, obstacle });
        drop(claims);
        let submitted = submit();
        if !waits {
            self.0.lock().retain(|claim| !is_own(claim));
        }
        Some(submitted)
    }
}
