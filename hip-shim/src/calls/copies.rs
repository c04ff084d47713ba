//! HIP's many ways to describe a copy or a fill, each turned into a [`Transfer`] or a [`Fill`].

use crate::device;
use crate::device::Device;
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::texture::{Array, ArrayHandle};
use crate::transfer::{Extent, Fill, Layout, Side, Transfer, stated_sides};
use crate::waiting::{Form, MemoryKind};

/// What `memPitch` promises at most.
const LARGEST_PITCH: usize = c_int::MAX as usize;

pub fn planar(
    device: &'static Device,
    to: Layout,
    from: Layout,
    extent: Extent,
    kind: hipMemcpyKind,
) -> Result<Transfer> {
    let stated = stated_memory(kind)?;
    let fits = |layout: Layout| extent.width <= layout.row_pitch;
    ensure(extent.size() == 0 || fits(to) && fits(from), Error::InvalidPitchValue)?;
    rows(device, to, from, extent, kind, stated)
}

/// What `kind` says the destination and the source are. None is left to the pointers.
fn stated_memory(kind: hipMemcpyKind) -> Result<[Option<MemoryKind>; 2]> {
    let memory = |is_device| Some(if is_device { MemoryKind::Device } else { MemoryKind::Host });
    let (to, from) = stated_sides(kind)?;
    Ok(if kind == hipMemcpyDefault { [None; 2] } else { [memory(to), memory(from)] })
}

/// A strided copy between two places in linear memory, which the call says are `stated`.
fn rows(
    device: &'static Device,
    to: Layout,
    from: Layout,
    extent: Extent,
    kind: hipMemcpyKind,
    stated: [Option<MemoryKind>; 2],
) -> Result<Transfer> {
    let transfer = HIP.copier.copy(device, to, from, extent, kind)?;
    // HIP 6 looks at a pointer to see whether it is the host's, and stops there.
    let found = |side: Side| match side.memory() {
        MemoryKind::Device => (from_hip_7()).then_some(MemoryKind::Device),
        MemoryKind::Host | MemoryKind::Pageable => Some(MemoryKind::Host),
    };
    let [to, from] =
        [stated[0].or(found(transfer.route.to)), stated[1].or(found(transfer.route.from))];
    Ok(transfer.in_form(Form::Rows(to.filter(|_| to == from))))
}

pub fn to_symbol(
    device: &'static Device,
    symbol: Address,
    from: Address,
    size: usize,
    offset: usize,
    kind: hipMemcpyKind,
) -> Result<Transfer> {
    ensure(stated_memory(kind)?[0] != Some(MemoryKind::Host), Error::InvalidMemcpyDirection)?;
    let to = HIP.registry.variable(symbol, device)?.part(offset, size)?;
    HIP.copier.copy_range(device, to, from, size, kind)
}

pub fn from_symbol(
    device: &'static Device,
    to: Address,
    symbol: Address,
    size: usize,
    offset: usize,
    kind: hipMemcpyKind,
) -> Result<Transfer> {
    ensure(stated_memory(kind)?[1] != Some(MemoryKind::Host), Error::InvalidMemcpyDirection)?;
    let from = HIP.registry.variable(symbol, device)?.part(offset, size)?;
    HIP.copier.copy_range(device, to, from, size, kind)
}

/// The pointers say where the memory is, so the two devices only have to exist.
pub fn peer(
    device: &'static Device,
    to: (Address, c_int),
    from: (Address, c_int),
    size: usize,
) -> Result<Transfer> {
    device::device(to.1).and(device::device(from.1))?;
    HIP.copier.copy_range(device, to.0, from.0, size, hipMemcpyDeviceToDevice)
}

pub fn peer_3d(device: &'static Device, copy: &hipMemcpy3DPeerParms) -> Result<Transfer> {
    device::device(copy.dstDevice).and(device::device(copy.srcDevice))?;
    let hipMemcpy3DPeerParms { srcArray, srcPos, srcPtr, dstArray, dstPos, dstPtr, extent, .. } =
        *copy;
    let kind = hipMemcpyDeviceToDevice;
    runtime_3d(
        device,
        &hipMemcpy3DParms { srcArray, srcPos, srcPtr, dstArray, dstPos, dstPtr, extent, kind },
    )
}

pub fn runtime_3d(device: &'static Device, copy: &hipMemcpy3DParms) -> Result<Transfer> {
    // A copy that involves an array counts its width in texels.
    let arrays = [copy.dstArray, copy.srcArray].into_iter().filter(|array| !array.is_null());
    let mut texels = arrays.map(|array| Ok(array_at(array)?.format().size()));
    let texel = texels.next().unwrap_or(Ok(1))?;
    valid(texels.all(|other: Result<usize>| other == Ok(texel)))?;
    let extent = Extent { width: copy.extent.width.saturating_mul(texel), ..copy.extent.into() };
    let has_array = !copy.dstArray.is_null() || !copy.srcArray.is_null();
    let sides = [(copy.dstArray, copy.dstPtr), (copy.srcArray, copy.srcPtr)];
    valid(sides.iter().all(|(array, pointer)| array.is_null() != pointer.ptr.is_null()))?;
    ensure(sides.iter().all(|(_, it)| it.xsize <= it.pitch), Error::InvalidPitchValue)?;
    for (pitch, x) in [(copy.dstPtr.pitch, copy.dstPos.x), (copy.srcPtr.pitch, copy.srcPos.x)] {
        let has_no_pitch = pitch == 0 && from_hip_7();
        valid(has_array || has_no_pitch || x.saturating_add(extent.width) <= pitch)?;
        valid(pitch < LARGEST_PITCH)?;
    }
    let stated = stated_memory(copy.kind)?;
    let side = |array: hipArray_t, pointer: hipPitchedPtr, hipPos { x, y, z }| {
        if !array.is_null() {
            return array_at(array)?.part([x.saturating_mul(texel), y, z], extent);
        }
        linear_side(Address::of(pointer.ptr), pointer.pitch, pointer.ysize, [x, y, z], extent)
    };
    let to = side(copy.dstArray, copy.dstPtr, copy.dstPos)?;
    let from = side(copy.srcArray, copy.srcPtr, copy.srcPos)?;
    if has_array {
        return HIP.copier.copy(device, to, from, extent, copy.kind);
    }
    rows(device, to, from, extent, copy.kind, stated)
}

pub fn driver_2d(device: &'static Device, copy: &hip_Memcpy2D) -> Result<Transfer> {
    macro_rules! in_one_slice {
        ($($field:ident)*) => { HIP_MEMCPY3D { $($field: copy.$field,)* Depth: 1, ..Default::default() } };
    }
    let mut copy = in_one_slice! {
        srcXInBytes srcY srcMemoryType srcHost srcDevice srcArray srcPitch
        dstXInBytes dstY dstMemoryType dstHost dstDevice dstArray dstPitch WidthInBytes Height
    };
    for (pitch, x) in
        [(&mut copy.dstPitch, copy.dstXInBytes), (&mut copy.srcPitch, copy.srcXInBytes)]
    {
        if *pitch == 0 {
            *pitch = x.saturating_add(copy.WidthInBytes);
        }
    }
    driver_3d(device, &copy)
}

/// Reads a `HIP_MEMCPY3D` as the program's release lays it out.
pub fn read_driver_3d(copy: In<HIP_MEMCPY3D>) -> Result<HIP_MEMCPY3D> {
    if Release::current() > Release::Hip5 {
        return copy.read();
    }
    let old = copy.cast::<hip5Memcpy3D>().read()?;
    macro_rules! widened {
        ($($same:ident)*; $($wider:ident)*) => {
            HIP_MEMCPY3D { $($same: old.$same,)* $($wider: old.$wider as usize,)* }
        };
    }
    Ok(widened! {
        srcMemoryType srcHost srcDevice srcArray dstMemoryType dstHost dstDevice dstArray;
        srcXInBytes srcY srcZ srcLOD srcPitch srcHeight dstXInBytes dstY dstZ dstLOD dstPitch dstHeight
        WidthInBytes Height Depth
    })
}

pub fn driver_3d(device: &'static Device, copy: &HIP_MEMCPY3D) -> Result<Transfer> {
    let extent = Extent { width: copy.WidthInBytes, height: copy.Height, depth: copy.Depth };
    type Pointers = (*const c_void, hipDeviceptr_t, hipArray_t);
    let side = |memory_type, (host, device, array): Pointers, pitch, rows, origin| {
        let start = match Release::current().decode_memory_type(memory_type)? {
            hipMemoryTypeHost => Address::of(host),
            hipMemoryTypeArray => return array_at(array)?.driver_part(origin, extent),
            hipMemoryTypeDevice if extent.size() > 0 => {
                HIP.memory.find_range(Address::of(device), 1).map(|_| Address::of(device))?
            }
            _ => Address::of(device),
        };
        linear_side(start, pitch, rows, origin, extent)
    };
    let (to, from) =
        ([copy.dstXInBytes, copy.dstY, copy.dstZ], [copy.srcXInBytes, copy.srcY, copy.srcZ]);
    let to = side(
        copy.dstMemoryType,
        (copy.dstHost.cast_const(), copy.dstDevice, copy.dstArray),
        copy.dstPitch,
        copy.dstHeight,
        to,
    )?;
    let from = side(
        copy.srcMemoryType,
        (copy.srcHost, copy.srcDevice, copy.srcArray),
        copy.srcPitch,
        copy.srcHeight,
        from,
    )?;
    let stated = |memory_type| match Release::current().decode_memory_type(memory_type) {
        Ok(hipMemoryTypeArray) => None,
        Ok(hipMemoryTypeHost) => Some(Some(MemoryKind::Host)),
        Ok(hipMemoryTypeDevice) => Some(Some(MemoryKind::Device)),
        _ => Some(None),
    };
    match stated(copy.dstMemoryType).zip(stated(copy.srcMemoryType)) {
        Some(stated) => rows(device, to, from, extent, hipMemcpyDefault, stated.into()),
        None => HIP.copier.copy(device, to, from, extent, hipMemcpyDefault),
    }
}

pub fn fill_3d(
    device: &'static Device,
    to: hipPitchedPtr,
    value: u8,
    extent: hipExtent,
) -> Result<Fill> {
    let extent = Extent::from(extent);
    // A slice that is said to have too few rows has as many as are filled.
    let slice_pitch = to.pitch.saturating_mul(to.ysize.max(extent.height));
    let layout = Layout { start: Address::of(to.ptr), row_pitch: to.pitch, slice_pitch };
    Fill::new(&HIP.copier, device, layout, value, extent)
}

fn array_at(handle: hipArray_t) -> Result<Arc<Array>> {
    ArrayHandle::from_pointer(handle).get_or(Error::InvalidValue)
}

/// The box at `origin` in memory whose slices have `rows` rows. A pitch or a row count of zero
/// means that there is no padding.
fn linear_side(
    start: Address,
    pitch: usize,
    rows: usize,
    origin: [usize; 3],
    extent: Extent,
) -> Result<Layout> {
    if extent.size() == 0 {
        return Ok(Layout::linear(start));
    }
    let row_pitch = if pitch == 0 { extent.width } else { pitch };
    let rows = if pitch == 0 || rows == 0 { extent.height } else { rows };
    valid(extent.width <= row_pitch && extent.height <= rows)?;
    let whole =
        Layout { start: start.non_null()?, row_pitch, slice_pitch: row_pitch.saturating_mul(rows) };
    let part = whole.at(origin);
    // An origin must not lead out of the allocation, into what would pass for pageable memory.
    valid(
        part == whole
            || HIP
                .memory
                .ledger
                .find(start)
                .is_none_or(|it| it.holds(start, part.start - start + 1)),
    )?;
    Ok(part)
}
