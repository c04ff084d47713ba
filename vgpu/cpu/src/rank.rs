//! The order of this crate's locks.

wavehost_host::ranks! {
    Engine:
    /// A workgroup's watch may be dropped under it.
    Job,
    /// Held while programs are compared with memory.
    Programs,
    Compiling,
    /// Held while a block is compiled.
    Variants,
    /// Addresses are translated under it.
    Source,
}
