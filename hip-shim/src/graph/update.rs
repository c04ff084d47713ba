//! What may be changed in an instantiated graph.

use super::operation::{Operation, Snapshot};
use super::order::Dependencies;
use crate::prelude::*;

/// Why one graph cannot take the place of another.
pub struct Mismatch {
    pub reason: hipGraphExecUpdateResult,
    pub node: NodeHandle,
}

impl Mismatch {
    pub const SHAPE: Self =
        Self { reason: hipGraphExecUpdateErrorTopologyChanged, node: NodeHandle::NULL };
}

/// Each step of `old`, with the step of `new` that takes its place in `hipGraphExecUpdate`. Partners
/// must have as many dependencies, but not the same ones.
pub fn pair_steps(old: &Snapshot, new: &Snapshot) -> Result<Vec<(usize, usize)>, Mismatch> {
    let (old_edges, new_edges) = (old.dependencies(), new.dependencies());
    let pairs = partners(&old_edges, &new_edges).ok_or(Mismatch::SHAPE)?;
    for &(ours, theirs) in &pairs {
        let is_as_dependent =
            old_edges.predecessors(ours).len() == new_edges.predecessors(theirs).len();
        let step = &new.steps[theirs];
        let reason = match (&old.steps[ours].operation, &step.operation) {
            (old, new) if old.kind() != new.kind() => hipGraphExecUpdateErrorNodeTypeChanged,
            (it, _)
                if old.device != new.device
                    && !matches!(it, Operation::Empty | Operation::Host(_)) =>
            {
                hipGraphExecUpdateErrorUnsupportedFunctionChange
            }
            (old, new) if old.direction().zip(new.direction()).is_some_and(|(a, b)| a != b) => {
                hipGraphExecUpdateErrorParametersChanged
            }
            _ if !is_as_dependent => hipGraphExecUpdateErrorTopologyChanged,
            _ => continue,
        };
        return Err(Mismatch { reason, node: step.node });
    }
    Ok(pairs)
}

/// Whether one child graph may take the place of another.
pub fn have_like_nodes(old: &Snapshot, new: &Snapshot) -> bool {
    let is_alike = |(ours, theirs): (usize, usize)| {
        old.steps[ours].operation.kind() == new.steps[theirs].operation.kind()
    };
    partners(&old.dependencies(), &new.dependencies())
        .is_some_and(|it| it.into_iter().all(is_alike))
}

fn partners(old: &Dependencies, new: &Dependencies) -> Option<Vec<(usize, usize)>> {
    let (old, new) = (old.breadth_first()?, new.breadth_first()?);
    (old.len() == new.len()).then(|| old.into_iter().zip(new).collect())
}
