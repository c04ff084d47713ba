//! A GPU as HIP presents it. Nothing is allocated on one until it is used.

mod attributes;
pub mod context;
mod facts;
mod hardware;
mod limits;
pub mod peer;
mod properties;

use std::ffi::{c_int, c_uint};
use std::sync::{Arc, Once};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use wavehost_abi::hip::*;

use facts::Facts;
pub use hardware::{Hardware, Pools};
pub use properties::{choose, with_pci_id};

use crate::code::Builtins;
use crate::error::{Error, Result, valid};
use crate::graph::capture;
use crate::hsa::{Agent, Attribute, Buffer};
use crate::memory::planned::GraphMemory;
use crate::memory::pool::PoolSet;
use crate::queue::QueuePool;
use crate::stream::{self, Stream, StreamSet};
use crate::{memory, retirement, texture, thread};

pub struct Device {
    pub ordinal: usize,
    pub agent: Agent,
    /// The nearest CPU, which owns the host pools.
    pub cpu: Agent,
    pub hardware: Hardware,
    facts: Result<Facts>,
    pub pools: Pools,
    pub queues: QueuePool,
    pub streams: StreamSet,
    pub memory_pools: PoolSet,
    pub graph_memory: GraphMemory,
    pub builtins: OnceCell<Builtins>,
    /// The state of device-side `malloc`.
    pub heap: OnceCell<Buffer>,
    /// Says, for the first module only, that the device runs code built for a sibling.
    pub sibling_notice: Once,
    options: Mutex<Options>,
}

/// What the program can set, and a reset puts back.
#[derive(Clone)]
struct Options {
    flags: c_uint,
    cache_preference: hipFuncCache_t,
    stack_size: usize,
    /// The heap grows on demand, so this only has to be remembered.
    heap_size: usize,
    printf_buffer_size: usize,
    /// The devices that have enabled access to this one's memory.
    peers: Vec<&'static Device>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            flags: hipDeviceScheduleSpin,
            cache_preference: hipFuncCachePreferNone,
            stack_size: 1024,
            heap_size: 8 << 20,
            printf_buffer_size: 4 << 20,
            peers: Vec::new(),
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.agent == other.agent
    }
}

impl Device {
    pub fn new(agent: Agent, any_cpu: Agent) -> Result<Self> {
        let cpu = agent.get(Attribute::NEAREST_CPU).ok().filter(|cpu| cpu.is_cpu());
        // A NUMA node may have no memory.
        let (cpu, pools) = (cpu.into_iter().chain([any_cpu]))
            .find_map(|cpu| Some((cpu, Pools::find(agent, cpu).ok()?)))
            .ok_or(Error::InvalidDevice)?;
        Ok(Self {
            ordinal: 0,
            agent,
            cpu,
            hardware: Hardware::query(agent)?,
            facts: Facts::query(agent, cpu, &pools),
            pools,
            queues: QueuePool::default(),
            streams: StreamSet::default(),
            memory_pools: PoolSet::default(),
            graph_memory: GraphMemory::default(),
            builtins: OnceCell::new(),
            heap: OnceCell::new(),
            sibling_notice: Once::new(),
            options: Mutex::default(),
        })
    }

    fn facts(&self) -> Result<&Facts> {
        self.facts.as_ref().map_err(|error| *error)
    }

    /// The number by which the program knows the device.
    pub fn id(&self) -> c_int {
        self.ordinal as c_int
    }

    pub fn make_current(&self) {
        thread::with(|thread| thread.device.set(Some(self.ordinal)));
    }

    /// Makes the device current, unless the thread has chosen one.
    pub fn make_default(&self) {
        thread::with(|thread| thread.device.set(thread.device.get().or(Some(self.ordinal))));
    }

    pub fn null_stream(&'static self) -> &'static Arc<Stream> {
        self.streams.null(self)
    }

    /// Whether the host can map all of the device's memory.
    pub fn has_large_bar(&self) -> bool {
        self.cpu.can_reach(self.pools.device)
    }

    /// Whether the program has used the device, beyond asking about it.
    pub fn is_active(&self) -> bool {
        !self.streams.all().is_empty() || !memory::all_on(self).is_empty()
    }

    pub fn free_memory(&self) -> Result<usize> {
        Ok((self.agent.get(Attribute::MEMORY_AVAILABLE)? as usize).min(self.pools.device.size))
    }

    /// What `hipDeviceSynchronize` does.
    pub fn finish(&self) -> Result {
        capture::forbid_device_wait(self)?;
        self.streams.synchronize()?;
        retirement::sweep();
        self.memory_pools.release_excess();
        Ok(())
    }

    /// Destroys the device's streams and allocations. Its modules stay loaded.
    pub fn reset(&'static self) -> Result {
        self.streams.synchronize()?;
        retirement::sweep();
        stream::destroy_all(self);
        texture::destroy_all(self);
        memory::free_all(self);
        self.memory_pools.reset();
        self.graph_memory.reset();
        *self.options.lock() = Options::default();
        peer::disable_all(self)
    }

    pub fn flags(&self) -> c_uint {
        self.options.lock().flags
    }

    /// Every wait spins briefly and then sleeps, whichever way of waiting the flags ask for.
    pub fn set_flags(&self, flags: c_uint) -> Result {
        let schedule = flags & hipDeviceScheduleMask;
        valid(flags & !(hipDeviceScheduleMask | hipDeviceMapHost | hipDeviceLmemResizeToMax) == 0)?;
        valid(schedule.count_ones() <= 1)?;
        self.options.lock().flags = flags;
        Ok(())
    }

    /// `hipSetDeviceFlags` forgets the flags that are always in effect.
    pub fn set_schedule(&self, flags: c_uint) -> Result {
        self.set_flags(flags)?;
        self.options.lock().flags &= hipDeviceScheduleMask;
        Ok(())
    }

    pub fn cache_preference(&self) -> hipFuncCache_t {
        self.options.lock().cache_preference
    }

    pub fn set_cache_preference(&self, preference: hipFuncCache_t) {
        self.options.lock().cache_preference = preference;
    }
}

/// No AMD GPU trades cache for LDS, so a valid preference changes nothing.
pub fn check_cache_preference(preference: hipFuncCache_t) -> Result {
    valid(preference <= hipFuncCachePreferEqual)
}

/// LDS banks are always four bytes wide, so a valid choice changes nothing.
pub fn check_bank_size(size: hipSharedMemConfig) -> Result {
    valid(size <= hipSharedMemBankSizeEightByte)
}
