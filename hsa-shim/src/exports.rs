//! The C functions, which `build.rs` generates, and the calls that hand out their addresses.
//!
//! A function that no module implements logs its name and returns `HSA_STATUS_ERROR_NOT_SUPPORTED`.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on the C caller's promises")]
#![allow(unused_unsafe, clippy::unused_unit, reason = "all are generated in one form")]

use std::cell::Cell;

use wavehost_abi::hsa::*;
use wavehost_host::sync::ReentrantMutex;
use wavehost_host::{ProcessLocal, logger};

use crate::convert::Answer;
use crate::declare::{declared, exports};
use crate::entry::unsupported;
use crate::status::{Result, Status, ensure, require};
use crate::table::Table;
use crate::tools::{self, Root, Tools, scratch};
use crate::{
    executable, extension, image, lock, memory, queue, reader, session, sharing, signal,
    virtual_memory,
};

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

exports! {
    #[anytime]
    hsa_init => init;
    hsa_shut_down => shut_down;
    hsa_system_get_extension_table => |id: u16, major: u16, minor: u16, table: Answer| {
        extension_table(id, major, extension::table_size(id, major, minor), table)
    };
    hsa_system_get_major_extension_table => extension_table;
}

// The exports dispatch through these, which have the versions of ROCm 10's.
static CORE: Table<{ OWN_CORE.len() }> = Table::new(2, 0, OWN_CORE);
static AMD: Table<{ OWN_AMD.len() }> = Table::new(2, 20, OWN_AMD);
static FINALIZER: Table<{ OWN_FINALIZER.len() }> = Table::new(2, 0, OWN_FINALIZER);
static IMAGES: Table<{ OWN_IMAGES.len() }> = Table::new(2, 1, OWN_IMAGES);
static PC_SAMPLING: Table<{ OWN_PC_SAMPLING.len() }> = Table::new(1, 0, OWN_PC_SAMPLING);

static ROOT: Root = Table::new(
    tools::ROOT_VERSION,
    1,
    [
        &raw const CORE as _,
        &raw const AMD as _,
        &raw const FINALIZER as _,
        &raw const IMAGES as _,
        &raw const scratch::LISTENERS as _,
        &raw const PC_SAMPLING as _,
    ],
);

const LOADER_EXTENSION: &[*const ()] = &[
    own_hsa_ven_amd_loader_query_host_address as _,
    own_hsa_ven_amd_loader_query_segment_descriptors as _,
    own_hsa_ven_amd_loader_query_executable as _,
    own_hsa_ven_amd_loader_executable_iterate_loaded_code_objects as _,
    own_hsa_ven_amd_loader_loaded_code_object_get_info as _,
    own_hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size as _,
    own_hsa_ven_amd_loader_iterate_executables as _,
];

const IMAGE_EXTENSION: &[*const ()] = &[
    hsa_ext_image_get_capability as _,
    hsa_ext_image_data_get_info as _,
    hsa_ext_image_create as _,
    hsa_ext_image_destroy as _,
    hsa_ext_image_copy as _,
    hsa_ext_image_import as _,
    hsa_ext_image_export as _,
    hsa_ext_image_clear as _,
    hsa_ext_sampler_create as _,
    hsa_ext_sampler_destroy as _,
    hsa_ext_image_get_capability_with_layout as _,
    hsa_ext_image_data_get_info_with_layout as _,
    hsa_ext_image_create_with_layout as _,
    hsa_ext_sampler_create_v2 as _,
];

fn extension_table(id: u16, major: u16, size: usize, table: Answer) -> Result {
    require(size > 0)?;
    let entries = match (id.into(), major) {
        (HSA_EXTENSION_AMD_LOADER, 1) => LOADER_EXTENSION,
        // AMD's runtime gives this one only to those who ask for major version 2.
        (HSA_EXTENSION_IMAGES, 1 | 2) => IMAGE_EXTENSION,
        _ => return Err(Status(HSA_STATUS_ERROR)),
    };
    let bytes = entries.iter().flat_map(|&entry| (entry as usize).to_ne_bytes());
    table.bytes(&bytes.take(size).collect::<Vec<_>>())
}

#[derive(Default)]
struct Users {
    /// How many inits await their shutdown.
    count: Cell<u32>,
    has_tools: Cell<bool>,
}

/// Callbacks may nest more inits while it is held.
static USERS: ProcessLocal<ReentrantMutex<Users>> = ProcessLocal::new();

fn init() -> Result {
    logger::start(|| log::LevelFilter::Warn);
    let users = USERS.get().lock();
    ensure(users.count.get() < i32::MAX as u32, HSA_STATUS_ERROR_REFCOUNT_OVERFLOW)?;
    session::open()?;
    users.count.update(|count| count + 1);
    if !users.has_tools.get() {
        // The search takes the dynamic loader's lock, whose holder may be waiting for this one.
        drop(users);
        let tools = Tools::find();
        let users = USERS.get().lock();
        if !users.has_tools.replace(true) {
            tools.start(&ROOT);
        }
    }
    Ok(())
}

fn shut_down() -> Result {
    let users = USERS.get().lock();
    let runtime = session::runtime()?;
    if users.count.get() == 1 {
        tools::unload();
        CORE.restore();
        AMD.restore();
        FINALIZER.restore();
        IMAGES.restore();
        PC_SAMPLING.restore();
        // Handlers may use anything, and queues may use code and memory.
        runtime.forget_handlers();
        runtime.forget_fault_handlers();
        queue::release_all();
        runtime.trim();
        executable::release_all();
        reader::release_all();
        image::release_all();
        lock::release_all();
        memory::release_all();
        sharing::release_all();
        virtual_memory::release_all();
        signal::release_all(runtime);
        runtime.trim();
        users.has_tools.set(false);
        session::close();
    }
    users.count.update(|count| count - 1);
    Ok(())
}
