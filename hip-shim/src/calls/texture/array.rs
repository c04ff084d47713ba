//! Making and destroying arrays.

use wavehost_image::Geometry;

use crate::calls::{capture, memory};
use crate::device::{Device, current_device};
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::texture::{Array, ArrayHandle, Format, Image};

const KNOWN_FLAGS: c_uint = hipArrayLayered | hipArraySurfaceLoadStore | hipArrayTextureGather;

pub fn create(description: HIP_ARRAY3D_DESCRIPTOR) -> Result<ArrayHandle> {
    let HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Flags: flags, .. } = description;
    let format = Format::new(description.Format, description.NumChannels)?;
    let geometry = match (Height > 0, Depth > 0, flags & hipArrayLayered != 0) {
        (false, false, false) => Geometry::Line,
        (true, false, false) => Geometry::Plane,
        (true, true, false) => Geometry::Volume,
        (false, true, true) => Geometry::Lines,
        (true, true, true) => Geometry::Planes,
        _ => return Err(Error::InvalidValue),
    };
    valid(flags & !KNOWN_FLAGS == 0)?;
    valid(flags & hipArrayTextureGather == 0 || geometry == Geometry::Plane)?;
    let size = [Width, Height.max(1), Depth.max(1)];
    let mut image = Image::packed(&image_device()?.hardware, geometry, format, size)?;
    let bytes = image.layout.slice_pitch * size[2];
    image.layout.start = memory::on_device(bytes, hipDeviceMallocDefault)?;
    let memory = HIP.memory.find_range(image.layout.start, bytes)?;
    let array = Array::new(description, image, memory);
    Ok(ArrayHandle(HIP.textures.arrays.insert(array.handle().0, array)))
}

pub fn allocate(
    channels: hipChannelFormatDesc,
    size: hipExtent,
    flags: c_uint,
) -> Result<ArrayHandle> {
    capture::forbid_unsafe_call()?;
    let format = valid(Format::are_alike(channels)).and(Format::from_channels(channels))?;
    create(HIP_ARRAY3D_DESCRIPTOR {
        Width: size.width,
        Height: size.height,
        Depth: size.depth,
        Format: format.component,
        NumChannels: format.channels,
        Flags: flags,
    })
}

/// For the calls that describe an array, which a capture forbids.
pub fn describe(array: ArrayHandle) -> Result<HIP_ARRAY3D_DESCRIPTOR> {
    capture::forbid_unsafe_call().and_then(|()| Ok(array.get()?.description))
}

pub fn destroy(array: ArrayHandle) -> Result {
    capture::forbid_unsafe_call().and(array.0.non_null())?;
    memory::free(array.get_or(Error::ContextIsDestroyed)?.memory.base)?;
    HIP.textures.arrays.remove(array.0);
    Ok(())
}

/// The current device, if it has a texture unit. CDNA 3 and its successors have none.
pub(super) fn image_device() -> Result<&'static Device> {
    let device = current_device()?;
    ensure(device.hardware.has_images(), Error::NotSupported).map(|()| device)
}

/// HIP 7 has other codes for some invalid values.
pub fn invalid_or_since_hip_7(error: Error) -> Error {
    if from_hip_7() { error } else { Error::InvalidValue }
}
