//! Arrays.

use wavehost_image::Geometry;

use super::descriptor::Image;
use super::format::Format;
use crate::memory::Allocation;
use crate::prelude::*;
use crate::transfer::{Extent, Layout};

/// What the program holds in place of an array.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ArrayHandle(pub Address);

pub struct Array {
    facade: Facade,
    pub description: HIP_ARRAY3D_DESCRIPTOR,
    pub image: Image,
    pub memory: Arc<Allocation>,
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
}

impl Array {
    pub fn new(
        description: HIP_ARRAY3D_DESCRIPTOR,
        image: Image,
        memory: Arc<Allocation>,
    ) -> Arc<Self> {
        let HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Flags: flags, .. } = description;
        let facade = Facade {
            data: image.layout.start,
            channels: image.format.to_channels(),
            flags,
            size: [Width, Height, Depth].map(|size| size as c_uint),
            component: image.format.component,
            channel_count: image.format.channels,
            unused: [0; _],
        };
        Arc::new(Self { facade, description, image, memory })
    }

    pub fn handle(&self) -> ArrayHandle {
        ArrayHandle(Address::of(&raw const self.facade))
    }

    pub fn format(&self) -> Format {
        self.image.format
    }

    /// Where a box of the array lies. Its origin and its width are in bytes. An empty one may be
    /// anywhere.
    pub fn part(&self, origin: [usize; 3], extent: Extent) -> Result<Layout> {
        if extent.size() == 0 { Ok(self.image.layout) } else { self.inner_part(origin, extent) }
    }

    /// The same, for the calls that hold even an empty box to the array's bounds.
    pub fn inner_part(&self, origin: [usize; 3], extent: Extent) -> Result<Layout> {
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

    pub fn row_size(&self) -> usize {
        self.image.size[0] * self.format().size()
    }
}
