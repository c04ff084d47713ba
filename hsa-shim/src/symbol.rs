//! The symbols of executables. A handle is a part's key and a place among its symbols.

use std::ffi::c_void;
use std::sync::Arc;

use wavehost_runtime::Agent;
use wavehost_runtime::loader::{KernelDescriptor, SymbolKind};

use crate::agent;
use crate::executable::{Executable, PARTS, Part};
use crate::prelude::*;

exports! {
    hsa_executable_get_symbol_by_name => find;
    hsa_executable_get_symbol => find_in_module;
    hsa_executable_iterate_symbols => |it: Arc<Executable>, visit: Visitor, data: UserData| {
        visit_symbols(&it, |_| true, |symbol| visit(it.handle, symbol, data.pointer()))
    };
    hsa_executable_iterate_program_symbols =>
        |it: Arc<Executable>, visit: Visitor, data: UserData| {
            let visit = |symbol| visit(it.handle, symbol, data.pointer());
            visit_symbols(&it, |part| part.agent.is_none(), visit)
        };
    hsa_executable_iterate_agent_symbols =>
        |it: Arc<Executable>, agent: Agent, visit: AgentsVisitor, data: UserData| {
            let visit = |symbol| visit(it.handle, agent::handle(agent), symbol, data.pointer());
            visit_symbols(&it, |part| part.agent == Some(agent), visit)
        };
    hsa_executable_symbol_get_info => info;
}

/// What the kernel ABI guarantees to be enough.
const ARGUMENT_ALIGNMENT: u32 = 16;
const DESCRIPTOR_SIZE: u32 = 64;
/// Attributes that AMD's runtime answers, and that are in none of its public headers.
const KERNEL_OBJECT_SIZE: Attribute = 100;
const KERNEL_OBJECT_ALIGNMENT: Attribute = 101;

type Attribute = hsa_executable_symbol_info_t;
type Handle = hsa_executable_symbol_t;
type Visitor = extern "C" fn(hsa_executable_t, Handle, *mut c_void) -> hsa_status_t;
type AgentsVisitor =
    extern "C" fn(hsa_executable_t, hsa_agent_t, Handle, *mut c_void) -> hsa_status_t;

/// `None` for a function: a program knows a kernel only by its descriptor.
fn handle(part: &Part, place: usize) -> Option<Handle> {
    let handle = part.key << u32::BITS | place as u64;
    (part.symbols()[place].kind != SymbolKind::Function).then_some(Handle { handle })
}

/// Stops at the first visit that does not succeed.
fn visit_symbols(
    executable: &Executable,
    wanted: impl Fn(&Part) -> bool,
    visit: impl Fn(Handle) -> hsa_status_t,
) -> Result {
    executable.parts().iter().filter(|part| wanted(part)).try_for_each(|part| {
        let mut symbols = (0..part.symbols().len()).filter_map(|place| handle(part, place));
        symbols.try_for_each(|symbol| call_back(|| visit(symbol)))
    })
}

/// `agent`'s own symbol, or with `None` one that serves every agent.
fn named(executable: &Executable, name: &str, agent: Option<Agent>) -> Result<Handle> {
    let parts = executable.parts();
    let mut parts = parts.iter().filter(|part| part.agent == agent);
    let found = parts.find_map(|part| handle(part, part.position(name)?));
    found.ok_or(Status(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME))
}

fn find(
    executable: Arc<Executable>,
    name: &str,
    agent: Option<&hsa_agent_t>,
    symbol: Out<Handle>,
) -> Result {
    let agent = agent.filter(|agent| agent.handle != 0).copied().map(agent::find).transpose()?;
    symbol.put(named(&executable, name, agent)?)
}

fn find_in_module(
    executable: Arc<Executable>,
    module: Option<&str>,
    name: &str,
    agent: hsa_agent_t,
    _call_convention: i32,
    symbol: Out<Handle>,
) -> Result {
    let module = module.filter(|module| !module.is_empty());
    let name = module.map_or_else(|| name.to_owned(), |module| format!("{module}::{name}"));
    match named(&executable, &name, None) {
        Ok(shared) => symbol.put(shared),
        Err(_) => find(executable, &name, Some(&agent), symbol),
    }
}

fn info(symbol: Handle, attribute: Attribute, answer: Answer) -> Result {
    const INVALID_SYMBOL: Status = Status(HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL);
    let part = PARTS.get(symbol.handle >> u32::BITS).ok_or(INVALID_SYMBOL)?;
    let symbol = part.symbols().get(symbol.handle as u32 as usize).ok_or(INVALID_SYMBOL)?;
    match (attribute, symbol.kind) {
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, SymbolKind::Kernel(_)) => {
            answer.is(HSA_SYMBOL_KIND_KERNEL)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, _) => answer.is(HSA_SYMBOL_KIND_VARIABLE),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, _) => answer.is(symbol.name.len() as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_NAME, _) => answer.bytes(symbol.name.as_bytes()),
        (HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME_LENGTH, _) => answer.is(0u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME, _) => answer.bytes(&[]),
        (HSA_EXECUTABLE_SYMBOL_INFO_AGENT, _) => {
            answer.is(part.agent.map(agent::handle).unwrap_or_default())
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_LINKAGE, _) => answer.is(HSA_SYMBOL_LINKAGE_PROGRAM),
        (HSA_EXECUTABLE_SYMBOL_INFO_IS_DEFINITION, _) => answer.is(true),
        (
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT | HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS,
            _,
        ) => answer.is(symbol.address.0),
        (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_CALL_CONVENTION, _) => answer.is(0u32),
        (_, SymbolKind::Kernel(descriptor)) => kernel_info(descriptor, attribute, answer),
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, _) => answer.is(symbol.size as u32),
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALIGNMENT, _) => {
            answer.is(1u32 << symbol.address.0.trailing_zeros().min(8))
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION, _) => answer.is(part
            .agent
            .map_or(HSA_VARIABLE_ALLOCATION_PROGRAM, |_| HSA_VARIABLE_ALLOCATION_AGENT)),
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST, SymbolKind::Variable { writable }) => {
            answer.is(!writable)
        }
        (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT, SymbolKind::Variable { writable }) => answer
            .is(if writable { HSA_VARIABLE_SEGMENT_GLOBAL } else { HSA_VARIABLE_SEGMENT_READONLY }),
        _ => Err(INVALID_ARGUMENT),
    }
}

fn kernel_info(kernel: KernelDescriptor, attribute: Attribute, answer: Answer) -> Result {
    match attribute {
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE => answer.is(kernel.kernarg_size),
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT => {
            answer.is(ARGUMENT_ALIGNMENT)
        }
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE => {
            answer.is(kernel.group_segment_size)
        }
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE => {
            answer.is(kernel.private_segment_size)
        }
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK => answer.is(kernel.uses_dynamic_stack),
        KERNEL_OBJECT_SIZE | KERNEL_OBJECT_ALIGNMENT => answer.is(DESCRIPTOR_SIZE),
        // AMD's HIP asks for this under the number that code symbols give it.
        HSA_CODE_SYMBOL_INFO_KERNEL_WAVEFRONT_SIZE => {
            answer.is(if kernel.wave32 { 32u32 } else { 64 })
        }
        _ => Err(INVALID_ARGUMENT),
    }
}
