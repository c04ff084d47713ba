//! Memory and signals that other processes and other drivers share.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::os::fd::{BorrowedFd, IntoRawFd};

use wavehost_runtime::{Agent, Memory, Origin, SignalRef, Token};

use crate::handles::Registry;
use crate::pointer::Described;
use crate::prelude::*;

exports! {
    hsa_amd_ipc_memory_create => create_token;
    hsa_amd_ipc_signal_create =>
        |signal: SignalRef, token: Out<hsa_amd_ipc_signal_t>| token.put(encode(signal.token()?));
    hsa_amd_ipc_signal_attach => |token: &hsa_amd_ipc_signal_t, signal: Out<hsa_signal_t>| {
        signal.put(hsa_signal_t { handle: runtime()?.attach_signal(&decode(token))?.into_handle() })
    };
    hsa_amd_ipc_memory_attach => |token, size, count: u32, agents: Array<hsa_agent_t>, pointer| {
        let agents = agents.each::<Agent>(count)?;
        hold(runtime()?.attach(&decode(token), size)?, Vec::new(), &agents, pointer)
    };
    hsa_amd_ipc_memory_detach => |pointer: Address| give_back(pointer, Origin::Attached);
    hsa_amd_portable_export_dmabuf => export;
    hsa_amd_portable_export_dmabuf_v2 => export_with;
    hsa_amd_portable_close_dmabuf => |dmabuf: c_int| {
        // SAFETY: the program gives the descriptor up.
        ensure(unsafe { libc::close(dmabuf) } == 0, HSA_STATUS_ERROR_RESOURCE_FREE)
    };
    hsa_amd_interop_map_buffer => import;
    // A dma-buf knows its own size.
    hsa_amd_interop_map_buffer_with_size =>
        |count, agents, dmabuf, flags, _: usize, size, pointer, metadata_size, metadata| {
            import(count, agents, dmabuf, flags, size, pointer, metadata_size, metadata)
        };
    // AMD's runtime takes any pointer.
    hsa_amd_interop_unmap_buffer => |pointer: *mut c_void| {
        _ = give_back(Address(pointer as u64), Origin::Imported);
        Ok(())
    };
}

/// Each with its metadata, by address.
static BORROWED: Registry<(Described, Vec<u8>)> = Registry::new();

pub fn release_all() {
    BORROWED.clear();
}

fn encode(token: Token) -> hsa_amd_ipc_memory_t {
    // SAFETY: both are 32 bytes, of which any value is valid.
    unsafe { transmute(token) }
}

fn decode(token: &hsa_amd_ipc_memory_t) -> Token {
    // SAFETY: as above.
    unsafe { transmute(*token) }
}

/// No agents means all.
fn hold(memory: Memory, metadata: Vec<u8>, agents: &[Agent], pointer: Out<*mut c_void>) -> Result {
    match agents {
        [] => memory.allow(runtime()?.agents().filter(|&agent| memory.pool.reaches(agent)))?,
        _ => memory.allow(agents.iter().copied())?,
    }
    let address = memory.address.0;
    BORROWED.insert(address, (Described(memory), metadata).into());
    pointer.put(address as _)
}

fn give_back(Address(address): Address, origin: Origin) -> Result {
    require(BORROWED.get(address).is_some_and(|held| held.0.origin == origin))?;
    BORROWED.remove(address);
    Ok(())
}

fn create_token(Address(start): Address, size: u64, token: Out<hsa_amd_ipc_memory_t>) -> Result {
    let extent = runtime()?.extent_at(start).ok_or(INVALID_ARGUMENT)?;
    require(extent.address.0 == start && [extent.size, extent.capacity()].contains(&size))?;
    token.put(encode(extent.token()?))
}

fn export(
    Address(start): Address,
    Size(size): Size,
    dmabuf: Out<c_int>,
    offset: Out<u64>,
) -> Result {
    let extent = runtime()?.extent_at(start).ok_or(INVALID_ALLOCATION)?;
    ensure(!matches!(extent.origin, Origin::Locked { .. }), HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    let lead = start - extent.address.0;
    ensure(size <= extent.capacity() - lead, HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    ensure(!extent.pool.is_host(), HSA_STATUS_ERROR_INVALID_AGENT)?;
    let (descriptor, base) = extent.export()?;
    dmabuf.put(descriptor.into_raw_fd())?;
    offset.put(base + lead)
}

/// The one flag asks that other devices can reach the memory over PCIe.
fn export_with(
    start: Address,
    size: Size,
    dmabuf: Out<c_int>,
    offset: Out<u64>,
    flags: u64,
) -> Result {
    let pool = runtime()?.extent_at(start.0).map(|extent| extent.pool);
    let is_hidden = pool.is_some_and(|pool| !pool.reaches(pool.owner().nearest_cpu()));
    let is_for_pcie = flags & u64::from(HSA_AMD_DMABUF_MAPPING_TYPE_PCIE) != 0;
    ensure(!(is_for_pcie && is_hidden), HSA_STATUS_ERROR_NOT_SUPPORTED)?;
    export(start, size, dmabuf, offset)
}

fn import(
    count: u32,
    agents: Array<hsa_agent_t>,
    dmabuf: BorrowedFd<'_>,
    flags: u32,
    size: Out<usize>,
    pointer: Out<*mut c_void>,
    metadata_size: Option<Out<usize>>,
    metadata: Option<Out<*const c_void>>,
) -> Result {
    require(count > 0 && flags == 0)?;
    let agents = agents.each::<Agent>(count)?;
    let (memory, bytes) = runtime()?.import(dmabuf)?;
    size.put(memory.size as usize)?;
    metadata_size.map(|out| out.put(bytes.len()));
    metadata.map(|out| out.put(bytes.as_ptr().cast()));
    hold(memory, bytes, &agents, pointer)
}
