//! A graph in Graphviz's language.

use std::ffi::{CStr, OsStr};
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;

use super::editable::Graph;
use super::operation::{Operation, Snapshot};
use super::order::Edge;
use crate::memory::{Kind, Memory};
use crate::prelude::*;

impl Graph {
    /// `flags` choose the kinds of node whose parameters are shown.
    pub fn write_dot(&self, memory: &Memory, path: &CStr, flags: c_uint) -> Result {
        let flags = if flags & hipGraphDebugDotFlagsVerbose == 0 { flags } else { c_uint::MAX };
        let mut text = String::from("digraph dot {\n");
        write_body(&self.snapshot(), memory, &mut text, flags).map_err(|_| Error::Unknown)?;
        std::fs::write(OsStr::from_bytes(path.to_bytes()), text + "}\n").map_err(|error| {
            log::warn!("cannot write {path:?}: {error}");
            Error::OperatingSystem
        })
    }
}

/// The graph is a cluster, and so is each child.
fn write_body(graph: &Snapshot, memory: &Memory, text: &mut String, flags: c_uint) -> fmt::Result {
    let (mut pending, mut first) = (vec![(graph, "the graph".to_owned())], 0);
    while let Some((graph, title)) = pending.pop() {
        writeln!(text, "subgraph cluster{first} {{\nlabel={title:?};")?;
        for (id, step) in (first..).zip(&graph.steps) {
            let (mut label, flag, details) = describe(&step.operation, memory);
            if flags & flag != 0 {
                write!(label, "\n{details}")?;
            }
            if flags & hipGraphDebugDotFlagsHandles != 0 {
                write!(label, "\n{:?}", step.node.address())?;
            }
            writeln!(text, "node{id} [shape=box, label={label:?}];")?;
            if let Operation::Child(child) = &step.operation {
                pending.push((child, format!("the graph of node{id}")));
            }
        }
        for Edge { from, to } in &graph.edges {
            writeln!(text, "node{} -> node{};", first + from, first + to)?;
        }
        writeln!(text, "}}")?;
        first += graph.steps.len().max(1);
    }
    Ok(())
}

/// A title, the flag that asks for details, and the details.
fn describe(operation: &Operation, memory: &Memory) -> (String, c_uint, String) {
    let verbose = hipGraphDebugDotFlagsVerbose;
    let (title, flag, details) = match operation {
        Operation::Kernel(node) => {
            let (name, shape) = (&node.launch.kernel.metadata.name, node.launch.shape);
            let (blocks, block, lds) = (shape.blocks(), shape.block, shape.dynamic_lds);
            let details = format!("<<<{blocks:?}, {block:?}, {lds}>>>");
            return (format!("KERNEL\n{name}"), hipGraphDebugDotFlagsKernelNodeParams, details);
        }
        Operation::Copy(_) => {
            let copy = operation.copy_parameters().unwrap_or_default();
            let [from, to] = [copy.srcPtr.ptr, copy.dstPtr.ptr].map(|side| Address::of(side));
            let hipExtent { width, height, depth } = copy.extent;
            let details = format!("{width} x {height} x {depth}\n{from:?} to {to:?}");
            let (source, target) =
                (letter(memory, copy.srcArray, from), letter(memory, copy.dstArray, to));
            let title = format!("MEMCPY\n{source}to{target}");
            return (title, hipGraphDebugDotFlagsMemcpyNodeParams, details);
        }
        Operation::Fill(node) => {
            let hipMemsetParams { dst, value, width, height, .. } = node.stated.0;
            let details = format!("{width} x {height} of {value:#x} at {dst:?}");
            ("MEMSET", hipGraphDebugDotFlagsMemsetNodeParams, details)
        }
        Operation::Host(call) => ("HOST", hipGraphDebugDotFlagsHostNodeParams, format!("{call:?}")),
        Operation::Record(node) | Operation::Wait(node) => {
            let title = if operation.waits() { "EVENT_WAIT" } else { "EVENT_RECORD" };
            (title, hipGraphDebugDotFlagsEventNodeParams, format!("{:?}", node.handle.address()))
        }
        Operation::Values(node) => {
            ("BATCH_MEM_OP", verbose, format!("{} operations", node.commands.len()))
        }
        Operation::Allocate(node) => (
            "MEM_ALLOC",
            verbose,
            format!("{} bytes at {:?}", node.block.size, node.block.address()),
        ),
        Operation::Free(block) => ("MEM_FREE", verbose, format!("{:?}", block.address())),
        Operation::Child(_) => ("GRAPH", 0, String::new()),
        Operation::Empty => ("EMPTY", 0, String::new()),
    };
    (title.to_owned(), flag, details)
}

/// Whether one side of a copy is an array, a device's memory or the host's.
fn letter(memory: &Memory, array: hipArray_t, address: Address) -> char {
    match memory.find_spanning(address, 1) {
        _ if !array.is_null() => 'A',
        Some(allocation) if allocation.kind == Kind::Device => 'D',
        _ => 'H',
    }
}
