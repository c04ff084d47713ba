//! The order of this crate's locks.

wavehost_host::ranks! {
    Engine:
    /// A workgroup's watch may be dropped under it.
    Job,
    /// Held while a block is compiled.
    Variants,
}
