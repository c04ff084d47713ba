//! The attributes of agents and of their caches.

use wavehost_runtime::topology::Cache;
use wavehost_runtime::{Agent, Gpu, Queue};

use crate::agent::handle;
use crate::extension::extension_bits;
use crate::handles::Permanent;
use crate::prelude::*;
use crate::{image, isa, system};

exports! {
    hsa_agent_get_info => info;
    #[in_order]
    hsa_agent_iterate_caches => |agent: Agent, visit: Visitor<hsa_cache_t>, data: UserData| {
        let number = |index| agent.index() * CACHE_LEVELS + index;
        let handle = |index| hsa_cache_t { handle: Permanent::Cache.handle(number(index)) };
        visit_each((0..agent.caches().len().min(CACHE_LEVELS)).map(handle), visit, data)
    };
    hsa_cache_get_info => cache_info;
}

const NAME_SIZE: usize = 64;
/// What AMD's runtime allows one process on one GPU.
const MOST_QUEUES: u32 = 128;
/// AMD's runtime keeps ten bits, and programs compare versions as it gives them.
const FIRMWARE_VERSION_MASK: u32 = 0x3ff;
const CACHE_LEVELS: usize = 4;

fn name(agent: Agent) -> &'static str {
    agent.gpu().map_or_else(|| agent.product_name(), |gpu| gpu.target().processor.name())
}

fn uuid(agent: Agent) -> String {
    match (agent.gpu(), agent.properties().unique_id) {
        (None, _) => "CPU-XX\0".to_owned(),
        (Some(_), 0) => "GPU-XX\0".to_owned(),
        (Some(_), id) => format!("GPU-{id:016x}\0"),
    }
}

/// The value for a GPU; a CPU answers zero.
fn if_gpu<T: Default>(agent: Agent, value: impl FnOnce(Gpu) -> T) -> T {
    agent.gpu().map(value).unwrap_or_default()
}

fn info(agent: Agent, attribute: hsa_agent_info_t, answer: Answer) -> Result {
    let is_gpu = agent.gpu().is_some();
    let either = |gpu: u32, cpu: u32| if is_gpu { gpu } else { cpu };
    match attribute {
        HSA_AGENT_INFO_NAME => answer.text(name(agent), NAME_SIZE),
        HSA_AGENT_INFO_VENDOR_NAME => answer.text(if is_gpu { "AMD" } else { "CPU" }, NAME_SIZE),
        HSA_AGENT_INFO_DEVICE => answer.is(either(HSA_DEVICE_TYPE_GPU, HSA_DEVICE_TYPE_CPU)),
        HSA_AGENT_INFO_NODE => answer.is(agent.node().id),
        HSA_AGENT_INFO_FEATURE => answer.is(either(HSA_AGENT_FEATURE_KERNEL_DISPATCH, 0)),
        HSA_AGENT_INFO_MACHINE_MODEL => answer.is(HSA_MACHINE_MODEL_LARGE),
        HSA_AGENT_INFO_PROFILE => answer.is(either(HSA_PROFILE_BASE, HSA_PROFILE_FULL)),
        HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE
        | HSA_AGENT_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
            answer.is(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        HSA_AGENT_INFO_FAST_F16_OPERATION => answer.is(is_gpu),
        HSA_AGENT_INFO_WAVEFRONT_SIZE => answer.is(agent.properties().wave_front_size),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => {
            answer.is([either(isa::LARGEST_WORKGROUP, 0) as u16; 3])
        }
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => answer.is(either(isa::LARGEST_WORKGROUP, 0)),
        HSA_AGENT_INFO_GRID_MAX_DIM => answer.is([either(u32::MAX, 0); 3]),
        HSA_AGENT_INFO_GRID_MAX_SIZE => answer.is(either(u32::MAX, 0)),
        HSA_AGENT_INFO_FBARRIER_MAX_SIZE => answer.is(either(isa::FINE_BARRIERS, 0)),
        HSA_AGENT_INFO_QUEUES_MAX => answer.is(either(MOST_QUEUES, 0)),
        HSA_AGENT_INFO_QUEUE_MIN_SIZE => answer.is(either(Queue::LEAST_CAPACITY, 0)),
        HSA_AGENT_INFO_QUEUE_MAX_SIZE => answer.is(either(Queue::MOST_CAPACITY, 0)),
        HSA_AGENT_INFO_QUEUE_TYPE => answer.is(HSA_QUEUE_TYPE_MULTI),
        HSA_AGENT_INFO_CACHE_SIZE => {
            let size =
                |level| cache_at(agent, level as u32 + 1).map_or(0, |cache| cache.size * 1024);
            answer.is(std::array::from_fn::<_, CACHE_LEVELS, _>(size))
        }
        HSA_AGENT_INFO_ISA => answer.is(if_gpu(agent, |gpu| isa::handle(gpu.target()))),
        HSA_AGENT_INFO_EXTENSIONS => answer.is(extension_bits(Some(agent))),
        HSA_AGENT_INFO_VERSION_MAJOR => answer.is(system::VERSION.0),
        HSA_AGENT_INFO_VERSION_MINOR => answer.is(system::VERSION.1),
        _ => amd_info(agent, attribute, answer),
    }
}

fn amd_info(agent: Agent, attribute: hsa_amd_agent_info_t, answer: Answer) -> Result {
    let chip = agent.properties();
    match attribute {
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES
        | HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT
        | HSA_AMD_AGENT_INFO_MEMORY_WIDTH
        | HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY
            if agent.gpu().is_none() =>
        {
            Err(INVALID_ARGUMENT)
        }
        HSA_AMD_AGENT_INFO_PRODUCT_NAME => answer.text(agent.product_name(), NAME_SIZE),
        HSA_AMD_AGENT_INFO_UUID => answer.bytes(uuid(agent).as_bytes()),
        HSA_AMD_AGENT_INFO_CHIP_ID => answer.is(chip.device_id),
        HSA_AMD_AGENT_INFO_ASIC_REVISION => answer.is(chip.asic_revision()),
        HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID => {
            answer.is(if_gpu(agent, Gpu::device_info).map_or(0, |info| info.family))
        }
        HSA_AMD_AGENT_INFO_UCODE_VERSION => answer.is(chip.fw_version & FIRMWARE_VERSION_MASK),
        HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION => {
            answer.is(chip.sdma_fw_version & FIRMWARE_VERSION_MASK)
        }
        HSA_AMD_AGENT_INFO_DRIVER_NODE_ID => answer.is(agent.node().id),
        HSA_AMD_AGENT_INFO_DRIVER_UID => answer.is(agent.node().gpu_id),
        HSA_AMD_AGENT_INFO_BDFID => answer.is(chip.location_id),
        HSA_AMD_AGENT_INFO_DOMAIN => answer.is(chip.domain),
        HSA_AMD_AGENT_INFO_NEAREST_CPU => answer.is(if_gpu(agent, |_| handle(agent.nearest_cpu()))),

        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT
        | HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT => {
            answer.is(agent.gpu().map_or(chip.cpu_cores_count, |_| chip.compute_units()))
        }
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU => answer.is(chip.simd_per_cu),
        HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => {
            answer.is(chip.simd_per_cu * chip.max_waves_per_simd)
        }
        HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES => {
            answer.is(if_gpu(agent, |_| chip.shader_engines()))
        }
        HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE => answer.is(chip.simd_arrays_per_engine),
        HSA_AMD_AGENT_INFO_NUM_XCC => answer.is(if_gpu(agent, |_| chip.xccs())),
        HSA_AMD_AGENT_INFO_NUM_SDMA_ENG => answer.is(chip.num_sdma_engines),
        HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG => answer.is(chip.num_sdma_xgmi_engines),
        HSA_AMD_AGENT_INFO_MAX_ADDRESS_WATCH_POINTS => answer.is(chip.watch_points()),
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES => answer.is(chip.num_gws > 0),
        HSA_AMD_AGENT_INFO_AQL_EXTENSIONS => answer.is(0u64),
        HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY => answer.is(match agent.gpu() {
            Some(_) => chip.max_engine_clk_fcompute,
            None => chip.max_engine_clk_ccompute,
        }),
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => {
            answer.is(agent.gpu().map_or(system::TIMESTAMP_FREQUENCY, Gpu::ticks_per_second))
        }
        HSA_AMD_AGENT_INFO_CLOCK_COUNTERS => {
            let now = agent.gpu().map(Gpu::clock_counters).transpose()?.unwrap_or_default();
            answer.is(hsa_amd_clock_counters_t {
                gpu_clock_counter: now.gpu_clock_counter,
                cpu_clock_counter: now.cpu_clock_counter,
                system_clock_counter: now.system_clock_counter,
                system_clock_frequency: now.system_clock_freq,
            })
        }

        HSA_AMD_AGENT_INFO_CACHELINE_SIZE => {
            let listed = cache_at(agent, 2).map(|cache| cache.cache_line_size);
            // Older kernels list zero.
            answer.is(listed.filter(|&size| size > 0).unwrap_or(64))
        }
        HSA_AMD_AGENT_INFO_MEMORY_WIDTH => answer.is(agent.memory().bank().width),
        HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY => answer.is(agent.memory().bank().mem_clk_max),
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL => {
            answer.is(agent.gpu().ok_or(INVALID_ARGUMENT)?.available_memory()?)
        }
        HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES => {
            // The constant is a bit's position, although it is written as a mask.
            answer.is(u64::from(if_gpu(agent, Gpu::is_integrated))
                << HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU)
        }
        HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS => {
            answer.is(agent.gpu().is_none() || chip.has_coherent_host_access())
        }
        HSA_AMD_AGENT_INFO_IOMMU_SUPPORT => answer.is(HSA_IOMMU_SUPPORT_NONE),
        HSA_AMD_AGENT_INFO_HDP_FLUSH => {
            let registers = if_gpu(agent, Gpu::flush_registers);
            answer
                .is(registers.map_or([0; 2], |first| [first.0, first.0 + size_of::<u32>() as u64]))
        }
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX => answer.is(if_gpu(agent, Gpu::most_scratch)),
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT => answer.is(if_gpu(agent, Gpu::scratch_budget)),

        // ROCm 10 asks for features that we do not offer. A cluster of one workgroup is none.
        HSA_AMD_AGENT_INFO_PM4_EMULATION
        | HSA_AMD_AGENT_INFO_HAS_EXPERT_SCHED_MODE
        | HSA_AMD_AGENT_INFO_HOST_ALLOC_DMABUF_SUPPORTED => answer.is(false),
        HSA_AMD_AGENT_INFO_LUID => answer.is([0u32; 2]),
        HSA_AMD_AGENT_INFO_MAX_DATA_PREFETCH_REGIONS => answer.is(0u32),
        HSA_AMD_AGENT_INFO_CLUSTER_MAX_DIM => answer.is(if_gpu(agent, |_| [1u64; 3])),
        HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE => answer.is(if_gpu(agent, |_| 1u64)),
        _ => image::agent_info(agent, attribute, answer),
    }
}

fn cache_at(agent: Agent, level: u32) -> Option<&'static Cache> {
    agent.caches().iter().find(|cache| cache.level == level)
}

fn cache_info(cache: hsa_cache_t, attribute: hsa_cache_info_t, answer: Answer) -> Result {
    let runtime = runtime()?;
    let found = Permanent::Cache.number(cache.handle).and_then(|number| {
        let agent = runtime.agent(number / CACHE_LEVELS)?;
        Some((agent, agent.caches().get(number % CACHE_LEVELS)?))
    });
    let (agent, cache) = found.ok_or(Status(HSA_STATUS_ERROR_INVALID_CACHE))?;
    let name = format!("{} L{}", name(agent), cache.level);
    match attribute {
        HSA_CACHE_INFO_NAME_LENGTH => answer.is(name.len() as u32),
        HSA_CACHE_INFO_NAME => answer.text(&name, name.len() + 1),
        HSA_CACHE_INFO_LEVEL => answer.is(cache.level as u8),
        HSA_CACHE_INFO_SIZE => answer.is(cache.size * 1024),
        _ => Err(INVALID_ARGUMENT),
    }
}
