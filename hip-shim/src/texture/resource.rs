//! The memory behind a texture, as the program describes it.

use std::sync::Arc;

use wavehost_abi::hip::*;

use super::array::ArrayHandle;
use super::descriptor::Image;
use super::{Format, LARGEST_BUFFER, LARGEST_SIDE, invalid_or_since_hip_7};
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::memory::{self, Allocation, PITCH_ALIGNMENT};
use crate::release::Release;
use crate::transfer::{Extent, Layout};

#[derive(Clone, Copy)]
pub enum Resource {
    Array(ArrayHandle),
    Linear { start: Address, channels: hipChannelFormatDesc, size: usize },
    Pitched { rows: Layout, channels: hipChannelFormatDesc, width: usize, height: usize },
}

impl Resource {
    pub fn read(description: &hipResourceDesc) -> Result<Self> {
        // SAFETY: any bits are valid in each member of the union.
        let (array, linear, pitched) =
            unsafe { (description.res.array, description.res.linear, description.res.pitch2D) };
        match description.resType {
            hipResourceTypeArray => Ok(Self::Array(ArrayHandle::from_pointer(array.array))),
            hipResourceTypeMipmappedArray => Err(Error::NotSupported),
            hipResourceTypeLinear => Ok(Self::Linear {
                start: Address::of(linear.devPtr),
                channels: linear.desc,
                size: linear.sizeInBytes,
            }),
            hipResourceTypePitch2D => Ok(Self::Pitched {
                rows: Layout::planar(Address::of(pitched.devPtr), pitched.pitchInBytes),
                channels: pitched.desc,
                width: pitched.width,
                height: pitched.height,
            }),
            _ => Err(Error::InvalidValue),
        }
    }

    pub fn describe(self) -> hipResourceDesc {
        let mut description = hipResourceDesc::default();
        let fields = &mut description.res;
        description.resType = match self {
            Self::Array(array) => {
                fields.array.array = array.pointer();
                hipResourceTypeArray
            }
            Self::Linear { start, channels, size } => {
                fields.linear.devPtr = start.pointer();
                fields.linear.desc = channels;
                fields.linear.sizeInBytes = size;
                hipResourceTypeLinear
            }
            Self::Pitched { rows, channels, width, height } => {
                fields.pitch2D.devPtr = rows.start.pointer();
                fields.pitch2D.desc = channels;
                fields.pitch2D.width = width;
                fields.pitch2D.height = height;
                fields.pitch2D.pitchInBytes = rows.row_pitch;
                hipResourceTypePitch2D
            }
        };
        description
    }

    /// What AMD's runtime checks ahead of the sampler, and of the format.
    pub(super) fn check_limits(self) -> Result {
        let is_aligned = |at: Address| !at.is_null() && at.0.is_multiple_of(PITCH_ALIGNMENT);
        match self {
            Self::Array(array) => array.argument().map(drop),
            Self::Linear { start, channels, size } => ensure(
                is_aligned(start)
                    && size < LARGEST_BUFFER.saturating_mul(Format::size_of(channels)),
                invalid_or_since_hip_7(Error::InvalidChannelDescriptor),
            ),
            Self::Pitched { rows, width, height, .. } => {
                let largest = LARGEST_SIDE - usize::from(Release::current() < Release::Hip7);
                valid(is_aligned(rows.start) && rows.row_pitch.is_multiple_of(PITCH_ALIGNMENT))?;
                valid(width.max(height) <= largest)
            }
        }
    }

    /// The image, at the program's address unless it is an array's.
    pub(super) fn image(self) -> Result<Image> {
        // HIP 7 makes one texel of none.
        let least = usize::from(Release::current() >= Release::Hip7);
        match self {
            Self::Array(array) => array.argument().map(|array| array.image),
            Self::Linear { start, channels, size } => {
                let format = Format::from_channels(channels)?;
                Image::buffer(format, start, (size / format.size()).max(least))
            }
            Self::Pitched { rows, channels, width, height } => {
                let format = Format::from_channels(channels)?;
                Image::pitched(format, width.max(least), height.max(least), rows)
            }
        }
    }

    /// Where the GPU finds `image`, and an array's memory.
    pub(super) fn locate(self, image: &Image) -> Result<(Address, Option<Arc<Allocation>>)> {
        let Image { layout, size: [width, height, _], format, .. } = *image;
        let missing = match self {
            Self::Array(array) => {
                return Ok((layout.start, Some(array.argument()?.memory.clone())));
            }
            Self::Linear { .. } => Error::OutOfMemory,
            Self::Pitched { .. } => Error::InvalidValue,
        };
        let span = layout.span(Extent::planar(width * format.size(), height))?;
        let memory = memory::find_range(layout.start, span).map_err(|_| missing)?;
        Ok((memory.gpu_address(layout.start), None))
    }
}
