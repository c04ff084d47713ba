//! What the program has let go of while a GPU may still be using it.
//!
//! Where AMD's runtime would not wait, we do not either, but neither is anything pulled from under
//! a running kernel: it is kept here until the work that was queued by then has finished.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::device::Device;
use crate::error::Result;
use crate::queue::Fence;
use crate::waiting::{Disposal, Remapping};

struct Retired {
    _object: Box<dyn Send>,
    until: Vec<Fence>,
}

static RETIRED: Mutex<VecDeque<Retired>> = Mutex::new(VecDeque::new());

impl Disposal {
    /// Waits for `owner`'s streams, if this disposal does.
    pub fn wait_on(self, owner: &Device) -> Result {
        if self.waits() { owner.streams.synchronize() } else { Ok(()) }
    }
}

impl Remapping {
    pub fn wait_on(self, device: &'static Device) -> Result {
        if self.waits() { device.null_stream().synchronize() } else { Ok(()) }
    }
}

/// Drops `object` once `users` have finished what they have been given so far.
pub fn retire<'a>(
    object: impl Send + 'static,
    users: impl IntoIterator<Item = &'a Device>,
) -> Result {
    let streams = users.into_iter().flat_map(|device| device.streams.all());
    let until = streams.filter_map(|stream| stream.fence().transpose()).collect::<Result<_>>()?;
    let retired = Retired { _object: Box::new(object), until };
    if !retired.is_unused() {
        RETIRED.lock().push_back(retired);
    }
    sweep();
    Ok(())
}

/// Drops what is no longer in use. It stops at the first that is, so as to cost nothing much, and
/// sends that to the back, so that it holds up no other for long.
pub fn sweep() {
    loop {
        let mut retired = RETIRED.lock();
        let Some(first) = retired.pop_front() else { return };
        if !first.is_unused() {
            return retired.push_back(first);
        }
        // Its destructor may take other locks.
        drop(retired);
    }
}

impl Retired {
    fn is_unused(&self) -> bool {
        self.until.iter().all(Fence::is_complete)
    }
}
