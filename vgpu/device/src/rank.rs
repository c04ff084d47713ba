//! The order of this crate's locks. An engine calls the GPU under its own, so whatever it can reach
//! is a leaf.

wavehost_host::ranks! {
    Device:
    Queues,
    /// Also keeps changes of the page tables from overlapping.
    Buffers,
    /// A command processor's, which it holds while it runs them.
    Rings,
    Quarantine,
    Locks,
}
