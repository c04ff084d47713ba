//! Sleeping in the driver until a signal may have changed.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use smallvec::SmallVec;
use wavehost_kfd::uapi::EventData;
use wavehost_kfd::{Event, EventKind, EventPage, Kfd};

use crate::Result;
use crate::chip::Chip;

/// Their ids stay below 256, which is all of an id that a gfx9 wave's interrupt can carry.
pub(super) const SHARED_EVENTS: usize = 128;
/// About what an interrupt and a reschedule would cost.
pub(super) const SPIN: Duration = Duration::from_micros(30);
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(8);
/// For a sleep that should end with an interrupt, but may miss it.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// The driver counts timeouts in these.
const DRIVER_RESOLUTION: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtLeast,
}

/// A test of a signal's value against an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub Comparison, pub i64);

impl Condition {
    /// What becomes true of a completion signal.
    pub const DONE: Self = Self(Comparison::Less, 1);

    pub fn holds(self, value: i64) -> bool {
        let Self(comparison, operand) = self;
        match comparison {
            Comparison::Equal => value == operand,
            Comparison::NotEqual => value != operand,
            Comparison::Less => value < operand,
            Comparison::AtLeast => value >= operand,
        }
    }
}

/// Makes the process's events.
pub(crate) struct Events {
    pub(super) home: &'static Chip,
    page: OnceCell<EventPage>,
}

impl Events {
    pub(super) fn new(home: &'static Chip) -> Self {
        Self { home, page: OnceCell::new() }
    }

    pub(super) fn page(&self) -> Result<&EventPage> {
        Ok(self.page.get_or_try_init(|| EventPage::new(&self.home.device))?)
    }

    pub fn create(&self, kind: EventKind) -> Result<Event> {
        Ok(self.page()?.create(kind)?)
    }
}

/// As much of a signal as it takes to wait for it.
pub(super) struct Waitable {
    pub value: &'static AtomicI64,
    /// Where a GPU writes to raise an interrupt, if it is to.
    pub mailbox: &'static AtomicU64,
    pub event_index: usize,
    pub event: &'static OnceCell<Event>,
    pub sleepers: AtomicU32,
}

impl Waitable {
    pub fn event(&self) -> &'static Event {
        self.event.get().expect("a signal gets its event before it is handed out")
    }

    pub fn is_polled(&self) -> bool {
        self.mailbox.load(Ordering::Relaxed) == 0
    }

    #[inline]
    pub fn update<T>(&self, operation: impl FnOnce(&AtomicI64) -> T) -> T {
        let result = operation(self.value);
        // A waiter counts itself and then reads the value, so one of us sees the other.
        if self.sleepers.load(Ordering::SeqCst) > 0 {
            self.event().set();
        }
        result
    }
}

/// While this lives, the host's changes to a signal set its event.
pub(super) struct Sleeper(pub &'static Waitable);

impl Sleeper {
    pub fn new(signal: &'static Waitable) -> Self {
        signal.sleepers.fetch_add(1, Ordering::SeqCst);
        Self(signal)
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.sleepers.fetch_sub(1, Ordering::SeqCst);
    }
}

/// One sleep in the driver. Add what should end it, *then* test the conditions, then take it.
#[derive(Default)]
pub(super) struct Sleep {
    events: SmallVec<[&'static Event; 4]>,
    pub tickets: SmallVec<[EventData; 4]>,
    /// A bit for each shared event that has been added.
    added: u128,
    /// Whether a change may come without an interrupt, so that the sleep must end by itself.
    pub bounded: bool,
    /// Whether that is the usual case, so that the first naps should be short.
    polled: bool,
}

const _: () = assert!(SHARED_EVENTS <= u128::BITS as usize);

impl Sleep {
    pub fn clear(&mut self) {
        self.events.clear();
        self.tickets.clear();
        (self.added, self.bounded, self.polled) = (0, false, false);
    }

    pub fn add_event(&mut self, event: &'static Event) {
        self.events.push(event);
        self.tickets.push(event.ticket());
    }

    pub fn add_signal(&mut self, signal: &Waitable) {
        let bit = 1 << signal.event_index;
        if self.added & bit == 0 {
            self.added |= bit;
            self.add_event(signal.event());
        }
        self.polled |= signal.is_polled();
    }

    /// Sleeps for at most `limit`, having already waited for `waited`.
    pub fn take(&mut self, kfd: &Kfd, waited: Duration, limit: Option<Duration>) {
        // Without ages, one of two waiters can take the wake-up that both need.
        let may_miss = self.added != 0 && !kfd.has_event_ages();
        let nap = match self.bounded || self.polled {
            true => Some(nap_after(waited)),
            false => may_miss.then(|| (waited / 4).clamp(SHORTEST_NAP, LONGEST_SLEEP)),
        };
        let timeout = nap.into_iter().chain(limit).min();
        match timeout {
            Some(short) if short < DRIVER_RESOLUTION && (self.polled || timeout == limit) => {
                thread::sleep(short.min(nap_after(waited)));
            }
            _ => match kfd.wait(&mut self.tickets, timeout) {
                Ok(_) => {
                    self.events.iter().zip(&self.tickets).for_each(|(e, ticket)| e.redeem(ticket))
                }
                Err(error) => {
                    log::debug!("polling, because {error}");
                    thread::sleep(nap_after(waited));
                }
            },
        }
    }
}

/// Polling at this interval adds at most a quarter to any wait, and costs an idle process little.
fn nap_after(waited: Duration) -> Duration {
    (waited / 4).clamp(SHORTEST_NAP, LONGEST_NAP)
}

/// Paces a loop that waits for something that no event announces, such as room in a ring.
pub(crate) struct Backoff(Instant);

impl Backoff {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn pause(&self) {
        match self.0.elapsed() {
            waited if waited < SPIN => thread::yield_now(),
            waited => thread::sleep(nap_after(waited)),
        }
    }
}
