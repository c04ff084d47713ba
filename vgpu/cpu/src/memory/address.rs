//! Where a row's lanes point, and the one check that nearly always serves for them all.

use wavehost_isa::ir::{LDS_APERTURE, SCRATCH_APERTURE, Space};

use super::{Memory, Site};
use crate::file::{ROW_LANES, Row, Words};
use crate::row::{each_lane, lanes_in, lanes_not, lanes_outside};

pub const WORD: usize = 4;

/// The part of an access that is the same every time.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Its operand has become [`Addresses::base`].
    pub space: Space,
    pub offset: i32,
    pub bytes: u32,
    pub site: Site,
}

/// An access, with all that is known only when it runs.
pub struct Addresses<'a> {
    pub request: &'a Request,
    /// The operand of the space.
    pub base: u64,
    pub low: &'a Words,
    /// Looked at only where addresses have 64 bits.
    pub high: &'a Words,
    /// The lanes that take part.
    pub mask: u32,
    /// The number in the wave of the row's first lane.
    pub first_lane: u32,
    pub wave_lanes: u32,
}

/// What one lane's 32-bit address counts from.
#[derive(Clone, Copy)]
pub enum Region {
    Global { origin: u64 },
    Lds,
    Scratch,
}

impl Addresses<'_> {
    #[inline(always)]
    pub fn region(&self, lane: usize) -> Region {
        let segment = u64::from(self.high[lane]) << 32;
        let global =
            |from: u64| Region::Global { origin: from.wrapping_add(self.request.offset as u64) };
        match (self.request.space, segment) {
            (Space::Lds, _) | (Space::Flat(_), LDS_APERTURE) => Region::Lds,
            (Space::Scratch(_), _) | (Space::Flat(_), SCRATCH_APERTURE) => Region::Scratch,
            (Space::GlobalFrom(_), _) => global(self.base),
            (Space::Global | Space::Flat(_), _) => global(segment),
        }
    }

    /// A lane's LDS or private address.
    #[inline(always)]
    pub fn local(&self, lane: usize) -> u32 {
        self.low[lane].wrapping_add_signed(self.request.offset)
    }

    /// Where a lane's private byte is in the wave's scratch slot.
    #[inline(always)]
    pub fn swizzle(&self, private: u32, lane: usize) -> u32 {
        let lane_start = (self.first_lane + lane as u32) * WORD as u32;
        (private & !3).wrapping_mul(self.wave_lanes) | lane_start | private & 3
    }
}

/// A row's accesses, all checked: word `n` of a lane is at `origin + offsets[lane] + n * pitch`.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    origin: *mut u8,
    offsets: &'a Words,
    pub pitch: usize,
    mask: u32,
    pub is_lds: bool,
}

impl Checked<'_> {
    #[inline(always)]
    pub fn at(&self, lane: usize, word: usize) -> *mut u8 {
        self.origin.wrapping_add(self.offsets[lane] as usize + word * self.pitch)
    }

    #[inline(always)]
    pub fn for_each_lane(&self, mut visit: impl FnMut(usize)) {
        if self.mask == u32::MAX {
            for lane in 0..ROW_LANES {
                visit(lane);
            }
        } else {
            for lane in lanes_in(self.mask) {
                visit(lane);
            }
        }
    }
}

impl Memory<'_> {
    /// Checks all lanes at once, if there are some and they fall in one mapping. `BYTES` is the
    /// request's, and `room` is for their offsets.
    #[inline(always)]
    pub(super) fn check<'a, const BYTES: usize>(
        &mut self,
        at: &Addresses<'a>,
        room: &'a mut Row,
    ) -> Option<Checked<'a>> {
        let (mask, first) = (at.mask, lanes_in(at.mask).next()?);
        let segment = at.high[first];
        if at.request.space.is_wide() && mask & lanes_not(at.high, segment) != 0 {
            return None;
        }
        let (origin, offsets, pitch) = match at.region(first) {
            Region::Global { origin } => (origin, at.low, WORD),
            Region::Lds => {
                room.0 = each_lane(|lane| at.local(lane));
                let last = self.lds.len().checked_sub(BYTES)? as u32;
                let (origin, offsets) = (self.lds.as_mut_ptr(), &room.0);
                let checked = Checked { origin, offsets, pitch: WORD, mask, is_lds: true };
                return (mask & lanes_outside(offsets, 0, last) == 0).then_some(checked);
            }
            Region::Scratch => {
                let misalignment = BYTES.min(WORD) as u32 - 1;
                let strays = each_lane(|lane| at.local(lane) & misalignment);
                (mask & lanes_not(&strays, 0) == 0).then_some(())?;
                room.0 = each_lane(|lane| at.swizzle(at.local(lane), lane));
                (at.base, &room.0, at.wave_lanes as usize * WORD)
            }
        };
        let extent = ((BYTES.div_ceil(WORD) - 1) * pitch + BYTES.min(WORD)) as u64;
        let address = origin.wrapping_add(offsets[first].into());
        let window = self.translations.window(self.gpu, at.request.site, address)?;

        // The range of offsets that the window holds, found from the first lane's place in it.
        let room_before = address - window.start;
        let room_after = (window.size - room_before).checked_sub(extent)?;
        let lowest = u64::from(offsets[first]).saturating_sub(room_before) as u32;
        let highest = (u64::from(offsets[first]) + room_after).min(u32::MAX.into()) as u32;
        let checked = Checked { origin: window.host(origin), offsets, pitch, mask, is_lds: false };
        (mask & lanes_outside(offsets, lowest, highest) == 0).then_some(checked)
    }
}
