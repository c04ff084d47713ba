//! Memory for compiled code.
//!
//! Blocks are appended to a file in memory, which is mapped only to be read and executed. So a block
//! costs two system calls, adding one never disturbs a thread that runs its neighbour, and no address
//! can write code. Nothing is ever overwritten, and a forked child begins a file of its own.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, MmapOptions};
use rustix::fs::{MemfdFlags, memfd_create};
use wavehost_host::ProcessLocal;
use wavehost_host::sync::Mutex;

/// A chunk lasts as long as any of its blocks, so it is small.
const CHUNK_SIZE: usize = 256 << 10;
const CACHE_LINE: usize = 64;
const PAGE_SIZE: usize = 4096;

static BYTES_MAPPED: AtomicUsize = AtomicUsize::new(0);

/// How much memory the process's compiled code takes.
pub fn bytes_mapped() -> usize {
    BYTES_MAPPED.load(Relaxed)
}

/// Machine code that can run for as long as this lives. It starts on a cache line.
pub struct Executable {
    chunk: Arc<Chunk>,
    offset: usize,
}

impl Executable {
    /// Fails only if the host will not give executable memory.
    pub fn new(code: &[u8]) -> io::Result<Self> {
        static OPEN: ProcessLocal<Mutex<Option<OpenChunk>>> = ProcessLocal::new();
        let mut open = OPEN.get().lock();
        // A program that has closed the descriptor may have a file of its own there by now.
        if let Some(lost) = open.take_if(|open| !open.still_has_its_file()) {
            std::mem::forget(lost.file);
        }
        let roomy = open.take().filter(|open| open.used + code.len() <= open.chunk.0.len());
        let appended = roomy
            .map_or_else(|| OpenChunk::new(code.len()), Ok)
            .and_then(|roomy| open.insert(roomy).append(code));
        appended.or_else(|_| {
            *open = None;
            Self::in_pages_of_its_own(code)
        })
    }

    /// For a host that will not execute a file in memory, or a process that may open no more files.
    fn in_pages_of_its_own(code: &[u8]) -> io::Result<Self> {
        let mut pages =
            MmapOptions::new().len(code.len().next_multiple_of(PAGE_SIZE)).map_anon()?;
        pages[..code.len()].copy_from_slice(code);
        Ok(Self { chunk: Chunk::new(pages.make_exec()?), offset: 0 })
    }

    pub fn address(&self) -> usize {
        self.chunk.0.as_ptr().addr() + self.offset
    }
}

struct Chunk(Mmap);

impl Chunk {
    fn new(pages: Mmap) -> Arc<Self> {
        BYTES_MAPPED.fetch_add(pages.len(), Relaxed);
        Arc::new(Self(pages))
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        BYTES_MAPPED.fetch_sub(self.0.len(), Relaxed);
    }
}

/// The chunk that is being filled. Only its file is kept open.
struct OpenChunk {
    file: File,
    identity: (u64, u64),
    chunk: Arc<Chunk>,
    used: usize,
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|it| (it.dev(), it.ino()))
}

impl OpenChunk {
    fn new(least_size: usize) -> io::Result<Self> {
        let file = File::from(memfd_create(c"wavehost-code", MemfdFlags::CLOEXEC)?);
        let size = least_size.next_multiple_of(CHUNK_SIZE);
        file.set_len(size as u64)?;
        // SAFETY: the file has no name, and its bytes change only before anything reads them.
        let pages = unsafe { MmapOptions::new().len(size).map_exec(&file) }?;
        Ok(Self { identity: identity(&file)?, file, chunk: Chunk::new(pages), used: 0 })
    }

    fn still_has_its_file(&self) -> bool {
        identity(&self.file).is_ok_and(|now| now == self.identity)
    }

    fn append(&mut self, code: &[u8]) -> io::Result<Executable> {
        let offset = self.used;
        self.file.write_all_at(code, offset as u64)?;
        self.used += code.len().next_multiple_of(CACHE_LINE);
        Ok(Executable { chunk: Arc::clone(&self.chunk), offset })
    }
}
