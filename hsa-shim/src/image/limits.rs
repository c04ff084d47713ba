//! What an agent's texture unit can do.

use wavehost_image::{ALIGNMENT, Geometry};
use wavehost_runtime::Agent;

use super::shape::{self, is_supported_by};
use crate::prelude::*;

exports! {
    // Those of an agent's limits that are sizes.
    #[in_order]
    hsa_amd_image_get_info_max_dim => |agent: Agent, attribute: hsa_agent_info_t, answer: Answer| {
        require(attribute <= HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS)?;
        agent_info(agent, attribute, answer)
    };
}

/// OpenCL's minimums, which is what AMD's runtime answers. The hardware has no such limits.
const MOST_READ_ONLY: u32 = 128;
const MOST_WRITABLE: u32 = 64;
const MOST_SAMPLERS: u32 = 16;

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
        HSA_EXT_AGENT_INFO_IMAGE_SUPPORT => answer.is(is_supported_by(agent)),
        _ => Err(INVALID_ARGUMENT),
    }
}
