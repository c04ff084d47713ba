//! Copies that no one GPU can make: with pageable memory, or between GPUs that are not peers.

use std::ops::Range;

use super::copier::Copier;
use super::geometry::{Extent, Layout};
use super::route::Route;
use super::side::{Place, Side};
use crate::device::Device;
use crate::hsa::LockedPages;
use crate::prelude::*;
use crate::process::PAGE_SIZE;
use crate::queue::note_outside_write;
use crate::stream::Job;

/// From this size on, locking pages is quicker than copying them to a staging buffer.
const SMALLEST_LOCKED_COPY: usize = 1 << 20;
const MOST_LOCKED_AT_ONCE: usize = 256 << 20;
const MOST_STAGED_AT_ONCE: usize = 4 << 20;

pub(super) fn run(route: &Route) -> Result {
    let Route { copier, to, from, extent, .. } = *route;
    if to.owner().is_none() && from.owner().is_none() {
        return hop(copier, to, from, extent).inspect(|()| note_outside_write());
    }
    extent.pieces(MOST_LOCKED_AT_ONCE).try_for_each(|piece| {
        let (to, from, extent) = (to.at(piece.origin), from.at(piece.origin), piece.extent);
        match (to.place, from.place) {
            (Place::Device(device), Place::Pageable)
                if let Some(lock) = Lock::new(copier, device, from.layout, extent) =>
            {
                hop(copier, to, lock.side, extent)
            }
            (Place::Pageable, Place::Device(device))
                if let Some(lock) = Lock::new(copier, device, to.layout, extent) =>
            {
                hop(copier, lock.side, from, extent)
            }
            (Place::Pinned(_), _) | (_, Place::Pinned(_)) => hop(copier, to, from, extent),
            _ => through_staging(Route { to, from, extent, ..*route }),
        }
    })
}

/// The pieces take two buffers in turn, so that the host fills or empties one while a GPU has the other.
fn through_staging(Route { copier, device, to, from, extent }: Route) -> Result {
    let lend = || copier.memory.staging.lend(device, extent.size().min(MOST_STAGED_AT_ONCE));
    let buffers = [Some(lend()?), (extent.size() > MOST_STAGED_AT_ONCE).then(lend).transpose()?];
    let mut pieces = extent.pieces(MOST_STAGED_AT_ONCE).zip(buffers.iter().flatten().cycle());
    let mut filled = None;
    loop {
        let next = pieces.next().map(|(piece, buffer)| (piece, Side::staged(buffer, piece.extent)));
        let fill = next.map(|(piece, staged)| (staged, from.at(piece.origin), piece.extent));
        let empty = std::mem::replace(&mut filled, next)
            .map(|(piece, staged)| (to.at(piece.origin), staged, piece.extent));
        match (fill, empty) {
            (None, None) => return Ok(()),
            (Some((to, from, extent)), None) | (None, Some((to, from, extent))) => {
                hop(copier, to, from, extent)?
            }
            (Some(fill), Some(empty)) if from.owner().is_some() => overlap(copier, fill, empty)?,
            (Some(fill), Some(empty)) => overlap(copier, empty, fill)?,
        }
    }
}

/// A destination, a source, and how much to copy.
type Hop = (Side, Side, Extent);

/// Has a device start the first hop, which involves its memory, and makes the second meanwhile.
fn overlap(copier: &'static Copier, (to, from, extent): Hop, second: Hop) -> Result {
    let owner = to.owner().or(from.owner()).expect("one side is device memory");
    copier.streams.run(owner, |timeline| {
        Route::new(copier, owner, to, from, extent).submit(timeline)?;
        hop(copier, second.0, second.1, second.2)
    })
}

/// Copies within host memory, or has a device copy between its own and pinned memory.
pub(super) fn hop(copier: &'static Copier, to: Side, from: Side, extent: Extent) -> Result {
    if let Some(owner) = to.owner().or(from.owner()) {
        return Route::new(copier, owner, to, from, extent).run();
    }
    let (to, from) =
        to.host_layout().zip(from.host_layout()).expect("neither side is device memory");
    for origin in (0..extent.depth).flat_map(|z| (0..extent.height).map(move |y| [0, y, z])) {
        let (to, from) = (to.at(origin).start.pointer::<u8>(), from.at(origin).start.pointer());
        // SAFETY: both rows are host memory that the program, or a staging buffer, vouches for.
        unsafe { to.copy_from(from, extent.width) };
    }
    Ok(())
}

/// Pageable memory, pinned for the length of one copy.
struct Lock {
    side: Side,
    _locked: LockedPages,
    _claim: Claim,
}

struct Claim(&'static Copier, Range<Address>);

impl Lock {
    /// None if staging is the better way, or the only one: read-only pages cannot be locked.
    fn new(
        copier: &'static Copier,
        device: &Device,
        layout: Layout,
        extent: Extent,
    ) -> Option<Self> {
        if !extent.is_linear() || extent.width < SMALLEST_LOCKED_COPY {
            return None;
        }
        let claim = Claim::new(copier, layout.start, extent.width)?;
        let locked =
            LockedPages::new(layout.start, extent.width, &[device.agent], device.pools.host_fine)
                .ok()?;
        let side = Side { layout: Layout::linear(locked.gpu), place: Place::Pinned(layout.start) };
        Some(Self { side, _locked: locked, _claim: claim })
    }
}

impl Claim {
    fn new(copier: &'static Copier, start: Address, size: usize) -> Option<Self> {
        let pages = Address(start.0 / PAGE_SIZE * PAGE_SIZE)
            ..Address((start + size).0.next_multiple_of(PAGE_SIZE));
        let mut locked = copier.locked.lock();
        let is_taken =
            locked.iter().any(|other| other.start < pages.end && pages.start < other.end);
        if is_taken || copier.memory.ledger.overlaps_any(pages.start, pages.end - pages.start) {
            return None;
        }
        locked.push(pages.clone());
        Some(Self(copier, pages))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.locked.lock().retain(|other| *other != self.1);
    }
}
