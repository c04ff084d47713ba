//! The image and sampler descriptors of AMD GPUs, from gfx9 to gfx12.
//!
//! HIP's textures and HSA's images are both made of these. Every image is laid out in rows, never in
//! tiles, so ordinary copies fill it. `generation` is always the GPU's major version.

#![forbid(unsafe_code)]

mod order;
mod sampler;

pub use order::Order;
pub use sampler::{Addressing, Border, Sampler};

/// The most texels along x or y, along z or through the layers, and in a buffer.
pub const LARGEST_SIDE: usize = 1 << 14;
pub const LARGEST_DEPTH: usize = 1 << 13;
pub const LARGEST_BUFFER: usize = i32::MAX as usize;

/// Of an image's start, and of a row whose pitch the descriptor states.
pub const ALIGNMENT: usize = 256;
/// What gfx12 pads a row to where the descriptor has no room for a pitch.
const GFX12_ROW_ALIGNMENT: usize = 128;

/// Numbered as the descriptors' type field numbers them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Geometry {
    Buffer = 0,
    Line = 8,
    Plane = 9,
    Volume = 10,
    Lines = 12,
    Planes = 13,
}

/// How a component's bits reach the kernel, numbered as gfx9 numbers the ways.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    UnsignedFraction = 0,
    SignedFraction = 1,
    Unsigned = 4,
    Signed = 5,
    Float = 7,
    Srgb = 9,
}

/// One, two or four channels of 8, 16 or 32 bits each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub bits: u32,
    pub channels: u32,
    pub reading: Reading,
}

#[derive(Clone, Copy)]
pub struct Image {
    pub geometry: Geometry,
    pub format: Format,
    /// Texels along each axis, at least one. Layers lie along the third.
    pub size: [usize; 3],
    pub start: usize,
    pub row_pitch: usize,
}

/// Whether a GPU of this version has a texture unit. CDNA 3 and its successors have none.
pub fn is_supported(version: (u8, u8, u8)) -> bool {
    !matches!(version, (9, 4.., _) | (12, 5, _))
}

impl Geometry {
    pub fn has_slices(self) -> bool {
        matches!(self, Self::Volume | Self::Lines | Self::Planes)
    }

    pub fn largest(self) -> [usize; 3] {
        match self {
            Self::Buffer => [LARGEST_BUFFER, 1, 1],
            Self::Line => [LARGEST_SIDE, 1, 1],
            Self::Lines => [LARGEST_SIDE, 1, LARGEST_DEPTH],
            Self::Plane => [LARGEST_SIDE, LARGEST_SIDE, 1],
            Self::Planes | Self::Volume => [LARGEST_SIDE, LARGEST_SIDE, LARGEST_DEPTH],
        }
    }

    pub fn holds(self, size: [usize; 3]) -> bool {
        size.iter().zip(self.largest()).all(|(size, most)| (1..=most).contains(size))
    }

    /// The row and slice pitches that the hardware assumes for `rows` rows of `width` bytes.
    pub fn pitches(self, generation: u8, width: usize, rows: usize) -> (usize, usize) {
        let is_tight = generation >= 12 && self.has_slices();
        let row = width.next_multiple_of(if is_tight { GFX12_ROW_ALIGNMENT } else { ALIGNMENT });
        (row, width.next_multiple_of(ALIGNMENT) * rows)
    }
}

impl Format {
    /// The bytes in a texel.
    pub fn size(self) -> usize {
        (self.bits * self.channels / u8::BITS) as usize
    }

    /// The channel type and order, as HSA's image extension numbers them.
    pub fn hsa_numbers(self) -> (u32, u32) {
        const ORDERS: [u32; 3] = [1, 3, 8];
        const SRGB_ORDER: u32 = 14;
        let (narrowest_type, narrowest_bits) = match self.reading {
            Reading::SignedFraction => (0, 8),
            Reading::UnsignedFraction | Reading::Srgb => (2, 8),
            Reading::Signed => (8, 8),
            Reading::Unsigned => (11, 8),
            Reading::Float => (14, 16),
        };
        let order = match self.reading {
            Reading::Srgb => SRGB_ORDER,
            _ => ORDERS[self.channels.ilog2() as usize],
        };
        (narrowest_type + (self.bits / narrowest_bits).ilog2(), order)
    }
}

impl Image {
    /// The hardware's descriptor, then the four words that the device library reads after it.
    pub fn words(&self, generation: u8) -> [u32; 12] {
        self.words_in(Order::Natural, generation)
    }

    /// The same, for channels in any order.
    pub fn words_in(&self, order: Order, generation: u8) -> [u32; 12] {
        let [a, b, c, d, e, f, g, h] = match self.geometry {
            Geometry::Buffer => self.buffer_words(order, generation),
            _ => self.image_words(order, generation),
        };
        let (channel_type, channel_order) = order.hsa_numbers(self.format);
        [a, b, c, d, e, f, g, h, channel_type, channel_order, self.size[0] as u32, 0]
    }

    fn buffer_words(&self, order: Order, generation: u8) -> [u32; 8] {
        const GFX10_RESOURCE_LEVEL: u32 = 1 << 24;
        // A buffer's format field is too narrow for the sRGB formats.
        let reading = match self.format.reading {
            Reading::Srgb => Reading::UnsignedFraction,
            other => other,
        };
        let (base, format) = (self.start, self.format);
        let format_bits = match generation {
            9 => (reading as u32) << 12 | order.format_numbers(format).0 << 15,
            10 => unified_format(generation, order, format, reading) << 12 | GFX10_RESOURCE_LEVEL,
            _ => unified_format(generation, order, format, reading) << 12,
        };
        let base_and_stride = (base >> 32 | format.size() << 16) as u32;
        let records = self.size[0] as u32;
        [base as u32, base_and_stride, records, order.selects(format) | format_bits, 0, 0, 0, 0]
    }

    fn image_words(&self, order: Order, generation: u8) -> [u32; 8] {
        const GFX10_RESOURCE_LEVEL: u32 = 1 << 31;
        let (base, format) = (self.start >> 8, self.format);
        let reading = format.reading;
        // Each size is stored as the index of the last texel.
        let [x, y, z] = self.size.map(|size| size as u32 - 1);
        let pitch = (self.row_pitch / format.size()) as u32 - 1;
        let [second, third, fifth] = if generation == 9 {
            let format_bits = order.format_numbers(format).0 << 20 | (reading as u32) << 26;
            [format_bits, x | y << 14, z | pitch << 13]
        } else {
            let format_shift = if generation >= 12 { 17 } else { 20 };
            [
                unified_format(generation, order, format, reading) << format_shift | x << 30,
                x >> 2 | y << 14 | if generation == 10 { GFX10_RESOURCE_LEVEL } else { 0 },
                if self.geometry.has_slices() { z } else { pitch },
            ]
        };
        let fourth = order.selects(format) | (self.geometry as u32) << 28;
        [base as u32, (base >> 32) as u32 | second, third, fourth, fifth, 0, 0, 0]
    }
}

fn unified_format(generation: u8, order: Order, format: Format, reading: Reading) -> u32 {
    let (_, gfx10, gfx11) = order.format_numbers(format);
    let (first, srgb) = if generation == 10 { (gfx10, 130) } else { (gfx11, 66) };
    // The ways that gfx9 numbers below `Unsigned` do not exist for components of 32 bits.
    let missing =
        if format.bits == 32 && order != Order::Rgb101010 { Reading::Unsigned as u32 } else { 0 };
    match reading {
        Reading::Srgb => srgb,
        Reading::Float => first + Reading::Signed as u32 + 1 - missing,
        _ => first + reading as u32 - missing,
    }
}
