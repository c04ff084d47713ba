//! The commonest accesses: every lane takes part, and in each run of eight they all name one place
//! or places side by side. Only the ends of the runs need checking.

use std::hint::black_box;
use std::marker::PhantomData;

use wavehost_engine::AccessKind;

use super::address::{Region, WORD};
use super::lanes::{read_word, write_words};
use super::{Addresses, Memory};
use crate::file::{ROW_LANES, Words};
use crate::row::{RUN, each_lane, lanes_not, steps_by};

const RUNS: usize = ROW_LANES / RUN;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrangement {
    OnePlace,
    SideBySide,
    /// Scratch memory, where a lane's words are this far apart and its neighbours' lie between.
    Interleaved {
        pitch: usize,
    },
}

/// Checked accesses of `BYTES` bytes a lane.
pub struct Runs<'a, const BYTES: usize> {
    starts: [*mut u8; RUNS],
    arrangement: Arrangement,
    writable: bool,
    memory: PhantomData<&'a mut [u8]>,
}

impl Memory<'_> {
    #[inline(always)]
    pub fn runs<const BYTES: usize>(&mut self, at: &Addresses) -> Option<Runs<'_, BYTES>> {
        let stride = at.low[1].wrapping_sub(at.low[0]);
        let mut arrangement = match stride {
            _ if at.mask != u32::MAX => return None,
            0 if steps_by(at.low, 0) => Arrangement::OnePlace,
            1.. if steps_by(at.low, BYTES as u32) => Arrangement::SideBySide,
            _ => return None,
        };
        (!at.request.space.is_wide() || lanes_not(at.high, at.high[0]) == 0).then_some(())?;

        let size = stride * (RUN as u32 - 1) + BYTES as u32;
        let mut starts = [std::ptr::null_mut(); RUNS];
        let runs = starts.iter_mut().enumerate().map(|(run, start)| (run * RUN, start));
        match at.region(0) {
            Region::Lds => {
                let (lds, last) =
                    (self.lds.as_mut_ptr(), self.lds.len().checked_sub(size as usize)?);
                for (lane, start) in runs {
                    let address = at.local(lane) as usize;
                    *start = (address <= last).then_some(lds.wrapping_add(address))?;
                }
            }
            Region::Global { origin } => {
                for (lane, start) in runs {
                    // From the very end of the range, a run would wrap round.
                    at.low[lane].checked_add(size)?;
                    *start =
                        self.host(at.request.site, origin.wrapping_add(at.low[lane].into()), size)?;
                }
            }
            Region::Scratch if stride == 0 && BYTES >= WORD => {
                let pitch = at.wave_lanes as usize * WORD;
                let size = ((BYTES / WORD - 1) * pitch + RUN * WORD) as u32;
                for (lane, start) in runs {
                    let private = Some(at.local(lane)).filter(|it| it % WORD as u32 == 0)?;
                    let address = at.base.wrapping_add(at.swizzle(private, lane).into());
                    *start = self.host(at.request.site, address, size)?;
                }
                arrangement = Arrangement::Interleaved { pitch };
            }
            Region::Scratch => return None,
        }
        let writable = at.request.site.access() == AccessKind::Write;
        Some(Runs { starts, arrangement, writable, memory: PhantomData })
    }
}

impl<const BYTES: usize> Runs<'_, BYTES> {
    /// Loads each lane's `word`th word.
    #[inline(always)]
    pub fn load(&self, word: usize, row: &mut Words) {
        assert!(word < BYTES.div_ceil(WORD));
        // SAFETY: `Memory::runs` checked the whole of each run, in its arrangement.
        let read =
            |run: usize, offset: usize| unsafe { read_word::<BYTES>(self.starts[run].add(offset)) };
        // The `black_box`es keep the compiler from merging the arms' last stores, word by word.
        match self.arrangement {
            Arrangement::OnePlace => {
                let words: [u32; RUNS] = std::array::from_fn(|run| read(run, word * WORD));
                *row = each_lane(|lane| words[lane / RUN]);
                black_box(());
            }
            Arrangement::Interleaved { pitch } if BYTES > WORD => {
                *row = each_lane(|lane| read(lane / RUN, word * pitch + lane % RUN * WORD));
                black_box(());
            }
            _ => *row = each_lane(|lane| read(lane / RUN, word * WORD + lane % RUN * BYTES)),
        }
    }

    /// Stores the lanes in order.
    #[inline(always)]
    pub fn store<const N: usize>(&self, rows: [&Words; N]) {
        assert!(self.writable && N == BYTES.div_ceil(WORD));
        for (run, start) in self.starts.into_iter().enumerate() {
            let words: [[u32; RUN]; N] = std::array::from_fn(|n| rows[n].as_chunks().0[run]);
            // SAFETY: as in `load`, and the runs were checked for writing.
            let write = |lane: usize, offset: usize, pitch: usize| unsafe {
                let words = std::array::from_fn(|n| words[n][lane]);
                write_words::<BYTES, N>(start.add(offset), pitch, words);
            };
            match self.arrangement {
                Arrangement::OnePlace => write(RUN - 1, 0, WORD),
                Arrangement::Interleaved { pitch } if BYTES > WORD => {
                    for lane in 0..RUN {
                        write(lane, lane * WORD, pitch);
                    }
                }
                _ => {
                    for lane in 0..RUN {
                        write(lane, lane * BYTES, WORD);
                    }
                    black_box(());
                }
            }
        }
    }
}
