//! What the program has let go of while a GPU may still be using it.
//!
//! Where AMD's runtime would not wait, we do not either, but neither is anything pulled from under
//! a running kernel: it is kept here until the work that was queued by then has finished.

use std::collections::VecDeque;

use wavehost_host::sync::parking::Mutex;

use crate::queue::Fence;

struct Retired {
    _object: Box<dyn Send>,
    until: Vec<Fence>,
}

pub struct Retirement(Mutex<VecDeque<Retired>>);

impl Retirement {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    /// Drops `object` once these fences have completed.
    pub fn keep(&self, object: impl Send + 'static, until: Vec<Fence>) {
        let retired = Retired { _object: Box::new(object), until };
        if !retired.is_unused() {
            self.0.lock().push_back(retired);
        }
        self.sweep();
    }

    /// Drops what is no longer in use. It stops at the first that is, so as to cost nothing much, and
    /// sends that to the back, so that it holds up no other for long.
    pub fn sweep(&self) {
        loop {
            let mut retired = self.0.lock();
            let Some(first) = retired.pop_front() else { return };
            if !first.is_unused() {
                return retired.push_back(first);
            }
            // Its destructor may take other locks.
            drop(retired);
        }
    }
}

impl Retired {
    fn is_unused(&self) -> bool {
        self.until.iter().all(Fence::is_complete)
    }
}
