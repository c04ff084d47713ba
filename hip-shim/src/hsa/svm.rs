//! Shared virtual memory: the process's own pages, which the driver lets GPUs use and moves to them.

use wavehost_abi::hsa::*;

use super::agent::Agent;
use super::signal::{Signal, dependencies};
use super::status::check;
use super::system::feature;
use crate::prelude::*;

pub fn has_svm() -> bool {
    feature(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED)
}

/// Whether kernels can use any of the process's memory unasked, which takes XNACK.
pub fn shares_all_memory() -> bool {
    feature(HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT)
}

#[derive(Clone, Copy)]
pub enum PageAdvice {
    ReadMostly(bool),
    CoarseGrained(bool),
    Prefer(Option<Agent>),
    /// The agent may use the pages, and they may move to it.
    Open(Agent),
    OpenInPlace(Agent),
    Close(Agent),
}

fn pair(attribute: hsa_amd_svm_attribute_t, value: u64) -> hsa_amd_svm_attribute_pair_t {
    hsa_amd_svm_attribute_pair_t { attribute: attribute.into(), value }
}

impl PageAdvice {
    fn encode(self) -> hsa_amd_svm_attribute_pair_t {
        match self {
            Self::ReadMostly(is_set) => pair(HSA_AMD_SVM_ATTRIB_READ_MOSTLY, is_set.into()),
            Self::CoarseGrained(true) => {
                pair(HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED.into())
            }
            Self::CoarseGrained(false) => {
                pair(HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED.into())
            }
            Self::Prefer(agent) => {
                pair(HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, agent.map_or(0, |it| it.0.handle))
            }
            Self::Open(agent) => pair(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, agent.0.handle),
            Self::OpenInPlace(agent) => {
                pair(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, agent.0.handle)
            }
            Self::Close(agent) => pair(HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS, agent.0.handle),
        }
    }
}

/// The whole pages that some bytes touch.
#[derive(Clone, Copy)]
pub struct PageRange {
    pub start: Address,
    pub size: usize,
}

/// Each query says what holds for all of the pages.
impl PageRange {
    pub fn advise(self, advice: impl IntoIterator<Item = PageAdvice>) -> Result {
        let mut pairs: Vec<_> = advice.into_iter().map(PageAdvice::encode).collect();
        // SAFETY: the driver checks the range, and the list has that length.
        check(unsafe {
            hsa_amd_svm_attributes_set(
                self.start.pointer(),
                self.size,
                pairs.as_mut_ptr(),
                pairs.len(),
            )
        })
    }

    /// Moves the pages to `agent` once `after` is zero, and then decrements `done`.
    pub fn start_prefetch(self, agent: Agent, after: Option<Signal>, done: Signal) -> Result {
        let (count, after) = dependencies(&after);
        // SAFETY: the driver checks the range, and signals are never destroyed.
        check(unsafe {
            hsa_amd_svm_prefetch_async(
                self.start.pointer(),
                self.size,
                agent.0,
                count,
                after,
                done.0,
            )
        })
    }

    pub fn is_read_mostly(self) -> Result<bool> {
        Ok(self.ask(HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 0)?.value != 0)
    }

    /// None if only some are.
    pub fn is_coarse_grained(self) -> Result<Option<bool>> {
        Ok(match self.ask(HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, 0)?.value as u32 {
            HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE => None,
            grain => Some(grain == HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED),
        })
    }

    pub fn preferred_location(self) -> Result<Option<Agent>> {
        self.location(HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION)
    }

    pub fn last_prefetch(self) -> Result<Option<Agent>> {
        self.location(HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION)
    }

    pub fn is_open_in_place(self, agent: Agent) -> Result<bool> {
        let access = self.ask(HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, agent.0.handle)?.attribute;
        Ok(access == u64::from(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE))
    }

    fn location(self, attribute: hsa_amd_svm_attribute_t) -> Result<Option<Agent>> {
        let handle = self.ask(attribute, 0)?.value;
        Ok((handle != 0).then_some(Agent(hsa_agent_t { handle })))
    }

    fn ask(
        self,
        attribute: hsa_amd_svm_attribute_t,
        value: u64,
    ) -> Result<hsa_amd_svm_attribute_pair_t> {
        let mut pair = pair(attribute, value);
        // SAFETY: the driver checks the range, and HSA writes the one pair.
        check(unsafe {
            hsa_amd_svm_attributes_get(self.start.pointer(), self.size, &mut pair, 1)
        })?;
        Ok(pair)
    }
}
