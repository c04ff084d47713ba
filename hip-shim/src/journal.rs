//! What HIP tells `wavehost trace` and `wavehost check --leaks`. Without them it does nothing.
//!
//! When work ran is for the tracer to say, from below HSA. We say which call and stream it came from.

use std::cell::Cell;

use once_cell::race::OnceBox;
use wavehost_abi::hsa::hsa_signal_t;
use wavehost_journal::{self as journal, Id, Journal, Purpose, Record, Topic, now};

use crate::error::{Texts, status};
use crate::prelude::*;

struct Journals {
    timeline: Option<Journal>,
    allocations: Option<Journal>,
}

thread_local! {
    static CALL: Cell<(Id, &'static str)> = const { Cell::new((Id::NONE, "")) };
    static CAUSE: Cell<Cause> = const { Cell::new(Cause::NONE) };
}

#[inline]
fn journals() -> Option<&'static Journals> {
    static JOURNALS: OnceBox<Option<Journals>> = OnceBox::new();
    let open = || match [Topic::Timeline, Topic::Allocations].map(Journal::of) {
        [None, None] => Box::new(None),
        [timeline, allocations] => Box::new(Some(Journals { timeline, allocations })),
    };
    JOURNALS.get_or_init(open).as_ref()
}

#[inline]
fn timeline() -> Option<&'static Journal> {
    journals()?.timeline.as_ref()
}

/// An export that is running.
pub struct Call {
    start: u64,
    /// The call that was running on this thread before, if the program has re-entered us.
    outer: (Id, &'static str),
}

impl Call {
    /// Calls that only the compiler makes are left out.
    #[inline]
    pub fn begin(name: &'static str) -> Option<Self> {
        let is_wanted = !name.starts_with("__") && journals().is_some();
        is_wanted.then(|| Self { outer: CALL.replace((Id::new(), name)), start: now() })
    }

    #[cold]
    pub fn end(self, result: Result) {
        let (id, name) = CALL.replace(self.outer);
        let Some(journal) = timeline() else { return };
        let error = result.is_err().then(|| Texts::or_unknown(status(result)).name);
        journal.write(Record::Call {
            time: self.start..now(),
            id,
            name: name.to_owned(),
            // SAFETY: it has no preconditions.
            thread: unsafe { libc::syscall(libc::SYS_gettid) } as u32,
            error: error.map(|name| name.to_string_lossy().into_owned()),
        });
    }
}

/// Why a GPU is given something: a call, and a stream.
#[derive(Clone, Copy)]
pub struct Cause(Id);

impl Cause {
    pub const NONE: Self = Self(Id::NONE);

    /// That of the work which the running call puts in `stream`. None is for the host's own work.
    #[inline]
    pub fn of(stream: journal::Stream, purpose: impl FnOnce() -> Option<Purpose>) -> Self {
        let Some(journal) = timeline() else { return Self::NONE };
        // One command may be done as several.
        if CAUSE.get().0 != Id::NONE {
            return CAUSE.get();
        }
        purpose().map_or(Self::NONE, |purpose| Self::record(journal, stream, purpose))
    }

    #[cold]
    fn record(journal: &Journal, stream: journal::Stream, purpose: Purpose) -> Self {
        let id = Id::new();
        journal.write(Record::Work { id, call: CALL.get().0, stream, purpose });
        Self(id)
    }

    /// Makes this the cause of all that `submit` gives a GPU.
    #[inline]
    pub fn during<T>(self, submit: impl FnOnce() -> T) -> T {
        let outer = (self.0 != Id::NONE).then(|| CAUSE.replace(self));
        let outcome = submit();
        outer.inspect(|&outer| CAUSE.set(outer));
        outcome
    }
}

/// What a dispatch packet that is written now should carry for the tracer.
#[inline]
pub fn packet_mark() -> Option<u64> {
    timeline().map(|_| CAUSE.get().0.0)
}

pub fn starting_copy(done: hsa_signal_t) {
    if let Some(journal) = timeline() {
        journal.write(Record::EngineCopy { work: CAUSE.get().0, signal: done.handle });
    }
}

pub fn allocated(base: Address, size: usize) {
    if let Some(Journals { allocations: Some(journal), .. }) = journals() {
        let (address, call) = (journal::Address(base.0 as u64), CALL.get().1.to_owned());
        journal.write(Record::Allocated { address, size: size as u64, call });
    }
}

pub fn freed(base: Address) {
    if let Some(Journals { allocations: Some(journal), .. }) = journals() {
        journal.write(Record::Freed { address: journal::Address(base.0 as u64) });
    }
}
