//! Batches of copies, prefetches and discards. Nothing is enqueued unless all of a batch is valid.

use std::iter;

use super::copies::runtime_3d;
use super::enqueue::enqueue_copy;
use super::memory::advice::{self, Subject};
use crate::device::Device;
use crate::lookup::Lookup;
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::Stream;
use crate::texture::ArrayHandle;
use crate::transfer::Transfer;
use crate::waiting::Promise;

/// Values that each hold for a run of a batch's entries, and the entry at which each run starts.
pub struct Runs<T>(pub In<T>, pub In<usize>, pub usize);

impl<T: Copy> Runs<T> {
    /// The value for each of `count` entries, or none at all if there are no runs.
    fn spread(&self, count: usize) -> Result<Vec<T>> {
        let Self(values, starts, run_count) = self;
        valid(*run_count <= count)?;
        let (values, starts) = (values.slice(*run_count)?, starts.slice(*run_count)?);
        let bounds = [starts, &[count]].concat();
        valid(starts.first().is_none_or(|it| *it == 0) && bounds.is_sorted_by(|a, b| a < b))?;
        let runs = values.iter().zip(bounds.windows(2));
        Ok(runs.flat_map(|(value, run)| iter::repeat_n(*value, run[1] - run[0])).collect())
    }
}

/// What a copy's attributes say, but for their hints.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    reads_source_now: bool,
}

impl Manner {
    fn new(order: hipMemcpySrcAccessOrder, flags: c_uint) -> Result<Self> {
        valid((hipMemcpySrcAccessOrderStream..=hipMemcpySrcAccessOrderAny).contains(&order))?;
        if flags
            & (hipMemcpyFlagExtOpSwap
                | hipMemcpyFlagExtOpIndirectSrc
                | hipMemcpyFlagExtOpIndirectDst)
            != 0
        {
            return refuse_unbuilt("swaps and indirect copies");
        }
        Ok(Self { reads_source_now: order == hipMemcpySrcAccessOrderDuringApiCall })
    }
}

pub trait Attributes: Copy {
    fn manner(self) -> Result<Manner>;
}

impl Attributes for hipMemcpyAttributes {
    fn manner(self) -> Result<Manner> {
        Manner::new(self.srcAccessOrder, self.flags)
    }
}

impl Attributes for hipExtMemcpyAttributes {
    fn manner(self) -> Result<Manner> {
        valid(self.reserved == [0; 8]).and_then(|()| Manner::new(self.srcAccessOrder, self.flags))
    }
}

pub fn copy_ranges(
    [to, from]: [In<Address>; 2],
    sizes: &[usize],
    attributes: Runs<impl Attributes>,
    failed: Out<usize>,
    stream: StreamHandle,
) -> Result {
    let (stream, count) = (stream.get_or(Error::InvalidHandle)?, sizes.len());
    let (to, from, attributes) = (to.slice(count)?, from.slice(count)?, attributes.spread(count)?);
    copy_all(count, failed, &stream, |at| {
        valid(sizes[at] > 0)?;
        let manner = attributes.get(at).map_or(Ok(Manner::default()), |it| it.manner())?;
        let copy =
            HIP.copier.copy_range(stream.device, to[at], from[at], sizes[at], hipMemcpyDefault);
        Ok((copy?, manner))
    })
}

pub fn copy_boxes(
    copies: &[hipMemcpy3DBatchOp],
    failed: Out<usize>,
    stream: StreamHandle,
) -> Result {
    let stream = stream.get_or(Error::InvalidHandle)?;
    copy_all(copies.len(), failed, &stream, |at| {
        let copy = &copies[at];
        // AMD's runtime lets this call leave the order unset.
        let order = copy.srcAccessOrder.max(hipMemcpySrcAccessOrderStream);
        Ok((between_operands(stream.device, copy)?, Manner::new(order, copy.flags)?))
    })
}

/// `failed` is given the index of the copy that is at fault, or else the largest there is.
fn copy_all(
    count: usize,
    failed: Out<usize>,
    stream: &Arc<Stream>,
    describe: impl Fn(usize) -> Result<(Transfer, Manner)>,
) -> Result {
    valid(count > 0).and_then(|()| failed.offer(usize::MAX))?;
    let blame = |at| move |_: &Error| _ = failed.offer(at);
    let copies: Result<Vec<_>> = (0..count).map(|at| describe(at).inspect_err(blame(at))).collect();
    copies?.into_iter().enumerate().try_for_each(|(at, (mut copy, manner))| {
        copy.reads_source_now = manner.reads_source_now;
        enqueue_copy(stream, copy, Promise::Asynchronous).inspect_err(blame(at))
    })
}

fn between_operands(device: &'static Device, copy: &hipMemcpy3DBatchOp) -> Result<Transfer> {
    // SAFETY: any bits are valid in either member of the union.
    let members = |operand: &hipMemcpy3DOperand| unsafe { (operand.op.ptr, operand.op.array) };
    let array = [&copy.src, &copy.dst].into_iter().find(|it| it.type_ == hipMemcpyOperandTypeArray);
    let array =
        array.map(|it| ArrayHandle::from_pointer(members(it).1.array).get_or(Error::InvalidValue));
    let (texel, extent) = (array.transpose()?.map_or(1, |it| it.format().size()), copy.extent);
    let side = |operand: &hipMemcpy3DOperand| match (operand.type_, members(operand)) {
        (hipMemcpyOperandTypePointer, (linear, _)) => {
            let or = |stated, unpadded| if stated == 0 { unpadded } else { stated };
            let (xsize, ysize) =
                (or(linear.rowLength, extent.width), or(linear.layerHeight, extent.height));
            let pitch = xsize.saturating_mul(texel);
            Ok((
                std::ptr::null_mut(),
                hipPos::default(),
                hipPitchedPtr { ptr: linear.ptr, pitch, xsize, ysize },
            ))
        }
        (hipMemcpyOperandTypeArray, (_, array)) => {
            let hipOffset3D { x, y, z } = array.offset;
            Ok((array.array, hipPos { x, y, z }, hipPitchedPtr::default()))
        }
        _ => Err(Error::InvalidValue),
    };
    let (from, to, kind) = (side(&copy.src)?, side(&copy.dst)?, hipMemcpyDefault);
    runtime_3d(
        device,
        &hipMemcpy3DParms {
            srcArray: from.0,
            srcPos: from.1,
            srcPtr: from.2,
            dstArray: to.0,
            dstPos: to.1,
            dstPtr: to.2,
            extent,
            kind,
        },
    )
}

/// Ranges of the memory that can move between devices, and the stream in whose order they do.
pub struct Ranges {
    subjects: Vec<Subject>,
    stream: Arc<Stream>,
}

impl Ranges {
    pub fn new(
        starts: In<Address>,
        sizes: In<usize>,
        count: usize,
        flags: u64,
        stream: StreamHandle,
    ) -> Result<Self> {
        super::capture::forbid_unsafe_call()?;
        valid(count > 0 && flags == 0 && !stream.is_null())?;
        let ranges = starts.slice(count)?.iter().zip(sizes.slice(count)?);
        let subjects = ranges.map(|(start, size)| Subject::movable(*start, *size));
        Ok(Self { subjects: subjects.collect::<Result<_>>()?, stream: stream.get()? })
    }

    pub fn prefetch(self, locations: Runs<hipMemLocation>) -> Result {
        let id_of = |location| {
            let id = advice::location_id(location)?;
            advice::agent_at(id).and(Ok(id)).or(Err(Error::InvalidValue))
        };
        let locations = locations.spread(self.subjects.len())?;
        valid(!locations.is_empty())?;
        let ids: Vec<_> = locations.into_iter().map(id_of).collect::<Result<_>>()?;
        self.subjects.iter().zip(ids).try_for_each(|(it, id)| it.prefetch(id, &self.stream))
    }
}
