//! `amd_signal_t`, as firmware uses it.

use std::sync::atomic::{AtomicU64, Ordering};

use wavehost_engine::AccessKind;

use super::context::Context;
use super::ring::{Blame, Halt, demand};
use crate::host::Span;

const SIZE: u64 = 64;
const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT_ID: u64 = 24;
const START_TIME: u64 = 32;
const END_TIME: u64 = 40;

pub struct Signal {
    handle: u64,
    fields: Span,
}

impl Signal {
    /// Finds `role`, the signal with this handle.
    pub fn at(
        context: &Context,
        role: &str,
        handle: u64,
        access: AccessKind,
    ) -> Result<Self, Halt> {
        let gpu = &context.gpu;
        demand!(handle.is_multiple_of(SIZE), "{role} at {handle:#x} is not {SIZE}-byte aligned");
        let entry = gpu.vm.translate(handle, access).blame(role)?;
        demand!(
            !(gpu.is_strict() && entry.cached),
            "{role} at {handle:#x} is in memory that {} caches, so the CPU and the GPU would see \
             different values; allocate it coherent and uncached",
            gpu.model.target
        );
        Ok(Self { handle, fields: entry.span_from(handle) })
    }

    fn word(&self) -> &AtomicU64 {
        self.fields.u64_at(VALUE)
    }

    pub fn value(&self) -> u64 {
        self.word().load(Ordering::Acquire)
    }

    pub fn stamp(&self, start: u64, end: u64) {
        self.fields.u64_at(START_TIME).store(start, Ordering::Relaxed);
        self.fields.u64_at(END_TIME).store(end, Ordering::Relaxed);
    }

    pub fn decrement(&self, context: &mut Context) -> Result<(), Halt> {
        self.change(context, |word| {
            word.fetch_sub(1, Ordering::AcqRel);
        })
    }

    pub fn store(&self, context: &mut Context, value: u64) -> Result<(), Halt> {
        self.change(context, |word| word.store(value, Ordering::Release))
    }

    /// Changes the value and then, given a mailbox, stores the event's id there and interrupts.
    fn change(&self, context: &mut Context, change: impl FnOnce(&AtomicU64)) -> Result<(), Halt> {
        // The client may destroy the signal the moment that it sees the new value.
        let (address, event_id) =
            (self.fields.read::<u64>(MAILBOX), self.fields.read::<u32>(EVENT_ID));
        let find = || context.word("a signal's mailbox", address, 8, AccessKind::Write);
        let mailbox = (address != 0).then(find).transpose()?;
        let events = &context.gpu.machine.events;
        demand!(
            mailbox.as_ref().is_none_or(|mailbox| events.is_slot(mailbox.u64_at(0))),
            "the mailbox of the signal at {:#x} is not in the event page, so its interrupt would wake nobody",
            self.handle
        );
        change(self.word());
        if let Some(mailbox) = mailbox {
            mailbox.u64_at(0).store(event_id.into(), Ordering::Release);
            context.interrupt(event_id);
        }
        context.nudge_peers();
        Ok(())
    }
}
