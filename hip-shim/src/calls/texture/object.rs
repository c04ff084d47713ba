//! Texture and surface objects: descriptors in memory that kernels read.

use wavehost_image::{Geometry, LARGEST_BUFFER, LARGEST_SIDE};

use super::array::{image_device, invalid_or_since_hip_7};
use crate::calls::{capture, memory};
use crate::device::PITCH_ALIGNMENT;
use crate::lookup::Lookup;
use crate::memory::Allocation;
use crate::platform::HIP;
use crate::prelude::*;
use crate::texture::{Descriptors, Format, Image, Object, ObjectHandle, Resource};
use crate::transfer::Extent;

pub fn destroy(ObjectHandle(address): ObjectHandle) -> Result {
    if address.is_null() {
        return Ok(());
    }
    // It is forgotten first, since another thread may be given its address once that is free.
    let _object = HIP.textures.objects.remove(address).ok_or(Error::InvalidValue)?;
    memory::free(address)
}

pub fn destroy_surface(surface: ObjectHandle) -> Result {
    if surface.0.is_null() {
        Ok(())
    } else {
        capture::refuse_since_hip_7().and_then(|()| destroy(surface))
    }
}

/// The first three arguments of the runtime-style call.
pub fn check_arguments(is_any_null: bool) -> Result {
    image_device()?;
    ensure(!is_any_null, invalid_or_since_hip_7(Error::InvalidChannelDescriptor))
}

pub fn create_texture(
    resource: Resource,
    sampling: hipTextureDesc,
    view: Option<hipResourceViewDesc>,
) -> Result<ObjectHandle> {
    let device = image_device()?;
    let may_have_view = matches!(resource, Resource::Array(_));
    ensure(view.is_none() || may_have_view, invalid_or_since_hip_7(Error::Unknown))?;
    check_limits(resource)?;
    ensure(sampling.maxAnisotropy == 0 && sampling.mipmapLevelBias == 0.0, Error::NotSupported)?;
    let view = view.unwrap_or_default();
    let mut image = seen_through(image_of(resource)?, &view)?;
    // The format's faults are reported ahead of the memory's.
    let located = locate(resource, &image);
    image.layout.start = located.as_ref().map_or(Address::NULL, |(start, _)| *start);
    let descriptors = image.descriptors(&device.hardware, &sampling)?;
    let (_, memory) = located?;
    let address = memory::pinned(size_of::<Descriptors>(), hipHostMallocCoherent)?;
    // SAFETY: the allocation is new, aligned host memory of that size.
    unsafe { address.pointer::<Descriptors>().write(descriptors) };
    let object = Object { device, resource, sampling, view, _memory: memory };
    Ok(ObjectHandle(HIP.textures.objects.insert(address, Arc::new(object))))
}

/// A surface is a texture whose sampler goes unused.
pub fn create_surface(resource: &hipResourceDesc) -> Result<ObjectHandle> {
    image_device()?;
    let Ok(resource @ Resource::Array(array)) = Resource::read(resource) else {
        return Err(Error::InvalidValue);
    };
    let flags = array.get_or(Error::InvalidValue)?.description.Flags;
    valid(flags == hipArrayDefault || flags & hipArraySurfaceLoadStore != 0)?;
    capture::refuse_since_hip_7()?;
    create_texture(resource, hipTextureDesc::default(), None)
}

/// A view may read the texels as another format of their size, and may choose some of the layers.
/// AMD's runtime refuses nothing else that one says, so the rest is ignored.
fn seen_through(mut image: Image, view: &hipResourceViewDesc) -> Result<Image> {
    if view.format != hipResViewFormatNone {
        let format = Some(Format::from_view(view.format)?);
        image.format = format.filter(|it| it.size() == image.format.size()).unwrap_or(image.format);
    }
    let (first, last) = (view.firstLayer as usize, view.lastLayer as usize);
    let is_layered = matches!(image.geometry, Geometry::Lines | Geometry::Planes);
    if is_layered && (first.max(1)..image.size[2]).contains(&last) {
        image.layout = image.layout.at([0, 0, first]);
        image.size[2] = last - first + 1;
    }
    Ok(image)
}

/// What AMD's runtime checks ahead of the sampler, and of the format.
fn check_limits(resource: Resource) -> Result {
    let is_aligned = |at: Address| !at.is_null() && at.0.is_multiple_of(PITCH_ALIGNMENT);
    match resource {
        Resource::Array(array) => array.get_or(Error::InvalidValue).map(drop),
        Resource::Linear { start, channels, size } => ensure(
            is_aligned(start) && size < LARGEST_BUFFER.saturating_mul(Format::size_of(channels)),
            invalid_or_since_hip_7(Error::InvalidChannelDescriptor),
        ),
        Resource::Pitched { rows, width, height, .. } => {
            let largest = LARGEST_SIDE - usize::from(before_hip_7());
            valid(is_aligned(rows.start) && rows.row_pitch.is_multiple_of(PITCH_ALIGNMENT))?;
            valid(width.max(height) <= largest)
        }
    }
}

/// The image, at the program's address unless it is an array's.
fn image_of(resource: Resource) -> Result<Image> {
    // HIP 7 makes one texel of none.
    let least = usize::from(from_hip_7());
    match resource {
        Resource::Array(array) => array.get_or(Error::InvalidValue).map(|array| array.image),
        Resource::Linear { start, channels, size } => {
            let format = Format::from_channels(channels)?;
            Image::buffer(format, start, (size / format.size()).max(least))
        }
        Resource::Pitched { rows, channels, width, height } => {
            let format = Format::from_channels(channels)?;
            Image::pitched(format, width.max(least), height.max(least), rows)
        }
    }
}

/// Where the GPU finds `image`, and an array's memory.
fn locate(resource: Resource, image: &Image) -> Result<(Address, Option<Arc<Allocation>>)> {
    let Image { layout, size: [width, height, _], format, .. } = *image;
    let missing = match resource {
        Resource::Array(array) => {
            return Ok((layout.start, Some(array.get_or(Error::InvalidValue)?.memory.clone())));
        }
        Resource::Linear { .. } => Error::OutOfMemory,
        Resource::Pitched { .. } => Error::InvalidValue,
    };
    let span = layout.span(Extent::planar(width * format.size(), height))?;
    let memory = HIP.memory.find_range(layout.start, span).map_err(|_| missing)?;
    Ok((memory.gpu_address(layout.start), None))
}
