//! Batches of copies. Each operation makes one copy or several, and completes its signal once.

use std::ffi::c_void;

use once_cell::sync::OnceCell;
use smallvec::SmallVec;
use wavehost_runtime::{
    Agent, Engine, Gpu, GpuAddress, ProcessLocal, Signal, SignalRef, Transfer, Wakeup,
};

use crate::agent::INVALID_AGENT;
use crate::copy::worker;
use crate::prelude::*;

exports! {
    hsa_amd_memory_async_batch_copy => start_all;
}

type Request = hsa_amd_memory_copy_op_t;

struct Operation {
    gpu: Gpu,
    engine: Engine,
    copies: Vec<Transfer>,
    done: SignalRef,
}

/// Nothing starts unless every request is valid.
fn start_all(
    requests: Array<Request>,
    count: u32,
    after_count: u32,
    after: Array<hsa_signal_t>,
) -> Result {
    require(count > 0 && after.is_null() == (after_count == 0))?;
    let after = after.each::<SignalRef>(after_count)?;
    requests.each::<Operation>(count)?.iter().try_for_each(|operation| operation.start(&after))
}

impl Operation {
    /// An engine keeps its copies in order, so only the first waits and only the last completes.
    /// They cannot all count `done` down: without PCIe atomics, an engine can only store to it.
    fn start(&self, mut after: &[SignalRef]) -> Result {
        static UNWATCHED: ProcessLocal<OnceCell<Signal>> = ProcessLocal::new();
        let Some((&last, earlier)) = self.copies.split_last() else { return Ok(()) };
        for &copy in earlier {
            let create = || runtime()?.signal(i64::MAX, Wakeup::Polling).map_err(Status::from);
            let unwatched = UNWATCHED.get().get_or_try_init(create)?;
            self.gpu.transfer(self.engine, copy, std::mem::take(&mut after), **unwatched)?;
        }
        Ok(self.gpu.transfer(self.engine, last, after, self.done)?)
    }
}

conversions! {
    |request: Request| -> Operation {
        check_is_plain(&request)?;
        // SAFETY: the caller's promise covers what the request names.
        let (done, from_agent, entries) = unsafe {
            let done = SignalRef::from_c(request.completion_signal)?;
            (done, Agent::from_c(request.src_agent)?, entries(&request)?)
        };
        // As in AMD's runtime, the GPU that would make the first copy makes them all.
        let workers = entries.iter().map(|it| worker(it.to_agent, from_agent).ok_or(INVALID_AGENT));
        let gpu = workers.collect::<Result<Vec<_>>>()?[0];
        let engine = gpu.engine_for(entries[0].to_agent, from_agent);
        let copy = |&Entry { to, from, size, .. }| {
            Transfer::linear(GpuAddress(to.0), GpuAddress(from.0), size)
        };
        let copies = entries.iter().filter(|entry| entry.size > 0).map(copy).collect();
        Ok(Self { gpu, engine, copies, done })
    }
}

fn check_is_plain(request: &Request) -> Result {
    let Request { version, type_, wait, signal, .. } = *request;
    require(u32::from(version) == HSA_AMD_MEMORY_COPY_OP_VERSION)?;
    require(u32::from(type_) <= HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST)?;
    require_zeros(&request.reserved1).and(require_zeros(&[wait.reserved, signal.reserved]))?;
    if u32::from(type_) > HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST {
        return unbuilt("swaps and indirect copies");
    }
    if wait.function != 0 || signal.operation != 0 {
        return unbuilt("copies that wait for a word of memory, or change one,");
    }
    require(request.unused_size == 0 && wait.addr.is_null() && signal.addr.is_null())
}

struct Entry {
    to: Address,
    to_agent: Agent,
    from: Address,
    size: u64,
}

/// There is always at least one.
///
/// # Safety
/// The request's lists must have `num_entries` members.
unsafe fn entries(request: &Request) -> Result<Vec<Entry>> {
    let (sources, agents) = (request.__bindgen_anon_1, request.__bindgen_anon_2);
    let (destinations, sizes) = (request.__bindgen_anon_3, request.__bindgen_anon_4);
    let is_broadcast = u32::from(request.type_) == HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST;
    let (count, is_listed) = (usize::from(request.num_entries), request.num_entries > 0);
    require(is_listed || !is_broadcast)?;
    let lists_sources = is_listed && !is_broadcast;
    // SAFETY: any bits are valid in each member of the unions, and the caller's promise.
    unsafe {
        let to =
            column::<*mut c_void, _>(is_listed, destinations.dst_list, destinations.dst, count)?;
        let to_agent = column(is_listed, agents.dst_agent_list, agents.dst_agent, count)?;
        let from = column::<*mut c_void, _>(lists_sources, sources.src_list, sources.src, count)?;
        let size = column::<usize, u64>(lists_sources, sizes.size_list, sizes.size, count)?;
        require(!lists_sources || !size.contains(&0))?;
        let entry =
            |at| Entry { to: to[at], to_agent: to_agent[at], from: from[at], size: size[at] };
        Ok((0..count.max(1)).map(entry).collect())
    }
}

/// What each entry has in a field that holds either a list or one value for them all.
///
/// # Safety
/// As for [`FromC::from_c`].
unsafe fn column<C: Copy, T: FromC<C> + Copy>(
    is_listed: bool,
    list: *mut C,
    shared: C,
    count: usize,
) -> Result<SmallVec<[T; 8]>> {
    // SAFETY: passed on to the caller.
    unsafe {
        match is_listed {
            true => Array::<C>::from_c(list)?.each(count),
            false => Ok(SmallVec::from_elem(T::from_c(shared)?, count.max(1))),
        }
    }
}
