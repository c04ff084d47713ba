//! What a texture object holds: the hardware's image and sampler descriptors.

use bytemuck::NoUninit;
use wavehost_image::{Addressing, Border, Geometry, LARGEST_SIDE, Reading, Sampler};

use super::format::Format;
use crate::device::Hardware;
use crate::prelude::*;
use crate::transfer::Layout;

#[derive(Clone, Copy)]
pub struct Image {
    pub geometry: Geometry,
    pub format: Format,
    /// Texels along each axis, at least one. Layers lie along the third.
    pub size: [usize; 3],
    pub layout: Layout,
}

/// The layout that the device library expects behind a texture or a surface.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Descriptors {
    image: [u32; 12],
    sampler: [u32; 4],
}

impl Image {
    /// An image with the pitches that `hardware` assumes, yet to be given an address.
    pub fn packed(
        hardware: &Hardware,
        geometry: Geometry,
        format: Format,
        size: [usize; 3],
    ) -> Result<Self> {
        valid(geometry.holds(size))?;
        let (row_pitch, slice_pitch) =
            geometry.pitches(hardware.version.0, size[0] * format.size(), size[1]);
        let layout = Layout { start: Address::NULL, row_pitch, slice_pitch };
        Ok(Self { geometry, format, size, layout })
    }

    /// Rows that the program has laid out.
    pub fn pitched(format: Format, width: usize, height: usize, layout: Layout) -> Result<Self> {
        let size = [width, height, 1];
        valid(Geometry::Plane.holds(size))?;
        valid((width..=LARGEST_SIDE).contains(&(layout.row_pitch / format.size())))?;
        Ok(Self { geometry: Geometry::Plane, format, size, layout })
    }

    pub fn buffer(format: Format, start: Address, texels: usize) -> Result<Self> {
        let size = [texels, 1, 1];
        valid(Geometry::Buffer.holds(size))?;
        Ok(Self { geometry: Geometry::Buffer, format, size, layout: Layout::linear(start) })
    }

    pub fn descriptors(&self, hardware: &Hardware, how: &hipTextureDesc) -> Result<Descriptors> {
        let blends_slices =
            self.geometry == Geometry::Volume && how.filterMode == hipFilterModeLinear;
        // gfx90a's texture unit cannot do that.
        ensure(!(blends_slices && hardware.version == (9, 0, 10)), Error::NotSupported)?;
        let Self { geometry, format: format @ Format { bits, channels, .. }, size, layout } = *self;
        let reading = reading(format, how)?;
        // A buffer's descriptor has no sRGB formats.
        valid(!(reading == Reading::Srgb && geometry == Geometry::Buffer))?;
        let format = wavehost_image::Format { bits, channels, reading };
        let (start, row_pitch) = (layout.start.0, layout.row_pitch);
        let image = wavehost_image::Image { geometry, format, size, start, row_pitch };
        Ok(Descriptors {
            image: image.words(hardware.version.0),
            sampler: if self.geometry == Geometry::Buffer { [0; 4] } else { sampler_words(how) },
        })
    }
}

/// Only integers of 8 and 16 bits can be read as fractions. Only four channels can be sRGB, and they
/// must be unsigned bytes that are read so.
fn reading(format: Format, how: &hipTextureDesc) -> Result<Reading> {
    valid(how.readMode <= hipReadModeNormalizedFloat)?;
    let as_fraction = how.readMode == hipReadModeNormalizedFloat && format.bits < 32;
    let is_colour = how.sRGB == 1 && format.channels == 4;
    valid(!is_colour || as_fraction && format.component == HIP_AD_FORMAT_UNSIGNED_INT8)?;
    Ok(match (format.kind, as_fraction) {
        (hipChannelFormatKindFloat, _) => Reading::Float,
        (hipChannelFormatKindSigned, true) => Reading::SignedFraction,
        (hipChannelFormatKindSigned, false) => Reading::Signed,
        (_, true) if is_colour => Reading::Srgb,
        (_, true) => Reading::UnsignedFraction,
        (_, false) => Reading::Unsigned,
    })
}

/// Programs leave the modes of unused axes unset, so no value is refused.
fn sampler_words(how: &hipTextureDesc) -> [u32; 4] {
    let (is_normalized, is_linear) =
        (how.normalizedCoords != 0, how.filterMode != hipFilterModePoint);
    let addressing = how.addressMode.map(|mode| match mode {
        hipAddressModeWrap if is_normalized => Addressing::Wrap,
        hipAddressModeMirror if is_normalized => Addressing::Mirror,
        hipAddressModeBorder => Addressing::Border,
        _ => Addressing::Clamp,
    });
    Sampler { addressing, is_normalized, is_linear, border: border(how) }.words()
}

fn border(how: &hipTextureDesc) -> Border {
    match how.borderColor {
        [0.0, 0.0, 0.0, 1.0] => Border::Black,
        [1.0, 1.0, 1.0, 1.0] => Border::White,
        colour => {
            if colour != [0.0; 4] && how.addressMode.contains(&hipAddressModeBorder) {
                log::warn!("a texture's border can only be black or white, so {colour:?} is zero");
            }
            Border::Transparent
        }
    }
}
