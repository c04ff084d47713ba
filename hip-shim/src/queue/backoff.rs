//! Waiting by polling.

use std::time::Duration;

use crate::error::Result;
use crate::fault;

/// Paces a loop that polls for something that no signal announces.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    const SHORTEST: Duration = Duration::from_micros(10);
    const LONGEST: Duration = Duration::from_millis(2);

    /// How long to leave before the next look.
    pub fn lengthen(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Self::SHORTEST, Self::LONGEST);
        self.0
    }

    /// Fails if a GPU has faulted, since then the wait may never end.
    pub fn pause(&mut self) -> Result {
        std::thread::sleep(self.lengthen());
        fault::check()
    }
}
