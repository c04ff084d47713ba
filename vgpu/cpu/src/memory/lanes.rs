//! Loads and stores for a row of lanes.
//!
//! Nearly always the whole row falls in one mapping. That is checked once, with SIMD, and the lanes
//! then move their data unchecked. Otherwise each lane goes its own way, and is blamed if it fails.

use std::mem::transmute_copy;

use wavehost_engine::AccessKind::{self, Read, Write};

use super::address::{Region, WORD};
use super::{Addresses, Memory, Outcome};
use crate::file::{Row, Words};
use crate::row::lanes_in;

/// Reads a word of an access of `BYTES` bytes, or all of a narrower one.
///
/// # Safety
/// Those bytes must be readable.
#[inline(always)]
pub unsafe fn read_word<const BYTES: usize>(from: *mut u8) -> u32 {
    // SAFETY: the caller's promise.
    unsafe {
        match BYTES {
            1 => from.read().into(),
            2 => from.cast::<u16>().read_unaligned().into(),
            _ => from.cast::<u32>().read_unaligned(),
        }
    }
}

/// Sixteen bytes that the host moves at once. Atomic loads and stores of 64 and 128 bits are ordinary
/// instructions, so an aligned access of either size must not tear.
#[cfg(target_arch = "x86_64")]
type Indivisible = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Indivisible = u128;

/// Reads `BYTES` bytes as words, which lie `pitch` apart.
///
/// # Safety
/// Those bytes must be readable.
#[inline(always)]
unsafe fn read_words<const BYTES: usize, const N: usize>(from: *mut u8, pitch: usize) -> [u32; N] {
    let whole = from.cast::<Indivisible>();
    // SAFETY: the caller's promise; and any bytes make words.
    unsafe {
        match BYTES {
            8 if pitch == WORD => transmute_copy(&from.cast::<u64>().read_unaligned()),
            16 if pitch == WORD && whole.is_aligned() => transmute_copy(&whole.read_volatile()),
            _ => std::array::from_fn(|n| read_word::<BYTES>(from.add(n * pitch))),
        }
    }
}

/// Writes the first `BYTES` bytes of `words`, which go `pitch` apart.
///
/// # Safety
/// Those bytes must be writable.
#[inline(always)]
pub unsafe fn write_words<const BYTES: usize, const N: usize>(
    to: *mut u8,
    pitch: usize,
    words: [u32; N],
) {
    let whole = to.cast::<Indivisible>();
    // SAFETY: the caller's promise.
    unsafe {
        match BYTES {
            1 => to.write(words[0] as u8),
            2 => to.cast::<u16>().write_unaligned(words[0] as u16),
            8 if pitch == WORD => to.cast::<u64>().write_unaligned(transmute_copy(&words)),
            16 if pitch == WORD && whole.is_aligned() => {
                whole.write_volatile(transmute_copy(&words))
            }
            _ => {
                for (n, word) in words.into_iter().enumerate() {
                    to.add(n * pitch).cast::<u32>().write_unaligned(word);
                }
            }
        }
    }
}

impl Memory<'_> {
    /// Loads `BYTES` bytes, which fill `N` words. Lanes that take no part are left as they are.
    #[inline(always)]
    pub fn load<const BYTES: usize, const N: usize>(
        &mut self,
        at: &Addresses,
        rows: &mut [Row; N],
    ) -> Outcome {
        let offsets = &mut Row::default();
        let Some(checked) = self.check::<BYTES>(at, offsets) else {
            return self.load_each(at, rows);
        };
        checked.for_each_lane(|lane| {
            // SAFETY: `check` vouched for the pointer.
            let words = unsafe { read_words::<BYTES, N>(checked.at(lane, 0), checked.pitch) };
            for (row, word) in rows.iter_mut().zip(words) {
                row.0[lane] = word;
            }
        });
        Ok(())
    }

    /// Stores the first `BYTES` bytes of `N` words.
    #[inline(always)]
    pub fn store<const BYTES: usize, const N: usize>(
        &mut self,
        at: &Addresses,
        words: [&Words; N],
    ) -> Outcome {
        assert_eq!(at.request.site.access(), Write);
        let offsets = &mut Row::default();
        let Some(checked) = self.check::<BYTES>(at, offsets) else {
            return self.store_each(at, &words);
        };
        checked.for_each_lane(|lane| {
            let words = std::array::from_fn(|n| words[n][lane]);
            // SAFETY: `check` vouched for the pointer, for writing.
            unsafe { write_words::<BYTES, N>(checked.at(lane, 0), checked.pitch, words) };
        });
        Ok(())
    }

    #[cold]
    fn load_each(&mut self, at: &Addresses, rows: &mut [Row]) -> Outcome {
        for lane in lanes_in(at.mask) {
            let mut bytes = [[0; WORD]; 4];
            let wanted = &mut bytes.as_flattened_mut()[..at.request.bytes as usize];
            self.move_lane(Read, at, lane, wanted)?;
            for (row, word) in rows.iter_mut().zip(bytes) {
                row.0[lane] = u32::from_le_bytes(word);
            }
        }
        Ok(())
    }

    #[cold]
    fn store_each(&mut self, at: &Addresses, words: &[&Words]) -> Outcome {
        for lane in lanes_in(at.mask) {
            let mut bytes =
                [0, 1, 2, 3].map(|n| words.get(n).map_or(0, |row| row[lane]).to_le_bytes());
            let given = &mut bytes.as_flattened_mut()[..at.request.bytes as usize];
            self.move_lane(Write, at, lane, given)?;
        }
        Ok(())
    }

    /// Reads or writes one lane's `bytes`, wherever they are.
    pub fn move_lane(
        &mut self,
        kind: AccessKind,
        at: &Addresses,
        lane: usize,
        bytes: &mut [u8],
    ) -> Outcome {
        let (site, blamed) = (at.request.site, Some(at.first_lane + lane as u32));
        let mut global = |address, bytes: &mut [u8]| match kind {
            Write => self.write(site, address, bytes, blamed),
            _ => self.read(site, address, bytes, blamed),
        };
        let local = (0..).map(|n| at.local(lane).wrapping_add(n));
        match at.region(lane) {
            Region::Global { origin } => global(origin.wrapping_add(at.low[lane].into()), bytes),
            Region::Scratch => bytes.chunks_mut(1).zip(local).try_for_each(|(byte, private)| {
                global(at.base.wrapping_add(at.swizzle(private, lane).into()), byte)
            }),
            Region::Lds => {
                for (byte, address) in bytes.iter_mut().zip(local) {
                    let mut nowhere = 0;
                    let held = self.lds.get_mut(address as usize).unwrap_or(&mut nowhere);
                    if kind == Write { *held = *byte } else { *byte = *held }
                }
                Ok(())
            }
        }
    }
}
