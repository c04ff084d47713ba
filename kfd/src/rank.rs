//! The order of this crate's locks.

wavehost_host::ranks! {
    Kfd:
    /// Keeps our record of something in step with the driver's, and so is held across a call.
    Record,
}
