//! Graphs: work described once, and run many times.
//!
//! A [`Graph`] is what the program edits, or what a [`Capture`] records from streams. An
//! [`Executable`] keeps a [`Snapshot`] of one. That is [compiled](compile) into a [`program`], most
//! of it prebuilt packets, whose branches a [`schedule`] has dealt into streams of their own.
//!
//! Nothing here recurses on a graph's length or depth.

mod capture;
mod executable;
mod compile;
mod program;
mod schedule;
mod update;
mod dot;
mod snapshot;
mod node;
mod editable;
mod topology;
mod readback;
mod operation;
mod kernel;
mod user_object;
mod neighbours;
mod order;

pub use capture::{Capture, Captures, Mode, Tail};
pub use editable::{Graph, Graphs};
pub use executable::Executable;
pub use kernel::KernelNode;
pub use node::Node;
pub use operation::{AllocateNode, EventNode, Operation, StatedCopy, ValuesNode};
pub use user_object::{Count, UserObject, UserObjects};
