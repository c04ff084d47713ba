//! The memory file behind buffers, through which other processes' devices can share them.
//!
//! One sparse file holds all of a process's buffers, so that they cost one descriptor between them.
//! Each process that uses a shared buffer holds a read lock on its range. The lock belongs to the
//! open file, which a mapping keeps alive, so it goes when that process unmaps the buffer or ends.

use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wavehost_host::sync::Mutex;
use wavehost_host::{ProcessLocal, pages};
use wavehost_kfd::Errno;

use crate::host::{self, Pages};

/// Offsets are never used twice, and a process cannot get through this many.
const FILE_SIZE: u64 = 1 << 60;

/// Where any process of the same user finds a buffer's pages.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Location {
    pid: u32,
    descriptor: c_int,
    /// Tells the file from one that has since come to have the same process id and descriptor.
    inode: u64,
    offset: u64,
    size: u64,
}

pub struct Arena {
    file: File,
    inode: u64,
    used: AtomicU64,
    /// Freed ranges that another process still uses, and where we have them mapped.
    lingering: Mutex<Vec<(Location, u64)>>,
}

/// The part of an arena that some pages are.
pub struct Lease {
    location: Location,
    /// `None` if the arena is another process's.
    arena: Option<Arc<Arena>>,
}

impl Arena {
    /// `None` under a limit on file sizes, which Linux would enforce with a signal.
    pub fn of_this_process() -> Option<Arc<Self>> {
        static CURRENT: ProcessLocal<Mutex<Option<Arc<Arena>>>> = ProcessLocal::new();
        let mut current = CURRENT.get().lock();
        // A program that has closed the descriptor may have a file of its own there by now.
        let is_lost = |arena: &mut Arc<Self>| !is_file(arena.file.metadata(), arena.inode);
        std::mem::forget(current.take_if(is_lost));
        if current.is_none() {
            *current = Self::new();
        }
        current.clone()
    }

    fn new() -> Option<Arc<Self>> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is a valid place for the result.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        (limit.rlim_cur >= FILE_SIZE).then_some(())?;
        let file = host::memory_file(c"wavehost-memory", FILE_SIZE).ok()?;
        let inode = file.metadata().ok()?.ino();
        Some(Arc::new(Self { file, inode, used: AtomicU64::new(0), lingering: Mutex::default() }))
    }

    pub fn allocate(self: &Arc<Self>, size: u64) -> Result<Arc<Pages>, Errno> {
        let room = size.next_multiple_of(pages::HUGE_PAGE_SIZE);
        let location = Location {
            pid: std::process::id(),
            descriptor: self.file.as_raw_fd(),
            inode: self.inode,
            offset: self.used.fetch_add(room, Ordering::Relaxed),
            size,
        };
        let lease = Lease { location, arena: Some(Arc::clone(self)) };
        Pages::leased(&self.file, location.offset, size, lease)
    }
}

fn is_file(metadata: io::Result<Metadata>, inode: u64) -> bool {
    metadata.is_ok_and(|metadata| metadata.ino() == inode)
}

impl Location {
    /// Maps the pages, unless their process has freed them, has ended or is closed to us.
    pub fn attach(self) -> Option<Arc<Pages>> {
        let file = self.open()?;
        self.lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK)?;
        let owners_lock = self.lock(&file, libc::F_OFD_GETLK, libc::F_WRLCK)?;
        (owners_lock == libc::F_RDLCK).then_some(())?;
        Pages::leased(&file, self.offset, self.size, Lease { location: self, arena: None }).ok()
    }

    fn open(&self) -> Option<File> {
        let path = format!("/proc/{}/fd/{}", self.pid, self.descriptor);
        is_file(std::fs::metadata(&path), self.inode).then_some(())?;
        File::options().read(true).write(true).open(path).ok()
    }

    /// Sets or tests a lock on the range. A test returns the kind of lock that is in the way.
    fn lock(&self, file: &File, command: c_int, kind: c_int) -> Option<c_int> {
        let mut lock = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: self.offset as _,
            l_len: self.size as _,
            l_pid: 0,
        };
        // SAFETY: these commands take a `flock`.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) };
        (result == 0).then_some(lock.l_type.into())
    }
}

impl Lease {
    /// The file that the pages are in, and where.
    pub fn reopen(&self) -> Option<(File, u64)> {
        Some((self.location.open()?, self.location.offset))
    }

    /// Lets other processes attach the pages for as long as they live here.
    pub fn publish(&self) -> Location {
        if let Some(arena) = &self.arena {
            self.location.lock(&arena.file, libc::F_OFD_SETLK, libc::F_RDLCK);
        }
        self.location
    }

    /// Unmaps the pages at `start`, and gives them back to Linux once no other process uses them.
    ///
    /// # Safety
    /// They must be this lease's, and nothing may use the mapping afterwards.
    pub unsafe fn end(&self, start: u64) {
        let Some(arena) = &self.arena else {
            // SAFETY: passed on to the caller.
            return unsafe { pages::unmap(start, self.location.size) };
        };
        let mut lingering = arena.lingering.lock();
        lingering.push((self.location, start));
        lingering.retain(|(location, start)| {
            let is_unused = location.lock(&arena.file, libc::F_OFD_SETLK, libc::F_WRLCK).is_some();
            if is_unused {
                // SAFETY: the lease has ended, and no other process has the range.
                unsafe {
                    libc::madvise(*start as _, location.size as usize, libc::MADV_REMOVE);
                    pages::unmap(*start, location.size);
                }
                location.lock(&arena.file, libc::F_OFD_SETLK, libc::F_UNLCK);
            }
            !is_unused
        });
    }
}
