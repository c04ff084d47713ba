//! Agents and their memory pools.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use wavehost_abi::hsa::*;

use super::status::check;
use crate::prelude::*;

/// An agent's attribute, with the type that HSA writes for it.
pub struct Attribute<T>(u32, PhantomData<T>);

macro_rules! attributes {
    ($($name:ident: $value:ty = $number:ident,)*) => {
        $(impl Attribute<$value> {
            pub const $name: Self = Self($number, PhantomData);
        })*
    };
}

attributes! {
    DEVICE_TYPE: u32 = HSA_AGENT_INFO_DEVICE,
    WAVE_SIZE: u32 = HSA_AGENT_INFO_WAVEFRONT_SIZE,
    WORKGROUP_SIZE: u32 = HSA_AGENT_INFO_WORKGROUP_MAX_SIZE,
    CACHE_SIZES: [u32; 4] = HSA_AGENT_INFO_CACHE_SIZE,
    PRODUCT_NAME: [u8; 64] = HSA_AMD_AGENT_INFO_PRODUCT_NAME,
    UUID: [u8; 24] = HSA_AMD_AGENT_INFO_UUID,
    CHIP_ID: u32 = HSA_AMD_AGENT_INFO_CHIP_ID,
    ASIC_REVISION: u32 = HSA_AMD_AGENT_INFO_ASIC_REVISION,
    COMPUTE_UNITS: u32 = HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT,
    SIMDS_PER_COMPUTE_UNIT: u32 = HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU,
    WAVES_PER_COMPUTE_UNIT: u32 = HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU,
    XCCS: u32 = HSA_AMD_AGENT_INFO_NUM_XCC,
    CLOCK_MHZ: u32 = HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY,
    WALL_CLOCK_HZ: u64 = HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY,
    MEMORY_CLOCK_MHZ: u32 = HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY,
    MEMORY_BUS_WIDTH: u32 = HSA_AMD_AGENT_INFO_MEMORY_WIDTH,
    MEMORY_AVAILABLE: u64 = HSA_AMD_AGENT_INFO_MEMORY_AVAIL,
    MEMORY_PROPERTIES: [u8; 8] = HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES,
    PCI_DOMAIN: u32 = HSA_AMD_AGENT_INFO_DOMAIN,
    PCI_LOCATION: u32 = HSA_AMD_AGENT_INFO_BDFID,
    HDP_FLUSH_REGISTERS: [usize; 2] = HSA_AMD_AGENT_INFO_HDP_FLUSH,
    COOPERATIVE_QUEUES: u8 = HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES,
    DIRECT_HOST_ACCESS: u8 = HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS,
    NODE: u32 = HSA_AGENT_INFO_NODE,
    MOST_SCRATCH: u64 = HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX,
    SCRATCH_LIMIT: u64 = HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT,
    NEAREST_CPU: Agent = HSA_AMD_AGENT_INFO_NEAREST_CPU,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Agent(pub hsa_agent_t);

impl Agent {
    pub fn all() -> Result<Vec<Self>> {
        // SAFETY: `collect` pairs the visitor with its data.
        let agents = collect(|visit, data| unsafe { hsa_iterate_agents(visit, data) })?;
        Ok(agents.into_iter().map(Self).collect())
    }

    pub fn get<T>(self, attribute: Attribute<T>) -> Result<T> {
        // SAFETY: the table above pairs each attribute with its type.
        unsafe { query(|value| hsa_agent_get_info(self.0, attribute.0, value)) }
    }

    pub fn text<const N: usize>(self, attribute: Attribute<[u8; N]>) -> Result<String> {
        self.get(attribute).map(|bytes| up_to_nul(&bytes))
    }

    /// How much scratch its queues keep between kernels.
    pub fn set_scratch_limit(self, bytes: usize) -> Result {
        // SAFETY: no memory is involved.
        check(unsafe { hsa_amd_agent_set_async_scratch_limit(self.0, bytes) })
    }

    pub fn is_cpu(self) -> bool {
        self.get(Attribute::DEVICE_TYPE) == Ok(HSA_DEVICE_TYPE_CPU)
    }

    pub fn is_gpu(self) -> bool {
        self.get(Attribute::DEVICE_TYPE) == Ok(HSA_DEVICE_TYPE_GPU)
    }

    /// The name of the most specific instruction set that the agent runs.
    pub fn isa_name(self) -> Result<String> {
        // SAFETY: `collect` pairs the visitor with its data.
        let isas = collect(|visit, data| unsafe { hsa_agent_iterate_isas(self.0, visit, data) })?;
        let isa = *isas.first().ok_or(Error::InvalidDevice)?;
        // SAFETY: the length is a u32.
        let length: u32 =
            unsafe { query(|value| hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, value)) }?;
        let mut name = vec![0; length as usize + 1];
        // SAFETY: there is room for the name and a terminator.
        check(unsafe { hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name.as_mut_ptr().cast()) })?;
        Ok(up_to_nul(&name))
    }

    pub fn pools(self) -> Result<Vec<Pool>> {
        // SAFETY: `collect` pairs the visitor with its data.
        let pools = collect(|visit, data| unsafe {
            hsa_amd_agent_iterate_memory_pools(self.0, visit, data)
        })?;
        pools.into_iter().map(Pool::describe).collect()
    }

    /// Whether the agent has, or can be given, access to memory from `pool`.
    pub fn can_reach(self, pool: Pool) -> bool {
        let access = self.pool_attribute(pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS);
        access.is_ok_and(|access| access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
    }

    /// The links between the agent and `pool`.
    pub fn links_to(self, pool: Pool) -> Result<Vec<hsa_amd_memory_pool_link_info_t>> {
        let hops = self.pool_attribute(pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS)?;
        let mut links = vec![hsa_amd_memory_pool_link_info_t::default(); hops as usize];
        if hops > 0 {
            let (attribute, value) = (HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, links.as_mut_ptr());
            // SAFETY: there is room for one description a hop.
            check(unsafe {
                hsa_amd_agent_memory_pool_get_info(self.0, pool.handle, attribute, value.cast())
            })?;
        }
        Ok(links)
    }

    fn pool_attribute(self, pool: Pool, attribute: u32) -> Result<u32> {
        // SAFETY: both attributes that we ask for this way are 32 bits wide.
        unsafe {
            query(|value| hsa_amd_agent_memory_pool_get_info(self.0, pool.handle, attribute, value))
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pool {
    pub handle: hsa_amd_memory_pool_t,
    pub segment: hsa_amd_segment_t,
    /// `HSA_AMD_MEMORY_POOL_GLOBAL_FLAG` bits; none outside the global segment.
    pub flags: u32,
    pub size: usize,
    /// What sizes are rounded up to.
    pub granule: usize,
}

impl Pool {
    fn describe(handle: hsa_amd_memory_pool_t) -> Result<Self> {
        // SAFETY: each attribute has the type of the field that it goes to.
        unsafe {
            let ask =
                |attribute| move |value| hsa_amd_memory_pool_get_info(handle, attribute, value);
            let segment = query(ask(HSA_AMD_MEMORY_POOL_INFO_SEGMENT))?;
            let (flags, granule) = match segment {
                HSA_AMD_SEGMENT_GLOBAL => (
                    query(ask(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS))?,
                    query(ask(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE))?,
                ),
                _ => (0, 0),
            };
            let size = query(ask(HSA_AMD_MEMORY_POOL_INFO_SIZE))?;
            Ok(Self { handle, segment, flags, size, granule })
        }
    }
}

/// Has `ask` write a value.
///
/// # Safety
///
/// It must write no more than a `T`, and zero must be a valid `T`.
pub(super) unsafe fn query<T>(ask: impl FnOnce(*mut c_void) -> hsa_status_t) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    check(ask(value.as_mut_ptr().cast()))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}

type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// What one of HSA's iterating functions visits.
fn collect<T>(iterate: impl FnOnce(Visitor<T>, *mut c_void) -> hsa_status_t) -> Result<Vec<T>> {
    unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
        // SAFETY: `items` is the vector below.
        unsafe { &mut *items.cast::<Vec<T>>() }.push(item);
        HSA_STATUS_SUCCESS
    }
    let mut items = Vec::<T>::new();
    check(iterate(Some(push::<T>), (&raw mut items).cast())).map(|()| items)
}

fn up_to_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}
