//! The order of locks. All others are leaves, or may be held while the program runs.

wavehost_host::ranks! {
    Top:
    /// The packets that an intercepted queue has no room for yet.
    Backlog,
    /// The program's locked memory.
    Locks,
    VirtualMemory,
}
