//! Memory for compiled code.

use memmap2::{Mmap, MmapOptions};

/// Machine code that can run for as long as this lives. It starts on a cache line.
pub struct Executable(Mmap);

impl Executable {
    /// Fails only if the host will not give executable memory.
    pub fn new(code: &[u8]) -> std::io::Result<Self> {
        // The pages are never writable and executable at once.
        let mut pages = MmapOptions::new().len(code.len()).populate().map_anon()?;
        pages.copy_from_slice(code);
        pages.make_exec().map(Self)
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }
}
