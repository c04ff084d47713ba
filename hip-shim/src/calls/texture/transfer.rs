//! Copies to, from and between arrays.

use crate::device::Device;
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::texture::{Array, ArrayHandle};
use crate::transfer::{Extent, Layout, Transfer};

/// Which side of a copy the array is.
#[derive(Clone, Copy)]
pub enum Direction {
    ToArray,
    FromArray,
}

impl Direction {
    /// The destination and the source.
    fn order<T>(self, array: T, other: T) -> (T, T) {
        match self {
            Self::ToArray => (array, other),
            Self::FromArray => (other, array),
        }
    }

    /// A copy between a rectangle of `array` and the rows of `other`.
    pub fn rectangle(
        self,
        device: &'static Device,
        (array, [x, y]): (ArrayHandle, [usize; 2]),
        other: Layout,
        extent: Extent,
        kind: hipMemcpyKind,
    ) -> Result<Transfer> {
        check_kind(kind)?;
        let has_room = ensure(other.row_pitch >= extent.width.max(1), Error::InvalidPitchValue);
        let other = other.start.non_null().and(has_room).map(|()| other);
        let (to, from) =
            self.order(array.get().and_then(|it| it.inner_part([x, y, 0], extent)), other);
        // A fault of the source is reported first.
        from.and_then(|from| HIP.copier.copy(device, to?, from, extent, kind))
    }

    /// A copy within the first row of `array`.
    pub fn row(
        self,
        device: &'static Device,
        (array, x): (ArrayHandle, usize),
        other: Address,
        size: usize,
    ) -> Result<Transfer> {
        let Some(extent) = row_extent(size)? else { return nothing(device) };
        let part = array.get_or(Error::InvalidValue)?.part([x, 0, 0], extent)?;
        let (to, from) = self.order(part, Layout::linear(other.non_null()?));
        HIP.copier.copy(device, to, from, extent, hipMemcpyDefault)
    }

    /// The copies between `size` bytes at `other` and as many rows of `array` as they fill.
    pub fn run(
        self,
        device: &'static Device,
        (array, origin): (ArrayHandle, [usize; 2]),
        other: Address,
        size: usize,
        kind: hipMemcpyKind,
    ) -> Result<Vec<Transfer>> {
        let array = array.get_or(Error::InvalidValue)?;
        let transfer = |([x, y], offset, extent): ([usize; 2], usize, Extent)| {
            let other = Layout::packed(other.non_null()? + offset, extent);
            let (to, from) = self.order(array.part([x, y, 0], extent)?, other);
            HIP.copier.copy(device, to, from, extent, kind)
        };
        cut(&array, origin, size)?.filter(|(.., extent)| extent.size() > 0).map(transfer).collect()
    }
}

/// Cuts `size` bytes, which run on from row to row, into rectangles: each one's place in the array
/// and in the run.
fn cut(
    array: &Array,
    [x, y]: [usize; 2],
    size: usize,
) -> Result<impl Iterator<Item = ([usize; 2], usize, Extent)>> {
    let row = array.row_size();
    valid(x < row)?;
    let head = if x == 0 { 0 } else { size.min(row - x) };
    let (rows, tail) = ((size - head) / row, (size - head) % row);
    let body_row = y.saturating_add(usize::from(head > 0));
    Ok([
        ([x, y], 0, Extent::linear(head)),
        ([0, body_row], head, Extent::planar(row, rows)),
        ([0, body_row.saturating_add(rows)], size - tail, Extent::linear(tail)),
    ]
    .into_iter())
}

/// A copy from a rectangle of one array to one of another.
pub fn rectangle_between(
    device: &'static Device,
    to: (ArrayHandle, [usize; 2]),
    from: (ArrayHandle, [usize; 2]),
    extent: Extent,
    kind: hipMemcpyKind,
) -> Result<Transfer> {
    check_kind(kind)?;
    let side = |(array, [x, y]): (ArrayHandle, [usize; 2])| {
        let array = array.get()?;
        Ok((array.inner_part([x, y, 0], extent)?, array.format().size()))
    };
    let ((from, from_texel), (to, to_texel)) = (side(from)?, side(to)?);
    valid(extent.size() == 0 || from_texel == to_texel || from_hip_7())?;
    HIP.copier.copy(device, to, from, extent, hipMemcpyDefault)
}

/// A copy between the first rows of two arrays.
pub fn row_between(
    device: &'static Device,
    (to, to_x): (ArrayHandle, usize),
    (from, from_x): (ArrayHandle, usize),
    size: usize,
) -> Result<Transfer> {
    let Some(extent) = row_extent(size)? else { return nothing(device) };
    to.get_or(Error::InvalidValue).and(from.get_or(Error::InvalidValue))?;
    rectangle_between(device, (to, [to_x, 0]), (from, [from_x, 0]), extent, hipMemcpyDefault)
}

/// None for an empty row, which HIP 7 takes no further look at and earlier releases refuse.
fn row_extent(size: usize) -> Result<Option<Extent>> {
    valid(size > 0 || from_hip_7())?;
    Ok((size > 0).then(|| Extent::linear(size)))
}

fn nothing(device: &'static Device) -> Result<Transfer> {
    HIP.copier.copy_range(device, Address::NULL, Address::NULL, 0, hipMemcpyDefault)
}

fn check_kind(kind: hipMemcpyKind) -> Result {
    let is_known = kind <= hipMemcpyDefault || kind == hipMemcpyDeviceToDeviceNoCU;
    ensure(is_known, Error::InvalidMemcpyDirection)
}
