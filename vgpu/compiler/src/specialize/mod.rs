//! Specialises code for waves that are like one which has been seen.
//!
//! Most of what a kernel does to integers is the same in every wave but for a uniform term: a
//! lane's index is the wave's first plus a constant. These passes look at one wave, and keep what
//! they find as [assumptions](wavehost_isa::ir::Op::Assume) that are cheap to check.
//!
//! Every assumption is *early*: it can be checked before the block has had any effect. So code that
//! finds one false simply declines the wave, and there is nothing to undo.
//!
//! - `trace` joins the blocks that the wave goes through, and unrolls its loops.
//! - `predicate` spells out what `EXEC` does, so that it may change within the trace.
//! - `plan` replaces masks by constants, and addresses by a uniform anchor and constant offsets.
//! - `pattern` finds the conditions under which those hold, and `guards` merges them.

mod plan;
mod coalesce;
mod regions;
mod steering;
mod trace;
mod predicate;
mod pattern;
mod guards;
mod ranges;
mod history;
mod sample;

pub use history::{History, VARIANTS};
pub use plan::{Plan, plan};
pub use regions::{Direct, Domain, Region};
pub use sample::{Wave, lanes_in};
pub use trace::trace;
