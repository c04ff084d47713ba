//! Samples what the engine's threads do, under `WAVEHOST_LOG=wavehost_cpu::profile=trace`.
//!
//! A thread says what it was doing each time that it stops doing it. If the kernel's coarse clock
//! has ticked meanwhile, the whole tick is logged against that. So each activity is caught in
//! proportion to its time, with no signal and no further thread, for a few nanoseconds a call.

use std::cell::Cell;

use log::{LevelFilter, trace};
use wavehost_host::{nanoseconds, per_thread};
use wavehost_isa::ir::Instruction;

#[derive(Clone, Copy)]
pub enum Activity<'a> {
    /// Anything but a kernel, which is not logged.
    Elsewhere,
    Scheduling,
    /// Lifting blocks, and making steps or code of them.
    Translating,
    Compiled,
    /// A step of the interpreter's that compiled code called.
    Helper(Option<&'a Instruction>),
    Interpreted(Option<&'a Instruction>),
}

per_thread!(static LAST_TICK: Cell<u64>);

#[inline(always)]
pub fn is_on() -> bool {
    log::max_level() == LevelFilter::Trace
}

/// Says what this thread has done since it last said.
#[inline(always)]
pub fn spent(activity: Activity) {
    if is_on() {
        sample(activity);
    }
}

#[cold]
fn sample(activity: Activity) {
    let now = nanoseconds(libc::CLOCK_MONOTONIC_COARSE);
    let time = now - LAST_TICK.with(|tick| tick.replace(now));
    let (what, instruction) = match activity {
        _ if time == 0 => return,
        Activity::Elsewhere => return,
        Activity::Scheduling => ("scheduling", None),
        Activity::Translating => ("translating", None),
        Activity::Compiled => ("compiled code", None),
        Activity::Helper(instruction) => ("helper", instruction),
        Activity::Interpreted(instruction) => ("interpreted", instruction),
    };
    match instruction {
        Some(instruction) => trace!("spent {time} ns in {what} {}", instruction.name),
        None => trace!("spent {time} ns in {what}"),
    }
}
