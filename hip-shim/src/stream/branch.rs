//! The streams in which the branches of a graph run, beside the one that it is launched in.

use std::sync::Arc;

use super::{Kind, OwnedStream, Stream};
use crate::device::Device;

#[derive(Clone, Copy, PartialEq)]
pub struct Branch {
    pub device: &'static Device,
    /// Branches of different teams do not share a hardware queue.
    pub team: usize,
    /// Tells apart the branches of one team.
    pub rank: usize,
}

impl Stream {
    /// The stream is made on first use, and serves every graph that is launched in this one.
    pub fn branch(&self, branch: Branch) -> Arc<Self> {
        let mut branches = self.branches.lock();
        if let Some((_, stream)) = branches.iter().find(|(known, _)| *known == branch) {
            return Arc::clone(stream);
        }
        let timeline = self.state.lock().timeline.branch(branch.device, self.priority, branch.team);
        let stream = Self::on(timeline, Kind::NonBlocking, self.priority, None);
        branches.push((branch, OwnedStream(stream.clone())));
        stream
    }
}
