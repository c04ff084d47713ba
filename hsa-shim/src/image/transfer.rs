//! Copies to, from and between images, and fills. Each returns when it is complete.

use std::sync::Arc;

use wavehost_image::{Geometry, Order};
use wavehost_runtime::{Gpu, GpuAddress, Memory, MemoryOptions, Surface, Transfer};

use super::objects::Image;
use super::shape::Shape;
use super::texel;
use crate::copy;
use crate::prelude::*;

exports! {
    #[in_order]
    hsa_ext_image_import => import;
    #[in_order]
    hsa_ext_image_export => export;
    #[in_order]
    hsa_ext_image_clear => clear;
    #[in_order]
    hsa_ext_image_copy => between;
}

/// A box of texels: its first byte in an image, and its bytes, rows and slices.
struct Part {
    surface: Surface,
    size: [u64; 3],
}

impl Image {
    fn part(&self, gpu: Gpu, offset: &hsa_dim3_t, range: &hsa_dim3_t) -> Result<Part> {
        let image = &self.shape.image;
        // HSA ignores the axes that an image lacks, and numbers the layers of lines along y.
        let axes = |&hsa_dim3_t { x, y, z }: &hsa_dim3_t, unused| {
            let axes = match image.geometry {
                Geometry::Buffer | Geometry::Line => [x, unused, unused],
                Geometry::Lines => [x, unused, y],
                Geometry::Plane => [x, y, unused],
                Geometry::Planes | Geometry::Volume => [x, y, z],
            };
            axes.map(u64::from)
        };
        let (first, count) = (axes(offset, 0), axes(range, 1));
        require(gpu == self.gpu)?;
        require((0..3).all(|axis| first[axis] + count[axis] <= image.size[axis] as u64))?;
        let [texel, pitch, slice] =
            [image.format.size(), image.row_pitch, self.shape.slice_pitch].map(|size| size as u64);
        let lead = first[0] * texel + first[1] * pitch + first[2] * slice;
        let surface = Surface { address: GpuAddress(image.start as u64) + lead, pitch, slice };
        Ok(Part { surface, size: [count[0] * texel, count[1], count[2]] })
    }
}

fn host_memory(gpu: Gpu, size: u64) -> Result<Memory> {
    let memory = gpu.nearest_cpu().memory().allocate(size.max(1), MemoryOptions::empty())?;
    memory.allow([*gpu])?;
    Ok(memory)
}

impl Part {
    fn copy(&self, gpu: Gpu, to: Surface, from: Surface) -> Result {
        let [width, rows, slices] = self.size;
        let (rows, slices) = (rows as u32, slices as u32);
        Ok(gpu.transfer_now(Transfer::Copy { to, from, width, rows, slices })?)
    }

    /// The box in plain memory. Pitches that are too small stand for the least.
    fn in_rows(&self, start: u64, pitch: u64, slice: u64) -> Surface {
        let pitch = pitch.max(self.size[0]);
        Surface { address: GpuAddress(start), pitch, slice: slice.max(pitch * self.size[1]) }
    }

    /// Host memory for the box that the GPU may use. The program's own need not be such.
    fn staging(&self, gpu: Gpu) -> Result<(Memory, Surface)> {
        let memory = host_memory(gpu, self.size.iter().product())?;
        let surface = self.in_rows(memory.address.0, 0, 0);
        Ok((memory, surface))
    }

    /// Copies between any two kinds of memory, in as few runs as the pitches allow.
    fn relay(&self, to: Surface, from: Surface) -> Result {
        let [mut width, mut rows, slices] = self.size;
        if [to.pitch, from.pitch] == [width; 2] {
            (width, rows) = (width * rows, 1);
        }
        for (slice, row) in (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row))) {
            let at =
                |side: Surface| Address(side.address.0 + slice * side.slice + row * side.pitch);
            copy::blocking(at(to), at(from), width)?;
        }
        Ok(())
    }
}

fn import(
    gpu: Gpu,
    Address(from): Address,
    row_pitch: u64,
    slice_pitch: u64,
    to: Arc<Image>,
    region: &hsa_ext_image_region_t,
) -> Result {
    let part = to.part(gpu, &region.offset, &region.range)?;
    let (_memory, staging) = part.staging(gpu)?;
    part.relay(staging, part.in_rows(from, row_pitch, slice_pitch))?;
    part.copy(gpu, part.surface, staging)
}

fn export(
    gpu: Gpu,
    from: Arc<Image>,
    Address(to): Address,
    row_pitch: u64,
    slice_pitch: u64,
    region: &hsa_ext_image_region_t,
) -> Result {
    let part = from.part(gpu, &region.offset, &region.range)?;
    let (_memory, staging) = part.staging(gpu)?;
    part.copy(gpu, staging, part.surface)?;
    part.relay(part.in_rows(to, row_pitch, slice_pitch), staging)
}

/// `color` is four channels, or one of depth: floats, or integers if the components are.
fn clear(
    gpu: Gpu,
    image: Arc<Image>,
    Address(color): Address,
    region: &hsa_ext_image_region_t,
) -> Result {
    let part = image.part(gpu, &region.offset, &region.range)?;
    let Shape { image: described, order, .. } = image.shape;
    let count = if order == Order::Depth { 1 } else { 4 };
    let mut channels = [0u32; 4];
    // SAFETY: the program gives that many channels.
    unsafe { channels.as_mut_ptr().cast::<u8>().copy_from(color as _, count * size_of::<u32>()) };
    let texel = texel::encode(described.format, order, channels);
    let row = texel.repeat(part.size[0] as usize / texel.len());
    let memory = host_memory(gpu, row.len() as u64)?;
    memory.write(0, &row)?;
    part.copy(gpu, part.surface, Surface { address: memory.address, pitch: 0, slice: 0 })
}

/// The formats must be the same: nothing is converted.
fn between(
    gpu: Gpu,
    from: Arc<Image>,
    from_offset: &hsa_dim3_t,
    to: Arc<Image>,
    to_offset: &hsa_dim3_t,
    range: &hsa_dim3_t,
) -> Result {
    require(from.shape.image.format == to.shape.image.format)?;
    let (from, to) = (from.part(gpu, from_offset, range)?, to.part(gpu, to_offset, range)?);
    require(from.size == to.size)?;
    from.copy(gpu, to.surface, from.surface)
}
