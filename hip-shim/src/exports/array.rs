//! Arrays.

use super::copy::{copy, copy_despite_capture, forbid_capture, start_copy};
use super::declare::*;
use crate::calls::capture;
use crate::calls::texture::array;
use crate::calls::texture::transfer::Direction::{FromArray, ToArray};
use crate::calls::texture::transfer::{Direction, rectangle_between, row_between};
use crate::device::Device;
use crate::lookup::Lookup;
use crate::prelude::*;
use crate::texture::{ArrayHandle, Format};
use crate::transfer::{Extent, Layout, Transfer};

const DEFAULT: StreamHandle = StreamHandle::NULL;

plain_exports! {
    hipCreateChannelDesc(
        x: c_int, y: c_int, z: c_int, w: c_int, f: hipChannelFormatKind
    ) -> hipChannelFormatDesc => Ok(hipChannelFormatDesc { x, y, z, w, f }), else Default::default();
}

exports! {
    hipMallocArray(
        array: Out<ArrayHandle>, channels: In<hipChannelFormatDesc>, width: usize, height: usize,
        flags: c_uint
    ) => {
        let size = hipExtent { width, height, depth: 0 };
        array.set_with(|| array::allocate(channels.read()?, size, flags))
    };
    hipMalloc3DArray(
        array: Out<ArrayHandle>, channels: In<hipChannelFormatDesc>, size: hipExtent, flags: c_uint
    ) => array.set_with(|| array::allocate(channels.read()?, size, flags));
    hipArrayCreate(array: Out<ArrayHandle>, description: In<HIP_ARRAY_DESCRIPTOR>) => {
        let HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = description.read()?;
        let flat = HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 };
        capture::forbid_unsafe_call().and_then(|()| array.set_with(|| array::create(flat)))
    };
    hipArray3DCreate(array: Out<ArrayHandle>, description: In<HIP_ARRAY3D_DESCRIPTOR>) => {
        capture::forbid_unsafe_call()?;
        array.set_with(|| array::create(description.read()?))
    };
    #[skipped_in_child]
    hipArrayDestroy,
    hipFreeArray(array: ArrayHandle) => array::destroy(array);

    hipGetChannelDesc(channels: Out<hipChannelFormatDesc>, array: ArrayHandle) =>
        channels.set_with(|| Ok(array.get()?.format().to_channels()));
    hipArrayGetInfo(
        channels: Out<hipChannelFormatDesc>, size: Out<hipExtent>, flags: Out<c_uint>,
        array: ArrayHandle
    ) => {
        let HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Flags, .. } = array::describe(array)?;
        channels.offer(array.get()?.format().to_channels())?;
        size.offer(hipExtent { width: Width, height: Height, depth: Depth }).and(flags.offer(Flags))
    };
    hipArrayGetDescriptor(description: Out<HIP_ARRAY_DESCRIPTOR>, array: ArrayHandle) => {
        let HIP_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, .. } =
            array::describe(array)?;
        description.set(HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
    };
    hipArray3DGetDescriptor(description: Out<HIP_ARRAY3D_DESCRIPTOR>, array: ArrayHandle) =>
        description.set(array::describe(array)?);

    hipMemcpy2DToArray(
        to: ArrayHandle, x: usize, y: usize, from: Address, pitch: usize, width: usize,
        height: usize, kind: hipMemcpyKind
    ) => copy(DEFAULT, rectangle(ToArray, to, [x, y, width, height], from, pitch, kind));
    hipMemcpy2DToArrayAsync(
        to: ArrayHandle, x: usize, y: usize, from: Address, pitch: usize, width: usize,
        height: usize, kind: hipMemcpyKind, stream: StreamHandle
    ) => start_copy(stream, rectangle(ToArray, to, [x, y, width, height], from, pitch, kind));
    hipMemcpy2DFromArray(
        to: Address, pitch: usize, from: ArrayHandle, x: usize, y: usize, width: usize,
        height: usize, kind: hipMemcpyKind
    ) => copy(DEFAULT, rectangle(FromArray, from, [x, y, width, height], to, pitch, kind));
    hipMemcpy2DFromArrayAsync(
        to: Address, pitch: usize, from: ArrayHandle, x: usize, y: usize, width: usize,
        height: usize, kind: hipMemcpyKind, stream: StreamHandle
    ) => start_copy(stream, rectangle(FromArray, from, [x, y, width, height], to, pitch, kind));
    hipMemcpy2DArrayToArray(
        to: ArrayHandle, to_x: usize, to_y: usize, from: ArrayHandle, from_x: usize, from_y: usize,
        width: usize, height: usize, kind: hipMemcpyKind
    ) => {
        let (to, from) = ((to, [to_x, to_y]), (from, [from_x, from_y]));
        copy(DEFAULT, |on| rectangle_between(on, to, from, Extent::planar(width, height), kind))
    };

    hipMemcpyToArray(
        to: ArrayHandle, x: usize, y: usize, from: Address, size: usize, kind: hipMemcpyKind
    ) => copy_each(|on| ToArray.run(on, (to, [x, y]), from, size, kind));
    hipMemcpyFromArray(
        to: Address, from: ArrayHandle, x: usize, y: usize, size: usize, kind: hipMemcpyKind
    ) => copy_each(|on| FromArray.run(on, (from, [x, y]), to, size, kind));

    hipMemcpyDtoA,
    hipMemcpyHtoA(to: ArrayHandle, x: usize, from: Address, size: usize) =>
        copy(DEFAULT, |on| ToArray.row(on, (to, x), from, size));
    hipMemcpyHtoAAsync(
        to: ArrayHandle, x: usize, from: Address, size: usize, stream: StreamHandle
    ) => start_copy(stream, |on| ToArray.row(on, (to, x), from, size));
    hipMemcpyAtoD(to: Address, from: ArrayHandle, x: usize, size: usize) =>
        copy_despite_capture(DEFAULT, |on| FromArray.row(on, (from, x), to, size));
    hipMemcpyAtoH(to: Address, from: ArrayHandle, x: usize, size: usize) =>
        copy(DEFAULT, |on| FromArray.row(on, (from, x), to, size));
    hipMemcpyAtoHAsync(
        to: Address, from: ArrayHandle, x: usize, size: usize, stream: StreamHandle
    ) => start_copy(stream, |on| FromArray.row(on, (from, x), to, size));
    hipMemcpyAtoA(to: ArrayHandle, to_x: usize, from: ArrayHandle, from_x: usize, size: usize) =>
        copy(DEFAULT, |on| row_between(on, (to, to_x), (from, from_x), size));
}

// AMD's runtime has no mipmaps on Linux either, but looks at these calls' arguments first.
unbuilt! {
    hipMallocMipmappedArray(array: Address, channels: In<hipChannelFormatDesc>, ..) => {
        let channels = array.non_null().and(channels.read())?;
        capture::forbid_unsafe_call().and(valid(Format::are_alike(channels)))
    };
    #[skipped_in_child]
    hipFreeMipmappedArray, hipMipmappedArrayDestroy(array: Address) => array.non_null();
    hipGetMipmappedArrayLevel, hipMipmappedArrayGetLevel(level: Address, array: Address, ..) =>
        level.non_null().and(array.non_null().map_err(|_| Error::InvalidHandle));
}

fn rectangle(
    direction: Direction,
    array: ArrayHandle,
    [x, y, width, height]: [usize; 4],
    other: Address,
    pitch: usize,
    kind: hipMemcpyKind,
) -> impl FnOnce(&'static Device) -> Result<Transfer> {
    let (other, extent) = (Layout::planar(other, pitch), Extent::planar(width, height));
    move |device| direction.rectangle(device, (array, [x, y]), other, extent, kind)
}

fn copy_each(describe: impl FnOnce(&'static Device) -> Result<Vec<Transfer>>) -> Result {
    let transfers = forbid_capture().and_then(|()| describe(DEFAULT.get()?.device))?;
    transfers.into_iter().try_for_each(|transfer| copy(DEFAULT, |_| Ok(transfer)))
}
