//! Queues that are made from a description of all their properties.

use wavehost_runtime::{Agent, Packet, Priority};

use crate::prelude::*;
use crate::queue::{self, Handle, Reporter};

exports! {
    hsa_amd_queue_create => |agent: Agent, requests: Array<Request>, count: u32| {
        requests.serve_all(count, |request| {
            request.queue = std::ptr::null_mut();
            create(agent, request).map(|queue| request.queue = queue)
        })
    };
}

type Request = hsa_amd_queue_create_desc_t;

/// The flags say only where the ring would be quickest to read. Ours is always in host memory.
fn create(agent: Agent, request: &Request) -> Result<Handle> {
    require(u32::from(request.version) == HSA_AMD_QUEUE_CREATE_DESC_VERSION)?;
    require(request.queue_size_bytes.is_power_of_two() && request.traffic_class == 0)?;
    require_zeros(&request.reserved_header).and(require_zeros(&request.reserved))?;
    // SAFETY: any bits are valid in the union, and the program put the pointers in its request.
    let (compute, mask, priority, reporter) = unsafe {
        let (callback, data) =
            (FromC::from_c(request.callback)?, FromC::from_c(request.callback_data)?);
        let (compute, priority) = (request.engine.compute, Priority::from_c(request.priority)?);
        (compute, Array::from_c(compute.cu_mask)?, priority, Reporter::new(callback, data))
    };
    match request.engine_type.into() {
        HSA_AMD_QUEUE_ENGINE_COMPUTE => {}
        HSA_AMD_QUEUE_ENGINE_SDMA => return unbuilt("queues of a copy engine's packets"),
        HSA_AMD_QUEUE_ENGINE_AIE => return Err(queue::INVALID_CREATION),
        _ => return Err(INVALID_ARGUMENT),
    }
    require_zeros(&compute.reserved)?;
    require(mask.is_null() == (compute.cu_mask_count == 0))?;
    let size = request.queue_size_bytes / Packet::SIZE as u32;
    let handle = queue::create(agent, size, compute.type_, reporter, compute.private_segment_size)?;
    let configure = || {
        let created = queue::find(handle as u64)?;
        if priority != Priority::Normal {
            created.own_hardware()?.set_priority(priority)?;
        }
        if mask.is_null() {
            Ok(())
        } else {
            queue::set_compute_units(created, compute.cu_mask_count, mask)
        }
    };
    configure().map(|()| handle).inspect_err(|_| _ = queue::destroy(handle))
}
