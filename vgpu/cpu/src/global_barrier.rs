//! Global wave sync (GWS): the barriers across workgroups that grid sync uses before gfx11.

use wavehost_host::sync::Mutex;

const RESOURCES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Resource {
    /// Arrivals still to come before the one that opens the barrier.
    pending: u32,
    round: u64,
}

/// A wave's place at a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    resource: usize,
    round: u64,
}

/// One GPU's GWS resources. They outlive a dispatch: one kernel sets up what the next one uses.
pub struct GlobalBarriers(Mutex<[Resource; RESOURCES]>);

impl Default for GlobalBarriers {
    fn default() -> Self {
        Self(Mutex::new([Resource::default(); RESOURCES]))
    }
}

impl GlobalBarriers {
    pub fn init(&self, resource: u32, count: u32) {
        self.0.lock()[resource as usize % RESOURCES].pending = count;
    }

    pub fn arrive(&self, resource: u32, next_count: u32) -> Ticket {
        let resource = resource as usize % RESOURCES;
        let state = &mut self.0.lock()[resource];
        let round = state.round;
        *state = match state.pending.checked_sub(1) {
            Some(pending) => Resource { pending, round },
            None => Resource { pending: next_count, round: round + 1 },
        };
        Ticket { resource, round }
    }

    pub fn is_open(&self, ticket: Ticket) -> bool {
        self.0.lock()[ticket.resource].round != ticket.round
    }
}
