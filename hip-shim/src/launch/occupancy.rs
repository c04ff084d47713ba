//! How many blocks of a kernel are resident at once.

use crate::code::Kernel;
use crate::prelude::*;

const SCALAR_REGISTER_GRANULE: u32 = 16;

/// The blocks resident on one multiprocessor: the kernel's own kind, so on RDNA one compute unit
/// if it was not built to use both of a pair.
fn blocks_per_unit(kernel: &Kernel, block_size: u32, dynamic_lds: usize) -> u32 {
    let (hardware, metadata) = (&kernel.device().hardware, &kernel.metadata);
    if block_size > hardware.workgroup_size {
        return 0;
    }
    let by_waves = waves_per_unit(kernel) / block_size.div_ceil(wave_size(kernel));
    let lds = dynamic_lds.saturating_add(metadata.group_segment_size as usize);
    (hardware.lds_size as usize)
        .checked_div(lds)
        .map_or(by_waves, |by_lds| by_waves.min(by_lds as u32))
}

fn waves_per_unit(kernel: &Kernel) -> u32 {
    let (hardware, metadata) = (&kernel.device().hardware, &kernel.metadata);
    let registers = hardware.register_file(wave_size(kernel));
    let share = |total: u32, used: u32, granule| total / used.max(1).next_multiple_of(granule);
    let by_vectors = share(registers.vector_registers, metadata.vgpr_count, registers.granule);
    let by_scalars = registers
        .scalar_registers
        .map(|total| share(total, metadata.sgpr_count, SCALAR_REGISTER_GRANULE));
    let per_simd = hardware.waves_per_simd().min(by_vectors).min(by_scalars.unwrap_or(u32::MAX));
    per_simd * hardware.simds_per_compute_unit * compute_units_per_unit(kernel)
}

fn wave_size(kernel: &Kernel) -> u32 {
    kernel.metadata.wave_size.max(kernel.device().hardware.wave_size)
}

fn compute_units_per_unit(kernel: &Kernel) -> u32 {
    let is_paired = kernel.metadata.workgroup_processor_mode;
    if is_paired { kernel.device().hardware.compute_units_per_multiprocessor() } else { 1 }
}

/// The blocks resident on the whole device.
pub fn blocks_per_device(kernel: &Kernel, block_size: u32, dynamic_lds: usize) -> u32 {
    let units = kernel.device().hardware.compute_units / compute_units_per_unit(kernel);
    units * blocks_per_unit(kernel, block_size, dynamic_lds)
}

pub fn active_blocks(kernel: &Kernel, block_size: c_int, dynamic_lds: usize) -> Result<c_int> {
    valid(block_size > 0)?;
    Ok(blocks_per_unit(kernel, block_size as u32, dynamic_lds) as c_int)
}

/// The grid that fills the device, and its block size: the largest that the kernel and a positive
/// `limit` allow.
pub fn best_launch(kernel: &Kernel, dynamic_lds: usize, limit: c_int) -> (c_int, c_int) {
    let largest = kernel.largest_block().min(waves_per_unit(kernel) * wave_size(kernel)).max(1);
    let block_size = if limit > 0 { largest.min(limit as u32) } else { largest };
    (blocks_per_device(kernel, block_size, dynamic_lds) as c_int, block_size as c_int)
}

/// The dynamic LDS that each of `blocks` blocks can have while all are resident on one multiprocessor.
pub fn available_lds(kernel: &Kernel, blocks: c_int, block_size: c_int) -> Result<usize> {
    let resident = blocks.min(active_blocks(kernel, block_size, 0)?).max(1) as u32;
    let hardware = &kernel.device().hardware;
    let share = (hardware.lds_size / resident).saturating_sub(kernel.metadata.group_segment_size);
    let granule = hardware.lds_granule();
    Ok((share / granule * granule) as usize)
}
