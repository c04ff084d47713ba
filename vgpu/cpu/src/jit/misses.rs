//! What is done for compiled code when an access is not within its site's window.
//!
//! These steps do the access as the interpreter would, faults and all, and leave the code with
//! pointers that it can safely follow.

use smallvec::SmallVec;
use wavehost_engine::AccessKind::{Read, Write};
use wavehost_isa::ir::{AtomicOp, Space};
use wavehost_isa::routine::Faulted;

use crate::file::{File, ROW_LANES, Slot};
use crate::interpreter::Step;
use crate::memory::{Addresses, Request, Site};
use crate::row::lanes_in;

const MOST_LANES: u32 = 16;
const MOST_WORDS: u32 = 4;

/// The slots through which the code and the steps talk. All of a block's accesses share them.
#[derive(Clone, Copy)]
pub struct Desk {
    /// A pointer for each lane, and what it stores.
    pub pointers: Slot,
    pub data: Slot,
    /// Memory that the code may read and write in the place of the real thing.
    pub spare: Slot,
    /// A uniform address, or the mask of the lanes that take part.
    pub exchange: Slot,
    /// The address of the wave's scratch memory, for a flat access.
    pub scratch: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    /// An atomic, on a word of LDS.
    Update(AtomicOp),
}

/// One slice of an access.
pub struct Scattered {
    pub request: Request,
    pub action: Action,
    pub first_lane: u32,
    /// Those that take part, unless the desk says.
    pub lanes: Option<u32>,
    /// Where on the desk each lane's are.
    pub pointers: SmallVec<[Slot; 16]>,
    pub data: SmallVec<[Slot; 16]>,
}

fn pair(slot: Slot) -> [Slot; 2] {
    [slot, slot.plus(1)]
}

/// Puts words in the file, and gives their host address.
fn lend(file: &mut File, slot: Slot, words: &[u32]) -> u64 {
    (0..).zip(words).for_each(|(n, &word)| file.set_word(slot.plus(n), word));
    file.area_pointer(slot.area).wrapping_add(slot.offset as usize).expose_provenance() as u64
}

impl Desk {
    pub fn new(reserve: impl FnMut(u32) -> Slot) -> Self {
        let sizes = [2, 2, 2 * MOST_LANES, MOST_WORDS * MOST_LANES, MOST_WORDS * MOST_LANES];
        let [exchange, scratch, pointers, data, spare] = sizes.map(reserve);
        Self { pointers, data, spare, exchange, scratch }
    }

    /// Answers with where `size` bytes end on the host. Fails, but is no fault, unless one mapping
    /// holds them.
    pub fn refill(self, site: Site, size: u32) -> Step {
        Box::new(move |machine| {
            let host = machine
                .memory
                .host(site, machine.file.pair(pair(self.exchange)), size)
                .ok_or(Faulted)?;
            machine
                .file
                .set_words(&pair(self.exchange), host.expose_provenance() as u64 + u64::from(size));
            Ok(())
        })
    }

    /// Answers with where a copy of the bytes ends.
    pub fn load_scalar(self, site: Site, size: usize) -> Step {
        Box::new(move |machine| {
            let (address, mut words) = (machine.file.pair(pair(self.exchange)), [0; 16]);
            machine.memory.read(
                site,
                address,
                &mut bytemuck::bytes_of_mut(&mut words)[..size],
                None,
            )?;
            let copy = lend(&mut machine.file, self.spare, &words);
            machine.file.set_words(&pair(self.exchange), copy + size as u64);
            Ok(())
        })
    }

    /// Does every lane's access, and points each at a copy of what it found.
    pub fn move_lanes(self, slice: Scattered) -> Step {
        let Scattered { mut request, action, first_lane, lanes, pointers, data } = slice;
        // The pointers take in the base and the offset, but a flat address needs its own aperture.
        match request.space {
            Space::Flat(_) => {}
            Space::Lds => request.offset = 0,
            _ => (request.space, request.offset) = (Space::Global, 0),
        }
        Box::new(move |machine| {
            let (file, memory) = (&mut machine.file, &mut machine.memory);
            let window = match request.space {
                Space::Lds => memory.lds_window(),
                _ => memory.translations.windows[request.site.index()],
            };
            let origin =
                (window.host as u64).wrapping_sub(window.start).wrapping_add(request.offset as u64);
            let [mut low, mut high] = [[0; ROW_LANES]; 2];
            for (lane, &pointer) in pointers.iter().enumerate() {
                let address = file.pair(pair(pointer)).wrapping_sub(origin);
                (low[lane], high[lane]) = (address as u32, (address >> 32) as u32);
            }
            let mask = lanes.unwrap_or_else(|| file.word(self.exchange));
            let (base, wave_lanes) = (file.pair(pair(self.scratch)), file.layout.lanes());
            let at = Addresses {
                request: &request,
                base,
                low: &low,
                high: &high,
                mask,
                first_lane,
                wave_lanes,
            };
            for lane in lanes_in(mask) {
                let mut words: [u32; 4] =
                    std::array::from_fn(|n| file.word(data[lane].plus(n as u32)));
                let bytes = &mut bytemuck::bytes_of_mut(&mut words)[..request.bytes as usize];
                match action {
                    Action::Load => memory.move_lane(Read, &at, lane, bytes)?,
                    Action::Store => memory.move_lane(Write, &at, lane, bytes)?,
                    Action::Update(op) => {
                        words[0] =
                            memory.atomic_alone::<4>(&at, lane, op, words[0].into(), 0)? as u32
                    }
                }
                let copy = lend(file, self.spare.plus(MOST_WORDS * lane as u32), &words);
                file.set_words(&pair(pointers[lane]), copy);
            }
            Ok(())
        })
    }
}
