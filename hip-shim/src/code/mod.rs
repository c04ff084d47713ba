//! Device code: what the compiler registers, what the program loads, and our own kernels.

mod builtin;
mod choice;
pub mod compiler;
pub mod dynamic;
mod image;
mod kernel;
pub mod library;
mod module;
pub mod registry;

pub use builtin::Builtins;
pub use image::Image;
pub use kernel::{FunctionHandle, Kernel};
pub use module::{Module, Variable};
pub use registry::KernelCache;
