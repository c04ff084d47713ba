//! The order in which locks are taken. Those that have no rank here are leaves.

wavehost_host::ranks! {
    Top:
    Captures,
    Executable,
    /// A graph before a child that is made for it.
    Graph(several),
    /// Held while a module is loaded, which runs kernels.
    Loading,
    ManagedVariables,
    Opened,
    DeviceFrees,
    Branches,
    /// A device's null stream before any other.
    Stream(several),
    Event,
    QueuePool,
    Queue,
    Mappings,
    Holders,
    LockedPages,
    Ledger,
    Guests,
    GraphMemory,
    PoolSet,
    /// It keeps fences, which go back to a list as they are dropped.
    Stock,
    /// The same.
    Staging,
    /// The same.
    Engines,
}
