//! Shared virtual memory: the program's own pages, which GPUs use at the same addresses and which
//! the driver may move to them. Every range here stands for the whole pages that it touches.

use std::ops::Range;

pub use wavehost_kfd::uapi::SvmFlags as PageFlags;
use wavehost_kfd::uapi::svm_attribute::*;
use wavehost_kfd::uapi::{SvmAttribute, svm_location};

use crate::{Agent, Error, Gpu, Result, Runtime, Signal};

/// How a GPU may use some pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    None,
    InPlace,
    /// They may move to the GPU when it touches them.
    Migrating,
}

#[derive(Clone, Copy, Debug)]
pub enum Advice {
    Set(PageFlags),
    Clear(PageFlags),
    /// The logarithm of how many pages move together.
    Granularity(u32),
    Prefer(Option<Agent>),
    Access(Gpu, Reach),
}

/// What holds for every page of a range.
#[derive(Clone, Copy, Debug)]
pub struct Pages {
    pub set: PageFlags,
    pub clear: PageFlags,
    pub granularity: u32,
    pub preferred: Option<Agent>,
    /// Where they were last sent, even if that has yet to happen.
    pub prefetched: Option<Agent>,
}

fn attribute(kind: u32, value: u32) -> SvmAttribute {
    SvmAttribute { kind, value }
}

/// How the driver names an agent. It takes no GPU that the process has not set up.
fn location(agent: Agent) -> Result<u32> {
    agent.gpu().map_or(Ok(()), |gpu| gpu.device().acquire())?;
    Ok(agent.node().gpu_id)
}

impl Runtime {
    pub fn has_svm(&self) -> bool {
        self.has_svm
    }

    /// With XNACK, the driver opens pages to every GPU, hidden or not.
    pub(super) fn use_svm(&self) -> Result<()> {
        self.has_svm.then_some(()).ok_or(Error::NoSvm)?;
        Ok(self.acquire_all(|_| self.xnack)?)
    }

    /// # Safety
    /// GPUs that are given access must be free to write the pages until those are unmapped.
    pub unsafe fn advise(&self, range: Range<u64>, advice: &[Advice]) -> Result<()> {
        self.use_svm()?;
        let encode = |advice: &Advice| {
            Ok(match *advice {
                Advice::Set(flags) => attribute(SET_FLAGS, flags.bits()),
                Advice::Clear(flags) => attribute(CLEAR_FLAGS, flags.bits()),
                Advice::Granularity(pages) => attribute(GRANULARITY, pages),
                Advice::Prefer(agent) => attribute(
                    PREFERRED_LOCATION,
                    agent.map_or(Ok(svm_location::UNDEFINED), location)?,
                ),
                Advice::Access(gpu, Reach::None) => attribute(NO_ACCESS, location(*gpu)?),
                Advice::Access(gpu, Reach::InPlace) => attribute(ACCESS_IN_PLACE, location(*gpu)?),
                Advice::Access(gpu, Reach::Migrating) => attribute(ACCESS, location(*gpu)?),
            })
        };
        let attributes = advice.iter().map(encode).collect::<Result<Vec<_>>>()?;
        // SAFETY: passed on to the caller.
        Ok(unsafe { self.kfd.set_attributes(range, &attributes) }?)
    }

    pub fn pages(&'static self, range: Range<u64>) -> Result<Pages> {
        self.use_svm()?;
        // First, since a prefetch leaves the list only once the driver knows of it.
        let pending = self.prefetches.lock().clone();
        let kinds = [SET_FLAGS, CLEAR_FLAGS, GRANULARITY, PREFERRED_LOCATION, PREFETCH_LOCATION];
        let answers = self.kfd.attributes(range.clone(), kinds.map(|kind| attribute(kind, 0)))?;
        let [set, clear, granularity, preferred, prefetched] = answers.map(|answer| answer.value);
        let agent = |id| self.agents().find(|agent| agent.node().gpu_id == id);
        let overlapping =
            pending.into_iter().filter(|(it, _)| it.start < range.end && range.start < it.end);
        let prefetched = overlapping.fold(agent(prefetched), |before, (part, to)| {
            let is_whole = part.start <= range.start && range.end <= part.end;
            (is_whole || before == Some(to)).then_some(to)
        });
        let [set, clear] = [set, clear].map(PageFlags::from_bits_truncate);
        Ok(Pages { set, clear, granularity, preferred: agent(preferred), prefetched })
    }

    pub fn reach(&self, range: Range<u64>, gpu: Gpu) -> Result<Reach> {
        self.use_svm()?;
        let [answer] = self.kfd.attributes(range, [attribute(ACCESS, gpu.node().gpu_id)])?;
        Ok(match answer.kind {
            ACCESS => Reach::Migrating,
            ACCESS_IN_PLACE => Reach::InPlace,
            _ => Reach::None,
        })
    }

    /// Moves pages to `agent` once every signal in `after` has been zero, and then completes `done`.
    /// It is a hint, so a failure to move them is only logged.
    pub fn prefetch(
        &'static self,
        range: Range<u64>,
        agent: Agent,
        after: Vec<Signal>,
        done: Signal,
    ) -> Result<()> {
        self.use_svm()?;
        let (request, entry) =
            ([attribute(PREFETCH_LOCATION, location(agent)?)], (range.clone(), agent));
        self.prefetches.lock().push(entry.clone());
        let forget = move || {
            let mut pending = self.prefetches.lock();
            let index = pending.iter().position(|other| *other == entry);
            index.map(|index| pending.remove(index));
        };
        let give_up = forget.clone();
        let migrate = move || {
            // SAFETY: this gives no GPU access.
            _ = unsafe { self.kfd.set_attributes(range, &request) }
                .inspect_err(|error| log::info!("no prefetch: {error}"));
            forget();
        };
        self.host_copy(after, done, Box::new(migrate)).inspect_err(|_| give_up())
    }
}
