//! Passing between the program's code and ours.

use crate::{sanitizer, stack, sync};

/// Runs our side of a call from the program: with room on the stack, and unseen by ThreadSanitizer.
#[inline]
pub fn enter<T>(body: impl FnOnce() -> T) -> T {
    let _unseen = sanitizer::Unseen::begin();
    stack::with_room(body)
}

/// Runs a function of the program's, from within [`enter`] or on a thread of ours. No lock may be
/// held but those of the rank [`sync::Program`].
#[track_caller]
pub fn call_program<T>(function: impl FnOnce() -> T) -> T {
    sync::check_call_of_program();
    sanitizer::seen(function)
}
