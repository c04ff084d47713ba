//! Atomics for a row of lanes.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use wavehost_engine::{AccessKind, FaultKind};
use wavehost_isa::ir::{AtomicOp, Type};

use super::address::{Region, WORD};
use super::{Addresses, Memory, Outcome};
use crate::file::{Row, Words};
use crate::row::lanes_in;

impl Memory<'_> {
    /// Applies `op` to `N` words in each lane, lowest lane first, and gives what memory held.
    #[inline(always)]
    pub fn atomic<const BYTES: usize, const N: usize>(
        &mut self,
        at: &Addresses,
        op: AtomicOp,
        operands: [[&Words; N]; 2],
        old: &mut [Row; N],
    ) -> Outcome {
        assert_eq!(at.request.site.access(), AccessKind::Write);
        let [data, compare] = operands.map(|rows| {
            move |lane: usize| (0..N).fold(0, |bits, n| bits | u64::from(rows[n][lane]) << (32 * n))
        });
        let mut keep = |lane: usize, bits: u64| {
            (old[N - 1].0[lane], old[0].0[lane]) = ((bits >> 32) as u32, bits as u32);
        };
        if let Some(lane) = lanes_in(at.mask).next()
            && let Region::Global { origin } = at.region(lane)
        {
            self.gpu.note_atomic(origin.wrapping_add(at.low[lane].into()), op);
        }
        let offsets = &mut Row::default();
        let checked = self.check::<BYTES>(at, offsets).filter(|it| it.pitch == WORD);
        for lane in lanes_in(at.mask) {
            let (data, compare) = (data(lane), compare(lane));
            let held = match checked.map(|checked| (checked.at(lane, 0), checked.is_lds)) {
                // SAFETY: `check` vouched for the pointer, and only this thread has the LDS.
                Some((host, true)) => unsafe { update::<BYTES>(host, op, data, compare) },
                Some((host, false)) if host.addr().is_multiple_of(BYTES) => {
                    // SAFETY: `check` vouched for the pointer, and it is aligned.
                    unsafe { update_atomically::<BYTES>(host, op, data, compare) }
                }
                _ => self.atomic_alone::<BYTES>(at, lane, op, data, compare)?,
            };
            keep(lane, held);
        }
        Ok(())
    }

    /// Adds to words of LDS in every lane, as counting does, unless the access is any other.
    #[inline(always)]
    pub fn add_in_lds(&mut self, at: &Addresses, data: &Words) -> Option<()> {
        const AT_ONCE: usize = 4;
        let offsets = &mut Row::default();
        let checked = self.check::<WORD>(at, offsets)?;
        (checked.is_lds && at.mask == u32::MAX).then_some(())?;
        for (first, &terms) in (0..).step_by(AT_ONCE).zip(data.as_chunks::<AT_ONCE>().0) {
            // Many hosts hold a load back until they know where the stores before it go.
            let places: [_; AT_ONCE] = std::array::from_fn(|lane| checked.at(first + lane, 0));
            for (place, term) in places.into_iter().zip(terms) {
                // SAFETY: `check` vouched for the pointer, and only this thread has the LDS.
                unsafe { update::<WORD>(place, AtomicOp::Add, term.into(), 0) };
            }
        }
        Some(())
    }

    #[cold]
    pub fn atomic_alone<const BYTES: usize>(
        &mut self,
        at: &Addresses,
        lane: usize,
        op: AtomicOp,
        data: u64,
        compare: u64,
    ) -> Result<u64, super::Faulted> {
        let Region::Global { origin } = at.region(lane) else {
            let mut bytes = [0; 8];
            self.move_lane(AccessKind::Read, at, lane, &mut bytes[..BYTES])?;
            let old = u64::from_le_bytes(bytes);
            let mut new = op.apply(type_of::<BYTES>(), old, data, compare).to_le_bytes();
            return self.move_lane(AccessKind::Write, at, lane, &mut new[..BYTES]).map(|()| old);
        };
        let address = origin.wrapping_add(at.low[lane].into());
        let blamed = Some(at.first_lane + lane as u32);
        match self.host(at.request.site, address, BYTES as u32) {
            None => Err(self.page_fault(address, BYTES as u32, at.request.site, blamed)),
            Some(host) if host.addr().is_multiple_of(BYTES) => {
                // SAFETY: `host` checked the range for writing, and it is aligned.
                Ok(unsafe { update_atomically::<BYTES>(host, op, data, compare) })
            }
            Some(_) => Err(self.fail(FaultKind::MemoryViolation { address }, blamed)),
        }
    }
}

const fn type_of<const BYTES: usize>() -> Type {
    if BYTES == 8 { Type::B64 } else { Type::B32 }
}

/// # Safety
/// `BYTES` bytes at `host` must be writable, and used by no other thread.
#[inline(always)]
unsafe fn update<const BYTES: usize>(host: *mut u8, op: AtomicOp, data: u64, compare: u64) -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the caller's promise.
    unsafe { host.copy_to_nonoverlapping(bytes.as_mut_ptr(), BYTES) };
    let old = u64::from_le_bytes(bytes);
    let new = match op {
        AtomicOp::Add => old.wrapping_add(data),
        _ => op.apply(type_of::<BYTES>(), old, data, compare),
    };
    // SAFETY: the caller's promise.
    unsafe { host.copy_from_nonoverlapping(new.to_le_bytes().as_ptr(), BYTES) };
    old
}

/// # Safety
/// `BYTES` bytes at `host` must be writable and aligned.
#[inline(always)]
unsafe fn update_atomically<const BYTES: usize>(
    host: *mut u8,
    op: AtomicOp,
    data: u64,
    compare: u64,
) -> u64 {
    let new = |old: u64| op.apply(type_of::<BYTES>(), old, data, compare);
    if BYTES == 8 {
        // SAFETY: the caller's promise.
        let word = unsafe { AtomicU64::from_ptr(host.cast()) };
        match op {
            AtomicOp::Add => word.fetch_add(data, SeqCst),
            _ => word.update(SeqCst, SeqCst, new),
        }
    } else {
        // SAFETY: the caller's promise.
        let word = unsafe { AtomicU32::from_ptr(host.cast()) };
        u64::from(match op {
            AtomicOp::Add => word.fetch_add(data as u32, SeqCst),
            _ => word.update(SeqCst, SeqCst, |old| new(old.into()) as u32),
        })
    }
}
