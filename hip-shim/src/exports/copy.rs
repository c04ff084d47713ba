//! Copies and fills.

use std::ffi::c_int;

use wavehost_abi::hip::*;

use crate::device::Device;
use crate::error::{Result, valid};
use crate::ffi::{Address, In, Out};
use crate::graph::capture;
use crate::platform::current_device;
use crate::release::Release;
use crate::stream::{Stream, StreamHandle};
use crate::transfer::descriptors::*;
use crate::transfer::{Extent, Fill, Layout, Pattern, Transfer, stated_sides};
use crate::waiting::Promise;

const DEFAULT: StreamHandle = StreamHandle::NULL;

exports! {
    "hip_4.2" hipMemcpy,
    "hip_5.2" hipMemcpy_spt(to: Address, from: Address, size: usize, kind: hipMemcpyKind) =>
        copy(DEFAULT, |on| Transfer::linear(on, to, from, size, kind));
    "hip_4.2" hipMemcpyWithStream(
        to: Address, from: Address, size: usize, kind: hipMemcpyKind, stream: StreamHandle
    ) => {
        if Release::current() >= Release::Hip7 {
            capture::forbid_stream_wait(&*stream.get()?)?;
        }
        copy_despite_capture(stream, |on| Transfer::linear(on, to, from, size, kind))
    };
    "hip_4.2" hipMemcpyAsync,
    "hip_5.2" hipMemcpyAsync_spt(
        to: Address, from: Address, size: usize, kind: hipMemcpyKind, stream: StreamHandle
    ) => start_range(stream, to, from, size, kind);
    "hip_4.2" hipMemcpyHtoD(to: Address, from: Address, size: usize) =>
        copy(DEFAULT, |on| Transfer::linear(on, to, from, size, hipMemcpyHostToDevice));
    "hip_4.2" hipMemcpyDtoH(to: Address, from: Address, size: usize) =>
        copy(DEFAULT, |on| Transfer::linear(on, to, from, size, hipMemcpyDeviceToHost));
    "hip_4.2" hipMemcpyDtoD(to: Address, from: Address, size: usize) =>
        copy(DEFAULT, |on| Transfer::linear(on, to, from, size, hipMemcpyDeviceToDevice));
    "hip_4.2" hipMemcpyHtoDAsync(to: Address, from: Address, size: usize, stream: StreamHandle) =>
        start_range(stream, to, from, size, hipMemcpyHostToDevice);
    "hip_4.2" hipMemcpyDtoHAsync(to: Address, from: Address, size: usize, stream: StreamHandle) =>
        start_range(stream, to, from, size, hipMemcpyDeviceToHost);
    "hip_4.2" hipMemcpyDtoDAsync(to: Address, from: Address, size: usize, stream: StreamHandle) =>
        start_range(stream, to, from, size, hipMemcpyDeviceToDevice);
    "hip_4.2" hipMemcpyPeer(
        to: Address, to_id: c_int, from: Address, from_id: c_int, size: usize
    ) => copy_to_peer(|on| peer(on, (to, to_id), (from, from_id), size));
    "hip_4.2" hipMemcpyPeerAsync(
        to: Address, to_id: c_int, from: Address, from_id: c_int, size: usize, stream: StreamHandle
    ) => start_copy(stream, |on| peer(on, (to, to_id), (from, from_id), size));
    // The attributes are hints, or relax an order that we keep anyway.
    "hip_7.1" hipMemcpyBatchAsync(
        to: In<Address>, from: In<Address>, sizes: In<usize>, count: usize, _attributes: Address,
        _attribute_starts: Address, _attribute_count: usize, failed: Out<usize>,
        stream: StreamHandle
    ) => {
        valid(count > 0 && !to.is_null() && !from.is_null() && !sizes.is_null())?;
        failed.set(usize::MAX)?;
        (0..count).try_for_each(|index| {
            let (to, from, size) =
                (to.element(index)?, from.element(index)?, sizes.element(index)?);
            let copy = |on| Transfer::linear(on, to, from, size, hipMemcpyDefault);
            let started = valid(size > 0).and_then(|()| start_copy(stream, copy));
            started.or_else(|error| failed.set(index).and(Err(error)))
        })
    };

    "hip_4.2" hipMemcpyToSymbol,
    "hip_5.2" hipMemcpyToSymbol_spt(
        symbol: Address, from: Address, size: usize, offset: usize, kind: hipMemcpyKind
    ) => copy(DEFAULT, |on| to_symbol(on, symbol, from, size, offset, kind));
    "hip_4.2" hipMemcpyToSymbolAsync,
    "hip_5.3" hipMemcpyToSymbolAsync_spt(
        symbol: Address, from: Address, size: usize, offset: usize, kind: hipMemcpyKind,
        stream: StreamHandle
    ) => start_copy(stream, |on| to_symbol(on, symbol, from, size, offset, kind));
    "hip_4.2" hipMemcpyFromSymbol,
    "hip_5.2" hipMemcpyFromSymbol_spt(
        to: Address, symbol: Address, size: usize, offset: usize, kind: hipMemcpyKind
    ) => copy(DEFAULT, |on| from_symbol(on, to, symbol, size, offset, kind));
    "hip_4.2" hipMemcpyFromSymbolAsync,
    "hip_5.3" hipMemcpyFromSymbolAsync_spt(
        to: Address, symbol: Address, size: usize, offset: usize, kind: hipMemcpyKind,
        stream: StreamHandle
    ) => start_copy(stream, |on| from_symbol(on, to, symbol, size, offset, kind));

    "hip_4.2" hipMemcpy2D,
    "hip_5.2" hipMemcpy2D_spt(
        to: Address, to_pitch: usize, from: Address, from_pitch: usize, width: usize, height: usize,
        kind: hipMemcpyKind
    ) => {
        copy(DEFAULT, |on| {
            planar(
                on,
                Layout::planar(to, to_pitch),
                Layout::planar(from, from_pitch),
                Extent::planar(width, height),
                kind,
            )
        })
    };
    "hip_4.2" hipMemcpy2DAsync,
    "hip_5.3" hipMemcpy2DAsync_spt(
        to: Address, to_pitch: usize, from: Address, from_pitch: usize, width: usize, height: usize,
        kind: hipMemcpyKind, stream: StreamHandle
    ) => {
        check_capturable(stream, to, from)?;
        start_copy(stream, |on| {
            planar(
                on,
                Layout::planar(to, to_pitch),
                Layout::planar(from, from_pitch),
                Extent::planar(width, height),
                kind,
            )
        })
    };
    "hip_4.3" hipDrvMemcpy2DUnaligned(description: In<hip_Memcpy2D>) =>
        copy_despite_capture(DEFAULT, |on| driver_2d(on, &description.read()?));
    "hip_4.2" hipMemcpyParam2D(description: In<hip_Memcpy2D>) =>
        copy(DEFAULT, |on| driver_2d(on, &description.read()?));
    "hip_4.2" hipMemcpyParam2DAsync(description: In<hip_Memcpy2D>, stream: StreamHandle) =>
        start_copy(stream, |on| driver_2d(on, &description.read()?));
    "hip_4.2" hipMemcpy3D,
    "hip_5.2" hipMemcpy3D_spt(description: In<hipMemcpy3DParms>) =>
        copy(DEFAULT, |on| runtime_3d(on, &description.read()?));
    "hip_4.2" hipMemcpy3DAsync,
    "hip_5.3" hipMemcpy3DAsync_spt(description: In<hipMemcpy3DParms>, stream: StreamHandle) =>
        start_copy(stream, |on| runtime_3d(on, &description.read()?));
    "hip_4.2" hipDrvMemcpy3D(description: In<HIP_MEMCPY3D>) =>
        copy(DEFAULT, |on| driver_3d(on, &read_driver_3d(description)?));
    "hip_4.2" hipDrvMemcpy3DAsync(description: In<HIP_MEMCPY3D>, stream: StreamHandle) =>
        start_copy(stream, |on| driver_3d(on, &read_driver_3d(description)?));
    "hip_7.1" hipMemcpy3DPeer(description: In<hipMemcpy3DPeerParms>) =>
        copy_despite_capture(DEFAULT, |on| peer_3d(on, &description.read()?));
    "hip_7.1" hipMemcpy3DPeerAsync(description: In<hipMemcpy3DPeerParms>, stream: StreamHandle) =>
        start_copy(stream, |on| peer_3d(on, &description.read()?));

    "hip_4.2" hipMemset,
    "hip_5.2" hipMemset_spt(to: Address, value: c_int, size: usize) =>
        fill(values(to, value as u8, size));
    "hip_4.2" hipMemsetAsync,
    "hip_5.3" hipMemsetAsync_spt(to: Address, value: c_int, size: usize, stream: StreamHandle) =>
        start_fill(stream, values(to, value as u8, size));
    "hip_4.2" hipMemsetD8(to: Address, value: u8, count: usize) =>
        fill(values(to, value, count));
    "hip_4.2" hipMemsetD16(to: Address, value: u16, count: usize) =>
        fill(values(to, value, count));
    "hip_4.2" hipMemsetD32(to: Address, value: u32, count: usize) =>
        fill(values(to, value, count));
    "hip_4.2" hipMemsetD8Async(to: Address, value: u8, count: usize, stream: StreamHandle) =>
        start_fill(stream, values(to, value, count));
    "hip_4.2" hipMemsetD16Async(to: Address, value: u16, count: usize, stream: StreamHandle) =>
        start_fill(stream, values(to, value, count));
    "hip_4.2" hipMemsetD32Async(to: Address, value: u32, count: usize, stream: StreamHandle) =>
        start_fill(stream, values(to, value, count));

    "hip_4.2" hipMemset2D,
    "hip_5.2" hipMemset2D_spt(
        to: Address, pitch: usize, value: c_int, width: usize, height: usize
    ) => fill(rows(to, pitch, value as u8, width, height));
    "hip_4.2" hipMemset2DAsync,
    "hip_5.3" hipMemset2DAsync_spt(
        to: Address, pitch: usize, value: c_int, width: usize, height: usize, stream: StreamHandle
    ) => start_fill(stream, rows(to, pitch, value as u8, width, height));
    "hip_7.1" hipMemsetD2D8(to: Address, pitch: usize, value: u8, width: usize, height: usize) =>
        fill(rows(to, pitch, value, width, height));
    "hip_7.1" hipMemsetD2D16(to: Address, pitch: usize, value: u16, width: usize, height: usize) =>
        fill(rows(to, pitch, value, width, height));
    "hip_7.1" hipMemsetD2D32(to: Address, pitch: usize, value: u32, width: usize, height: usize) =>
        fill(rows(to, pitch, value, width, height));
    "hip_7.1" hipMemsetD2D8Async(
        to: Address, pitch: usize, value: u8, width: usize, height: usize, stream: StreamHandle
    ) => start_fill(stream, rows(to, pitch, value, width, height));
    "hip_7.1" hipMemsetD2D16Async(
        to: Address, pitch: usize, value: u16, width: usize, height: usize, stream: StreamHandle
    ) => start_fill(stream, rows(to, pitch, value, width, height));
    "hip_7.1" hipMemsetD2D32Async(
        to: Address, pitch: usize, value: u32, width: usize, height: usize, stream: StreamHandle
    ) => start_fill(stream, rows(to, pitch, value, width, height));
    "hip_4.2" hipMemset3D,
    "hip_5.2" hipMemset3D_spt(to: hipPitchedPtr, value: c_int, extent: hipExtent) =>
        fill(slices(to, value, extent));
    "hip_4.2" hipMemset3DAsync,
    "hip_5.3" hipMemset3DAsync_spt(
        to: hipPitchedPtr, value: c_int, extent: hipExtent, stream: StreamHandle
    ) => start_fill(stream, slices(to, value, extent));
}

pub(super) fn copy(
    stream: StreamHandle,
    describe: impl FnOnce(&'static Device) -> Result<Transfer>,
) -> Result {
    forbid_capture().and_then(|()| copy_despite_capture(stream, describe))
}

pub(super) fn copy_despite_capture(
    stream: StreamHandle,
    describe: impl FnOnce(&'static Device) -> Result<Transfer>,
) -> Result {
    let stream = stream.get()?;
    describe(stream.device)?.enqueue(&stream, Promise::Synchronous)
}

pub(super) fn start_copy(
    stream: StreamHandle,
    describe: impl FnOnce(&'static Device) -> Result<Transfer>,
) -> Result {
    let stream = stream.get()?;
    describe(stream.device)?.enqueue(&stream, Promise::Asynchronous)
}

fn start_range(
    stream: StreamHandle,
    to: Address,
    from: Address,
    size: usize,
    kind: hipMemcpyKind,
) -> Result {
    check_capturable(stream, to, from).and(stated_sides(kind))?;
    start_copy(stream, |on| Transfer::linear(on, to, from, size, kind))
}

/// A capture refuses a null side before anything else, even in a copy of nothing.
fn check_capturable(stream: StreamHandle, to: Address, from: Address) -> Result {
    valid(!(to.is_null() || from.is_null()) || !stream.get()?.is_capturing())
}

/// The host does not wait for a copy between peers, but the null streams of both do.
fn copy_to_peer(describe: impl FnOnce(&'static Device) -> Result<Transfer>) -> Result {
    if Release::current() >= Release::Hip7 {
        forbid_capture()?;
    }
    let stream = DEFAULT.get()?;
    let transfer = describe(stream.device)?;
    let destination = transfer.destination().filter(|it| *it != stream.device);
    transfer.enqueue(&stream, Promise::Asynchronous)?;
    destination.map_or(Ok(()), |it| it.null_stream().wait_for(stream.fence()?))
}

fn fill(describe: impl FnOnce(&Stream) -> Result<Fill>) -> Result {
    let stream = forbid_capture().and_then(|()| DEFAULT.get())?;
    describe(&stream)?.enqueue(&stream, Promise::Synchronous)
}

fn start_fill(stream: StreamHandle, describe: impl FnOnce(&Stream) -> Result<Fill>) -> Result {
    let stream = stream.get()?;
    describe(&stream)?.enqueue(&stream, Promise::Asynchronous)
}

pub(super) fn forbid_capture() -> Result {
    capture::forbid_synchronous_work(current_device()?.null_stream())
}

fn values(
    to: Address,
    value: impl Into<Pattern>,
    count: usize,
) -> impl FnOnce(&Stream) -> Result<Fill> {
    move |stream| capturable(stream, Fill::linear(stream.device, to, value, count)?)
}

/// `height` rows of `width` values.
fn rows(
    to: Address,
    pitch: usize,
    value: impl Into<Pattern>,
    width: usize,
    height: usize,
) -> impl FnOnce(&Stream) -> Result<Fill> {
    move |stream| {
        // The header counts values, but AMD's own tests give bytes. Too many to fit must be those.
        let value = value.into();
        let is_in_bytes = width.saturating_mul(value.size()) > pitch && width <= pitch;
        let extent = Extent::planar(if is_in_bytes { width / value.size() } else { width }, height);
        let fill = Fill::new(stream.device, Layout::planar(to, pitch), value, extent)?;
        // A graph's node ignores the pitch of a single row, and a call does not.
        valid(stream.is_capturing() || fill.is_empty() || fill.size() / height <= pitch)?;
        capturable(stream, fill)
    }
}

fn slices(
    to: hipPitchedPtr,
    value: c_int,
    extent: hipExtent,
) -> impl FnOnce(&Stream) -> Result<Fill> {
    move |stream| {
        let fill = fill_3d(stream.device, to, value as u8, extent)?;
        let has_room = to.pitch == extent.width || to.pitch >= to.xsize.max(1);
        valid(stream.is_capturing() || fill.is_empty() || has_room).map(|()| fill)
    }
}

/// An empty fill cannot be a graph's node.
fn capturable(stream: &Stream, fill: Fill) -> Result<Fill> {
    valid(!(stream.is_capturing() && fill.is_empty())).map(|()| fill)
}
