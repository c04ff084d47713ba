//! Making and finding signals.

use std::sync::Arc;

use crate::signal::Job;
use crate::signal::Role;
use crate::{Result, Runtime, Signal, SignalRef, Token, Wakeup};

impl Runtime {
    pub fn signal(&'static self, value: i64, wakeup: Wakeup) -> Result<Signal> {
        Signal::new(self.signals, value, wakeup)
    }

    /// A signal that other processes can attach, given its [`SignalRef::token`]. Waiters poll it.
    pub fn shareable_signal(&'static self, value: i64) -> Result<Signal> {
        Signal::fresh(self.signals, value, Wakeup::Polling, Role::Shareable)
    }

    /// It stays usable when its maker has dropped it, or has ended.
    pub fn attach_signal(&'static self, token: &Token) -> Result<Signal> {
        Signal::attached(self.signals, token)
    }

    /// The live signal whose [`SignalRef::handle`] this is. The handle is not followed to find out.
    #[inline]
    pub fn signal_at(&self, handle: u64) -> Option<SignalRef> {
        SignalRef::at(self.signals, handle)
    }

    /// Drops the reference that [`Signal::into_handle`] gave up. False if there is none.
    pub fn release_signal(&self, handle: u64) -> bool {
        self.signals.release_handle(handle)
    }

    /// Does the same for every handle.
    pub fn release_all_signals(&self) {
        self.signals.release_all_handles();
    }

    /// A signal on which [`SignalRef::set`] calls `hook` instead, on the same thread.
    pub fn hooked_signal(
        &'static self,
        value: i64,
        hook: impl Fn(i64) + Send + Sync + 'static,
    ) -> Result<Signal> {
        Ok(self.signal(value, Wakeup::Interrupt)?.hooked(Arc::new(hook)))
    }

    /// Runs `function` on the thread that runs signal handlers.
    pub fn defer(&'static self, function: impl FnOnce() + Send + 'static) -> Result<()> {
        self.signals.handlers.post(Job::Run(Box::new(function)))
    }

    /// Drops every signal handler. Unless a handler calls this, none is running when it returns.
    pub fn forget_handlers(&'static self) {
        self.signals.handlers.forget_signals();
    }
}
