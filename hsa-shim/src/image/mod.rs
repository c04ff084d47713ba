//! The image extension. A handle is the address of a descriptor that kernels and the host can read.

mod format;
mod shape;
mod texel;
pub mod transfer;

use std::sync::Arc;

use wavehost_abi::hsa::*;
use wavehost_image::{ALIGNMENT, Addressing, Border, Geometry, Sampler};
use wavehost_runtime::{Agent, Gpu, Memory, MemoryOptions, PoolKind};

use self::format::Kind;
use self::shape::{Layout, Shape};
use crate::agent::INVALID_AGENT;
use crate::convert::{Access, Address, Answer, Member, Out, conversions};
use crate::handles::Registry;
use crate::status::{INVALID_ARGUMENT, Result, ensure, require};

/// OpenCL's minimums, which is what AMD's runtime answers. The hardware has no such limits.
const MOST_READ_ONLY: u32 = 128;
const MOST_WRITABLE: u32 = 64;
const MOST_SAMPLERS: u32 = 16;

type Linear = Member<HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR, HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR>;

pub struct Image {
    shape: Shape,
    gpu: Gpu,
    _descriptor: Memory,
}

static IMAGES: Registry<Image> = Registry::new();
static SAMPLERS: Registry<Memory> = Registry::new();

pub fn release_all() {
    IMAGES.clear();
    SAMPLERS.clear();
}

conversions! {
    |image: hsa_ext_image_t| -> Arc<Image> { IMAGES.get(image.handle).ok_or(INVALID_ARGUMENT) }
}

pub fn is_supported_by(agent: Agent) -> bool {
    agent.gpu().is_some_and(|gpu| wavehost_image::is_supported(gpu.version().parts()))
}

/// Those of an agent's limits that are sizes.
pub fn largest(agent: Agent, attribute: hsa_agent_info_t, answer: Answer) -> Result {
    require(attribute <= HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS)?;
    agent_info(agent, attribute, answer)
}

/// An agent's limits, which are all zero if it has no texture unit.
pub fn agent_info(agent: Agent, attribute: hsa_agent_info_t, answer: Answer) -> Result {
    let if_supported = |value| if is_supported_by(agent) { value } else { 0 };
    let [width, height, depth] = Geometry::Volume.largest().map(|most| if_supported(most as u32));
    match attribute {
        HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS | HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS => {
            answer.is(width)
        }
        HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS => {
            answer.is(if_supported(shape::largest(Geometry::Buffer)[0] as u32))
        }
        HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS
        | HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS
        | HSA_EXT_AGENT_INFO_IMAGE_2DDEPTH_MAX_ELEMENTS
        | HSA_EXT_AGENT_INFO_IMAGE_2DADEPTH_MAX_ELEMENTS => answer.is([width, height]),
        HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS => answer.is([width, height, depth]),
        HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS => answer.is(depth),
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES => answer.is(if_supported(MOST_READ_ONLY)),
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES => answer.is(if_supported(MOST_WRITABLE)),
        HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS => answer.is(if_supported(MOST_SAMPLERS)),
        HSA_EXT_AGENT_INFO_IMAGE_LINEAR_ROW_PITCH_ALIGNMENT => {
            answer.is(if_supported(ALIGNMENT as u32))
        }
        _ => Err(INVALID_ARGUMENT),
    }
}

pub fn capability(
    agent: Agent,
    geometry: hsa_ext_image_geometry_t,
    format: &hsa_ext_image_format_t,
    mask: Out<u32>,
) -> Result {
    require(geometry <= HSA_EXT_IMAGE_GEOMETRY_2DADEPTH)?;
    let kind = Kind::of(geometry, format).filter(|_| is_supported_by(agent));
    mask.put(kind.map_or(HSA_EXT_IMAGE_CAPABILITY_NOT_SUPPORTED, Kind::capability))
}

pub fn capability_with_layout(
    agent: Agent,
    geometry: hsa_ext_image_geometry_t,
    format: &hsa_ext_image_format_t,
    _: Linear,
    mask: Out<u32>,
) -> Result {
    capability(agent, geometry, format, mask)
}

pub fn needs(
    agent: Agent,
    descriptor: &hsa_ext_image_descriptor_t,
    _: Access,
    needs: Out<hsa_ext_image_data_info_t>,
) -> Result {
    needs.put(Shape::new(agent, descriptor, Layout::Opaque)?.needs())
}

pub fn needs_with_layout(
    agent: Agent,
    descriptor: &hsa_ext_image_descriptor_t,
    _: Access,
    _: Linear,
    row_pitch: usize,
    slice_pitch: usize,
    needs: Out<hsa_ext_image_data_info_t>,
) -> Result {
    needs.put(Shape::new(agent, descriptor, Layout::Linear { row_pitch, slice_pitch })?.needs())
}

/// A descriptor is the same for any access, which AMD's runtime does not check here.
pub fn create(
    agent: Agent,
    descriptor: &hsa_ext_image_descriptor_t,
    data: Address,
    _: hsa_access_permission_t,
    image: Out<hsa_ext_image_t>,
) -> Result {
    image.put(place(Shape::new(agent, descriptor, Layout::Opaque)?, agent, data)?)
}

#[allow(clippy::too_many_arguments, reason = "they are the C function's")]
pub fn create_with_layout(
    agent: Agent,
    descriptor: &hsa_ext_image_descriptor_t,
    data: Address,
    _: hsa_access_permission_t,
    _: Linear,
    row_pitch: usize,
    slice_pitch: usize,
    image: Out<hsa_ext_image_t>,
) -> Result {
    let shape = Shape::new(agent, descriptor, Layout::Linear { row_pitch, slice_pitch })?;
    image.put(place(shape, agent, data)?)
}

fn place(mut shape: Shape, agent: Agent, Address(data): Address) -> Result<hsa_ext_image_t> {
    let gpu = agent.gpu().ok_or(INVALID_AGENT)?;
    shape.image.start = data as usize;
    require(shape.image.start.is_multiple_of(ALIGNMENT))?;
    let descriptor = publish(gpu, &shape.image.words_in(shape.order, gpu.version().major))?;
    let handle = descriptor.address.0;
    IMAGES.insert(handle, Arc::new(Image { shape, gpu, _descriptor: descriptor }));
    Ok(hsa_ext_image_t { handle })
}

pub fn destroy(_: Gpu, image: hsa_ext_image_t) -> Result {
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

pub fn create_sampler(
    gpu: Gpu,
    &hsa_ext_sampler_descriptor_t { coordinate_mode, filter_mode, address_mode }: &hsa_ext_sampler_descriptor_t,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result {
    let address_modes = [address_mode; 3];
    let by_axis = hsa_ext_sampler_descriptor_v2_t { coordinate_mode, filter_mode, address_modes };
    create_sampler_by_axis(gpu, &by_axis, sampler)
}

pub fn create_sampler_by_axis(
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

pub fn destroy_sampler(_: Gpu, sampler: hsa_ext_sampler_t) -> Result {
    SAMPLERS.remove(sampler.handle).map(drop).ok_or(INVALID_ARGUMENT)
}
