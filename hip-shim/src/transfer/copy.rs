//! A copy: where its two sides lie, and the way from one to the other.

use std::sync::Arc;

use wavehost_abi::hip::*;

use super::geometry::Piece;
use super::{Extent, Layout, Staging, relay, submit_kernels};
use crate::code::Builtins;
use crate::device::Device;
use crate::error::{Error, Result, valid};
use crate::ffi::Address;
use crate::launch::Launch;
use crate::memory::{self, Allocation};
use crate::queue::Timeline;
use crate::release::Release;
use crate::stream::{Stream, Submission, Work};
use crate::waiting::{Form, LARGEST_STAGED_UPLOAD, Memory, Movement, Promise};
use crate::{fault, hsa, process};

/// Up to this size, a copy behind unfinished kernels is made by a kernel too, which is quicker than
/// having a host thread wait and then start an engine.
const LARGEST_KERNEL_COPY: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum Place {
    /// Ordinary memory, which no GPU can use.
    Pageable,
    /// Host memory that every GPU can use. The host knows it by this address.
    Pinned(Address),
    Device(&'static Device),
}

#[derive(Clone, Copy)]
pub(super) struct Side {
    /// At the GPUs' address, unless pageable.
    pub layout: Layout,
    pub place: Place,
}

impl Side {
    pub fn pageable(layout: Layout) -> Self {
        Self { layout, place: Place::Pageable }
    }

    pub fn staged(staging: &Staging, extent: Extent) -> Self {
        Self {
            layout: Layout::packed(staging.address(), extent),
            place: Place::Pinned(staging.address()),
        }
    }

    pub fn at(self, origin: [usize; 3]) -> Self {
        let layout = self.layout.at(origin);
        let place = match self.place {
            Place::Pinned(host) => Place::Pinned(host + (layout.start - self.layout.start)),
            other => other,
        };
        Self { layout, place }
    }

    pub fn owner(self) -> Option<&'static Device> {
        if let Place::Device(owner) = self.place { Some(owner) } else { None }
    }

    pub fn host_layout(self) -> Option<Layout> {
        match self.place {
            Place::Pageable => Some(self.layout),
            Place::Pinned(start) => Some(Layout { start, ..self.layout }),
            Place::Device(_) => None,
        }
    }

    pub fn memory(self) -> Memory {
        match self.place {
            Place::Pageable => Memory::Pageable,
            Place::Pinned(_) => Memory::Host,
            Place::Device(_) => Memory::Device,
        }
    }

    fn is_pageable(self) -> bool {
        matches!(self.place, Place::Pageable)
    }
}

/// One side of a copy as the program gave it, looked up.
struct Survey {
    side: Side,
    /// None if it is pageable.
    allocation: Option<Arc<Allocation>>,
}

impl Survey {
    /// Where a pointer points decides. `said_to_be_device` only makes us careful with one that we
    /// do not know, which is then likely to have been freed.
    fn new(layout: Layout, extent: Extent, said_to_be_device: bool) -> Result<Self> {
        let (start, span) = (layout.start.non_null()?, layout.span(extent)?);
        let Some(allocation) = memory::find_spanning(start, span) else {
            valid(!memory::mapped::is_reserved(start))?;
            valid(!said_to_be_device || process::readable_length(start, span) == span)?;
            return Ok(Self { side: Side::pageable(layout), allocation: None });
        };
        valid(allocation.holds(start, span) && allocation.is_usable())?;
        let place =
            allocation.host_address(start).map_or(Place::Device(allocation.device), Place::Pinned);
        Ok(Self {
            side: Side { layout: Layout { start: allocation.gpu_address(start), ..layout }, place },
            allocation: Some(allocation),
        })
    }

    fn open_to(&self, device: &'static Device) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| allocation.open_to(device).is_ok())
    }

    fn owner(&self) -> Option<&'static Device> {
        self.allocation.as_ref().map(|it| it.device)
    }

    fn insists_on_waiting(&self) -> bool {
        self.allocation.as_ref().is_some_and(|it| it.insists_on_waiting())
    }
}

/// What decides whom a copy waits for, and who waits for it.
#[derive(Clone, Copy)]
struct Manners {
    form: Form,
    /// The devices that were current when the destination and the source were allocated.
    owners: [Option<&'static Device>; 2],
    insists_on_waiting: bool,
}

#[derive(Clone)]
pub struct Transfer {
    pub(super) device: &'static Device,
    pub(super) to: Side,
    pub(super) from: Side,
    pub(super) extent: Extent,
    /// Whether `device` can use both sides, so that the host need not relay the data.
    is_direct: bool,
    manners: Manners,
    /// The direction that the program stated.
    pub kind: hipMemcpyKind,
}

impl Transfer {
    /// A copy that `device` makes, if it can.
    pub fn new(
        device: &'static Device,
        to: Layout,
        from: Layout,
        extent: Extent,
        kind: hipMemcpyKind,
    ) -> Result<Self> {
        let (to_device, from_device) = stated_sides(kind)?;
        if extent.size() == 0 {
            let nowhere = Side { layout: to, place: Place::Device(device) };
            return Ok(Self { kind, ..Self::direct(device, nowhere, nowhere, extent) });
        }
        let (to, from) =
            (Survey::new(to, extent, to_device)?, Survey::new(from, extent, from_device)?);
        valid(!(to.side.is_pageable() && from.side.is_pageable() && (to_device || from_device)))?;
        // HSA may give the copy to an engine of either owner.
        let mut copiers = [Some(device), to.side.owner(), from.side.owner()].into_iter().flatten();
        Ok(Self {
            is_direct: copiers.all(|copier| to.open_to(copier) && from.open_to(copier)),
            manners: Manners {
                form: Form::Array,
                owners: [to.owner(), from.owner()],
                insists_on_waiting: to.insists_on_waiting() || from.insists_on_waiting(),
            },
            kind,
            ..Self::direct(device, to.side, from.side, extent)
        })
    }

    pub fn linear(
        device: &'static Device,
        to: Address,
        from: Address,
        size: usize,
        kind: hipMemcpyKind,
    ) -> Result<Self> {
        // Nothing else about an empty copy matters.
        let kind = if size == 0 {
            hipMemcpyDefault
        } else {
            to.non_null().and(from.non_null()).map(|_| kind)?
        };
        let [to, from] = [to, from].map(Layout::linear);
        Ok(Self::new(device, to, from, Extent::linear(size), kind)?.in_form(Form::Range))
    }

    pub(super) fn in_form(mut self, form: Form) -> Self {
        self.manners.form = form;
        self
    }

    /// A copy between two places that `device` can use.
    pub(super) fn direct(device: &'static Device, to: Side, from: Side, extent: Extent) -> Self {
        let extent = extent.flattened(&[to.layout, from.layout]);
        let kind = hipMemcpyDefault;
        let manners = Manners { form: Form::Range, owners: [None; 2], insists_on_waiting: false };
        Self { device, to, from, extent, is_direct: true, manners, kind }
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn is_empty(&self) -> bool {
        self.extent.size() == 0
    }

    pub fn size(&self) -> usize {
        self.extent.size()
    }

    pub fn direction(&self) -> String {
        let [from, to] = [self.from, self.to].map(|side| side.owner().map_or("host", |_| "device"));
        format!("{from} to {to}")
    }

    /// The destination's kind, and the source's.
    pub fn memories(&self) -> [Memory; 2] {
        [self.to, self.from].map(Side::memory)
    }

    /// Whether a kernel is the way to make the copy when it follows other kernels.
    pub fn suits_kernels(&self) -> bool {
        self.is_direct && !(self.extent.is_linear() && self.extent.size() > LARGEST_KERNEL_COPY)
    }

    /// Has `take` put in order each of the launches that make the copy. They are independent.
    pub fn each_launch(&self, mut take: impl FnMut(Launch) -> Result) -> Result {
        if self.is_empty() {
            return Ok(());
        }
        let (to, from, builtins) = (self.to.layout, self.from.layout, Builtins::on(self.device)?);
        self.extent.columns(&[to, from], 1).try_for_each(|(Piece { origin, extent }, element)| {
            take(builtins.copy(to.at(origin), from.at(origin), extent, element)?)
        })
    }

    /// Whether it involves memory that the program may reuse as soon as the call returns.
    pub fn is_pageable(&self) -> bool {
        self.to.is_pageable() || self.from.is_pageable()
    }

    pub fn is_linear(&self) -> bool {
        self.extent.is_linear()
    }

    /// Whether a stream takes it from pageable memory without waiting for its turn.
    pub fn is_small_upload(&self) -> bool {
        self.from.is_pageable()
            && self.to.owner().is_some()
            && self.is_linear()
            && self.size() <= LARGEST_STAGED_UPLOAD
    }

    pub fn writes_pageable(&self) -> bool {
        self.to.is_pageable()
    }

    /// Whether the stated direction has device memory where there is only pageable memory.
    pub fn is_misdirected(&self) -> bool {
        let (to_device, from_device) = stated_sides(self.kind).unwrap_or_default();
        to_device && self.to.is_pageable() || from_device && self.from.is_pageable()
    }

    /// Enqueues the copy as a synchronous call does.
    pub fn finish_in(self, stream: &Arc<Stream>) -> Result {
        self.enqueue(stream, Promise::Synchronous)
    }

    /// Enqueues the copy, and waits for it where AMD's runtime would.
    pub fn enqueue(self, stream: &Arc<Stream>, promise: Promise) -> Result {
        let is_range = self.manners.form == Form::Range;
        if stream.is_capturing() {
            valid(!(is_range && self.is_empty()) || Release::current() < Release::Hip7)?;
            return stream.enqueue(Work::Copy(self));
        }
        if self.is_empty()
            || is_range && self.to.layout == self.from.layout && self.kind == hipMemcpyDefault
        {
            return fault::check();
        }
        let movement = self.movement();
        let waits = movement.waits(promise, self.manners.insists_on_waiting);
        let host = self.host().filter(|host| *host != stream.device).map(Device::null_stream);
        let leader =
            host.or_else(|| movement.follows_null_stream().then(|| stream.device.null_stream()));
        leader.map_or(Ok(()), |leader| stream.wait_for(leader.turn()?))?;
        if !waits && movement.waits_its_turn() {
            stream.synchronize()?;
        }
        stream.enqueue(Work::Copy(self))?;
        host.map_or(Ok(()), |host| host.wait_for(stream.fence()?))?;
        if waits { stream.synchronize() } else { Ok(()) }
    }

    /// The device that the memory written belongs to.
    pub fn destination(&self) -> Option<&'static Device> {
        self.manners.owners[0]
    }

    /// The device whose memory the copy is within, or to or from. If the copy is put in another's
    /// stream, it takes its turn in this one's null stream too. A copy between peers has none.
    fn host(&self) -> Option<&'static Device> {
        match (self.to.owner(), self.from.owner()) {
            (Some(to), Some(from)) => (to == from).then_some(to),
            (to, from) => to.or(from).or(self.manners.owners[1]).or(self.manners.owners[0]),
        }
    }

    fn movement(&self) -> Movement {
        let Manners { form, owners: [to, from], .. } = self.manners;
        let (size, has_one_owner) = (self.size(), to == from);
        Movement::Copy { form, to: self.to.memory(), from: self.from.memory(), size, has_one_owner }
    }

    /// Puts a pageable copy in `stream`'s order, and is done with the pageable side on return.
    pub fn consume(&self, stream: &Arc<Stream>) -> Result {
        let size = self.extent.size();
        let Some(owner) = self.to.owner().filter(|_| size <= LARGEST_STAGED_UPLOAD) else {
            stream.turn()?.map_or(Ok(()), |turn| turn.wait())?;
            return self.run();
        };
        let staging = Staging::new(self.device, size)?;
        let snapshot = Side::staged(&staging, self.extent);
        relay::hop(snapshot, self.from, self.extent)?;
        stream.submit([&Work::Copy(Self::direct(owner, self.to, snapshot, self.extent)).into()])?;
        staging.release_after(stream.fence()?);
        Ok(())
    }

    pub fn submit(&self, timeline: &mut Timeline) -> Result<Submission> {
        if self.is_empty() {
            return Ok(Submission::Submitted);
        }
        if !self.is_direct || timeline.device != self.device {
            return Ok(Submission::NeedsHost);
        }
        if self.extent.is_linear() && timeline.can_use_engine() {
            self.submit_to_engine(timeline)?;
        } else if self.suits_kernels() {
            submit_kernels(timeline, |take| self.each_launch(take))?;
        } else {
            return Ok(Submission::NeedsHost);
        }
        Ok(Submission::Submitted)
    }

    /// Copies now, in no stream's order.
    pub fn run(&self) -> Result {
        match self.is_direct {
            true => Timeline::run(self.device, |timeline| self.submit(timeline).map(drop)),
            false => relay::run(self),
        }
    }

    fn submit_to_engine(&self, timeline: &mut Timeline) -> Result {
        // HSA picks the engine by the two agents, and needs a GPU among them.
        let is_within_host = self.to.owner().is_none() && self.from.owner().is_none();
        let host = if is_within_host { self.device.agent } else { self.device.cpu };
        let [to, from] = [self.to, self.from]
            .map(|side| (side.layout.start, side.owner().map_or(host, |owner| owner.agent)));
        timeline.use_engine(|after, done| hsa::start_copy(to, from, self.extent.width, after, done))
    }
}

/// Whether `kind` says that the destination is on a device, and whether the source is.
pub fn stated_sides(kind: hipMemcpyKind) -> Result<(bool, bool)> {
    match kind {
        hipMemcpyHostToHost | hipMemcpyDefault => Ok((false, false)),
        hipMemcpyHostToDevice => Ok((true, false)),
        hipMemcpyDeviceToHost => Ok((false, true)),
        hipMemcpyDeviceToDevice | hipMemcpyDeviceToDeviceNoCU => Ok((true, true)),
        _ => Err(Error::InvalidMemcpyDirection),
    }
}

/// Copies `bytes` to `device`'s memory, in no stream's order.
pub fn upload(device: &'static Device, to: Address, bytes: &[u8]) -> Result {
    Transfer::linear(device, to, Address::of(bytes.as_ptr()), bytes.len(), hipMemcpyHostToDevice)?
        .run()
}

/// Fills `bytes` from `device`'s memory, in no stream's order.
pub fn download(device: &'static Device, bytes: &mut [u8], from: Address) -> Result {
    Transfer::linear(
        device,
        Address::of(bytes.as_mut_ptr()),
        from,
        bytes.len(),
        hipMemcpyDeviceToHost,
    )?
    .run()
}

/// Reads an aligned word of up to eight bytes that `device`'s kernels may be writing. Only another
/// kernel sees it whole and current: a copy engine does not look in the L2 cache.
pub fn peek(device: &'static Device, word: Address, size: usize) -> Result<u64> {
    let staging = Staging::new(device, size_of::<u64>())?;
    let (to, from) = (Layout::linear(staging.address()), Layout::linear(word));
    let copy = Builtins::on(device)?.copy(to, from, Extent::linear(size), size)?;
    copy.run()?;
    // SAFETY: the buffer is ours, host memory, aligned and large enough.
    let bits = unsafe { staging.address().pointer::<u64>().read() };
    Ok(bits & u64::MAX >> (u64::BITS as usize - 8 * size))
}
