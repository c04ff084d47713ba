//! The kinds of image that HSA has and the GPU can read.

use wavehost_abi::hsa::*;
use wavehost_image::Reading::{self, *};
use wavehost_image::{Format, Geometry, Order};

/// Ways of reading a component, each with its widths.
type Components = &'static [(Reading, &'static [u32])];

const ANY: Components = &[
    (UnsignedFraction, &[8, 16]),
    (SignedFraction, &[8, 16]),
    (Float, &[16, 32]),
    (Unsigned, &[8, 16, 32]),
    (Signed, &[8, 16, 32]),
];
const REAL: Components = ANY.split_at(3).0;
const BYTES: Components =
    &[(UnsignedFraction, &[8]), (SignedFraction, &[8]), (Unsigned, &[8]), (Signed, &[8])];

/// Each order, with a count of channels that it comes in and their components.
const FORMATS: [(Order, u32, Components); 14] = [
    (Order::Natural, 1, ANY),
    (Order::Natural, 2, ANY),
    (Order::Natural, 4, ANY),
    (Order::Natural, 4, &[(Srgb, &[8])]),
    (Order::Alpha, 1, ANY),
    (Order::RedAlpha, 2, ANY),
    (Order::Bgra, 4, BYTES),
    (Order::Argb, 4, BYTES),
    (Order::Intensity, 1, REAL),
    (Order::Luminance, 1, REAL),
    (Order::Depth, 1, &[(UnsignedFraction, &[16]), (Float, &[32])]),
    (Order::Rgb555, 1, &[(UnsignedFraction, &[16])]),
    (Order::Rgb565, 1, &[(UnsignedFraction, &[16])]),
    (Order::Rgb101010, 1, &[(UnsignedFraction, &[32])]),
];

#[derive(Clone, Copy)]
pub struct Kind {
    pub geometry: Geometry,
    pub format: Format,
    pub order: Order,
}

fn formats() -> impl Iterator<Item = (Order, Format)> {
    FORMATS.into_iter().flat_map(|(order, channels, components)| {
        components.iter().flat_map(move |&(reading, widths)| {
            widths.iter().map(move |&bits| (order, Format { bits, channels, reading }))
        })
    })
}

impl Kind {
    /// `None` if there is no such kind.
    pub fn of(geometry: hsa_ext_image_geometry_t, wanted: &hsa_ext_image_format_t) -> Option<Self> {
        let wanted = (wanted.channel_type, wanted.channel_order);
        let (order, format) = formats().find(|&(order, it)| order.hsa_numbers(it) == wanted)?;
        // A buffer's format field is too narrow for the others.
        let suits_buffers =
            format.reading != Srgb && !matches!(order, Order::Rgb555 | Order::Rgb565);
        let geometry = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1D => Geometry::Line,
            HSA_EXT_IMAGE_GEOMETRY_2D => Geometry::Plane,
            HSA_EXT_IMAGE_GEOMETRY_3D => Geometry::Volume,
            HSA_EXT_IMAGE_GEOMETRY_1DA => Geometry::Lines,
            HSA_EXT_IMAGE_GEOMETRY_2DA => Geometry::Planes,
            HSA_EXT_IMAGE_GEOMETRY_1DB if suits_buffers => Geometry::Buffer,
            HSA_EXT_IMAGE_GEOMETRY_2DDEPTH if order == Order::Depth => Geometry::Plane,
            HSA_EXT_IMAGE_GEOMETRY_2DADEPTH if order == Order::Depth => Geometry::Planes,
            _ => return None,
        };
        Some(Self { geometry, format, order })
    }

    pub fn capability(self) -> hsa_ext_image_capability_t {
        let one_way = HSA_EXT_IMAGE_CAPABILITY_READ_ONLY | HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY;
        match (self.format.reading, self.order) {
            (Srgb, _) => HSA_EXT_IMAGE_CAPABILITY_READ_ONLY,
            (_, Order::Depth) => one_way,
            _ => one_way | HSA_EXT_IMAGE_CAPABILITY_READ_WRITE,
        }
    }
}
