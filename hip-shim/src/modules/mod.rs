//! The program's modules: those that the compiler registers, and those that it loads itself.

mod registry;
mod library;
mod dynamic;
mod image;
mod variables;

pub use dynamic::DynamicModule;
pub use image::Image;
pub use library::Library;
pub use registry::{Registry, SymbolKind};
