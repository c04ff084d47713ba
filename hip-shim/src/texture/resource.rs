//! The memory behind a texture, as the program describes it.

use super::array::ArrayHandle;
use crate::prelude::*;
use crate::transfer::Layout;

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
}
