//! What copies and fills need.

use std::ops::Range;

use super::engines::Engines;
use crate::code::Builtins;
use crate::memory::Memory;
use crate::prelude::*;
use crate::stream::Streams;

pub struct Copier {
    pub streams: &'static Streams,
    pub memory: &'static Memory,
    pub builtins: &'static Builtins,
    /// The pages that copies have locked. HSA names a lock by its address, so no two may overlap.
    pub(super) locked: Mutex<Vec<Range<Address>>, rank::LockedPages>,
    pub(super) engines: Engines,
}

impl Copier {
    pub const fn new(
        streams: &'static Streams,
        memory: &'static Memory,
        builtins: &'static Builtins,
    ) -> Self {
        Self { streams, memory, builtins, locked: Mutex::new(Vec::new()), engines: Engines::new() }
    }
}
