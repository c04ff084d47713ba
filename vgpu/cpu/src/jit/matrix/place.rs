//! How a job names a place in the register file, whichever wave it is run for.

use crate::file::{Area, Slot};

/// The start of each [`Area`], as compiled code passes them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Areas {
    wave: *mut u32,
    shared: *mut u32,
}

impl Areas {
    #[inline(always)]
    pub fn pointer(self, Place(place): Place) -> *mut u32 {
        let shared = self.shared.wrapping_byte_sub(1);
        std::hint::select_unpredictable(place & 1 == 0, self.wave, shared)
            .wrapping_byte_add(place as usize)
    }

    #[inline(always)]
    pub fn shared(self, offset: u32) -> *mut u32 {
        self.shared.wrapping_add(offset as usize)
    }
}

/// A [`Slot`] in half the space: its offset in bytes, plus one in the shared area.
#[derive(Clone, Copy, Default)]
pub struct Place(u32);

impl Place {
    pub fn of(plane: Slot, lane: usize) -> Self {
        Self(4 * (plane.offset + lane as u32) + u32::from(plane.area == Area::Shared))
    }
}
