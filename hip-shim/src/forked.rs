//! What a call does in a child that was forked after HIP had started.
//!
//! The child has none of our threads, queues or GPU memory, and any lock may be held for ever. But
//! children do ask what the devices are, and run their parent's destructors, which check results.

use std::sync::{Once, OnceLock};

use wavehost_host::Process;

use crate::error::{Error, Result};

/// These need only what was learnt as HIP started, and take no lock.
const ANSWERED: &[&str] = &[
    "hipChooseDevice",
    "hipChooseDeviceR0000",
    "hipChooseDeviceR0600",
    "hipDeviceComputeCapability",
    "hipDeviceGet",
    "hipDeviceGetAttribute",
    "hipDeviceGetByPCIBusId",
    "hipDeviceGetName",
    "hipDeviceGetPCIBusId",
    "hipDeviceGetUuid",
    "hipDeviceTotalMem",
    "hipDriverGetVersion",
    "hipGetDevice",
    "hipGetDeviceCount",
    "hipGetDeviceProperties",
    "hipGetDevicePropertiesR0000",
    "hipGetDevicePropertiesR0600",
    "hipInit",
    "hipRuntimeGetVersion",
    "hipSetDevice",
];

/// These succeed at once: the child has nothing to release, and no work to wait for.
const SKIPPED: &[&str] = &[
    "hipArrayDestroy",
    "hipCtxDestroy",
    "hipDestroySurfaceObject",
    "hipDestroyTextureObject",
    "hipDevicePrimaryCtxRelease",
    "hipDevicePrimaryCtxReset",
    "hipDeviceReset",
    "hipDeviceSynchronize",
    "hipEventDestroy",
    "hipEventSynchronize",
    "hipFree",
    "hipFreeArray",
    "hipFreeAsync",
    "hipFreeHost",
    "hipFreeMipmappedArray",
    "hipGraphDestroy",
    "hipGraphExecDestroy",
    "hipHostFree",
    "hipHostUnregister",
    "hipIpcCloseMemHandle",
    "hipLibraryUnload",
    "hipMemAddressFree",
    "hipMemPoolDestroy",
    "hipMemRelease",
    "hipMemUnmap",
    "hipMipmappedArrayDestroy",
    "hipModuleUnload",
    "hipStreamDestroy",
    "hipStreamSynchronize",
    "hipStreamSynchronize_spt",
    "hipTexObjectDestroy",
    "hipUserObjectRelease",
];

/// The process that started HIP.
static OWNER: OnceLock<Process> = OnceLock::new();

pub fn claim_for_this_process() {
    OWNER.get_or_init(Process::current);
}

#[inline]
pub fn is_forked() -> bool {
    OWNER.get().is_some_and(|owner| !owner.is_current())
}

/// Stands in for the export `name` in such a child.
#[cold]
pub fn call(name: &str, body: &mut dyn FnMut() -> Result) -> Result {
    match name {
        _ if ANSWERED.contains(&name) => body(),
        _ if SKIPPED.contains(&name) => Ok(()),
        _ => check_not_forked(),
    }
}

pub fn check_not_forked() -> Result {
    static EXPLAINED: Once = Once::new();
    if !is_forked() {
        return Ok(());
    }
    EXPLAINED.call_once(|| {
        log::error!("a child forked after HIP's first use cannot use a GPU: fork earlier, or exec");
    });
    Err(Error::NotInitialized)
}
