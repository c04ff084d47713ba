//! Images and samplers. A handle is the address of a descriptor that kernels and the host can read.

use std::sync::Arc;

use wavehost_image::{ALIGNMENT, Addressing, Border, Sampler};
use wavehost_runtime::{Agent, Gpu, Memory, MemoryOptions, PoolKind};

use super::format::Kind;
use super::shape::{Layout, Shape, is_supported_by};
use crate::agent::INVALID_AGENT;
use crate::handles::Registry;
use crate::prelude::*;
use crate::release::has_hip_after;

exports! {
    #[in_order]
    hsa_ext_image_get_capability => capability;
    #[in_order]
    hsa_ext_image_get_capability_with_layout =>
        |agent, geometry, format, _: Linear, mask| capability(agent, geometry, format, mask);
    #[in_order]
    hsa_ext_image_data_get_info =>
        |agent, it, _: Access, out: Out<_>| out.put(Shape::new(agent, it, Layout::Opaque)?.needs());
    #[in_order]
    hsa_ext_image_data_get_info_with_layout =>
        |agent, descriptor, _: Access, _: Linear, row_pitch, slice_pitch, out: Out<_>| {
            let layout = Layout::Linear { row_pitch, slice_pitch };
            out.put(Shape::new(agent, descriptor, layout)?.needs())
        };
    // A descriptor is the same for any access, which AMD's runtime does not check here.
    #[in_order]
    hsa_ext_image_create =>
        |agent, descriptor, data, _: u32, out| create(agent, descriptor, Layout::Opaque, data, out);
    #[in_order]
    hsa_ext_image_create_with_layout =>
        |agent, descriptor, data, _: u32, _: Linear, row_pitch, slice_pitch, out| {
            create(agent, descriptor, Layout::Linear { row_pitch, slice_pitch }, data, out)
        };
    #[in_order]
    hsa_ext_image_data_get_info_v2 => |agent, OneLevel(it), _: Access, out: Out<_>| {
        out.put(Shape::new(agent, &it, Layout::Opaque)?.needs())
    };
    #[in_order]
    hsa_ext_image_create_v2 =>
        |agent, OneLevel(it), data, _: u32, out| create(agent, &it, Layout::Opaque, data, out);
    #[in_order]
    hsa_ext_image_destroy => destroy;
    #[in_order]
    hsa_ext_image_destroy_v2 => destroy;
    #[in_order]
    hsa_ext_sampler_create => create_sampler;
    #[in_order]
    hsa_ext_sampler_create_v2 => |gpu, ByAxis(it), out| create_sampler_by_axis(gpu, &it, out);
    #[in_order]
    hsa_ext_sampler_destroy => |_: Gpu, sampler: hsa_ext_sampler_t| {
        SAMPLERS.remove(sampler.handle).map(drop).ok_or(INVALID_ARGUMENT)
    };
}

type Linear = Member<HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR, HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR>;

pub struct Image {
    pub shape: Shape,
    pub gpu: Gpu,
    _descriptor: Memory,
}

static IMAGES: Registry<Image> = Registry::new();
static SAMPLERS: Registry<Memory> = Registry::new();

pub fn release_all() {
    IMAGES.clear();
    SAMPLERS.clear();
}

/// The description of an image that has no mipmaps.
struct OneLevel(hsa_ext_image_descriptor_t);

/// The description of a sampler, in either of its layouts.
struct ByAxis(hsa_ext_sampler_descriptor_v2_t);

conversions! {
    |descriptor: *const hsa_ext_image_descriptor_v2_t| -> OneLevel {
        // SAFETY: the caller's promise.
        let it = unsafe { descriptor.as_ref() }.ok_or(INVALID_ARGUMENT)?;
        if it.mipmap_levels > 1 {
            return unbuilt("images with mipmaps");
        }
        let hsa_ext_image_descriptor_v2_t { width, height, depth, array_size, .. } = *it;
        let (geometry, format) = (it.geometry, it.format);
        Ok(Self(hsa_ext_image_descriptor_t { geometry, width, height, depth, array_size, format }))
    }
    // After ROCm 7.2, a filter for mipmaps came before the modes, under the same function's name.
    |descriptor: *const hsa_ext_sampler_descriptor_v2_t| -> ByAxis {
        require(!descriptor.is_null())?;
        // SAFETY: the caller's promise, which covers one more word in the later layout.
        unsafe {
            let modes = &raw const (*descriptor).address_modes;
            let skipped = if has_hip_after((7, 2)) { size_of::<u32>() } else { 0 };
            let address_modes = modes.byte_add(skipped).read();
            Ok(Self(hsa_ext_sampler_descriptor_v2_t { address_modes, ..*descriptor }))
        }
    }
    |image: hsa_ext_image_t| -> Arc<Image> { IMAGES.get(image.handle).ok_or(INVALID_ARGUMENT) }
}

fn capability(
    agent: Agent,
    geometry: hsa_ext_image_geometry_t,
    format: &hsa_ext_image_format_t,
    mask: Out<u32>,
) -> Result {
    require(geometry <= HSA_EXT_IMAGE_GEOMETRY_2DADEPTH)?;
    let kind = Kind::of(geometry, format).filter(|_| is_supported_by(agent));
    mask.put(kind.map_or(HSA_EXT_IMAGE_CAPABILITY_NOT_SUPPORTED, Kind::capability))
}

fn create(
    agent: Agent,
    descriptor: &hsa_ext_image_descriptor_t,
    layout: Layout,
    Address(data): Address,
    image: Out<hsa_ext_image_t>,
) -> Result {
    let mut shape = Shape::new(agent, descriptor, layout)?;
    let gpu = agent.gpu().ok_or(INVALID_AGENT)?;
    shape.image.start = data as usize;
    require(shape.image.start.is_multiple_of(ALIGNMENT))?;
    let descriptor = publish(gpu, &shape.image.words_in(shape.order, gpu.version().major))?;
    let handle = descriptor.address.0;
    IMAGES.insert(handle, Arc::new(Image { shape, gpu, _descriptor: descriptor }));
    image.put(hsa_ext_image_t { handle })
}

fn destroy(_: Gpu, image: hsa_ext_image_t) -> Result {
    IMAGES.remove(image.handle).map(drop).ok_or(INVALID_ARGUMENT)
}

/// Puts a descriptor where both the host and `gpu` can read it.
fn publish(gpu: Gpu, words: &[u32]) -> Result<Memory> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let pool = gpu.nearest_cpu().pool(PoolKind::KernelArguments).ok_or(INVALID_AGENT)?;
    let memory = pool.allocate(bytes.len() as u64, MemoryOptions::empty())?;
    memory.write(0, &bytes)?;
    memory.allow([*gpu])?;
    Ok(memory)
}

fn create_sampler(
    gpu: Gpu,
    descriptor: &hsa_ext_sampler_descriptor_t,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result {
    let hsa_ext_sampler_descriptor_t { coordinate_mode, filter_mode, address_mode } = *descriptor;
    let address_modes = [address_mode; 3];
    let by_axis = hsa_ext_sampler_descriptor_v2_t { coordinate_mode, filter_mode, address_modes };
    create_sampler_by_axis(gpu, &by_axis, sampler)
}

fn create_sampler_by_axis(
    gpu: Gpu,
    descriptor: &hsa_ext_sampler_descriptor_v2_t,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result {
    ensure(is_supported_by(*gpu), HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED)?;
    require(descriptor.coordinate_mode <= HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED)?;
    require(descriptor.filter_mode <= HSA_EXT_SAMPLER_FILTER_MODE_LINEAR)?;
    let [x, y, z] = descriptor.address_modes.map(|mode| match mode {
        HSA_EXT_SAMPLER_ADDRESSING_MODE_UNDEFINED | HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT => {
            Ok(Addressing::Wrap)
        }
        HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => Ok(Addressing::Mirror),
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => Ok(Addressing::Clamp),
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER => Ok(Addressing::Border),
        _ => Err(INVALID_ARGUMENT),
    });
    let described = Sampler {
        addressing: [x?, y?, z?],
        is_normalized: descriptor.coordinate_mode == HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED,
        is_linear: descriptor.filter_mode == HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
        border: Border::Transparent,
    };
    // AMD's HIP copies eight words.
    let memory = publish(gpu, &[described.words(), [0; 4]].concat())?;
    let handle = memory.address.0;
    SAMPLERS.insert(handle, Arc::new(memory));
    sampler.put(hsa_ext_sampler_t { handle })
}
