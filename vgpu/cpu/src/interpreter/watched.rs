//! Memory steps that first show their access to the workgroup's watch.

use wavehost_engine::{Access, Effect, Segment};
use wavehost_isa::ir::Instruction;

use super::memory_steps::{Place, Transfer};
use super::simd::{Simd, Step};
use crate::file::{ROW_LANES, Slot};
use crate::machine::{Destination, Machine};
use crate::memory::Region;
use crate::row::{each_lane, lanes_in, lanes_not};

const SEGMENTS: [Segment; 3] = [Segment::Global, Segment::Lds, Segment::Scratch];

impl Transfer {
    pub fn watched_step(
        self,
        instruction: Instruction,
        from: &[Slot],
        to: &[Destination],
        simd: Simd,
    ) -> Step {
        let plain = self.step(from, to, simd);
        if self.effect == Effect::ScalarRead {
            let (pointer, to) = ([from[0], from[1]], to.to_vec());
            return Box::new(move |machine| {
                let mut located = Located { lanes: [1, 0, 0], ..Located::NOWHERE };
                located.addresses[0] =
                    machine.file.pair(pointer).wrapping_add(self.request.offset as u64);
                if self.show(machine, &instruction, &located, &[]) == 0 {
                    return plain(machine);
                }
                to.iter().for_each(|to| machine.file.set_word(to.slot, 0));
                Ok(())
            });
        }
        let (place, data) = Place::split(self, from);
        let data = data.to_vec();
        simd.step(
            #[inline(always)]
            move |machine| {
                let (mut located, active) = (Located::NOWHERE, machine.active);
                located.fill(machine, &place);
                machine.active &= !self.show(machine, &instruction, &located, &data);
                let outcome = plain(machine);
                machine.active = active;
                outcome
            },
        )
    }

    /// Gives the lanes that the watch has barred.
    fn show(
        &self,
        machine: &mut Machine<'_>,
        instruction: &Instruction,
        &Located { ref addresses, lanes, followers }: &Located,
        data: &[Slot],
    ) -> u64 {
        let Machine { watch: Some(watch), file, memory, active, .. } = machine else { return 0 };
        let bytes = self.request.bytes;
        let changes_nothing = |lane: usize| {
            let new =
                data.iter().flat_map(|plane| file.word(plane.plus(lane as u32)).to_le_bytes());
            let old = memory.lds.iter().skip(addresses[lane] as usize).copied();
            new.take(bytes as usize).eq(old.take(bytes as usize))
        };
        let mut barred = 0;
        for (segment, lanes) in SEGMENTS.into_iter().zip(lanes).filter(|&(_, lanes)| lanes != 0) {
            let access = Access {
                instruction,
                wave: file.selected_wave() as u32,
                active: *active,
                segment,
                effect: self.effect,
                lanes,
                addresses,
                followers,
                bytes,
                changes_nothing: &changes_nothing,
            };
            barred |= watch.access(memory.gpu, &access);
        }
        barred
    }
}

/// Where a wave's lanes point.
struct Located {
    addresses: [u64; 64],
    /// For each of [`SEGMENTS`], the lanes that are in it.
    lanes: [u64; SEGMENTS.len()],
    /// As in [`Access`].
    followers: u64,
}

impl Located {
    const NOWHERE: Self = Self { addresses: [0; 64], lanes: [0; _], followers: 0 };

    #[inline(always)]
    fn fill(&mut self, machine: &Machine<'_>, place: &Place) {
        let request = &place.request;
        for (row, addresses) in machine.rows().zip(self.addresses.as_chunks_mut::<ROW_LANES>().0) {
            let at = place.addresses(&machine.file, row, machine.active_in(row));
            let is_wide = request.space.is_wide();
            let mut left = at.mask;
            // One turn for each 4 GiB that the lanes fall in, and so nearly always one.
            while let Some(first) = lanes_in(left).next() {
                let alike = if is_wide { left & !lanes_not(at.high, at.high[first]) } else { left };
                let (segment, origin, offset) = match at.region(first) {
                    Region::Global { origin } => (Segment::Global, origin, 0),
                    Region::Lds => (Segment::Lds, 0, request.offset),
                    Region::Scratch => (Segment::Scratch, 0, request.offset),
                };
                let address = |lane: usize| {
                    origin.wrapping_add(at.low[lane].wrapping_add_signed(offset).into())
                };
                if left == at.mask {
                    *addresses = each_lane(address);
                } else {
                    lanes_in(alike).for_each(|lane| addresses[lane] = address(lane));
                }
                self.lanes[segment as usize] |= u64::from(alike) << at.first_lane;
                left &= !alike;
            }
            let mut gaps = [1; ROW_LANES];
            for (gap, pair) in gaps[1..].iter_mut().zip(addresses.windows(2)) {
                *gap = (pair[1].wrapping_sub(pair[0]) > request.bytes.into()).into();
            }
            self.followers |= u64::from(!lanes_not(&gaps, 0)) << at.first_lane;
        }
    }
}
