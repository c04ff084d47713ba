//! The host's pages that the card can reach.
//!
//! CUDA pins a page only once, where any number of mappings may hold it. Unpinning waits for every
//! kernel, so a pin that has lost its users lingers until none is running.

use std::ops::Range;

use wavehost_host::AddressMap;

use crate::cuda::{Entered, Result};

#[derive(Default)]
pub struct Pins {
    /// How many mappings use each.
    users: AddressMap<u64, u32>,
    unused: usize,
}

impl Pins {
    pub fn has_unused(&self) -> bool {
        self.unused != 0
    }

    /// Whether an unused pin is in the way. It may hold pages that the host has since replaced.
    pub fn lingers_in(&self, range: &Range<u64>) -> bool {
        self.has_unused() && self.users.overlapping(range.clone()).any(|(_, &users)| users == 0)
    }

    /// Pins what is not yet pinned of `range`, in which nothing may linger.
    ///
    /// # Safety
    /// Kernels must be free to write the pages until [`Self::release`].
    pub unsafe fn acquire(&mut self, cuda: &Entered, range: &Range<u64>) -> Result {
        let mut gaps = Vec::new();
        let mut end = range.end;
        for (pin, _) in self.users.overlapping(range.clone()) {
            gaps.push(pin.end..std::mem::replace(&mut end, pin.start));
        }
        gaps.push(range.start..end);
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            // SAFETY: passed on to the caller.
            unsafe { cuda.pin(gap.start, gap.end - gap.start) }?;
            self.users.insert(gap, 0);
            self.unused += 1;
        }
        for (_, users) in self.users.overlapping_mut(range.clone()) {
            self.unused -= usize::from(*users == 0);
            *users += 1;
        }
        Ok(())
    }

    pub fn release(&mut self, range: &Range<u64>) {
        for (_, users) in self.users.overlapping_mut(range.clone()) {
            *users -= 1;
            self.unused += usize::from(*users == 0);
        }
    }

    /// Unpins what is unused. No kernel may be running.
    pub fn sweep(&mut self, cuda: &Entered) {
        self.users.extract_if(|&users| users == 0).for_each(|(pin, _)| cuda.unpin(pin.start));
        self.unused = 0;
    }
}
