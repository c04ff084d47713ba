//! One GPU. Its streams, memory and code belong to the layers that use them.

use std::sync::Once;

use super::facts::Facts;
use super::hardware::{Hardware, HsaPools};
use crate::hsa::{Agent, Attribute};
use crate::prelude::*;
use crate::thread;

pub struct Device {
    pub ordinal: usize,
    pub agent: Agent,
    /// The nearest CPU, which owns the host pools.
    pub cpu: Agent,
    pub hardware: Hardware,
    facts: Result<Facts>,
    pub pools: HsaPools,
    /// Says, for the first module only, that the device runs code built for a sibling.
    pub sibling_notice: Once,
    pub(super) options: Mutex<Options>,
    /// Whether the program has asked for waits that never sleep.
    pub(super) spins: AtomicBool,
}

/// What the program can set, and a reset puts back.
pub(super) struct Options {
    pub flags: c_uint,
    pub cache_preference: hipFuncCache_t,
    pub stack_size: usize,
    /// The heap grows on demand, so this only has to be remembered.
    pub heap_size: usize,
    pub printf_buffer_size: usize,
    /// The devices that have enabled access to this one's memory.
    pub peers: Vec<&'static Device>,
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
            .find_map(|cpu| Some((cpu, HsaPools::find(agent, cpu).ok()?)))
            .ok_or(Error::InvalidDevice)?;
        Ok(Self {
            ordinal: 0,
            agent,
            cpu,
            hardware: Hardware::query(agent)?,
            facts: Facts::query(agent, cpu, &pools),
            pools,
            sibling_notice: Once::new(),
            options: Mutex::default(),
            spins: AtomicBool::new(false),
        })
    }

    pub(super) fn facts(&self) -> Result<&Facts> {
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

    /// Whether the host can map all of the device's memory.
    pub fn has_large_bar(&self) -> bool {
        self.cpu.can_reach(self.pools.device)
    }

    pub fn has_host_atomics(&self) -> Result<bool> {
        self.facts().map(|facts| facts.has_host_atomics)
    }

    pub fn is_coherent_with_host(&self) -> bool {
        self.facts().is_ok_and(|facts| facts.is_coherent_with_host)
    }

    pub fn reaches_pageable_memory(&self) -> bool {
        self.facts().is_ok_and(|facts| facts.reaches_pageable_memory)
    }

    pub fn free_memory(&self) -> Result<usize> {
        Ok((self.agent.get(Attribute::MEMORY_AVAILABLE)? as usize).min(self.pools.device.size))
    }
}
