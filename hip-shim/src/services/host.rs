//! What the host keeps in order to serve kernels.

use std::collections::BTreeMap;

use once_cell::sync::OnceCell;

use crate::device::PerDevice;
use crate::hsa::{Buffer, Signal};
use crate::memory::Memory;
use crate::prelude::*;
use crate::queue::Mailbox;
use crate::stream::Streams;

pub struct Services {
    pub streams: &'static Streams,
    pub memory: &'static Memory,
    /// The state of device-side `malloc`.
    pub(super) heaps: PerDevice<OnceCell<Buffer>>,
    /// What kernels have allocated, by the address that they were given.
    pub(super) blocks: Mutex<BTreeMap<Address, Buffer>>,
    pub(super) doorbell: OnceCell<Signal>,
    pub(super) mailboxes: Mutex<Vec<Weak<Mailbox>>>,
}

impl Services {
    pub const fn new(streams: &'static Streams, memory: &'static Memory) -> Self {
        Self {
            streams,
            memory,
            heaps: PerDevice::new(),
            blocks: Mutex::new(BTreeMap::new()),
            doorbell: OnceCell::new(),
            mailboxes: Mutex::new(Vec::new()),
        }
    }
}
