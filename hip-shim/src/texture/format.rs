//! The format of a texel, which HIP spells in three ways.

use crate::prelude::*;

const CHANNEL_COUNTS: [c_uint; 3] = [1, 2, 4];

/// In the order of `hipResourceViewFormat`, which lists each with every channel count.
const COMPONENTS: [(hipArray_Format, hipChannelFormatKind, c_uint); 8] = [
    (HIP_AD_FORMAT_UNSIGNED_INT8, hipChannelFormatKindUnsigned, 8),
    (HIP_AD_FORMAT_SIGNED_INT8, hipChannelFormatKindSigned, 8),
    (HIP_AD_FORMAT_UNSIGNED_INT16, hipChannelFormatKindUnsigned, 16),
    (HIP_AD_FORMAT_SIGNED_INT16, hipChannelFormatKindSigned, 16),
    (HIP_AD_FORMAT_UNSIGNED_INT32, hipChannelFormatKindUnsigned, 32),
    (HIP_AD_FORMAT_SIGNED_INT32, hipChannelFormatKindSigned, 32),
    (HIP_AD_FORMAT_HALF, hipChannelFormatKindFloat, 16),
    (HIP_AD_FORMAT_FLOAT, hipChannelFormatKindFloat, 32),
];

/// One, two or four channels, all alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub component: hipArray_Format,
    pub kind: hipChannelFormatKind,
    pub bits: c_uint,
    pub channels: c_uint,
}

impl Format {
    pub fn new(component: hipArray_Format, channels: c_uint) -> Result<Self> {
        let row = COMPONENTS.into_iter().find(|row| row.0 == component);
        let (_, kind, bits) = row.ok_or(Error::InvalidValue)?;
        valid(CHANNEL_COUNTS.contains(&channels))?;
        Ok(Self { component, kind, bits, channels })
    }

    /// The first channel's width stands for all that have any.
    pub fn from_channels(description: hipChannelFormatDesc) -> Result<Self> {
        let hipChannelFormatDesc { x, f, .. } = description;
        let row = COMPONENTS.into_iter().find(|row| (row.1, row.2 as c_int) == (f, x));
        Self::new(row.ok_or(Error::InvalidValue)?.0, count(description) as c_uint)
    }

    /// The channels that the driver-style calls mean, which are none if there is no such format.
    pub fn channels_of(component: hipArray_Format, channels: c_uint) -> hipChannelFormatDesc {
        Self::new(component, channels).map(Self::to_channels).unwrap_or_default()
    }

    /// The bytes in a texel with these channels, whether or not there can be one.
    pub fn size_of(description: hipChannelFormatDesc) -> usize {
        description.x.max(0) as usize / 8 * count(description)
    }

    /// Whether the channels have one width and leave no gap, as an array's must.
    pub fn are_alike(hipChannelFormatDesc { x, y, z, w, .. }: hipChannelFormatDesc) -> bool {
        x != 0 && [y, z, w].into_iter().skip_while(|bits| *bits == x).all(|bits| bits == 0)
    }

    /// The formats that follow these are compressed.
    pub fn from_view(format: hipResourceViewFormat) -> Result<Self> {
        let index = format.wrapping_sub(hipResViewFormatUnsignedChar1);
        Self::all().nth(index as usize).ok_or(Error::InvalidValue)
    }

    pub fn to_view(self) -> hipResourceViewFormat {
        hipResViewFormatUnsignedChar1 + Self::all().take_while(|it| *it != self).count() as c_uint
    }

    pub fn to_channels(self) -> hipChannelFormatDesc {
        let [x, y, z, w] =
            [0, 1, 2, 3].map(|index| if index < self.channels { self.bits as c_int } else { 0 });
        hipChannelFormatDesc { x, y, z, w, f: self.kind }
    }

    /// The bytes in a texel.
    pub fn size(self) -> usize {
        (self.bits * self.channels / u8::BITS) as usize
    }

    fn all() -> impl Iterator<Item = Self> {
        COMPONENTS.into_iter().flat_map(|(component, kind, bits)| {
            CHANNEL_COUNTS.map(|channels| Self { component, kind, bits, channels })
        })
    }
}

fn count(hipChannelFormatDesc { x, y, z, w, .. }: hipChannelFormatDesc) -> usize {
    [x, y, z, w].into_iter().filter(|bits| *bits != 0).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_spellings_agree() {
        let channels =
            hipChannelFormatDesc { x: 16, y: 16, z: 0, w: 0, f: hipChannelFormatKindSigned };
        let format = Format::new(HIP_AD_FORMAT_SIGNED_INT16, 2);
        assert_eq!(Format::from_channels(channels), format);
        assert_eq!(Format::from_view(hipResViewFormatSignedShort2), format);
        assert_eq!(format.map(Format::to_view), Ok(hipResViewFormatSignedShort2));
        assert_eq!(Format::from_view(hipResViewFormatFloat4), Format::new(HIP_AD_FORMAT_FLOAT, 4));
    }

    #[test]
    fn channels_must_be_alike_and_leave_no_gap() {
        let are_alike = |[x, y, z, w]: [c_int; 4]| {
            Format::are_alike(hipChannelFormatDesc { x, y, z, w, f: hipChannelFormatKindUnsigned })
        };
        assert!([[8, 0, 0, 0], [16, 16, 0, 0], [32; 4]].into_iter().all(are_alike));
        assert!(![[8, 16, 0, 0], [8, 0, 8, 0], [0, 8, 0, 0], [0; 4]].into_iter().any(are_alike));
    }
}
