//! Copies and fills.
//!
//! As in AMD's runtime, an asynchronous copy of nothing is not queued, and leaves its signal alone.

use std::{ptr, slice};

use wavehost_runtime::{Agent, Engine, Gpu, GpuAddress, SignalRef, Surface, Transfer};

use crate::agent::INVALID_AGENT;
use crate::pointer::offset_in;
use crate::prelude::*;
use crate::signal::retain;

exports! {
    hsa_memory_copy => blocking;
    hsa_amd_memory_fill => fill;
    hsa_amd_memory_async_copy => linear;
    hsa_amd_memory_async_copy_on_engine => linear_on_engine;
    #[in_order]
    hsa_amd_memory_copy_engine_status => usable_engines;
    hsa_amd_memory_get_preferred_copy_engine => preferred_engines;
    hsa_amd_memory_async_copy_rect => rectangle;
}

/// How much of a copy between GPUs that cannot reach each other passes through the host at a time.
const RELAY_SIZE: u64 = 8 << 20;
const WORD: u64 = size_of::<u32>() as u64;

/// One side of a blocking copy.
#[derive(Clone, Copy)]
enum Place {
    Host(u64),
    Device(Gpu, GpuAddress),
}

fn place(address: u64) -> Result<Place> {
    let Some(extent) = runtime()?.extent_at(address) else { return Ok(Place::Host(address)) };
    Ok(match (extent.copier(), extent.host_address()) {
        (Some(gpu), _) => Place::Device(gpu, GpuAddress(address)),
        (None, host) => Place::Host(host.ok_or(INVALID_ALLOCATION)? + offset_in(&extent, address)),
    })
}

pub fn blocking(Address(to): Address, Address(from): Address, size: u64) -> Result {
    if size == 0 || to == from {
        return Ok(());
    }
    let length = size as usize;
    match (place(to)?, place(from)?) {
        // SAFETY: the program says that both ranges are its own.
        (Place::Host(to), Place::Host(from)) => unsafe {
            ptr::copy(from as *const u8, to as _, length)
        },
        (Place::Device(gpu, to), Place::Host(from)) => {
            // SAFETY: as above.
            gpu.upload(to, unsafe { slice::from_raw_parts(from as _, length) })?;
        }
        (Place::Host(to), Place::Device(gpu, from)) => {
            // SAFETY: as above.
            gpu.download(from, unsafe { slice::from_raw_parts_mut(to as _, length) })?;
        }
        (Place::Device(receiver, to), Place::Device(sender, from)) if receiver == sender => {
            sender.transfer_now(Transfer::linear(to, from, size))?;
        }
        (Place::Device(receiver, to), Place::Device(sender, from)) => {
            let mut relay = vec![0; size.min(RELAY_SIZE) as usize];
            for offset in (0..size).step_by(relay.len()) {
                let part = &mut relay[..(size - offset).min(RELAY_SIZE) as usize];
                sender.download(from + offset, part)?;
                receiver.upload(to + offset, part)?;
            }
        }
    }
    Ok(())
}

fn fill(Address(address): Address, value: u32, count: u64) -> Result {
    require(address.is_multiple_of(WORD))?;
    if count == 0 {
        return Ok(());
    }
    let extent = runtime()?.extent_at(address).ok_or(INVALID_ALLOCATION)?;
    let offset = offset_in(&extent, address);
    let end = if offset < extent.size { extent.size } else { extent.capacity() };
    ensure(count <= (end - offset) / WORD, HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    match place(address)? {
        Place::Device(gpu, to) => gpu.transfer_now(Transfer::Fill { to, value, count })?,
        Place::Host(host) => {
            // SAFETY: the range is aligned and lies in memory that the program holds.
            unsafe { slice::from_raw_parts_mut(host as _, count as usize) }.fill(value)
        }
    }
    Ok(())
}

/// The GPU that carries out a copy: the sender, since writes cross a link faster than reads.
pub fn worker(to: Agent, from: Agent) -> Option<Gpu> {
    from.gpu().or(to.gpu())
}

fn linear(
    to: Address,
    to_agent: Agent,
    from: Address,
    from_agent: Agent,
    size: u64,
    count: u32,
    after: Array<hsa_signal_t>,
    done: SignalRef,
) -> Result {
    let after = after.each::<SignalRef>(count)?;
    if size == 0 {
        return Ok(());
    }
    if let Some(gpu) = worker(to_agent, from_agent) {
        let transfer = Transfer::linear(GpuAddress(to.0), GpuAddress(from.0), size);
        return Ok(gpu.transfer(gpu.engine_for(to_agent, from_agent), transfer, &after, done)?);
    }
    let after = after.into_iter().map(retain).collect::<Result<_>>()?;
    let copy = move || {
        _ = blocking(to, from, size).inspect_err(|status| log::error!("a copy failed: {status}"))
    };
    Ok(runtime()?.host_copy(after, retain(done)?, Box::new(copy))?)
}

/// AMD's runtime keeps a gfx90a's from copying out of the GPU, for a fault in its error correction.
fn may_use_first_engine(gpu: Gpu, to: Agent, from: Agent) -> bool {
    gpu.version().parts() != (9, 0, 10) || from.gpu().is_none() || to == from
}

/// A GPU's engines are numbered from bit 0: those for the host link, then those for XGMI.
fn linear_on_engine(
    Address(to): Address,
    to_agent: Agent,
    Address(from): Address,
    from_agent: Agent,
    size: u64,
    count: u32,
    after: Array<hsa_signal_t>,
    done: SignalRef,
    engine: hsa_amd_sdma_engine_id_t,
    force_sdma: bool,
) -> Result {
    let after = after.each::<SignalRef>(count)?;
    if size == 0 {
        return Ok(());
    }
    let gpu = worker(to_agent, from_agent).ok_or(INVALID_AGENT)?;
    let (chip, number) = (gpu.properties(), engine.trailing_zeros());
    let engines = (chip.num_sdma_engines + chip.num_sdma_xgmi_engines).max(1);
    require(engine.is_power_of_two() && number < engines)?;
    require(number > 0 || may_use_first_engine(gpu, to_agent, from_agent))?;
    let engine = match number {
        _ if to_agent == from_agent && !force_sdma => Engine::Shader,
        0 => Engine::Upload,
        _ if number < chip.num_sdma_engines => Engine::Download,
        _ => Engine::Xgmi(number - chip.num_sdma_engines),
    };
    let transfer = Transfer::linear(GpuAddress(to), GpuAddress(from), size);
    Ok(gpu.transfer(engine, transfer, &after, done)?)
}

/// Every engine's queue takes more work at any time, so all that suit are reported as free.
fn usable_engines(to: Agent, from: Agent, engines: Out<u32>) -> Result {
    let gpu = worker(to, from).ok_or(INVALID_AGENT)?;
    let for_host = gpu.properties().num_sdma_engines;
    let for_xgmi = ((1 << gpu.properties().num_sdma_xgmi_engines) - 1) << for_host;
    engines.put(
        for_xgmi
            | match gpu.engine_for(to, from) {
                Engine::Xgmi(_) => 0,
                _ if for_host > 1 && !may_use_first_engine(gpu, to, from) => HSA_AMD_SDMA_ENGINE_1,
                _ => (1 << for_host.clamp(1, 2)) - 1,
            },
    )
}

/// Zero means that any will do. Only CDNA 3's engines differ in their speed over the host link.
fn preferred_engines(to: Agent, from: Agent, engines: Out<u32>) -> Result {
    let Some(gpu) = worker(to, from) else { return engines.put(0) };
    let for_host = gpu.properties().num_sdma_engines;
    let has_host = to.gpu().and(from.gpu()).is_none();
    let engines_differ = has_host && matches!(gpu.version().parts(), (9, 4.., _));
    engines.put(match gpu.engine_for(to, from) {
        Engine::Shader => 0,
        Engine::Upload | Engine::Download if !engines_differ => 0,
        Engine::Download if for_host > 1 => HSA_AMD_SDMA_ENGINE_1,
        Engine::Upload | Engine::Download => HSA_AMD_SDMA_ENGINE_0,
        Engine::Peer => 1 << for_host,
        Engine::Xgmi(number) => 1 << (for_host + number),
    })
}

fn surface(side: &hsa_pitched_ptr_t, offset: &hsa_dim3_t, range: &hsa_dim3_t) -> Result<Surface> {
    let (pitch, slice) = (side.pitch as u64, side.slice as u64);
    let [x, y, z] = [offset.x, offset.y, offset.z].map(u64::from);
    require([side.base as u64, pitch, slice].iter().all(|size| size.is_multiple_of(WORD)))?;
    require(!side.base.is_null() && x + u64::from(range.x) <= pitch)?;
    let rows = slice / pitch.max(1);
    require(if slice == 0 { range.z <= 1 } else { y + u64::from(range.y) <= rows })?;
    let start = || x.checked_add(y.checked_mul(pitch)?)?.checked_add(z.checked_mul(slice)?);
    let start = start().ok_or(INVALID_ARGUMENT)?;
    Ok(Surface { address: GpuAddress(side.base as u64) + start, pitch, slice })
}

fn rectangle(
    to: &hsa_pitched_ptr_t,
    to_offset: &hsa_dim3_t,
    from: &hsa_pitched_ptr_t,
    from_offset: &hsa_dim3_t,
    range: &hsa_dim3_t,
    gpu: Gpu,
    direction: hsa_amd_copy_direction_t,
    count: u32,
    after: Array<hsa_signal_t>,
    done: SignalRef,
) -> Result {
    #[allow(non_upper_case_globals, reason = "HSA's names")]
    let engine = match direction {
        hsaHostToDevice => Engine::Upload,
        hsaDeviceToHost => Engine::Download,
        hsaDeviceToDevice => Engine::Shader,
        _ => return Err(INVALID_ARGUMENT),
    };
    let after = after.each::<SignalRef>(count)?;
    if [range.x, range.y, range.z].contains(&0) {
        return Ok(());
    }
    let (to, from) = (surface(to, to_offset, range)?, surface(from, from_offset, range)?);
    let transfer =
        Transfer::Copy { to, from, width: range.x.into(), rows: range.y, slices: range.z };
    Ok(gpu.transfer(engine, transfer, &after, done)?)
}
