//! When dispatches and copies ran.

use wavehost_runtime::{Gpu, SignalRef};

use crate::prelude::*;

exports! {
    hsa_amd_profiling_async_copy_enable => |on: bool| {
        runtime()?.time_copies(on);
        Ok(())
    };
    hsa_amd_profiling_get_dispatch_time =>
        |gpu: Gpu, signal: SignalRef, time: Out<hsa_amd_profiling_dispatch_time_t>| {
            let [start, end] = signal.dispatch_times(gpu)?;
            time.put(hsa_amd_profiling_dispatch_time_t { start, end })
        };
    hsa_amd_profiling_get_async_copy_time => |signal: SignalRef, time: Out<_>| {
        let [start, end] = signal.copy_times()?.ok_or(Status(HSA_STATUS_ERROR))?;
        time.put(hsa_amd_profiling_async_copy_time_t { start, end })
    };
    hsa_amd_profiling_convert_tick_to_system_domain =>
        |gpu: Gpu, tick: u64, time: Out<u64>| time.put(gpu.to_system_time(tick)?);
}
