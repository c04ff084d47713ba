//! The driver-style forms of the structures that describe a texture.

use super::format::Format;
use super::resource::Resource;
use crate::prelude::*;

/// Builds the structure `$type` from `$source`'s fields of the same names, and the others given.
macro_rules! converted {
    ($source:ident as $type:ident { $($same:ident)*; $($name:ident: $value:expr),* }) => {
        $type { $($same: $source.$same,)* $($name: $value),* }
    };
}

pub fn read_resource(driver: &HIP_RESOURCE_DESC) -> Result<Resource> {
    // SAFETY: any bits are valid in each member of the union.
    let (array, linear, pitched) =
        unsafe { (driver.res.array, driver.res.linear, driver.res.pitch2D) };
    let mut runtime = hipResourceDesc { resType: driver.resType, ..Default::default() };
    if matches!(driver.resType, HIP_RESOURCE_TYPE_LINEAR | HIP_RESOURCE_TYPE_PITCH2D) {
        // In both forms the two kinds begin alike, and a size lies where a width does.
        runtime.res.pitch2D.devPtr = linear.devPtr;
        runtime.res.pitch2D.desc = Format::channels_of(linear.format, linear.numChannels);
        runtime.res.pitch2D.width = pitched.width;
        runtime.res.pitch2D.height = pitched.height;
        runtime.res.pitch2D.pitchInBytes = pitched.pitchInBytes;
    } else {
        runtime.res.array.array = array.hArray;
    }
    Resource::read(&runtime)
}

pub fn describe_resource(resource: Resource) -> Result<HIP_RESOURCE_DESC> {
    let mut driver =
        HIP_RESOURCE_DESC { resType: resource.describe().resType, ..Default::default() };
    let (start, channels, sizes) = match resource {
        Resource::Array(array) => {
            driver.res.array.hArray = array.pointer();
            return Ok(driver);
        }
        Resource::Linear { start, channels, size } => (start, channels, [size, 0, 0]),
        Resource::Pitched { rows, channels, width, height } => {
            (rows.start, channels, [width, height, rows.row_pitch])
        }
    };
    let (format, fields) = (Format::from_channels(channels)?, &mut driver.res);
    fields.pitch2D.devPtr = start.pointer();
    fields.pitch2D.format = format.component;
    fields.pitch2D.numChannels = format.channels;
    [fields.pitch2D.width, fields.pitch2D.height, fields.pitch2D.pitchInBytes] = sizes;
    Ok(driver)
}

/// The read mode, whether coordinates are normalised, and whether colours are sRGB.
pub fn read_flags(flags: c_uint) -> (hipTextureReadMode, c_int, c_int) {
    let has = |flag| flags & flag != 0;
    let mode = match has(HIP_TRSF_READ_AS_INTEGER) {
        true => hipReadModeElementType,
        false => hipReadModeNormalizedFloat,
    };
    (mode, has(HIP_TRSF_NORMALIZED_COORDINATES).into(), has(HIP_TRSF_SRGB).into())
}

pub fn flags(sampling: &hipTextureDesc) -> c_uint {
    let flag_if = |condition, flag| if condition { flag } else { 0 };
    flag_if(sampling.readMode == hipReadModeElementType, HIP_TRSF_READ_AS_INTEGER)
        | flag_if(sampling.normalizedCoords != 0, HIP_TRSF_NORMALIZED_COORDINATES)
        | flag_if(sampling.sRGB != 0, HIP_TRSF_SRGB)
}

pub fn read_sampling(driver: &HIP_TEXTURE_DESC) -> hipTextureDesc {
    let (mode, normalized, srgb) = read_flags(driver.flags);
    converted!(driver as hipTextureDesc {
        addressMode filterMode borderColor maxAnisotropy
        mipmapFilterMode mipmapLevelBias minMipmapLevelClamp maxMipmapLevelClamp;
        readMode: mode, normalizedCoords: normalized, sRGB: srgb
    })
}

pub fn describe_sampling(runtime: &hipTextureDesc) -> HIP_TEXTURE_DESC {
    converted!(runtime as HIP_TEXTURE_DESC {
        addressMode filterMode borderColor maxAnisotropy
        mipmapFilterMode mipmapLevelBias minMipmapLevelClamp maxMipmapLevelClamp;
        flags: flags(runtime), reserved: [0; _]
    })
}

pub fn reference_sampling(reference: &textureReference) -> hipTextureDesc {
    converted!(reference as hipTextureDesc {
        addressMode filterMode readMode sRGB maxAnisotropy
        mipmapFilterMode mipmapLevelBias minMipmapLevelClamp maxMipmapLevelClamp;
        normalizedCoords: reference.normalized, borderColor: [0.0; _]
    })
}

pub fn describe_view(runtime: &hipResourceViewDesc) -> HIP_RESOURCE_VIEW_DESC {
    converted!(runtime as HIP_RESOURCE_VIEW_DESC {
        format width height depth firstMipmapLevel lastMipmapLevel firstLayer lastLayer;
        reserved: [0; _]
    })
}
