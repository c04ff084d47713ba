//! Memory for machine code, which is never writable and executable at once.

use std::io;

use wavehost_host::pages;

/// Code on pages of its own, so that adding more never disturbs a thread that is running this.
pub struct Pages {
    address: usize,
    size: usize,
}

impl Pages {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        let size = code.len();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let start =
            unsafe { pages::map(0, size as u64, pages::READ_WRITE, flags, None) }? as *mut u8;
        let pages = Self { address: start as usize, size };
        // SAFETY: the mapping is ours alone, writable and `size` bytes long.
        let status = unsafe {
            start.copy_from_nonoverlapping(code.as_ptr(), size);
            libc::mprotect(start.cast(), size, libc::PROT_READ | libc::PROT_EXEC)
        };
        if status == 0 { Ok(pages) } else { Err(io::Error::last_os_error()) }
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages belong to a program, and whoever runs its code holds the program.
        unsafe { pages::unmap(self.address as u64, self.size as u64) };
    }
}
