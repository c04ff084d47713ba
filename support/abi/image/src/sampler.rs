//! Samplers: how coordinates become texels.

/// What lies outside an image, numbered as the descriptor numbers the ways.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    Wrap = 0,
    Mirror = 1,
    Clamp = 2,
    Border = 6,
}

/// The colours that a sampler can name. Any other needs a table that only the driver can install.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Border {
    Transparent = 0,
    Black = 1,
    White = 2,
}

#[derive(Clone, Copy)]
pub struct Sampler {
    pub addressing: [Addressing; 3],
    pub is_normalized: bool,
    pub is_linear: bool,
    pub border: Border,
}

impl Sampler {
    pub fn words(&self) -> [u32; 4] {
        const UNNORMALIZED: u32 = 1 << 15;
        const ANY_LEVEL_OF_DETAIL: u32 = 0xfff << 12;
        const BILINEAR: u32 = 1 << 20 | 1 << 22;
        let [x, y, z] = self.addressing.map(|mode| mode as u32);
        let first = x | y << 3 | z << 6 | if self.is_normalized { 0 } else { UNNORMALIZED };
        let filter = if self.is_linear { BILINEAR } else { 0 };
        [first, ANY_LEVEL_OF_DETAIL, filter, (self.border as u32) << 30]
    }
}
