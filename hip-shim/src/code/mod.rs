//! Device code as it is loaded on one device: modules, their kernels, and our own.

mod builtin;
mod module;
mod kernel;
mod choice;

#[cfg(test)]
pub use builtin::BUNDLE;
pub use builtin::{BuiltinKernels, Builtins};
pub use choice::{Refusal, code_for, packed_code_for};
pub use kernel::{Kernel, Loader};
pub use module::{Module, Variable};
