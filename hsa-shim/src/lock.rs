//! Locking the program's own memory, so that GPUs can use it.
//!
//! An address may be locked many times, with any sizes. Each size has a mapping, which without
//! shared virtual memory is at a GPU address of its own. An unlock does not say which size it
//! means, so all last until the address's last unlock.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};

use wavehost_host::sync::Mutex;
use wavehost_runtime::{Agent, Grain, Memory, Origin, PAGE_SIZE, Pool, PoolKind, ProcessLocal};

use crate::agent::INVALID_AGENT;
use crate::pointer::Described;
use crate::prelude::*;
use crate::rank;

exports! {
    hsa_amd_memory_lock => |host, size, agents, count, device| {
        lock(host, size, agents, count, default_pool()?, 0, device)
    };
    hsa_amd_memory_lock_to_pool => lock;
    hsa_amd_memory_unlock => unlock;
}

/// The locks that start at one host address.
#[derive(Default)]
struct Locks {
    mappings: Vec<Mapping>,
    /// The unlocks that could have been meant for any of the mappings.
    unlocks: usize,
}

struct Mapping {
    memory: Described,
    locks: usize,
}

static LOCKS: ProcessLocal<Mutex<HashMap<u64, Locks>, rank::Locks>> = ProcessLocal::new();

pub fn release_all() {
    let all = std::mem::take(&mut *LOCKS.get().lock());
    drop(all);
}

impl Locks {
    fn of_size(&mut self, size: u64) -> Option<&mut Mapping> {
        self.mappings.iter_mut().find(|mapping| mapping.memory.size == size)
    }

    /// Counts one more lock of the mapping of `size` bytes, if there is one, and gives its address.
    fn again(&mut self, size: u64, users: &[Agent]) -> Option<Result<u64>> {
        let Mapping { memory, locks } = self.of_size(size)?;
        let allowed = memory.allow(users.iter().copied()).inspect(|()| *locks += 1);
        Some(allowed.map(|()| memory.address.0).map_err(Status::from))
    }

    /// Counts an unlock, of the mapping of `size` bytes or of any. Gives the mappings that end.
    fn undo(&mut self, size: Option<u64>) -> Vec<Mapping> {
        match size.and_then(|size| self.of_size(size)) {
            Some(mapping) => mapping.locks -= 1,
            None => self.unlocks += 1,
        }
        let is_last = self.unlocks >= self.mappings.iter().map(|mapping| mapping.locks).sum();
        self.mappings.extract_if(.., |mapping| is_last || mapping.locks == 0).collect()
    }
}

/// The host address and size of the mapping whose GPU address is `address`.
fn behind_alias(address: u64) -> Result<Option<(u64, u64)>> {
    let extent =
        runtime()?.extent_at(address).filter(|it| it.address.0 == address && !it.is_in_place());
    Ok(extent.and_then(|extent| match extent.origin {
        Origin::Locked { host } => Some((host, extent.size)),
        _ => None,
    }))
}

fn default_pool() -> Result<Pool> {
    let cpu = runtime()?.agents().next().ok_or(INVALID_AGENT)?;
    cpu.pool(PoolKind::Global(Grain::ExtendedFine)).ok_or(INVALID_AGENT)
}

/// A range that is locked already keeps its GPU address and its coherence.
fn lock(
    Address(address): Address,
    size: u64,
    agents: Array<hsa_agent_t>,
    count: c_int,
    pool: Pool,
    _flags: u32,
    device: Out<*mut c_void>,
) -> Result {
    require(size > 0 && agents.is_null() == (count == 0))?;
    ensure(pool.is_host(), HSA_STATUS_ERROR_INVALID_MEMORY_POOL)?;
    let asked = agents.each::<Agent>(count)?;
    if count > 0 && asked.iter().all(|agent| agent.gpu().is_none()) {
        return device.put(address as _);
    }
    // AMD's runtime opens a lock to every GPU. Those that the process has not touched are spared.
    let gpus = runtime()?.gpus().filter(|gpu| count == 0 || gpu.is_in_use() || asked.contains(gpu));
    let users: Vec<_> = gpus.map(|gpu| *gpu).collect();
    let alias = behind_alias(address)?.filter(|&(_, known)| known == size);
    let host = alias.map_or(address, |(host, _)| host);
    let known = LOCKS.get().lock().get_mut(&host).and_then(|locks| locks.again(size, &users));
    if let Some(address) = known {
        return device.put(address? as _);
    }

    // Pinning takes long, so other threads may go on, and one may lock the same range meanwhile.
    let memory = map(pool, host, size)?;
    memory.allow(users.iter().copied())?;
    let mut all = LOCKS.get().lock();
    let locks = all.entry(host).or_default();
    let address = locks.again(size, &users).unwrap_or_else(|| {
        let address = memory.address.0;
        locks.mappings.push(Mapping { memory: Described(memory), locks: 1 });
        Ok(address)
    });
    device.put(address? as _)
}

/// As in AMD's runtime, what a pool has allocated cannot be locked from its start.
fn map(pool: Pool, host: u64, size: u64) -> Result<Memory> {
    let page = host - host % PAGE_SIZE;
    let is_allocation = runtime()?.extent_at(host).is_some_and(|extent| {
        extent.address.0 == page && !matches!(extent.origin, Origin::Locked { .. })
    });
    ensure(!is_allocation, HSA_STATUS_ERROR)?;
    // SAFETY: the program hands the range over until it unlocks it.
    let locked = unsafe { pool.lock(host, size) };
    locked.inspect_err(|error| log::info!("{error}")).or(Err(Status(HSA_STATUS_ERROR)))
}

/// Either address of a lock will do. Unlocking what is not locked is no error in AMD's runtime, and
/// its HIP relies on that.
fn unlock(pointer: *mut c_void) -> Result {
    let alias = behind_alias(pointer as u64)?;
    let (host, size) = alias.map_or((pointer as u64, None), |(host, size)| (host, Some(size)));
    let mut all = LOCKS.get().lock();
    let Some(locks) = all.get_mut(&host) else { return Ok(()) };
    let ended = locks.undo(size);
    if locks.mappings.is_empty() {
        all.remove(&host);
    }
    drop(all);
    drop(ended);
    Ok(())
}
