//! Pools: each is one agent's memory with one kind of coherence.

use wavehost_kfd::PAGE_SIZE;
use wavehost_kfd::topology::MemoryBank;

use crate::memory::{BLOCK_SIZE, Source};
use crate::{Agent, Grain, Pool, PoolKind};

/// Whether an agent can use a pool's allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Never,
    Always,
    /// After [`Extent::allow`](crate::Extent::allow).
    OnRequest,
}

impl Agent {
    pub fn pools(self) -> impl Iterator<Item = Pool> {
        (0..self.state().pools.len()).map(move |index| Pool { owner: self, index })
    }

    pub fn pool(self, kind: PoolKind) -> Option<Pool> {
        self.pools().find(|pool| pool.kind() == kind)
    }

    /// The agent's ordinary memory: for a GPU, its coarse-grained VRAM.
    pub fn memory(self) -> Pool {
        Pool { owner: self, index: 0 }
    }
}

impl Pool {
    pub(super) fn source(self) -> &'static Source {
        &self.owner.state().pools[self.index]
    }

    pub fn owner(self) -> Agent {
        self.owner
    }

    /// Its place among [`Agent::pools`].
    pub fn index(self) -> usize {
        self.index
    }

    pub fn kind(self) -> PoolKind {
        self.source().kind
    }

    pub fn bank(self) -> &'static MemoryBank {
        &self.source().bank
    }

    pub fn is_host(self) -> bool {
        self.source().is_host
    }

    /// The largest allocation. Host memory spills over to other NUMA nodes.
    pub fn most(self) -> u64 {
        self.source().most
    }

    /// The multiple in which allocations waste least.
    pub fn best_granule(self) -> u64 {
        if self.is_host() { PAGE_SIZE } else { BLOCK_SIZE }
    }

    pub fn access(self, agent: Agent) -> Access {
        let reachable = || match self.kind() {
            PoolKind::Group => false,
            // Peers over PCIe cannot keep VRAM coherent.
            PoolKind::Global(Grain::Fine) => {
                agent.properties().hive_id == self.owner.properties().hive_id
            }
            _ => agent.gpu().is_some() || self.bank().heap_type == MemoryBank::PUBLIC_VRAM,
        };
        match agent.gpu() {
            _ if agent == self.owner => Access::Always,
            None if self.is_host() => Access::Always,
            Some(_) if self.is_host() => Access::OnRequest,
            _ if reachable() && agent.link_to(self.owner).is_some() => Access::OnRequest,
            _ => Access::Never,
        }
    }

    pub fn reaches(self, agent: Agent) -> bool {
        self.access(agent) != Access::Never
    }
}
