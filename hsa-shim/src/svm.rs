//! Shared virtual memory: advice about the program's own pages, prefetches and discards.

use std::collections::HashSet;
use std::ffi::c_void;
use std::iter;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wavehost_host::pages;
use wavehost_runtime::{
    AddressRange, Advice, Agent, Gpu, PageFlags, Reach, Signal, SignalRef, Wakeup,
};

use crate::agent;
use crate::convert::FromC;
use crate::prelude::*;
use crate::signal::retain;
use crate::virtual_memory::range_around;

exports! {
    hsa_amd_svm_attributes_set => set;
    hsa_amd_svm_attributes_get => get;
    hsa_amd_svm_prefetch_async => prefetch;
    hsa_amd_svm_discard_batch_async => |starts, sizes, count, after_count, after, done| {
        discard(Ranges::new(starts, sizes, count)?, &[], strictly(after, after_count)?, done)
    };
    hsa_amd_svm_discard_and_prefetch_batch_async =>
        |starts, sizes, count, gpus: Array<_>, Member(gpu_count): Count, after_count, after, done| {
            let (ranges, gpus) = (Ranges::new(starts, sizes, count)?, gpus.each(gpu_count)?);
            discard(ranges, &gpus, strictly(after, after_count)?, done)
        };
}

type Pair = hsa_amd_svm_attribute_pair_t;

/// 1 GiB, as the logarithm of a number of pages.
const MOST_GRANULARITY: u64 = 18;

const ACCESSES: [(u32, Reach); 3] = [
    (HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, Reach::Migrating),
    (HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, Reach::InPlace),
    (HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS, Reach::None),
];

fn flag_of(attribute: u32) -> Result<PageFlags> {
    match attribute {
        HSA_AMD_SVM_ATTRIB_READ_ONLY => Ok(PageFlags::READ_ONLY),
        HSA_AMD_SVM_ATTRIB_HIVE_LOCAL => Ok(PageFlags::HIVE_LOCAL),
        HSA_AMD_SVM_ATTRIB_READ_MOSTLY => Ok(PageFlags::READ_MOSTLY),
        HSA_AMD_SVM_ATTRIB_GPU_EXEC => Ok(PageFlags::EXECUTABLE),
        _ => Err(INVALID_ARGUMENT),
    }
}

fn agent_of(handle: u64) -> Result<Agent> {
    // SAFETY: an agent's handle is an index, which is checked.
    unsafe { Agent::from_c(hsa_agent_t { handle }) }
}

fn range(start: *mut c_void, size: u64) -> Range<u64> {
    start as u64..(start as u64).saturating_add(size)
}

/// AMD's runtime has one status for whatever the driver refuses.
fn refused(error: wavehost_runtime::Error) -> Status {
    log::info!("{error}");
    Status(HSA_STATUS_ERROR)
}

fn set(start: *mut c_void, size: u64, pairs: Array<Pair>, count: usize) -> Result {
    let flag = |flag, is_on| if is_on { Advice::Set(flag) } else { Advice::Clear(flag) };
    let (mut advice, mut mentioned) = (Vec::new(), HashSet::new());
    for &Pair { attribute, value } in pairs.first(count)? {
        let attribute = u32::try_from(attribute).or(Err(INVALID_ARGUMENT))?;
        let reach = ACCESSES.into_iter().find_map(|(it, reach)| (it == attribute).then_some(reach));
        let subject = if reach.is_some() { Ok(value) } else { Err(attribute) };
        ensure(mentioned.insert(subject), HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS)?;
        advice.push(match (attribute, reach) {
            (_, Some(reach)) => match agent_of(value)?.gpu() {
                Some(gpu) => Advice::Access(gpu, reach),
                None => flag(PageFlags::HOST_ACCESS, reach != Reach::None),
            },
            (HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, _) => {
                require(value <= HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED.into())?;
                flag(PageFlags::COHERENT, value == u64::from(HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED))
            }
            (HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY, _) => {
                Advice::Granularity(value.min(MOST_GRANULARITY) as u32)
            }
            (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, _) => {
                Advice::Prefer((value != 0).then(|| agent_of(value)).transpose()?)
            }
            _ => flag(flag_of(attribute)?, value != 0),
        });
    }
    // The CPUs share one flag, which is set if any is to have access.
    advice.sort_by_key(|advice| matches!(advice, Advice::Set(_)));
    // SAFETY: the program hands the pages over.
    unsafe { runtime()?.advise(range(start, size), &advice) }.map_err(refused)
}

fn get(start: *mut c_void, size: u64, pairs: Array<Pair>, count: usize) -> Result {
    let (runtime, range) = (runtime()?, range(start, size));
    let pages = once_cell::unsync::Lazy::new(|| runtime.pages(range.clone()).map_err(refused));
    let handle = |agent: Option<Agent>| agent.map_or(0, |agent| agent::handle(agent).handle);
    let answer = |&Pair { attribute, value }: &Pair| {
        let value = match u32::try_from(attribute).or(Err(INVALID_ARGUMENT))? {
            HSA_AMD_SVM_ATTRIB_ACCESS_QUERY => {
                let reach = match agent_of(value)?.gpu() {
                    Some(gpu) => runtime.reach(range.clone(), gpu).map_err(refused)?,
                    None if (*pages)?.set.contains(PageFlags::HOST_ACCESS) => Reach::Migrating,
                    None => Reach::None,
                };
                let found = ACCESSES.into_iter().find(|&(_, it)| it == reach);
                return Ok(Pair { attribute: found.map_or(attribute, |(it, _)| it.into()), value });
            }
            HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG => u64::from(match (*pages)? {
                it if it.set.contains(PageFlags::COHERENT) => HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED,
                it if it.clear.contains(PageFlags::COHERENT) => {
                    HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED
                }
                _ => HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE,
            }),
            HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY => (*pages)?.granularity.into(),
            HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION => handle((*pages)?.preferred),
            HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION => handle((*pages)?.prefetched),
            // As in AMD's runtime, true is the driver's own bit.
            other => (flag_of(other)? & (*pages)?.set).bits().into(),
        };
        Ok(Pair { attribute, value })
    };
    let answers = pairs.first(count)?.iter().map(answer).collect::<Result<Vec<_>>>()?;
    pairs.fill(answers)
}

fn prefetch(
    start: *mut c_void,
    size: u64,
    agent: Agent,
    count: u32,
    after: Array<hsa_signal_t>,
    done: hsa_signal_t,
) -> Result {
    let (after, done) = (retain_all(after, count)?, completion(done)?);
    runtime()?.prefetch(range(start, size), agent, after, done).map_err(refused)
}

fn retain_all(signals: Array<hsa_signal_t>, count: u32) -> Result<Vec<Signal>> {
    signals.each::<SignalRef>(count)?.into_iter().map(retain).collect()
}

/// The later calls refuse a list of no signals.
fn strictly(signals: Array<hsa_signal_t>, count: u32) -> Result<Vec<Signal>> {
    require(signals.is_null() == (count == 0)).and_then(|()| retain_all(signals, count))
}

/// The program's signal may be null.
fn completion(done: hsa_signal_t) -> Result<Signal> {
    match done.handle {
        0 => Ok(runtime()?.signal(1, Wakeup::Polling)?),
        // SAFETY: the program passes a signal of its own.
        _ => retain(unsafe { SignalRef::from_c(done) }?),
    }
}

type Count = Member<1, { u32::MAX }>;

/// Parts of the reservations that hold ordinary memory, which last as long as this does.
struct Ranges(Vec<(Range<u64>, Arc<AddressRange>)>);

impl Ranges {
    fn new(starts: Array<*mut c_void>, sizes: Array<usize>, Member(count): Count) -> Result<Self> {
        let parts = starts.first(count)?.iter().zip(sizes.first(count)?);
        ensure(runtime()?.xnack_enabled(), HSA_STATUS_ERROR_XNACK_DISABLED)?;
        let find = |(&start, &size): (_, &usize)| {
            let part = range(start, size as u64);
            let holds =
                |it: &Arc<AddressRange>| it.is_pageable() && part.end <= it.start().0 + it.size();
            let whole = range_around(part.start).filter(holds).ok_or(INVALID_ARGUMENT)?;
            Ok((part, whole))
        };
        parts.map(find).collect::<Result<_>>().map(Self)
    }
}

/// Gives up the ranges' contents, then moves each to its GPU. The last of `gpus` takes the rest.
fn discard(Ranges(ranges): Ranges, gpus: &[Gpu], after: Vec<Signal>, done: hsa_signal_t) -> Result {
    let (runtime, done) = (runtime()?, completion(done)?);
    let parts = Vec::from_iter(ranges.iter().map(|(part, _)| part.clone()));
    // SAFETY: the pages are ordinary ones of the program's, which has said that it needs none.
    let free =
        Box::new(move || ranges.into_iter().for_each(|(it, _kept)| unsafe { pages::discard(it) }));
    let Some(last) = gpus.last() else { return Ok(runtime.host_copy(after, done, free)?) };
    let freed = runtime.signal(1, Wakeup::Interrupt)?;
    runtime.host_copy(after, freed.clone(), free)?;
    // Each prefetch counts it down.
    done.update(|value| value.fetch_add(parts.len() as i64 - 1, Ordering::SeqCst));
    parts.into_iter().zip(gpus.iter().chain(iter::repeat(last))).try_for_each(|(part, gpu)| {
        runtime.prefetch(part, **gpu, vec![freed.clone()], done.clone()).map_err(refused)
    })
}
