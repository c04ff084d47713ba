//! From HSA's description of an image to its size and layout.

use wavehost_abi::hsa::*;
use wavehost_image::{ALIGNMENT, Geometry, Image, LARGEST_SIDE, Order};
use wavehost_runtime::Agent;

use super::format::Kind;
use crate::status::{Result, Status, ensure};

pub struct Shape {
    pub image: Image,
    pub order: Order,
    pub slice_pitch: usize,
}

#[derive(Clone, Copy)]
pub enum Layout {
    /// The pitches are ours to choose.
    Opaque,
    /// A pitch of zero stands for no padding.
    Linear { row_pitch: usize, slice_pitch: usize },
}

pub fn is_supported_by(agent: Agent) -> bool {
    agent.gpu().is_some_and(|gpu| wavehost_image::is_supported(gpu.version().parts()))
}

/// An image's most texels along each axis. HSA allows longer buffers than HIP does.
pub fn largest(geometry: Geometry) -> [usize; 3] {
    if geometry == Geometry::Buffer { [u32::MAX as usize, 1, 1] } else { geometry.largest() }
}

impl Shape {
    /// An image that is yet to be given an address.
    pub fn new(
        agent: Agent,
        descriptor: &hsa_ext_image_descriptor_t,
        layout: Layout,
    ) -> Result<Self> {
        const NO_FORMAT: Status = Status(HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED);
        let hsa_ext_image_descriptor_t { geometry, width, height, depth, array_size, format } =
            *descriptor;
        let gpu = agent.gpu().filter(|_| is_supported_by(agent)).ok_or(NO_FORMAT)?;
        let Kind { geometry, format, order } = Kind::of(geometry, &format).ok_or(NO_FORMAT)?;
        let size = match geometry {
            Geometry::Buffer | Geometry::Line => [width, 1, 1],
            Geometry::Lines => [width, 1, array_size],
            Geometry::Plane => [width, height, 1],
            Geometry::Planes => [width, height, array_size],
            Geometry::Volume => [width, height, depth],
        };
        let fits = size.iter().zip(largest(geometry)).all(|(size, most)| (1..=most).contains(size));
        ensure(fits, HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED)?;

        let version = gpu.version().parts();
        let (row, slice) = geometry.pitches(version.0, width * format.size(), size[1]);
        let (row_pitch, wanted_slice) = match layout {
            Layout::Opaque => (row, 0),
            Layout::Linear { row_pitch: 0, slice_pitch } => (width * format.size(), slice_pitch),
            Layout::Linear { row_pitch, slice_pitch } => (row_pitch, slice_pitch),
        };
        let is_possible = match geometry {
            Geometry::Buffer | Geometry::Line => true,
            // Only these descriptors have room for a pitch.
            Geometry::Plane if !matches!(version, (10, 1, _)) => {
                row_pitch.is_multiple_of(ALIGNMENT)
                    && (width..=LARGEST_SIDE).contains(&(row_pitch / format.size()))
            }
            _ => row_pitch == row && [0, slice].contains(&wanted_slice),
        };
        ensure(is_possible, HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED)?;
        let (row_pitch, slice_pitch) = match geometry {
            Geometry::Plane => (row_pitch, row_pitch * height),
            Geometry::Buffer | Geometry::Line => {
                (row, slice.max(row_pitch.next_multiple_of(ALIGNMENT)))
            }
            _ => (row, slice),
        };
        let image = Image { geometry, format, size, start: 0, row_pitch };
        Ok(Self { image, order, slice_pitch })
    }

    pub fn needs(&self) -> hsa_ext_image_data_info_t {
        let size = self.slice_pitch * self.image.size[2];
        hsa_ext_image_data_info_t { size, alignment: ALIGNMENT }
    }
}
