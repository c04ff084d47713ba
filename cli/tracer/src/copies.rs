//! Intercepting copies. Each completes a signal of ours, whose handler completes the program's.

use std::ffi::c_void;

use wavehost_abi::hsa::*;
use wavehost_host::enter;
use wavehost_journal::Activity;

use crate::api::api;
use crate::tracer::{InFlight, Tracer};

/// Has `start` begin a copy between `agents` that completes the signal that it is given.
fn timed(
    agents: &[hsa_agent_t],
    bytes: u64,
    done: hsa_signal_t,
    start: impl FnOnce(hsa_signal_t) -> hsa_status_t,
) -> hsa_status_t {
    let follow = || {
        Tracer::current().filter(|_| bytes != 0 && done.handle != 0).and_then(|tracer| {
            let gpu = agents.iter().find_map(|&agent| tracer.gpu_number(agent))?;
            let copy = InFlight { gpu, activity: Activity::Copy { bytes }, relay: Some(done) };
            Some((tracer, tracer.follow(copy)?))
        })
    };
    let Some((tracer, ours)) = enter(follow) else { return start(done) };
    let status = start(ours);
    if status != HSA_STATUS_SUCCESS {
        enter(|| tracer.abandon(ours));
    }
    status
}

/// Defines a stand-in for a linear copy, which may take more arguments after the usual ones.
macro_rules! linear {
    ($name:ident: $original:ident($($more:ident: $type:ty),*)) => {
        #[allow(clippy::too_many_arguments, reason = "they are the C function's")]
        pub unsafe extern "C" fn $name(
            to: *mut c_void,
            to_agent: hsa_agent_t,
            from: *const c_void,
            from_agent: hsa_agent_t,
            size: usize,
            count: u32,
            after: *const hsa_signal_t,
            done: hsa_signal_t,
            $($more: $type),*
        ) -> hsa_status_t {
            let copy = api().$original;
            // SAFETY: the arguments are the program's, but for a signal as good as its own.
            timed(&[from_agent, to_agent], size as u64, done, |done| unsafe {
                copy(to, to_agent, from, from_agent, size, count, after, done, $($more),*)
            })
        }
    };
}

linear!(linear: hsa_amd_memory_async_copy());
linear!(linear_on_engine: hsa_amd_memory_async_copy_on_engine(engine: hsa_amd_sdma_engine_id_t, force: bool));

#[allow(clippy::too_many_arguments, reason = "they are the C function's")]
pub unsafe extern "C" fn rectangle(
    to: *const hsa_pitched_ptr_t,
    to_offset: *const hsa_dim3_t,
    from: *const hsa_pitched_ptr_t,
    from_offset: *const hsa_dim3_t,
    range: *const hsa_dim3_t,
    agent: hsa_agent_t,
    direction: hsa_amd_copy_direction_t,
    count: u32,
    after: *const hsa_signal_t,
    done: hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the program's pointer is null or valid.
    let sides = unsafe { range.as_ref() }.map_or([0; 3], |range| [range.x, range.y, range.z]);
    let bytes = sides.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    let copy = api().hsa_amd_memory_async_copy_rect;
    // SAFETY: as in `linear`.
    timed(&[agent], bytes, done, |done| unsafe {
        copy(to, to_offset, from, from_offset, range, agent, direction, count, after, done)
    })
}
