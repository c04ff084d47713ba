//! All that HIP keeps for the process, and what each part is built on.
//!
//! The layers below are handed the parts that they use. Their own statics are only facts about the
//! process, such as its devices, its settings and whether a GPU has faulted, and spare signals.

use crate::code::{Builtins, Loader};
use crate::device::PerDevice;
use crate::graph::{Captures, Executable, Graphs, UserObjects};
use crate::handle::{
    EventHandle, ExecutableHandle, LibraryHandle, ModuleHandle, StreamHandle, Table,
};
use crate::memory::Memory;
use crate::modules::{DynamicModule, Library, Registry};
use crate::services::Services;
use crate::stream::{Event, Stream, Streams};
use crate::texture::Textures;
use crate::transfer::Copier;

pub struct Platform {
    pub captures: Captures,
    pub executables: Table<ExecutableHandle, Executable>,
    pub graphs: Graphs,
    pub user_objects: UserObjects,
    pub textures: Textures,
    pub libraries: Table<LibraryHandle, Library>,
    pub modules: Table<ModuleHandle, DynamicModule>,
    pub registry: Registry,
    pub copier: Copier,
    pub builtins: Builtins,
    pub loader: Loader,
    pub services: Services,
    pub memory: Memory,
    pub events: Table<EventHandle, Event>,
    pub created_streams: Table<StreamHandle, Stream>,
    pub streams: Streams,
}

/// It is a constant until the first call: nothing runs at load, and it is never destroyed.
pub static HIP: Platform = Platform {
    captures: Captures::new(&HIP.graphs),
    executables: Table::new(),
    graphs: Graphs::new(),
    user_objects: Table::new(),
    textures: Textures::new(),
    libraries: Table::new(),
    modules: Table::new(),
    registry: Registry::new(&HIP.copier),
    copier: Copier::new(&HIP.streams, &HIP.memory, &HIP.builtins),
    builtins: Builtins { loader: &HIP.loader, loaded: PerDevice::new() },
    loader: Loader { services: &HIP.services, functions: Table::new() },
    services: Services::new(&HIP.streams, &HIP.memory),
    memory: Memory::new(),
    events: Table::new(),
    created_streams: Table::new(),
    streams: Streams::new(),
};
