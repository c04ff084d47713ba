//! The runtime's own GPU code, and what is kept about any loaded code.

mod builtins;
mod debugger;
mod symbols;

pub(crate) use builtins::{Builtins, PREFETCH_PADDING, builtins_for};
pub(crate) use debugger::{Announcement, debugger_rendezvous};
pub use symbols::CodeSymbol;
pub(crate) use symbols::{SymbolIndex, Symbols};
