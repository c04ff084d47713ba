//! The device under clients that are right, and under clients that are wrong on purpose.
//!
//! The client here spells out every layout for itself, and kernels are closures, so these tests
//! depend neither on the runtime nor on an engine.

mod aql;
mod caches;
mod client;
mod discovery;
mod events;
mod faults;
mod kernels;
mod memory;
mod pm4;
mod process;
mod queue_rules;
mod rings;
mod scratch;
mod sdma;
