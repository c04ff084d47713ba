//! Calls that are not built, and for which `hipErrorNotSupported` alone would not do.

use super::declare::*;
use crate::prelude::*;

// A missing list is the caller's mistake on any runtime, and AMD's says so before anything else.
unbuilt! {
    hipSignalExternalSemaphoresAsync,
    hipWaitExternalSemaphoresAsync(semaphores: Address, values: Address, ..) =>
        semaphores.non_null().and(values.non_null());
}

unbuilt! {
    hipApiName, hipGetCmdName(..) -> *const c_char => c"unknown".as_ptr();
    amd_dbgapi_get_git_hash() -> *const c_char => c"".as_ptr();
    amd_dbgapi_get_build_id() -> usize => 0;
}
