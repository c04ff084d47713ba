//! Telling a child that was forked after HIP had started.
//!
//! The child has none of our threads, queues or GPU memory, and any lock may be held for ever. But
//! children do ask what the devices are, and run their parent's destructors, which check results.

use std::sync::Once;

use wavehost_host::Process;

use crate::prelude::*;

/// The process that started HIP.
static OWNER: OnceLock<Process> = OnceLock::new();

pub fn claim_for_this_process() {
    OWNER.get_or_init(Process::current);
}

#[inline]
pub fn is_forked() -> bool {
    OWNER.get().is_some_and(|owner| !owner.is_current())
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
