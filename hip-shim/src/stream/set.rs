//! The streams of one device.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Kind, Stream};
use crate::device::Device;
use crate::error::Result;
use crate::fault;
use crate::queue::{Placement, Priority};

#[derive(Default)]
pub struct StreamSet {
    null: OnceLock<Arc<Stream>>,
    /// By id. Includes abandoned streams, until their work has finished.
    all: Mutex<BTreeMap<u64, Arc<Stream>>>,
    /// How many streams the last sweep left.
    survivors: AtomicUsize,
    /// The blocking streams that have had work since the null stream last waited for them.
    unjoined: Mutex<Vec<Arc<Stream>>>,
    any_unjoined: AtomicBool,
    null_submissions: AtomicU64,
}

/// A stream without a handle, which is abandoned when this is dropped.
pub struct OwnedStream(pub(super) Arc<Stream>);

impl Deref for OwnedStream {
    type Target = Arc<Stream>;

    fn deref(&self) -> &Arc<Stream> {
        &self.0
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Stream {
    /// Lets the device forget the stream once its work has finished.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Release);
    }
}

impl StreamSet {
    pub fn null(&self, device: &'static Device) -> &Arc<Stream> {
        self.null.get_or_init(|| {
            Stream::new(device, Kind::Null, Placement::Shared(Priority::Normal), None)
        })
    }

    pub fn all(&self) -> Vec<Arc<Stream>> {
        self.all.lock().values().cloned().collect()
    }

    pub fn synchronize(&self) -> Result {
        wait_for_all(self.all().iter())
    }

    pub(super) fn add(&self, stream: Arc<Stream>) {
        // Sweeping only when the set has doubled keeps creation cheap however many there are.
        if self.all.lock().len() > 2 * self.survivors.load(Ordering::Relaxed) {
            self.sweep();
        }
        self.all.lock().insert(stream.id, stream);
    }

    /// Forgets a stream that has no unfinished work.
    pub(super) fn remove(&self, stream: &Arc<Stream>) {
        self.all.lock().remove(&stream.id);
        self.unjoined.lock().retain(|other| !Arc::ptr_eq(other, stream));
    }

    fn sweep(&self) {
        let is_finished = |stream: &&Arc<Stream>| {
            stream.is_abandoned.load(Ordering::Acquire)
                && stream.state.try_lock().is_some_and(|mut state| state.is_idle() == Ok(true))
        };
        self.all().iter().filter(is_finished).for_each(|stream| self.remove(stream));
        self.survivors.store(self.all.lock().len(), Ordering::Relaxed);
    }

    pub(super) fn list(&self, stream: Arc<Stream>) {
        let mut unjoined = self.unjoined.lock();
        unjoined.push(stream);
        self.any_unjoined.store(true, Ordering::Release);
    }

    pub(super) fn unjoined(&self) -> Vec<Arc<Stream>> {
        if self.any_unjoined.load(Ordering::Acquire) {
            self.unjoined.lock().clone()
        } else {
            Vec::new()
        }
    }

    /// Takes each unjoined stream off the list, for the null stream to wait for.
    pub(super) fn join(&self, mut wait_for: impl FnMut(&Arc<Stream>) -> Result) -> Result {
        if !self.any_unjoined.load(Ordering::Acquire) {
            return Ok(());
        }
        let streams: SmallVec<[_; 8]> = {
            let mut unjoined = self.unjoined.lock();
            self.any_unjoined.store(false, Ordering::Release);
            unjoined.drain(..).collect()
        };
        let mut outcome = Ok(());
        for stream in &streams {
            outcome = outcome.and(wait_for(stream));
        }
        outcome
    }

    pub(super) fn count_null_submission(&self) {
        self.null_submissions.fetch_add(1, Ordering::Release);
    }

    pub(super) fn null_submissions(&self) -> u64 {
        self.null_submissions.load(Ordering::Acquire)
    }
}

/// Waits for what `streams` hold now, and not for what other threads add meanwhile.
pub(super) fn wait_for_all<'a>(streams: impl Iterator<Item = &'a Arc<Stream>> + Clone) -> Result {
    fault::check()?;
    let fences: Result<SmallVec<[_; 8]>> = streams.clone().map(Stream::fence).collect();
    fences?.iter().flatten().try_for_each(|fence| fence.wait())?;
    streams.into_iter().try_for_each(|stream| stream.state.lock().backlog.take_error())
}
