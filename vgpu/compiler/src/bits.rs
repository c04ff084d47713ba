//! What is known of a value's bits. The builder needs that too, and so it is defined with the IR.

pub use wavehost_isa::ir::Bits;
