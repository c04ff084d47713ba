//! The ioctl of shared virtual memory. Pages never move here: where they should be is only recorded.

use std::ops::Range;

use wavehost_kfd::uapi::svm_attribute::*;
use wavehost_kfd::uapi::{Svm, SvmAttribute, SvmFlags, svm_location, svm_operation};

use super::Device;
use super::client::Client;
use super::refusal::{Result, refusal, require};
use crate::Profile;
use crate::gpu::svm::Attributes;
use crate::host::{self, PAGE_SIZE};

const MOST_GRANULARITY: u32 = 0x3f;

impl Device {
    pub(super) fn svm(&self, client: Client, args: &mut Svm) -> Result {
        let Svm { start_addr: start, size, op, nattr } = *args;
        require!(!self.settings().profile.contains(Profile::NO_SVM), EPERM);
        require!(
            start != 0 && size != 0 && (start | size).is_multiple_of(PAGE_SIZE),
            EINVAL,
            "{size} bytes at {start:#x} are not whole pages"
        );
        let list = client.after::<Svm, SvmAttribute>(nattr as usize)?;
        let mut attributes = client.read(list, nattr as usize)?;
        log::debug!(target: "svm", "{attributes:x?}");

        require!(start.checked_add(size).is_some() && host::is_mapped(start, size), EFAULT);
        let (range, gap) = (start..start + size, self.machine.allocations.gap_at(start));
        require!(gap.is_some_and(|gap| range.end <= gap.end), EADDRINUSE);
        match op {
            svm_operation::SET => self.set_attributes(range, &attributes),
            svm_operation::GET => {
                self.get_attributes(range, &mut attributes)?;
                client.write(list, &attributes)
            }
            _ => Err(refusal!(EINVAL, "{op} is no operation")),
        }
    }

    /// Tells the device that these addresses have been unmapped, or mapped anew.
    pub fn note_unmapped(&self, start: u64, size: u64) {
        let end = start.saturating_add(size).checked_next_multiple_of(PAGE_SIZE);
        if self.machine.svm.forget(start..end.unwrap_or(start)) {
            self.gpus().for_each(|gpu| gpu.vm.invalidate());
        }
    }

    /// The bit of the GPU that an attribute names, if it names one.
    fn bit_of(&self, SvmAttribute { kind, value }: SvmAttribute) -> Result<u64> {
        match (kind, value) {
            (SET_FLAGS | CLEAR_FLAGS | GRANULARITY, _)
            | (PREFERRED_LOCATION, svm_location::HOST | svm_location::UNDEFINED)
            | (PREFETCH_LOCATION, svm_location::HOST) => Ok(0),
            (..=NO_ACCESS, id) => Ok(1 << self.gpu(id)?.index),
            _ => Err(refusal!(EINVAL, "{kind} is no attribute")),
        }
    }

    fn set_attributes(&self, range: Range<u64>, attributes: &[SvmAttribute]) -> Result {
        let bits = attributes.iter().map(|&it| self.bit_of(it)).collect::<Result<Vec<_>>>()?;
        let svm = &self.machine.svm;
        // Without retries, all of it must be resident.
        require!(svm.xnack() || range.end - range.start <= host::memory_size(), ENOMEM);
        let apply = |pages: &mut Attributes| {
            for (&SvmAttribute { kind, value }, bit) in attributes.iter().zip(&bits) {
                match kind {
                    PREFERRED_LOCATION => pages.preferred = value,
                    PREFETCH_LOCATION => pages.prefetched = value,
                    SET_FLAGS => pages.flags |= SvmFlags::from_bits_retain(value),
                    CLEAR_FLAGS => pages.flags.remove(SvmFlags::from_bits_retain(value)),
                    GRANULARITY => pages.granularity = value.min(MOST_GRANULARITY),
                    _ => {
                        let with = |gpus: u64, wanted| {
                            if kind == wanted { gpus | bit } else { gpus & !bit }
                        };
                        pages.access = with(pages.access, ACCESS);
                        pages.in_place = with(pages.in_place, ACCESS_IN_PLACE);
                    }
                }
            }
        };
        if svm.change(&range, apply) {
            self.gpus().for_each(|gpu| gpu.vm.invalidate());
        }
        self.machine.checker.iter().for_each(|checker| checker.revive(range.clone()));
        Ok(())
    }

    /// As in Linux, pages that have never been described count only if all of the range's are so.
    fn get_attributes(&self, range: Range<u64>, attributes: &mut [SvmAttribute]) -> Result {
        let mut parts = self.machine.svm.within(&range);
        if parts.is_empty() {
            parts.push(self.machine.svm.defaults());
        }
        let common = |of: fn(&Attributes) -> u32| match of(&parts[0]) {
            first if parts.iter().all(|part| of(part) == first) => first,
            _ => svm_location::UNDEFINED,
        };
        let in_all =
            |of: fn(&Attributes) -> u64| parts.iter().fold(u64::MAX, |all, it| all & of(it));
        for attribute in attributes {
            attribute.value = match attribute.kind {
                PREFERRED_LOCATION => common(|part| part.preferred),
                PREFETCH_LOCATION => common(|part| part.prefetched),
                SET_FLAGS => in_all(|part| part.flags.bits().into()) as u32,
                CLEAR_FLAGS => in_all(|part| (!part.flags.bits()).into()) as u32,
                GRANULARITY => parts.iter().map(|part| part.granularity).min().unwrap_or(0),
                ACCESS => {
                    let bit = self.bit_of(*attribute)?;
                    if in_all(|part| part.access) & bit == 0 {
                        let is_in_place = in_all(|part| part.in_place) & bit != 0;
                        attribute.kind = if is_in_place { ACCESS_IN_PLACE } else { NO_ACCESS };
                    }
                    attribute.value
                }
                kind => return Err(refusal!(EINVAL, "attribute {kind} cannot be asked for")),
            };
        }
        Ok(())
    }
}
