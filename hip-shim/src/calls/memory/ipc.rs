//! Sharing device memory with other processes.

use std::collections::btree_map::Entry;

use wavehost_abi::hsa::hsa_amd_ipc_memory_t;

use super::allocate::release;
use crate::device::{Device, current_device};
use crate::hsa::{self, Attachment};
use crate::memory::{Allocation, Backing, Kind, Origin, Pool};
use crate::platform::HIP;
use crate::prelude::*;

/// What we keep in a `hipIpcMemHandle_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryTicket {
    token: hsa_amd_ipc_memory_t,
    /// The size of what the token stands for, which may be a pool's whole slab.
    whole_size: usize,
    /// Where the allocation lies in that.
    offset: usize,
    size: usize,
    /// Tells allocations apart that have had the same address.
    allocation: u32,
    process: u32,
}

const _: () = assert!(size_of::<MemoryTicket>() == HIP_IPC_HANDLE_SIZE as usize);

pub fn export(address: Address) -> Result<MemoryTicket> {
    let allocation = HIP.memory.find_range(address, 1)?;
    valid(allocation.is_exportable())?;
    let (whole, whole_size) = match &allocation.backing {
        Backing::Pooled(lease) => lease.slab(),
        _ => (allocation.base, allocation.size),
    };
    Ok(MemoryTicket {
        token: hsa::export(whole, whole_size)?,
        whole_size,
        offset: allocation.base - whole,
        size: allocation.size,
        allocation: allocation.id as u32,
        process: std::process::id(),
    })
}

/// A new dma-buf, as a network card's driver takes, of the device memory that holds a range.
pub fn export_range(start: Address, size: usize) -> Result<c_int> {
    valid(size > 0 && HIP.memory.find_range(start, size)?.kind == Kind::Device)?;
    hsa::export_dmabuf(start, size)
}

/// Opening a ticket again gives the same address, which lasts until the last close.
pub fn open(ticket: &MemoryTicket, flags: c_uint) -> Result<Address> {
    // HIP 5.2 defines the one flag as zero.
    let is_old_flag = flags == 0 && Release::current() == Release::Hip5;
    valid((flags == hipIpcMemLazyEnablePeerAccess || is_old_flag) && ticket.size > 0)?;
    ensure(ticket.process != std::process::id(), Error::InvalidContext)?;
    let (device, MemoryTicket { process, allocation, .. }) = (current_device()?, *ticket);
    let origin = Origin { process, allocation, device: device.ordinal };
    let mut opened = HIP.memory.opened.lock();
    if let Some((allocation, count)) = opened.get_mut(&origin)
        && let Some(allocation) = allocation.upgrade()
    {
        *count += 1;
        return Ok(allocation.base);
    }
    let base = attach(ticket, device, Some(origin))?;
    opened.insert(origin, (Arc::downgrade(&HIP.memory.find_range(base, 1)?), 1));
    Ok(base)
}

pub fn open_in_pool(ticket: &MemoryTicket, pool: &Pool) -> Result<Address> {
    let address = attach(ticket, pool.device, None)?;
    let block = HIP.memory.find_range(address, 1)?;
    pool.grants().iter().try_for_each(|grant| block.open_to(grant.device)).map(|()| address)
}

fn attach(
    ticket: &MemoryTicket,
    device: &'static Device,
    origin: Option<Origin>,
) -> Result<Address> {
    valid(ticket.size > 0 && ticket.offset.saturating_add(ticket.size) <= ticket.whole_size)?;
    let attachment = Attachment::new(&ticket.token, ticket.whole_size, device.agent)
        .map_err(|_| Error::InvalidDevicePointer)?;
    let allocation = Allocation::new(
        attachment.0 + ticket.offset,
        ticket.size,
        Kind::Device,
        device,
        Backing::Imported { attachment, origin },
    );
    HIP.memory.ledger.publish(allocation)
}

pub fn close(address: Address) -> Result {
    let Backing::Imported { origin, .. } = HIP.memory.find_range(address, 1)?.backing else {
        return Err(Error::InvalidValue);
    };
    if let Some(origin) = origin
        && let Entry::Occupied(mut opened) = HIP.memory.opened.lock().entry(origin)
    {
        opened.get_mut().1 -= 1;
        if opened.get().1 > 0 {
            return Ok(());
        }
        opened.remove();
    }
    release(address, |_| true).map(drop)
}
