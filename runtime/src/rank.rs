//! The order of the runtime's locks. Those without a rank are leaves.

wavehost_host::ranks! {
    Runtime:
    /// A stream's unfinished launches, whose memory and signals are released under it.
    InFlight,
    /// A copy queue's, while it takes one transfer.
    Submitting,
    /// A queue's place on the GPU.
    Control,
    /// An address range's mappings, and then who may use one.
    Mappings,
    Views,
    /// A token may be the last to hold its buffer.
    Tokens,
    /// The unused signals.
    Supply,
    /// A pool's blocks.
    Heap,
    Clock,
}
