//! Advice about managed and pageable memory, and prefetches.
//!
//! The driver is told of pages that it can move. HIP also remembers the advice for its own
//! allocations, so that a program reads it back the same on a machine without shared virtual memory.

use std::ops::Range;

use crate::device::{Device, current_device, device, devices};
use crate::hsa::{self, Agent, PageAdvice, PageRange};
use crate::memory::{Advice, Allocation, Kind};
use crate::platform::HIP;
use crate::prelude::*;
use crate::process::PAGE_SIZE;
use crate::stream::{Job, Stream};

/// The memory that a call is about.
pub struct Subject {
    pages: PageRange,
    /// None if it is pageable.
    allocation: Option<Arc<Allocation>>,
}

impl Subject {
    fn find(start: Address, size: usize) -> Result<Self> {
        devices()?;
        valid(!start.is_null() && size > 0)?;
        let allocation = HIP.memory.find_spanning(start, size);
        valid(allocation.as_ref().is_none_or(|it| it.holds(start, size)))?;
        Ok(Self { pages: PageRange { start, size }, allocation })
    }

    /// Managed memory, or pageable memory where kernels can use that.
    pub fn movable(start: Address, size: usize) -> Result<Self> {
        let subject = Self::find(start, size)?;
        let is_managed = |it: &Arc<Allocation>| it.kind == Kind::Managed;
        valid(subject.allocation.as_ref().map_or_else(hsa::shares_all_memory, is_managed))?;
        Ok(subject)
    }

    pub fn prefetch(&self, id: c_int, stream: &Stream) -> Result {
        let agent = agent_at(id)?;
        let is_reachable =
            self.allocation.is_some() || id == hipCpuDeviceId || hsa::shares_all_memory();
        ensure(is_reachable, Error::NotSupported)?;
        // A graph has no node for it.
        if self.is_the_drivers() && !stream.is_capturing() {
            stream.append()?.push(&Prefetch {
                pages: self.pages,
                to: agent,
                device: stream.device,
            })?;
        }
        self.remember(|part| part.last_prefetch = Some(id));
        Ok(())
    }

    fn is_the_drivers(&self) -> bool {
        self.allocation.as_ref().map_or_else(hsa::has_svm, |it| it.takes_advice())
    }

    fn pages_of(&self, allocation: &Allocation) -> Range<usize> {
        let start = allocation.offset_of(self.pages.start);
        start / PAGE_SIZE..(start + self.pages.size).div_ceil(PAGE_SIZE)
    }

    fn remember(&self, change: impl Fn(&mut Advice)) {
        if let Some(allocation) = &self.allocation {
            allocation.advice.lock().change(self.pages_of(allocation), change);
        }
    }

    fn advise(&self, advice: PageAdvice, change: impl Fn(&mut Advice)) -> Result {
        if self.is_the_drivers() {
            self.pages.advise([advice]).or(Err(Error::InvalidValue))?;
        } else {
            // A driver that takes advice refuses it for buffers.
            let may_ignore = |it: &Arc<Allocation>| it.kind == Kind::Managed || !hsa::has_svm();
            valid(self.allocation.as_ref().is_some_and(may_ignore))?;
        }
        self.remember(change);
        Ok(())
    }

    /// MI200's float atomics do nothing to fine-grained memory, so a program that was told that its
    /// managed memory had become coarse would lose its sums.
    fn check_can_be_coarse(&self) -> Result {
        let is_managed = self.allocation.as_ref().is_some_and(|it| it.kind == Kind::Managed);
        if is_managed && !hsa::has_svm() && current_device()?.hardware.is_cdna2() {
            log::error!("managed memory cannot be made coarse-grained: this Linux has no SVM");
            return Err(Error::NotSupported);
        }
        Ok(())
    }
}

/// The agent with a device's id, or the host's.
pub fn agent_at(id: c_int) -> Result<Agent> {
    Ok(if id == hipCpuDeviceId { current_device()?.cpu } else { device(id)?.agent })
}

fn id_of(agent: Agent) -> Option<c_int> {
    let device = devices().ok()?.iter().find(|device| device.agent == agent);
    device.map(|device| device.id()).or(agent.is_cpu().then_some(hipCpuDeviceId))
}

pub fn location_id(location: hipMemLocation) -> Result<c_int> {
    match location.type_ {
        hipMemLocationTypeDevice if location.id == hipCpuDeviceId => Ok(hipInvalidDeviceId),
        hipMemLocationTypeDevice => Ok(location.id),
        hipMemLocationTypeHost | hipMemLocationTypeHostNuma | hipMemLocationTypeHostNumaCurrent => {
            Ok(hipCpuDeviceId)
        }
        _ => Err(Error::InvalidValue),
    }
}

pub fn advise(address: Address, size: usize, advice: hipMemoryAdvise, id: c_int) -> Result {
    valid(!address.is_null() && size > 0 || before_hip_7())?;
    let subject = || Subject::find(address, size);
    match advice {
        hipMemAdviseSetReadMostly | hipMemAdviseUnsetReadMostly => {
            let is_set = advice == hipMemAdviseSetReadMostly;
            subject()?.advise(PageAdvice::ReadMostly(is_set), |part| part.read_mostly = is_set)
        }
        hipMemAdviseSetCoarseGrain | hipMemAdviseUnsetCoarseGrain => {
            let (subject, is_set) = (subject()?, advice == hipMemAdviseSetCoarseGrain);
            if is_set {
                subject.check_can_be_coarse()?;
            }
            subject.advise(PageAdvice::CoarseGrained(is_set), |part| part.coarse_grained = is_set)
        }
        hipMemAdviseSetPreferredLocation | hipMemAdviseUnsetPreferredLocation => {
            let (agent, is_set) = (agent_at(id)?, advice == hipMemAdviseSetPreferredLocation);
            subject()?.advise(PageAdvice::Prefer(is_set.then_some(agent)), |part| {
                part.preferred_location = is_set.then_some(id)
            })
        }
        hipMemAdviseSetAccessedBy | hipMemAdviseUnsetAccessedBy => {
            let (agent, is_set) = (agent_at(id)?, advice == hipMemAdviseSetAccessedBy);
            let access = if is_set { PageAdvice::OpenInPlace } else { PageAdvice::Open };
            subject()?.advise(access(agent), |part| {
                part.accessed_by.retain(|other| *other != id);
                part.accessed_by.extend(is_set.then_some(id));
            })
        }
        _ => Err(Error::InvalidValue),
    }
}

/// The host moves the pages, so no queue is made to wait for it.
#[derive(Clone)]
struct Prefetch {
    pages: PageRange,
    to: Agent,
    device: &'static Device,
}

impl Job for Prefetch {
    fn run(&self) -> Result {
        let start = |after, done| self.pages.start_prefetch(self.to, after, done);
        HIP.streams.run(self.device, |timeline| timeline.use_engine(start))
    }
}

pub fn prefetch(address: Address, size: usize, id: c_int, stream: &Stream) -> Result {
    Subject::find(address, size)?.prefetch(id, stream)
}

/// Every stream can always use managed memory, so attaching it to one only has to be valid.
pub fn check_attachment(
    address: Address,
    size: usize,
    flags: c_uint,
    to_null_stream: bool,
) -> Result {
    let allocation = HIP.memory.find_range(address, 1)?;
    valid(!allocation.is_shared() || size == 0 || size == allocation.size)?;
    valid(
        flags == hipMemAttachGlobal
            || flags == hipMemAttachHost
            || flags == hipMemAttachSingle && !to_null_stream,
    )
}

/// Writes what holds for the whole range, in `out_size` bytes.
pub fn query(
    address: Address,
    size: usize,
    attribute: hipMemRangeAttribute,
    out: Out<c_int>,
    out_size: usize,
) -> Result {
    let count = out_size / size_of::<c_int>();
    valid(count > 0 && out_size.is_multiple_of(size_of::<c_int>()))?;
    valid(count == 1 || attribute == hipMemRangeAttributeAccessedBy)?;
    let subject = Subject::find(address, size)?;
    let values = match &subject.allocation {
        Some(allocation) => recall(allocation, subject.pages_of(allocation), attribute),
        None => ask_driver(subject.pages, attribute).or(Err(Error::InvalidValue)),
    }?;
    let padded = values.into_iter().chain(std::iter::repeat(hipInvalidDeviceId));
    out.set_all(&padded.take(count).collect::<Vec<_>>())
}

fn coherency_mode(is_coarse: Option<bool>) -> Vec<c_int> {
    vec![match is_coarse {
        None => hipMemRangeCoherencyModeIndeterminate,
        Some(false) => hipMemRangeCoherencyModeFineGrain,
        Some(true) => hipMemRangeCoherencyModeCoarseGrain,
    } as c_int]
}

fn recall(
    allocation: &Allocation,
    pages: Range<usize>,
    attribute: hipMemRangeAttribute,
) -> Result<Vec<c_int>> {
    valid(allocation.kind == Kind::Managed || attribute == hipMemRangeAttributeCoherencyMode)?;
    let parts: Vec<_> = allocation.advice.lock().within(pages).into_iter().map(|it| it.1).collect();
    let common = |of: fn(&Advice) -> Option<c_int>| {
        let first = of(&parts[0]);
        first.filter(|_| parts.iter().all(|part| of(part) == first))
    };
    Ok(match attribute {
        hipMemRangeAttributeCoherencyMode => {
            let is_advised = common(|it| Some(it.coarse_grained.into()));
            coherency_mode(is_advised.map(|it| it != 0 || !allocation.is_fine_grained()))
        }
        hipMemRangeAttributeReadMostly => vec![parts.iter().all(|part| part.read_mostly).into()],
        hipMemRangeAttributePreferredLocation => Vec::from_iter(common(|it| it.preferred_location)),
        hipMemRangeAttributeLastPrefetchLocation => Vec::from_iter(common(|it| it.last_prefetch)),
        hipMemRangeAttributeAccessedBy => {
            let mut ids = parts[0].accessed_by.clone();
            ids.retain(|id| parts.iter().all(|part| part.accessed_by.contains(id)));
            ids
        }
        _ => return Err(Error::InvalidValue),
    })
}

fn ask_driver(pages: PageRange, attribute: hipMemRangeAttribute) -> Result<Vec<c_int>> {
    Ok(match attribute {
        hipMemRangeAttributeCoherencyMode => coherency_mode(pages.is_coarse_grained()?),
        hipMemRangeAttributeReadMostly => vec![pages.is_read_mostly()?.into()],
        hipMemRangeAttributePreferredLocation => {
            Vec::from_iter(pages.preferred_location()?.and_then(id_of))
        }
        hipMemRangeAttributeLastPrefetchLocation => {
            Vec::from_iter(pages.last_prefetch()?.and_then(id_of))
        }
        hipMemRangeAttributeAccessedBy => {
            let user = |device: &Device| {
                pages.is_open_in_place(device.agent).map(|it| it.then(|| device.id())).transpose()
            };
            devices()?.iter().filter_map(user).collect::<Result<_>>()?
        }
        _ => return Err(Error::InvalidValue),
    })
}
