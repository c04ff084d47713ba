//! Events: sleeping until a GPU or another thread has something to say.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use wavehost_host::sync::Mutex;

use crate::process::insist;
use crate::uapi::{self, AllocFlags, event_type};
use crate::{Buffer, Gpu, GpuAddress, Kfd, Result, rank};

const MAILBOX_SIZE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// Set by [`Event::set`], or by a GPU that writes the mailbox and interrupts.
    Signal,
    /// Set for good at a page fault.
    MemoryFault,
    /// Set for good when a GPU is reset.
    Reset,
}

/// The mailboxes of the process's events. The driver accepts one page and never lets it go.
pub struct EventPage {
    kfd: &'static Kfd,
    mailboxes: Buffer,
    introduced: Mutex<bool, rank::Record>,
}

impl EventPage {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let flags = AllocFlags::GTT
            | AllocFlags::WRITABLE
            | AllocFlags::EXECUTABLE
            | AllocFlags::NO_SUBSTITUTE
            | AllocFlags::COHERENT
            | AllocFlags::UNCACHED;
        let size = u64::from(uapi::SIGNAL_EVENT_LIMIT) * MAILBOX_SIZE;
        let mailboxes = Buffer::allocate(gpu, size, flags)?;
        Ok(Self { kfd: gpu.kfd, mailboxes, introduced: Mutex::new(false) })
    }

    /// Lets `gpu` set events.
    pub fn map(&self, gpu: &Gpu) -> Result<()> {
        self.mailboxes.map(gpu)
    }

    pub fn create(&self, kind: EventKind) -> Result<Event> {
        let mut introduced = self.introduced.lock();
        let request = uapi::CreateEvent {
            event_page_offset: if *introduced { 0 } else { self.mailboxes.handle },
            event_type: match kind {
                EventKind::Signal => event_type::SIGNAL,
                EventKind::MemoryFault => event_type::MEMORY,
                EventKind::Reset => event_type::HW_EXCEPTION,
            },
            // A fault has no age. If its event reset itself, one that came just as a wait was ending
            // for another reason would be lost.
            auto_reset: (kind == EventKind::Signal).into(),
            ..Default::default()
        };
        let created = self.kfd.ask(request)?;
        *introduced = true;
        let has_age = kind == EventKind::Signal && self.kfd.has_event_ages();
        Ok(Event {
            kfd: self.kfd,
            kind,
            id: created.event_id,
            mailbox: self.mailboxes.address() + u64::from(created.event_slot_index) * MAILBOX_SIZE,
            age: AtomicU64::new(has_age.into()),
        })
    }
}

pub struct Event {
    kfd: &'static Kfd,
    kind: EventKind,
    id: u32,
    mailbox: GpuAddress,
    /// The greatest age that any waiter has seen, or zero if the event has none.
    age: AtomicU64,
}

impl Event {
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Where a GPU stores the id before it interrupts. Only signal events have one.
    pub fn mailbox(&self) -> GpuAddress {
        self.mailbox
    }

    pub fn set(&self) {
        insist(|| self.kfd.ask(uapi::SetEvent { event_id: self.id, pad: 0 }));
    }

    /// An entry for [`Kfd::wait`], which returns at once if the event is set from now on.
    /// Take it *before* testing the condition that the event announces.
    pub fn ticket(&self) -> uapi::EventData {
        let payload = [self.age.load(Ordering::SeqCst), 0, 0, 0];
        uapi::EventData { payload, event_id: self.id, ..Default::default() }
    }

    /// Whether a fault's event has been set, given its ticket after a wait.
    pub fn tells_of_fault(&self, ticket: &uapi::EventData) -> bool {
        let may_be_blank = self.kind == EventKind::Reset && !self.kfd.describes_resets();
        ticket.payload != [0; 4]
            || may_be_blank && self.kfd.wait(&mut [self.ticket()], Some(Duration::ZERO)) == Ok(true)
    }

    /// Learns the event's age from a ticket that has been waited on.
    pub fn redeem(&self, ticket: &uapi::EventData) {
        if self.kind == EventKind::Signal {
            self.age.fetch_max(ticket.payload[0], Ordering::SeqCst);
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        insist(|| self.kfd.ask(uapi::DestroyEvent { event_id: self.id, pad: 0 }));
    }
}

impl Kfd {
    /// Sleeps until any of the events is set, and fills in the tickets of those that were.
    /// Says whether one was.
    pub fn wait(&self, tickets: &mut [uapi::EventData], timeout: Option<Duration>) -> Result<bool> {
        let milliseconds = |time: Duration| time.as_nanos().div_ceil(1_000_000).try_into().ok();
        let request = uapi::WaitEvents {
            events_ptr: tickets.as_mut_ptr() as u64,
            num_events: tickets.len() as u32,
            timeout: timeout.and_then(milliseconds).unwrap_or(uapi::WAIT_FOREVER),
            ..Default::default()
        };
        // SAFETY: the pointer leads to that many entries.
        Ok(unsafe { self.call(request) }?.wait_result == uapi::wait_result::COMPLETE)
    }
}
