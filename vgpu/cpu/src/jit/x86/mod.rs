//! x86-64 code: first a [`Listing`] over unlimited temporaries, then registers, then bytes.

mod allocate;
mod fuse;
mod detours;
mod registers;
mod assembler;
mod listing;
pub mod codes;

pub use allocate::allocate;
pub use assembler::{Argument, Assembler, Label};
pub use listing::{Class, Condition, Flags, Home, Listing, Operand, Temp, Translation, View};
