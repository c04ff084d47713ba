//! Waiting for signals: a brief spin, then sleep.

use std::time::{Duration, Instant};
use std::{hint, thread};

use smallvec::SmallVec;

use super::handle::SignalRef;
use super::sleep::{Condition, SPIN, Sleep, Sleeper};

/// After this a spinning thread offers its core to others, one of which may be doing the work.
const SPIN_WITHOUT_YIELDING: Duration = Duration::from_micros(2);
const EAGER_SPIN: Duration = Duration::from_micros(200);

/// How long and how hard to wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait {
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// Spin for longer, and notice even a change that comes without an interrupt.
    pub eager: bool,
}

impl Wait {
    pub fn up_to(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), eager: false }
    }

    /// Waits until `test`, whose answer depends on `signals`, has one.
    pub fn until<T>(self, signals: &[SignalRef], mut test: impl FnMut() -> Option<T>) -> Option<T> {
        let mut found = test();
        if found.is_some() {
            return found;
        }
        let start = Instant::now();
        let spin =
            if self.eager { EAGER_SPIN } else { SPIN }.min(self.timeout.unwrap_or(Duration::MAX));
        while found.is_none() {
            match start.elapsed() {
                waited if waited >= spin => return self.sleep_until(start, signals, test),
                waited if waited >= SPIN_WITHOUT_YIELDING => thread::yield_now(),
                _ => hint::spin_loop(),
            }
            found = test();
        }
        found
    }

    fn sleep_until<T>(
        self,
        start: Instant,
        signals: &[SignalRef],
        mut test: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let kfd = signals.first()?.slot().signals.kfd;
        let _counted: SmallVec<[_; 4]> =
            signals.iter().map(|it| Sleeper::new(it.waitable())).collect();
        let mut sleep = Sleep::default();
        loop {
            sleep.clear();
            sleep.bounded = self.eager;
            signals.iter().for_each(|signal| sleep.add_signal(signal.waitable()));
            let found = test();
            let waited = start.elapsed();
            let left = self.timeout.map(|timeout| timeout.saturating_sub(waited));
            if found.is_some() || left == Some(Duration::ZERO) {
                return found;
            }
            sleep.take(kfd, waited, left);
        }
    }
}

impl SignalRef {
    /// Waits for `condition`, and returns the last value seen: at a timeout, it does not hold.
    pub fn wait(self, condition: Condition, wait: Wait) -> i64 {
        let met = wait.until(&[self], || Some(self.get()).filter(|&value| condition.holds(value)));
        met.unwrap_or_else(|| self.get())
    }
}
