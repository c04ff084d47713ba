//! Confining a queue to some of the GPU's compute units.

use crate::chip::Chip;
use crate::error::require;
use crate::{Result, settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaskOutcome {
    AsAsked,
    /// `HSA_CU_MASK` withheld some of the units.
    Reduced,
}

/// A bit for each of the GPU's units for which `includes` is true.
pub(super) fn mask_of(chip: &Chip, includes: impl Fn(u32) -> bool) -> Vec<u32> {
    let units = chip.properties.compute_units();
    let mut mask = vec![0; units.div_ceil(u32::BITS) as usize];
    for unit in (0..units).filter(|&unit| includes(unit)) {
        mask[(unit / u32::BITS) as usize] |= 1 << (unit % u32::BITS);
    }
    mask
}

/// The mask that gives a queue as many of `wanted` as it may have. `None` leaves the driver's default.
pub(super) fn choose(
    chip: &Chip,
    wanted: Option<&[u32]>,
    is_default: bool,
) -> Result<Option<(Vec<u32>, MaskOutcome)>> {
    const EVEN_BITS: u32 = 0x5555_5555;
    let limits = settings::compute_units(chip.ordinal as u32);
    if wanted.is_none() && limits.is_none() && is_default {
        return Ok(None);
    }
    let is_allowed =
        |unit| limits.as_ref().is_none_or(|all| all.iter().any(|range| range.contains(&unit)));
    let is_wanted = |unit: u32| {
        let word = |mask: &[u32]| mask.get((unit / u32::BITS) as usize).copied().unwrap_or(0);
        wanted.map_or(u32::MAX, word) >> (unit % u32::BITS) & 1 != 0
    };
    let mask = mask_of(chip, |unit| is_wanted(unit) && is_allowed(unit));
    let paired = mask.iter().all(|word| word & EVEN_BITS == word >> 1 & EVEN_BITS);
    let is_rdna = ((10, 0, 0)..(12, 5, 0)).contains(&chip.version().parts());
    require(paired || !is_rdna, "RDNA's compute units come in pairs")?;
    let reduced = wanted.is_some() && mask != mask_of(chip, is_wanted);
    Ok(Some((mask, if reduced { MaskOutcome::Reduced } else { MaskOutcome::AsAsked })))
}
