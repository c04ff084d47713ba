//! Which of a texel's components becomes which of a kernel's four channels.

use crate::Format;

/// HIP has only the natural order. The others are HSA's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Red, then green, then blue and alpha.
    Natural,
    Alpha,
    RedAlpha,
    Bgra,
    Argb,
    Intensity,
    Luminance,
    Depth,
    /// These pack three fractions into what their [`Format`] calls one channel.
    Rgb555,
    Rgb565,
    Rgb101010,
}

impl Order {
    /// The channel type and order, as HSA's image extension numbers them.
    pub fn hsa_numbers(self, format: Format) -> (u32, u32) {
        const RGB: u32 = 6;
        let (channel_type, natural) = format.hsa_numbers();
        match self {
            Self::Natural => (channel_type, natural),
            Self::Alpha => (channel_type, 0),
            Self::RedAlpha => (channel_type, 5),
            Self::Bgra => (channel_type, 9),
            Self::Argb => (channel_type, 10),
            Self::Intensity => (channel_type, 16),
            Self::Luminance => (channel_type, 17),
            Self::Depth => (channel_type, 18),
            Self::Rgb555 => (5, RGB),
            Self::Rgb565 => (6, RGB),
            Self::Rgb101010 => (7, RGB),
        }
    }

    /// An octal digit for each channel, red lowest: 0 and 1 are those constants, and 4 to 7 the
    /// components.
    pub(crate) fn selects(self, format: Format) -> u32 {
        match self {
            Self::Natural => [0o1004, 0o1054, 0o7654][format.channels.ilog2() as usize],
            Self::Alpha => 0o4000,
            Self::RedAlpha => 0o5004,
            Self::Bgra => 0o7456,
            Self::Argb => 0o4765,
            Self::Intensity => 0o4444,
            Self::Luminance => 0o1444,
            Self::Depth => 0o0004,
            Self::Rgb555 | Self::Rgb565 | Self::Rgb101010 => 0o1456,
        }
    }

    /// The first channel that shows the texel's `component`.
    pub fn channel_of(self, format: Format, component: usize) -> usize {
        let shows =
            |channel: &usize| self.selects(format) >> (3 * channel) & 7 == 4 + component as u32;
        (0..4).find(shows).expect("the texel has that component")
    }

    /// gfx9's number for the arrangement of bits, then the first of gfx10's and of gfx11's numbers
    /// for that arrangement with a way of reading it.
    pub(crate) fn format_numbers(self, format: Format) -> (u32, u32, u32) {
        match (self, format.bits, format.channels) {
            (Self::Rgb555, ..) => (17, 134, 69),
            (Self::Rgb565, ..) => (16, 133, 68),
            (Self::Rgb101010, ..) => (9, 50, 36),
            (_, 8, 1) => (1, 1, 1),
            (_, 8, 2) => (3, 14, 14),
            (_, 8, _) => (10, 56, 42),
            (_, 16, 1) => (2, 7, 7),
            (_, 16, 2) => (5, 23, 23),
            (_, 16, _) => (12, 65, 51),
            (_, _, 1) => (4, 20, 20),
            (_, _, 2) => (11, 62, 48),
            (_, _, _) => (14, 75, 61),
        }
    }
}
