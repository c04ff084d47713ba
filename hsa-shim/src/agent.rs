//! Agents: their handles, and what a program may change in them.

use std::collections::HashSet;

use wavehost_host::sync::Mutex;
use wavehost_runtime::{Agent, Gpu, ProcessLocal};

use crate::handles::Permanent;
use crate::prelude::*;

exports! {
    hsa_iterate_agents => |visit: Visitor<hsa_agent_t>, data: UserData| {
        visit_each(runtime()?.agents().map(handle), visit, data)
    };
    hsa_amd_agent_set_async_scratch_limit =>
        |gpu: Gpu, bytes: u64| Ok(gpu.set_scratch_budget(bytes)?);
    // The clock is read along with the rest, which is too quick to be worth skipping.
    hsa_amd_agent_preload => |gpu: Gpu, flags: u64| {
        Ok(gpu.prepare(flags & u64::from(HSA_AMD_AGENT_PRELOAD_SKIP_BLITS) == 0)?)
    };
    hsa_agent_get_exception_policies => |_: Agent, _: Profile, mask: Out<u16>| mask.put(0);
    #[in_order]
    hsa_amd_coherency_get_type => coherency;
    #[in_order]
    hsa_amd_coherency_set_type => set_coherency;
}

pub const INVALID_AGENT: Status = Status(HSA_STATUS_ERROR_INVALID_AGENT);

type Coherency = Member<HSA_AMD_COHERENCY_TYPE_COHERENT, HSA_AMD_COHERENCY_TYPE_NONCOHERENT>;

/// The agents that the program has asked to be coherent, by index.
static COHERENT: ProcessLocal<Mutex<HashSet<usize>>> = ProcessLocal::new();

pub fn handle(agent: Agent) -> hsa_agent_t {
    hsa_agent_t { handle: Permanent::Agent.handle(agent.index()) }
}

pub fn find(agent: hsa_agent_t) -> Result<Agent> {
    let index = Permanent::Agent.number(agent.handle).ok_or(INVALID_AGENT)?;
    runtime()?.agent(index).ok_or(INVALID_AGENT)
}

conversions! {
    |agent: hsa_agent_t| -> Agent { find(agent) }
    |agent: hsa_agent_t| -> Gpu { find(agent)?.gpu().ok_or(INVALID_AGENT) }
}

/// It is only remembered: since gfx9, each allocation has a coherence of its own.
fn coherency(agent: Agent, kind: Out<hsa_amd_coherency_type_t>) -> Result {
    agent.gpu().ok_or(INVALID_AGENT)?;
    kind.put(match COHERENT.get().lock().contains(&agent.index()) {
        true => HSA_AMD_COHERENCY_TYPE_COHERENT,
        false => HSA_AMD_COHERENCY_TYPE_NONCOHERENT,
    })
}

fn set_coherency(agent: Agent, Member(kind): Coherency) -> Result {
    agent.gpu().ok_or(INVALID_AGENT)?;
    let mut coherent = COHERENT.get().lock();
    match kind {
        HSA_AMD_COHERENCY_TYPE_COHERENT => coherent.insert(agent.index()),
        _ => coherent.remove(&agent.index()),
    };
    Ok(())
}
