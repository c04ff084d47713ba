//! The order of this crate's locks.

wavehost_host::ranks! {
    Engine:
    Programs,
    /// One queue's.
    Line,
    /// One program's.
    Variants,
    Mailbox,
    Memory,
    /// Dropping a seat or a variant takes this.
    Stations,
}
