//! Memory pools, and regions, which are the standard's name for the same things.

use wavehost_runtime::topology::Link;
use wavehost_runtime::{Access, Agent, Grain, PAGE_SIZE, Pool, PoolKind};

use crate::handles::Permanent;
use crate::prelude::*;
use crate::release::has_hip_before;

exports! {
    hsa_amd_agent_iterate_memory_pools => iterate;
    hsa_agent_iterate_regions => iterate_regions;
    hsa_region_get_info => region_info;
    hsa_amd_memory_pool_get_info => info;
    hsa_amd_agent_memory_pool_get_info => info_for_agent;
    hsa_amd_memory_pool_can_migrate =>
        |_from: Pool, _to: Pool, possible: Out<bool>| possible.put(false);
}

const POOLS_PER_AGENT: usize = 8;

pub fn handle(pool: Pool) -> hsa_amd_memory_pool_t {
    let number = pool.owner().index() * POOLS_PER_AGENT + pool.index();
    hsa_amd_memory_pool_t { handle: Permanent::Pool.handle(number) }
}

pub fn find(handle: u64, otherwise: hsa_status_t) -> Result<Pool> {
    let runtime = runtime()?;
    let pool =
        |number| runtime.agent(number / POOLS_PER_AGENT)?.pools().nth(number % POOLS_PER_AGENT);
    Permanent::Pool.number(handle).and_then(pool).ok_or(Status(otherwise))
}

conversions! {
    |pool: hsa_amd_memory_pool_t| -> Pool { find(pool.handle, HSA_STATUS_ERROR_INVALID_MEMORY_POOL) }
    |region: hsa_region_t| -> Pool { find(region.handle, HSA_STATUS_ERROR_INVALID_REGION) }
}

fn iterate(agent: Agent, visit: Visitor<hsa_amd_memory_pool_t>, data: UserData) -> Result {
    visit_each(agent.pools().map(handle), visit, data)
}

/// A GPU's regions include those of the host, in which it finds its kernel arguments. Of those, the
/// fine-grained come first.
fn iterate_regions(agent: Agent, visit: Visitor<hsa_region_t>, data: UserData) -> Result {
    let own = agent.pools().filter(|pool| !pool.is_host());
    let mut host: Vec<_> = agent.nearest_cpu().pools().collect();
    host.sort_by_key(|pool| {
        !matches!(pool.kind(), PoolKind::Global(Grain::Fine) | PoolKind::KernelArguments)
    });
    let region = |pool| hsa_region_t { handle: handle(pool).handle };
    visit_each(own.chain(host).map(region), visit, data)
}

fn global_flags(pool: Pool) -> u32 {
    match pool.kind() {
        PoolKind::Global(Grain::Coarse) => HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED,
        PoolKind::Global(Grain::Fine) => HSA_REGION_GLOBAL_FLAG_FINE_GRAINED,
        // AMD's HIP 5 aborts at a host pool that is neither fine nor coarse.
        PoolKind::Global(Grain::ExtendedFine) if pool.is_host() && has_hip_before((6, 0)) => {
            HSA_REGION_GLOBAL_FLAG_FINE_GRAINED | HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED
        }
        PoolKind::Global(Grain::ExtendedFine) => HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED,
        PoolKind::KernelArguments => {
            HSA_REGION_GLOBAL_FLAG_FINE_GRAINED | HSA_REGION_GLOBAL_FLAG_KERNARG
        }
        PoolKind::Group => 0,
    }
}

/// The attributes that pools and regions share, under the same numbers.
fn common_info(pool: Pool, attribute: u32, answer: Answer) -> Result {
    let is_global = pool.kind() != PoolKind::Group;
    match attribute {
        HSA_REGION_INFO_SEGMENT => {
            answer.is(if is_global { HSA_REGION_SEGMENT_GLOBAL } else { HSA_REGION_SEGMENT_GROUP })
        }
        HSA_REGION_INFO_GLOBAL_FLAGS => answer.is(global_flags(pool)),
        HSA_REGION_INFO_SIZE => answer.is(pool.bank().size_in_bytes),
        HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED => answer.is(is_global),
        HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE | HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT => {
            answer.is(if is_global { PAGE_SIZE } else { 0 })
        }
        _ => Err(INVALID_ARGUMENT),
    }
}

fn region_info(pool: Pool, attribute: hsa_region_info_t, answer: Answer) -> Result {
    match attribute {
        HSA_REGION_INFO_ALLOC_MAX_SIZE => answer.is(pool.most()),
        HSA_AMD_REGION_INFO_HOST_ACCESSIBLE => answer.is(pool.is_host()),
        HSA_AMD_REGION_INFO_BUS_WIDTH => answer.is(pool.bank().width),
        HSA_AMD_REGION_INFO_MAX_CLOCK_FREQUENCY => answer.is(pool.bank().mem_clk_max),
        HSA_AMD_REGION_INFO_BASE => {
            let group = pool.owner().gpu().filter(|_| pool.kind() == PoolKind::Group);
            answer.is(group.map_or(0, |gpu| gpu.apertures().lds_base))
        }
        _ => common_info(pool, attribute, answer),
    }
}

fn info(pool: Pool, attribute: hsa_amd_memory_pool_info_t, answer: Answer) -> Result {
    let is_global = pool.kind() != PoolKind::Group;
    match attribute {
        HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE => answer.is(pool.most()),
        HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL => answer.is(pool.is_host()),
        HSA_AMD_MEMORY_POOL_INFO_LOCATION if is_global => answer.is(match pool.is_host() {
            true => HSA_AMD_MEMORY_POOL_LOCATION_CPU,
            false => HSA_AMD_MEMORY_POOL_LOCATION_GPU,
        }),
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE => {
            answer.is(if is_global { pool.best_granule() } else { 0 })
        }
        _ => common_info(pool, attribute, answer),
    }
}

fn info_for_agent(
    agent: Agent,
    pool: Pool,
    attribute: hsa_amd_agent_memory_pool_info_t,
    answer: Answer,
) -> Result {
    let access = pool.access(agent);
    let link = agent.link_to(pool.owner()).filter(|_| access != Access::Never);
    match attribute {
        HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS => answer.is(match access {
            Access::Never => HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED,
            Access::Always => HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT,
            Access::OnRequest => HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT,
        }),
        // The driver describes even an indirect path as one link.
        HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS => answer.is(u32::from(link.is_some())),
        HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO => {
            answer.is(link.map(link_info).unwrap_or_default())
        }
        _ => Err(INVALID_ARGUMENT),
    }
}

fn link_info(link: &Link) -> hsa_amd_memory_pool_link_info_t {
    hsa_amd_memory_pool_link_info_t {
        min_latency: link.min_latency,
        max_latency: link.max_latency,
        min_bandwidth: link.min_bandwidth,
        max_bandwidth: link.max_bandwidth,
        atomic_support_32bit: link.has_32_bit_atomics(),
        atomic_support_64bit: link.has_64_bit_atomics(),
        coherent_support: link.is_coherent(),
        link_type: match link.r#type {
            Link::HYPERTRANSPORT => HSA_AMD_LINK_INFO_TYPE_HYPERTRANSPORT,
            Link::QPI => HSA_AMD_LINK_INFO_TYPE_QPI,
            Link::INFINIBAND => HSA_AMD_LINK_INFO_TYPE_INFINBAND,
            Link::XGMI => HSA_AMD_LINK_INFO_TYPE_XGMI,
            _ => HSA_AMD_LINK_INFO_TYPE_PCIE,
        },
        numa_distance: link.weight,
    }
}
