//! A wave between its turns.
//!
//! At a barrier or its end, a wave in compiled code notes where it is and jumps straight to
//! the next wave's code. So the layout of [`Wave`] is fixed.

use crate::global_barrier::Ticket;
use crate::listener::{Listener, Stance};

/// A place in the code, by its number in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct NodeId(pub u32);

impl NodeId {
    /// The block that sets a wave's registers up.
    pub const ENTRY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum State {
    Ready,
    AtBarrier,
    AtGlobalBarrier,
    Ended,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Wave {
    pub state: State,
    pub at: NodeId,
    /// The address of the compiled code's entry for `at` and the wave's active lanes.
    pub entry: usize,
}

/// What is known of how a wave waits.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    /// For the global barrier that it is at.
    pub ticket: Option<Ticket>,
    pub listener: Listener,
    /// When it last waited, and when it last gave way for any other reason.
    pub waiting: Stance,
    pub yielding: Stance,
    pub last_wait: Option<NodeId>,
    /// Since then.
    pub has_slept: bool,
    /// Its registers stood still, but it may keep its state in memory. So it is interpreted, until
    /// that shows it to write.
    pub is_suspect: bool,
}
