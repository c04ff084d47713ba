//! Texture and surface objects: descriptors in memory that kernels read.

use std::sync::Arc;

use wavehost_abi::hip::*;

use super::descriptor::{Descriptors, Geometry, Image};
use super::{Directory, Format, Resource, image_device, invalid_or_since_hip_7};
use crate::device::Device;
use crate::error::{Error, Result, ensure, valid};
use crate::ffi::Address;
use crate::graph::capture::refuse_since_hip_7;
use crate::memory::{self, Allocation};

pub(super) static OBJECTS: Directory<Object> = Directory::new();

/// The address of an object's descriptors.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ObjectHandle(pub(super) Address);

pub struct Object {
    pub(super) device: &'static Device,
    pub resource: Resource,
    pub sampling: hipTextureDesc,
    pub view: hipResourceViewDesc,
    /// Programs free the memory first and the object afterwards, or never.
    _memory: Option<Arc<Allocation>>,
}

impl ObjectHandle {
    pub fn get(self) -> Result<Arc<Object>> {
        OBJECTS.get(self.0).ok_or(Error::InvalidValue)
    }

    pub fn destroy(self) -> Result {
        if self.0.is_null() {
            return Ok(());
        }
        // It is forgotten first, since another thread may be given its address once that is free.
        let _object = OBJECTS.remove(self.0).ok_or(Error::InvalidValue)?;
        memory::free(self.0)
    }

    pub fn destroy_surface(self) -> Result {
        if self.0.is_null() { Ok(()) } else { refuse_since_hip_7().and_then(|()| self.destroy()) }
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
    resource.check_limits()?;
    ensure(sampling.maxAnisotropy == 0 && sampling.mipmapLevelBias == 0.0, Error::NotSupported)?;
    let view = view.unwrap_or_default();
    let mut image = seen_through(resource.image()?, &view)?;
    // The format's faults are reported ahead of the memory's.
    let located = resource.locate(&image);
    image.layout.start = located.as_ref().map_or(Address::NULL, |(start, _)| *start);
    let descriptors = image.descriptors(&device.hardware, &sampling)?;
    let (_, memory) = located?;
    let address = memory::pinned(size_of::<Descriptors>(), hipHostMallocCoherent)?;
    // SAFETY: the allocation is new, aligned host memory of that size.
    unsafe { address.pointer::<Descriptors>().write(descriptors) };
    let object = Object { device, resource, sampling, view, _memory: memory };
    Ok(ObjectHandle(OBJECTS.insert(address, Arc::new(object))))
}

/// A surface is a texture whose sampler goes unused.
pub fn create_surface(resource: &hipResourceDesc) -> Result<ObjectHandle> {
    image_device()?;
    let Ok(resource @ Resource::Array(array)) = Resource::read(resource) else {
        return Err(Error::InvalidValue);
    };
    let flags = array.argument()?.description.Flags;
    valid(flags == hipArrayDefault || flags & hipArraySurfaceLoadStore != 0)?;
    refuse_since_hip_7()?;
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
