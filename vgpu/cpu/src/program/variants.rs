//! A block's compiled code, and when there should be more.

use std::sync::atomic::{AtomicBool, AtomicU32};

use wavehost_compiler::specialize::{History, VARIANTS};
use wavehost_host::sync::Mutex;

use crate::host::Extensions;
use crate::jit::{Entry, Native};
use crate::memory::Sites;
use crate::rank;
use crate::settings::{Backend, Settings};

/// By this many runs, interpreting a block has cost a good part of what compiling it will.
const HOT: u32 = 200;

/// The code for one version of a block.
#[derive(Default)]
pub struct Compiled {
    /// Each variant falls back on the next. The last entry is never set.
    pub entries: [Entry; VARIANTS + 1],
    pub variants: Mutex<(Vec<Native>, History), rank::Variants>,
    /// Interpreted runs since the last variant. Threads may lose each other's counts.
    pub heat: AtomicU32,
}

impl Compiled {
    pub fn entry(&self) -> &Entry {
        &self.entries[0]
    }
}

pub struct Compiler {
    pub extensions: Extensions,
    pub threshold: u32,
    pub sites: Sites,
    /// The host would not give executable memory.
    pub refused: AtomicBool,
}

impl Compiler {
    pub fn new(settings: Settings) -> Option<Self> {
        let threshold = match settings.backend {
            Backend::Auto => HOT,
            Backend::Jit => 0,
            Backend::Interpreter | Backend::Portable => return None,
        };
        Some(Self {
            extensions: settings.extensions?,
            threshold,
            sites: Sites::default(),
            refused: false.into(),
        })
    }
}
