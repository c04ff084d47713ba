//! The HSA library's own functions, as a tool finds them in its tables.

use std::ffi::c_void;
use std::sync::OnceLock;

use wavehost_abi::hsa::*;
use wavehost_abi::tables;

/// AMD's `HsaApiTable`, or one of those that it lists. Its entries follow.
#[repr(C)]
pub struct Table {
    version: [u32; 4],
    entries: [*mut c_void; 0],
}

impl Table {
    /// The entry for the function `name`.
    ///
    /// # Safety
    /// `root` must be what `OnLoad` was given.
    pub unsafe fn entry(root: *mut Self, name: &str) -> *mut *mut c_void {
        let place = tables::HSA.iter().enumerate().find_map(|(table, (_, functions))| {
            Some((table, functions.iter().position(|it| *it == name)?))
        });
        let (table, slot) = place.expect("the list has every function");
        // SAFETY: the tables have the layout that the list describes.
        unsafe {
            let entries = |table: *mut Self| (&raw mut (*table).entries).cast::<*mut c_void>();
            entries(entries(root).add(table).read().cast()).add(slot)
        }
    }
}

pub type OnQueueError = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;
type OnAgent = unsafe extern "C" fn(hsa_agent_t, *mut c_void) -> hsa_status_t;
type OnSymbol =
    unsafe extern "C" fn(hsa_executable_t, hsa_executable_symbol_t, *mut c_void) -> hsa_status_t;
type OnSignal = unsafe extern "C" fn(hsa_signal_value_t, *mut c_void) -> bool;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            /// Keeps the functions as they are before we replace any.
            ///
            /// # Safety
            /// As for [`Table::entry`].
            pub unsafe fn keep(root: *mut Table) {
                API.get_or_init(|| Self {
                    // SAFETY: each entry has its function's type.
                    $($name: unsafe { Table::entry(root, stringify!($name)).cast::<unsafe extern "C" fn($($argument),*) $(-> $result)?>().read() },)*
                });
            }
        }
    };
}

functions! {
    hsa_system_get_info(hsa_system_info_t, *mut c_void) -> hsa_status_t;
    hsa_iterate_agents(OnAgent, *mut c_void) -> hsa_status_t;
    hsa_agent_get_info(hsa_agent_t, hsa_agent_info_t, *mut c_void) -> hsa_status_t;
    hsa_queue_create(
        hsa_agent_t, u32, u32, OnQueueError, *mut c_void, u32, u32, *mut *mut hsa_queue_t
    ) -> hsa_status_t;
    hsa_amd_queue_intercept_create(
        hsa_agent_t, u32, u32, OnQueueError, *mut c_void, u32, u32, *mut *mut hsa_queue_t
    ) -> hsa_status_t;
    hsa_amd_queue_intercept_register(
        *mut hsa_queue_t, hsa_amd_queue_intercept_handler, *mut c_void
    ) -> hsa_status_t;
    hsa_signal_create(hsa_signal_value_t, u32, *const hsa_agent_t, *mut hsa_signal_t) -> hsa_status_t;
    hsa_signal_destroy(hsa_signal_t) -> hsa_status_t;
    hsa_signal_load_scacquire(hsa_signal_t) -> hsa_signal_value_t;
    hsa_signal_subtract_screlease(hsa_signal_t, hsa_signal_value_t);
    hsa_amd_signal_async_handler(
        hsa_signal_t, hsa_signal_condition_t, hsa_signal_value_t, OnSignal, *mut c_void
    ) -> hsa_status_t;
    hsa_executable_freeze(hsa_executable_t, *const c_void) -> hsa_status_t;
    hsa_executable_iterate_symbols(hsa_executable_t, OnSymbol, *mut c_void) -> hsa_status_t;
    hsa_executable_symbol_get_info(
        hsa_executable_symbol_t, hsa_executable_symbol_info_t, *mut c_void
    ) -> hsa_status_t;
    hsa_amd_profiling_set_profiler_enabled(*mut hsa_queue_t, i32) -> hsa_status_t;
    hsa_amd_profiling_async_copy_enable(bool) -> hsa_status_t;
    hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t, *mut [u64; 2]) -> hsa_status_t;
    hsa_amd_profiling_get_async_copy_time(hsa_signal_t, *mut [u64; 2]) -> hsa_status_t;
    hsa_amd_memory_async_copy(
        *mut c_void, hsa_agent_t, *const c_void, hsa_agent_t, usize, u32, *const hsa_signal_t,
        hsa_signal_t
    ) -> hsa_status_t;
    hsa_amd_memory_async_copy_on_engine(
        *mut c_void, hsa_agent_t, *const c_void, hsa_agent_t, usize, u32, *const hsa_signal_t,
        hsa_signal_t, hsa_amd_sdma_engine_id_t, bool
    ) -> hsa_status_t;
    hsa_amd_memory_async_copy_rect(
        *const c_void, *const c_void, *const c_void, *const c_void, *const hsa_dim3_t, hsa_agent_t,
        hsa_amd_copy_direction_t, u32, *const hsa_signal_t, hsa_signal_t
    ) -> hsa_status_t;
}

static API: OnceLock<Api> = OnceLock::new();

pub fn api() -> &'static Api {
    API.get().expect("OnLoad comes first")
}
