//! Arrays.

use std::ffi::c_uint;
use std::sync::Arc;

use wavehost_abi::hip::*;

use super::descriptor::{Geometry, Image};
use super::{Directory, Format, image_device};
use crate::error::{Error, Result, valid};
use crate::ffi::Address;
use crate::graph::capture::forbid_unsafe_call;
use crate::memory::{self, Allocation};
use crate::transfer::{Extent, Layout};

const KNOWN_FLAGS: c_uint = hipArrayLayered | hipArraySurfaceLoadStore | hipArrayTextureGather;

pub(super) static ARRAYS: Directory<Array> = Directory::new();

/// What the program holds in place of an array.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ArrayHandle(Address);

pub struct Array {
    facade: Facade,
    pub description: HIP_ARRAY3D_DESCRIPTOR,
    pub(super) image: Image,
    pub(super) memory: Arc<Allocation>,
}

/// The structure that HIP 5's headers say that a handle points to.
#[repr(C)]
struct Facade {
    data: Address,
    channels: hipChannelFormatDesc,
    flags: c_uint,
    size: [c_uint; 3],
    component: hipArray_Format,
    channel_count: c_uint,
    unused: [c_uint; 2],
}

impl ArrayHandle {
    pub fn from_pointer(pointer: hipArray_t) -> Self {
        Self(Address::of(pointer))
    }

    pub fn pointer(self) -> hipArray_t {
        self.0.pointer()
    }

    pub fn get(self) -> Result<Arc<Array>> {
        ARRAYS.get(self.0).ok_or(Error::InvalidHandle)
    }

    /// For the calls to which a bad array is one more invalid value.
    pub fn argument(self) -> Result<Arc<Array>> {
        self.get().map_err(|_| Error::InvalidValue)
    }

    /// For the calls that describe an array, which a capture forbids.
    pub fn describe(self) -> Result<HIP_ARRAY3D_DESCRIPTOR> {
        forbid_unsafe_call().and_then(|()| Ok(self.get()?.description))
    }

    pub fn destroy(self) -> Result {
        forbid_unsafe_call()?;
        let array = ARRAYS.get(self.0.non_null()?).ok_or(Error::ContextIsDestroyed)?;
        memory::free(array.memory.base)?;
        ARRAYS.remove(self.0);
        Ok(())
    }
}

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
    let facade = Facade {
        data: image.layout.start,
        channels: format.to_channels(),
        flags,
        size: [Width, Height, Depth].map(|size| size as c_uint),
        component: format.component,
        channel_count: format.channels,
        unused: [0; _],
    };
    let memory = memory::find_range(image.layout.start, bytes)?;
    let array = Arc::new(Array { facade, description, image, memory });
    Ok(ArrayHandle(ARRAYS.insert(Address::of(&raw const array.facade), array)))
}

pub fn allocate(
    channels: hipChannelFormatDesc,
    size: hipExtent,
    flags: c_uint,
) -> Result<ArrayHandle> {
    forbid_unsafe_call()?;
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

impl Array {
    pub fn format(&self) -> Format {
        self.image.format
    }

    /// Where a box of the array lies. Its origin and its width are in bytes. An empty one may be
    /// anywhere.
    pub fn part(&self, origin: [usize; 3], extent: Extent) -> Result<Layout> {
        if extent.size() == 0 { Ok(self.image.layout) } else { self.inner_part(origin, extent) }
    }

    /// The same, for the calls that hold even an empty box to the array's bounds.
    pub(super) fn inner_part(&self, origin: [usize; 3], extent: Extent) -> Result<Layout> {
        let [_, rows, slices] = self.image.size;
        let limits = [self.row_size(), rows, slices];
        let sizes = [extent.width, extent.height, extent.depth];
        valid((0..3).all(|axis| origin[axis].saturating_add(sizes[axis]) <= limits[axis]))?;
        Ok(self.image.layout.at(origin))
    }

    /// Like [`Self::part`], but the layers of a one-dimensional array may be counted as rows, as they are in
    /// AMD's driver-style calls.
    pub fn driver_part(&self, [x, y, z]: [usize; 3], extent: Extent) -> Result<Layout> {
        if self.image.geometry != Geometry::Lines || z > 0 || extent.depth > 1 {
            return self.part([x, y, z], extent);
        }
        let layers = self.part([x, 0, y], Extent { height: 1, depth: extent.height, ..extent })?;
        Ok(Layout { row_pitch: layers.slice_pitch, ..layers })
    }

    pub(super) fn row_size(&self) -> usize {
        self.image.size[0] * self.format().size()
    }
}
