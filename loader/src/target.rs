//! Target ids, and which code runs on which GPU.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Processor, Result};

/// The state of a target feature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Feature {
    /// Not stated: such code runs either way, and such a GPU lacks the feature.
    #[default]
    Any,
    Off,
    On,
}

/// A processor and its features, such as `gfx90a:sramecc+:xnack-`. It describes code or a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TargetId {
    pub processor: Processor,
    pub sramecc: Feature,
    pub xnack: Feature,
}

/// How some code comes to run on a GPU, the best way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It was built for this processor.
    Exact,
    /// It was built for the processor's generic target.
    Generic,
    /// It was built for another of gfx1030 to gfx1036.
    Sibling,
}

impl TargetId {
    /// What precedes a target id in an HSA ISA's name and in a code object's metadata.
    pub const TRIPLE: &str = "amdgcn-amd-amdhsa--";

    pub fn new(processor: Processor) -> Self {
        Self { processor, sramecc: Feature::Any, xnack: Feature::Any }
    }

    /// How code built for this target runs on `gpu`, if it does.
    pub fn fit(&self, gpu: &Self) -> Option<Fit> {
        let agrees = |code, gpu| code == Feature::Any || code == gpu;
        if !agrees(self.sramecc, gpu.sramecc) || !agrees(self.xnack, gpu.xnack) {
            None
        } else if self.processor == gpu.processor {
            Some(Fit::Exact)
        } else if Some(self.processor) == gpu.processor.generic() {
            Some(Fit::Generic)
        } else {
            self.processor.is_sibling_of(gpu.processor).then_some(Fit::Sibling)
        }
    }

    /// The least is the best code for `gpu`: the best [`Fit`], then that which states more features.
    pub(crate) fn rank(&self, gpu: &Self) -> Option<(Fit, [bool; 2])> {
        Some((self.fit(gpu)?, [self.sramecc, self.xnack].map(|state| state == Feature::Any)))
    }

    /// Reads a code object's `e_flags`.
    pub(crate) fn from_elf_flags(flags: u32) -> Result<Self> {
        const XNACK_SHIFT: u32 = 8;
        const SRAMECC_SHIFT: u32 = 10;
        // A gfx1250 has both features, but no target id can choose them, so neither may its flags.
        let feature = |shift: u32, is_chosen: bool| match flags >> shift & 3 {
            2 if is_chosen => Feature::Off,
            3 if is_chosen => Feature::On,
            _ => Feature::Any,
        };
        let machine = flags as u8;
        let processor = Processor::with_machine(machine)
            .ok_or_else(|| Error::Unsupported(format!("processor number {machine:#x}")))?;
        Ok(Self {
            processor,
            sramecc: feature(SRAMECC_SHIFT, processor.has_sramecc()),
            xnack: feature(XNACK_SHIFT, processor.has_xnack()),
        })
    }
}

impl FromStr for TargetId {
    type Err = Error;

    /// Accepts either case, the features in any order, and a leading [`Self::TRIPLE`].
    fn from_str(text: &str) -> Result<Self> {
        let bad = || Error::BadTargetId(text.to_owned());
        let lower = text.trim().to_ascii_lowercase();
        let mut parts = lower.strip_prefix(Self::TRIPLE).unwrap_or(&lower).split(':');
        let processor = parts.next().and_then(Processor::named).ok_or_else(bad)?;
        let mut target = Self::new(processor);
        for part in parts {
            let (name, state) = match (part.strip_suffix('+'), part.strip_suffix('-')) {
                (Some(name), _) => (name, Feature::On),
                (_, Some(name)) => (name, Feature::Off),
                _ => return Err(bad()),
            };
            let feature = match name {
                "sramecc" if processor.has_sramecc() => &mut target.sramecc,
                "xnack" if processor.has_xnack() => &mut target.xnack,
                _ => return Err(bad()),
            };
            if std::mem::replace(feature, state) != Feature::Any {
                return Err(bad());
            }
        }
        Ok(target)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor)?;
        for (name, state) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match state {
                Feature::Any => {}
                Feature::Off => write!(f, ":{name}-")?,
                Feature::On => write!(f, ":{name}+")?,
            }
        }
        Ok(())
    }
}
